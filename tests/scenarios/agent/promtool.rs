//! What Prometheus's own checker says of the metrics, rules and configs.

use std::fs::{self, File};
use std::process::Command;

use xtask::host;

use super::running::{Agent, deployed};

fn promtool() -> Command {
    Command::new(xtask::lab::prometheus::binaries().unwrap().join("promtool"))
}

#[test]
fn promtool_passes_every_metric_even_with_hostile_process_names() {
    let mut agent = Agent::start("");
    agent.device().use_every_metric();
    for name in [
        "a\"} 1\nevil 2",
        "back\\slash",
        "\x1b[2J\r",
        "bad\u{fffd}byte",
        "",
    ] {
        agent.device().launch(name).smooth(10).exit().idle(60);
    }
    agent.finish_replay();
    fs::write(agent.path("metrics.txt"), agent.metrics().0).unwrap();
    let metrics = File::open(agent.path("metrics.txt")).unwrap();
    host::output(promtool().args(["check", "metrics"]).stdin(metrics)).unwrap();
}

#[test]
fn promtool_passes_the_rules_and_the_configs() {
    let run = |arguments: &[&str]| {
        let folder = deployed("prometheus");
        host::output(promtool().args(arguments).current_dir(folder)).unwrap()
    };
    assert!(run(&["test", "rules", "rules.test.yml"]).contains("SUCCESS"));
    assert!(run(&["check", "config", "scrape.yml", "push.yml"]).contains("rules found"));
}

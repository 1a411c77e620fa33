//! What `/metrics` and `/report` say.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use xtask::host;

use super::device::{DISPLAY, Device, Fault};
use super::running::{Agent, Scrape, Server, frametrace, report_on, wait_until};

fn replay(file: &str, flags: &[&str], folder: TempDir) -> Server {
    let mut agent = frametrace();
    agent.args(["agent", "--listen", "localhost:0", "--replay", file]);
    Server::start(agent.args(flags), folder, "serving http://")
}

fn recorded_game() -> TempDir {
    let folder = TempDir::new().unwrap();
    let mut device = Device::new(File::create(folder.path().join("game.ftr")).unwrap());
    device.launch("game").smooth(60);
    for fault in [Fault::Spin(1), Fault::Spin(3), Fault::LateFence(2)] {
        device.flip(fault).smooth(39);
    }
    device.finish();
    folder
}

#[test]
fn the_first_scrape_of_a_replay_has_the_injected_counts() {
    let agent = replay("game.ftr", &[], recorded_game());
    let metrics = Scrape(agent.request("GET /metrics", "").text());
    let expected = [
        ("frames_total", DISPLAY, 180),
        ("vblanks_total", DISPLAY, 186),
        ("missed_vsyncs_total", DISPLAY, 6),
        ("deadline_misses_total", DISPLAY, 3),
        ("deadline_overrun_seconds_count", DISPLAY, 3),
        ("janky_frames_total", r#"cause="cpu""#, 2),
        ("janky_frames_total", r#"cause="gpu""#, 1),
        ("hitches_total", DISPLAY, 3),
        ("frame_missed_vsyncs_sum", DISPLAY, 6),
        ("present_to_present_seconds_count", DISPLAY, 179),
        ("present_to_present_seconds_bucket", r#"le="0.0175""#, 176),
        ("post_to_present_seconds_bucket", r#"le="0.0175""#, 179),
        ("process_frames_total", r#"process="game""#, 180),
        ("process_janky_frames_total", r#"process="game""#, 3),
        ("process_caused_hitches_total", r#"process="game""#, 3),
        ("probe_coverage", "commits", 1),
        ("probe_coverage", "gpu_scheduler", 0),
        ("lost_events_total", "", 0),
    ];
    for (name, labels, count) in expected {
        assert_eq!(metrics.count(name, labels), count, "{name}{{{labels}}}");
    }
    assert!(!metrics.0.contains("secretdriver") && !metrics.0.contains("pid="));
    assert_eq!(metrics.sum("process_input_latency_seconds_count", ""), None);

    let recent = agent.request("GET /report", "").json();
    assert_eq!(recent, report_on(&agent.path("game.ftr")));
    let mut command = frametrace();
    command.arg("report").arg(agent.path("game.ftr"));
    let profile = command.args(["--format", "pprof"]).output().unwrap().stdout;
    assert!(!profile.is_empty());
    assert_eq!(agent.request("GET /profile", "").body, profile);
    assert_eq!(agent.request("GET /healthz", "").status, 200);
}

#[test]
fn a_paced_replay_takes_its_time() {
    let started = Instant::now();
    let agent = replay("game.ftr", &["--replay-speed", "2"], recorded_game());
    wait_until("the replay to end", || agent.log().contains("has ended"));
    assert!(started.elapsed() > Duration::from_millis(1500));
    let metrics = Scrape(agent.request("GET /metrics", "").text());
    assert_eq!(metrics.count("frames_total", DISPLAY), 180);
}

#[test]
fn scrolling_gives_latency_and_scroll_jank() {
    let mut agent = Agent::start("");
    let device = agent.device().launch("browser");
    device.scroll(100).scroll_once(3).scroll(99).idle(120);
    agent.finish_replay();
    let (metrics, browser) = (agent.metrics(), r#"process="browser""#);
    let latency = |part: &str, labels| {
        metrics.count(&format!("process_input_latency_seconds_{part}"), labels)
    };
    assert_eq!(latency("count", browser), 200);
    assert_eq!(latency("bucket", r#"le="0.012""#), 0);
    assert_eq!(latency("bucket", r#"le="0.0175""#), 199);
    assert_eq!(metrics.count("process_scroll_frames_total", browser), 200);
    assert_eq!(metrics.count("process_scroll_janky_frames_total", ""), 1);
    assert_eq!(metrics.count("process_scroll_missed_vsyncs_total", ""), 3);
    assert_eq!(metrics.count("process_caused_hitches_total", browser), 1);
    assert_eq!(metrics.count("hitch_missed_vsyncs_total", DISPLAY), 3);
    assert_eq!(metrics.count("last_flip_age_seconds", DISPLAY), 2);
}

#[test]
fn names_types_and_labels_are_those_of_the_snapshot_and_the_manual() {
    let mut agent = Agent::start("");
    agent.device().use_every_metric();
    agent.finish_replay();

    let metrics = agent.metrics();
    assert_eq!(metrics.count("lost_events_total", ""), 7);
    let mut families: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    let mut family = "";
    for line in metrics.0.lines().filter(|it| !it.starts_with("# HELP")) {
        family = line.strip_prefix("# TYPE ").unwrap_or(family);
        let pairs = line.split(['{', ',']).skip(1);
        let labels = pairs.filter_map(|pair| Some(pair.split_once('=')?.0));
        families.entry(family).or_default().extend(labels);
    }
    let manual = fs::read_to_string(host::workspace().join("docs/agent.md")).unwrap();
    let mut listing = String::new();
    for (family, labels) in families {
        let name = &family.split(' ').next().unwrap()["frametrace_".len()..];
        assert!(
            manual.contains(&format!("`{name}`")),
            "{name} is undocumented"
        );
        listing += &format!("{family} {{{}}}\n", Vec::from_iter(labels).join(","));
    }
    insta::assert_snapshot!("names", listing);
}

#[test]
fn hostile_process_names_stay_text() {
    let mut agent = Agent::start("");
    let names = [
        "a\"} 1\nevil 2",
        "back\\slash",
        "\x1b[2J\r",
        "bad\u{fffd}byte",
        "",
    ];
    for name in names {
        agent.device().launch(name).smooth(10).exit().idle(60);
    }
    agent.finish_replay();
    let metrics = agent.metrics();
    for label in [r#""a\"} 1\nevil 2""#, r#""back\\slash""#, "[2J", "byte"] {
        assert_eq!(metrics.count("process_frames_total", label), 10, "{label}");
    }
    assert_eq!(metrics.count("process_frames_total", "(unnamed)"), 10);
    assert!(!metrics.0.contains(['\x1b', '\r']) && !metrics.0.contains("\nevil"));
}

#[test]
fn processes_past_the_cap_go_under_other_and_dead_ones_expire() {
    let mut agent = Agent::start("[metrics]\nmax_processes = 2\nexpiry = '20s'");
    let device = agent.device();
    device.launch("dead").smooth(10).exit().idle(60);
    device.launch("quiet").smooth(20).idle(60);
    device.launch("third").smooth(30).exit().idle(60);
    device.launch("fourth").smooth(40).exit().idle(60 * 30);
    device.launch("heir").smooth(50);
    agent.finish_replay();
    let metrics = agent.metrics();
    let frames = |name| metrics.sum("process_frames_total", name);
    let seen = ["dead", "quiet", "third", "other", "heir"].map(frames);
    assert_eq!(seen, [None, Some(20.0), None, Some(70.0), Some(50.0)]);
}

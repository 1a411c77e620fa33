//! The agent on a real kernel, under systemd and Prometheus.

use std::sync::LazyLock;

use frametrace_tests::plan::FaultKind;
use frametrace_tests::truth::Truth;
use serde_json::Value;
use xtask::lab::{Guest, Kernel, Output};

use super::running::{Scrape, deployed, report_on};

/// The flipper's truth leaves out the commits with which it takes the display and gives it back.
const UNLISTED_FRAMES: usize = 2;

const SCRIPT: &str = r#"
property() { systemctl show --value --property "$1" frametrace; }
restarted() { [ "$(property NRestarts)" -ge "$1" ] && systemctl is-active --quiet frametrace; }
scrape() { curl -fsS http://127.0.0.1:9470/metrics; }
has() { grep -q "$1" <<<"$(scrape 2>/dev/null)"; }
query() { curl -fsS http://127.0.0.1:9090/api/v1/query --data-urlencode "query=$1"; }
has_data() { grep -q '"value"' <<<"$(query "$1" 2>/dev/null)"; }
trap 'journalctl --unit frametrace >journal.txt' EXIT

install -D -m 644 /lab/deploy/agent.toml /etc/frametrace/agent.toml
cp /lab/deploy/frametrace.service /etc/systemd/system/
cp /lab/bin/frametrace /usr/bin/
systemctl start frametrace
scrape >blind.txt

modprobe -a vkms vgem
wait_until has 'probe_coverage{level="commits"} 1'
property NRestarts >restarts-after-module.txt
cat /proc/"$(property MainPID)"/task/*/status >unit-status.txt

cp -r /lab/deploy/prometheus /tmp/
sed -i s/15s/1s/ /tmp/prometheus/scrape.yml
chrt --idle 0 prometheus --config.file=/tmp/prometheus/scrape.yml --storage.tsdb.path=/tmp/data \
    --web.listen-address=127.0.0.1:9090 2>prometheus.log &
prometheus=$!
wait_until has_data 'up == 1'

flipper --truth faults.json frames=60 faults=30:spin,sleep,implicit frames=10
sleep 4
query 'frametrace_janky_frames_total' >janky.json
query 'frametrace_missed_vsyncs_total' >missed.json
query 'frametrace_process_frames_total{process="flipper"}' >frames.json
query 'ALERTS{alertname="FrametraceDisplayFrozen"}' >alerts-before.json
scrape >seeing.txt
promtool check metrics <seeing.txt

flipper --truth stall.json frames=30 implicit=420 frames=30 &
wait_until has_data 'frametrace_display_stalled == 1 and on (display) ALERTS{alertstate="firing"}'
query 'ALERTS{alertname="FrametraceDisplayFrozen"}' >alerts-during.json
wait $!
kill -9 $prometheus
cp /var/lib/frametrace/flight-*-stall.ftr stall.ftr

sed -i 's/#no_input = false/no_input = true/' /etc/frametrace/agent.toml
systemctl reload frametrace
wait_until has 'agent_config_accepted 0'
restarts=$(property NRestarts)
sleep 45
echo $(($(property NRestarts) - restarts)) >restarts-while-idle.txt
kill -STOP "$(property MainPID)"
wait_until restarted $((restarts + 1))
systemctl stop frametrace

# By hand, as root, open to the network, with a full disk.
mkdir /tmp/full
mount -t tmpfs -o size=4k,mode=777 full /tmp/full
head -c 4096 /dev/zero >/tmp/full/filler
install -m 600 <(echo sesame) /tmp/token
frametrace agent --listen 0.0.0.0:9470 --token-file /tmp/token --recordings /tmp/full 2>root.log &
agent=$!
wait_until grep -q serving root.log
cat /proc/$agent/task/*/status >root-status.txt
odd=/lab/bin/$'a"\n\xff'
cp /lab/bin/flipper "$odd"
"$odd" frames=30 sleep=8 frames=30
kill -HUP $agent
sleep 4
curl -sS -o /dev/null -w '%{http_code}' http://127.0.0.1:9470/metrics >no-token.txt
curl -fsS -H 'Authorization: Bearer sesame' http://127.0.0.1:9470/metrics >root.txt
promtool check metrics <root.txt
ls -A /tmp/full >full-folder.txt
kill $agent
wait $agent
"#;

static RUN: LazyLock<Output> = LazyLock::new(|| {
    let guest = Guest::new("agent", Kernel::V6_12).displays(0).systemd();
    guest.file("deploy", deployed("")).run(SCRIPT).unwrap()
});

fn text(file: &str) -> String {
    RUN.text(file).unwrap()
}

fn series(file: &str) -> Vec<Value> {
    let answer: Value = RUN.json(file).unwrap();
    answer["data"]["result"].as_array().unwrap().clone()
}

fn value(series: &Value) -> usize {
    series["value"][1].as_str().unwrap().parse().unwrap()
}

#[test]
fn promql_returns_the_injected_counts() {
    let truth: Truth = RUN.json("faults.json").unwrap();
    let late = truth.late_frames();
    assert_eq!(late.len(), 30);
    let missed: u32 = late.iter().map(|late| late.missed_vsyncs).sum();
    assert_eq!(value(&series("missed.json")[0]), missed as usize);
    let frames = truth.frames.len() + UNLISTED_FRAMES;
    assert_eq!(value(&series("frames.json")[0]), frames);

    let causes = series("janky.json");
    assert_eq!(causes.iter().map(value).sum::<usize>(), 30);
    for (cause, kind) in [
        ("cpu", FaultKind::Spin),
        ("blocked", FaultKind::Sleep),
        ("gpu", FaultKind::Implicit),
    ] {
        let injected = late.iter().filter(|it| it.fault.unwrap().kind == kind);
        let counted = causes.iter().find(|it| it["metric"]["cause"] == cause);
        assert_eq!(value(counted.unwrap()), injected.count(), "{cause}");
    }
}

#[test]
fn a_stall_raises_its_alert_and_leaves_a_recording_that_explains_it() {
    assert_eq!(series("alerts-before.json"), [Value::Null; 0]);
    let alerts = series("alerts-during.json");
    assert_eq!(alerts[0]["metric"]["alertstate"], "firing");

    let truth: Truth = RUN.json("stall.json").unwrap();
    let culprit_pid = truth.late_frames()[0].fault.unwrap().culprit_pid;
    let stall = &report_on(&RUN.path("stall.ftr"))["stalls"][0];
    assert_eq!(stall["cause"], "gpu");
    assert_eq!(stall["culprit"]["pid"], culprit_pid);
}

#[test]
fn no_thread_keeps_root_or_any_capability() {
    for file in ["unit-status.txt", "root-status.txt"] {
        let status = text(file);
        let field = |name: &str| -> Vec<&str> {
            let values = status.lines().filter_map(|line| line.strip_prefix(name));
            values.flat_map(str::split_whitespace).collect()
        };
        for ids in ["Uid:", "Gid:"].map(field) {
            assert!(!ids.is_empty() && !ids.contains(&"0"), "{file}: {ids:?}");
        }
        assert!(!field("Groups:").contains(&"0"));
        for set in ["CapInh:", "CapPrm:", "CapEff:", "CapBnd:", "CapAmb:"] {
            let mut masks = field(set);
            masks.dedup();
            assert_eq!(masks, ["0000000000000000"], "{file}: {set}");
        }
        assert_eq!(field("NoNewPrivs:")[0], "1");
    }
    assert!(text("unit-status.txt").contains("Seccomp:\t2"));
}

#[test]
fn with_no_display_it_serves_and_is_restarted_when_the_driver_appears() {
    let blind = Scrape(text("blind.txt"));
    for level in ["vblanks", "commits"] {
        assert_eq!(blind.count("probe_coverage", level), 0);
    }
    assert_eq!(blind.sum("frames_total", ""), None);
    assert_ne!(text("restarts-after-module.txt").trim(), "0");
    assert!(text("journal.txt").contains("has appeared"));
    assert_eq!(
        Scrape(text("seeing.txt")).count("probe_coverage", "vblanks"),
        1
    );
}

#[test]
fn the_watchdog_spares_an_idle_agent_and_restarts_a_hung_one() {
    assert_eq!(text("restarts-while-idle.txt").trim(), "0");
    assert!(text("journal.txt").contains("Watchdog timeout"));
}

#[test]
fn a_reload_refuses_to_attach_and_keeps_a_token_that_only_root_can_read() {
    assert!(text("journal.txt").contains("[probes] needs a restart"));
    assert!(text("root.log").contains("the token stays"));
    assert_eq!(text("no-token.txt"), "401");
}

#[test]
fn a_full_disk_and_a_name_that_is_not_text_disturb_nothing() {
    let metrics = Scrape(text("root.txt"));
    assert_eq!(metrics.count("flight_recording_failures_total", ""), 1);
    assert!(text("root.log").contains("No space left"));
    assert_eq!(text("full-folder.txt"), "filler\n");
    let label = "process=\"a\\\"\\n\u{fffd}\"";
    let frames = metrics.count("process_frames_total", label) as usize;
    assert_eq!(frames, 61 + UNLISTED_FRAMES);
    assert_eq!(metrics.count("process_missed_vsyncs_total", label), 8);
}

//! A real SteamVR trace, whose figures were computed independently of frametrace.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::shared;

fn report(path: &Path) -> Value {
    let mut command = Command::new(env!("CARGO_BIN_EXE_frametrace"));
    let output = command.args(["report", "--format", "json"]).arg(path);
    let output = output.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

fn find<'a>(list: &'a Value, key: &str, value: impl Into<Value>) -> &'a Value {
    let value = value.into();
    let found = list
        .as_array()
        .unwrap()
        .iter()
        .find(|item| item[key] == value);
    found.unwrap_or_else(|| panic!("no {key} {value} in {list}"))
}

#[track_caller]
fn assert_ms(actual: &Value, expected_ms: f64) {
    let actual_ms = actual.as_f64().unwrap();
    assert!(
        (actual_ms - expected_ms).abs() < 0.0015,
        "{actual_ms} for {expected_ms}"
    );
}

#[test]
fn every_layout_gives_the_known_figures() {
    for layout in ["report", "gfx-ns", "gfx-latency", "gfx-raw"] {
        let Some(path) = shared(&format!("traces/amdgpu/steamvr-a.{layout}.txt")) else {
            return;
        };
        println!("{layout}");
        let report = report(&path);
        for (name, vblanks, period_ms) in [("crtc0", 34, 16.663), ("crtc1", 213, 11.170)] {
            let display = find(&report["displays"], "name", name);
            assert_eq!(display["vblanks"], vblanks);
            assert_ms(&display["vblank_interval_ms"]["p50"], period_ms);
            assert_eq!(display["frames"], Value::Null);
            assert_eq!(display["missed_vsyncs"], Value::Null);
        }
        assert_eq!(report["fences_signalled"], 1976);
        for (tid, jobs, median_ms, max_ms) in
            [(25155, 426, 3.507, 5.196), (1150, 213, 3.610, 4.046)]
        {
            let latency = &find(&report["processes"], "pid", tid)["fence_latency_ms"];
            assert_eq!(latency["count"], jobs);
            assert_ms(&latency["p50"], median_ms);
            assert_ms(&latency["max"], max_ms);
        }
        assert_eq!(report["hitches"], Value::Array(Vec::new()));
        // The cut-down files lack the last CPU's first lines, so it starts at its first vblank.
        let complete_from = match layout {
            "report" => "630660.288800",
            _ => "630660.29260",
        };
        let warnings = report["warnings"].to_string();
        assert!(warnings.contains(complete_from), "{warnings}");
        assert!(!warnings.contains("unreadable"), "{warnings}");
    }
}

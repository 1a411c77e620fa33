//! The arm64 binary that is shipped, under Weston, with chains and stacks.

use std::process::Command;

use frametrace_tests::truth::Spin;
use xtask::lab::{Arch, Guest, Kernel};
use xtask::scorecard::Score;
use xtask::{dist, host};

use super::report::Findings;
use crate::runs::record_score;
use crate::support::score::Expectation;
use crate::support::{Recording, shared_run};

/// Waiting for this guest's disk would cost frames, so everything is run once beforehand.
const SCRIPT: &str = r#"
start_weston
client frames=5 faults=5:spin,sleep,worker,lock,service frames=5
start_capture faults
client --truth faults.json frames=30 faults=30:spin,sleep,worker,lock,service frames=20
stop_capture
stop_compositor

spin() { spinner --c-program /lab/spins "$@" c-process; }
spin --truth /tmp/warm-up.json
start_capture spins
spin --truth spins.json --rounds 10
stop_capture
"#;

fn recording(name: &str) -> Recording {
    static FOLDER: std::sync::LazyLock<tempfile::TempDir> =
        std::sync::LazyLock::new(|| tempfile::tempdir().unwrap());
    let guest = Guest::new("arm64-weston", Kernel::Newest)
        .arch(Arch::Arm64)
        .real_programs();
    let boot = || {
        let mut binaries = vec![dist::static_binary(
            Arch::Arm64,
            "frametrace",
            "frametrace",
        )?];
        for workload in ["client", "accomplice", "spinner"] {
            binaries.push(dist::static_binary(
                Arch::Arm64,
                "frametrace-tests",
                workload,
            )?);
        }
        let (mut compiler, spins) = (
            Command::new("aarch64-linux-gnu-gcc"),
            FOLDER.path().join("spins"),
        );
        compiler
            .args(["-O2", "-fomit-frame-pointer", "-o"])
            .arg(&spins);
        host::output(compiler.arg(host::workspace().join("tests/scenarios/spins.c")))?;
        guest
            .clone()
            .binaries(binaries)
            .file("spins", spins)
            .run(SCRIPT)
    };
    let run = match crate::runs::are_fresh() {
        true => crate::runs::run(guest.name(), boot),
        false => shared_run(&guest, SCRIPT),
    };
    Recording::new(run, Kernel::Newest, name)
}

#[test]
fn a_clients_faults_are_followed_to_their_roots() {
    let recording = recording("faults");
    let (truth, findings) = (recording.truth("faults"), Findings::of(&recording));
    let row = "arm64, Weston: an app, its worker, a mutex or a service";
    let expectation = Expectation::faults(&[&truth]).allowing_lateness_of(&[&truth]);
    expectation.score(row, &recording).assert_exact(30);
    let mut rooted = 0;
    for late in truth.late_frames() {
        let Some(fault) = late.fault else { continue };
        let (_, root) = truth.roots.iter().find(|it| it.0 == fault.kind).unwrap();
        let mut hitches = findings.hitches.iter();
        let hitch = hitches.find(|it| it.report.present_ns.abs_diff(late.shown.present_ns) <= 1000);
        let threads = std::slice::from_ref(&root.thread);
        rooted += u32::from(hitch.unwrap().has_root(root.kind, root.pid, threads));
    }
    record_score(row, Kernel::Newest, Score::Roots { faults: 30, rooted });
    assert!(rooted >= 29, "{rooted}");
}

#[test]
fn a_spin_in_another_process_is_named_with_no_frame_pointers() {
    let recording = recording("spins");
    let spins: Vec<Spin> = recording.run.json("spins.json").unwrap();
    let report: serde_json::Value =
        serde_json::from_str(&recording.text(&["--format", "json"])).unwrap();
    let roots = report["hitches"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["root_cause"]);
    let named = roots.filter(|root| {
        spins.iter().any(|spin| root["pid"] == spin.pid)
            && root["function"] == "c_spin"
            && root["stack"][1] == "c_work"
    });
    assert_eq!((spins.len(), named.count()), (10, 10));
}

//! A client whose drawing thread waits for others. Nothing has any priority but the hog.

use xtask::lab::{Guest, Kernel};
use xtask::scorecard::Score;

use super::report::Findings;
use crate::runs::record_score;
use crate::support::score::Expectation;
use crate::support::{Recording, TOLERANCE_NS, shared_run, test_each};

/// The hog must share the client's CPU.
const SCRIPT: &str = r#"
"start_$COMPOSITOR"
start_capture threaded
taskset -c $(($(nproc) - 1)) client --name threaded --truth threaded.json \
    frames=60 faults=72:worker,service,lock,starve,spin,sleep \
    frames=20 worker=30 frames=20 service=30 frames=20 lock=90 frames=20 starve=20 frames=20
stop_capture
"#;

/// The compositor, the kernel and the number of CPUs.
type Setting = (&'static str, Kernel, u32);

test_each!(
    [weston = ("Weston", Kernel::V6_1, 1), sway = ("Sway", Kernel::Newest, 2)]:
    each_wait_is_a_hitch_of_the_client,
    each_wait_is_followed_to_its_root,
);

fn recording((compositor, kernel, cpus): Setting) -> (Recording, String) {
    let command = compositor.to_lowercase();
    let guest = Guest::new(&format!("threaded-{command}"), kernel).cpus(cpus);
    let run = shared_run(&guest, &format!("COMPOSITOR={command}{SCRIPT}"));
    let cpus = if cpus == 1 { "1 CPU" } else { "2 CPUs" };
    let row = format!(
        "{compositor}, {cpus}, no priorities: waits for a worker, a program, a mutex or a hog"
    );
    (Recording::new(run, kernel, "threaded"), row)
}

fn each_wait_is_a_hitch_of_the_client(setting: Setting) {
    let (recording, row) = recording(setting);
    let truth = recording.truth("threaded");
    let expectation = Expectation::faults(&[&truth]).allowing_lateness_of(&[&truth]);
    expectation.score(&row, &recording).assert_found(45, 98);
}

fn each_wait_is_followed_to_its_root(setting: Setting) {
    let (recording, row) = recording(setting);
    let (truth, findings) = (recording.truth("threaded"), Findings::of(&recording));
    let (mut faults, mut rooted) = (0, 0);
    for late in truth.late_frames() {
        let Some(fault) = late.fault else { continue };
        let mut roots = truth.roots.iter();
        let (_, root) = roots.find(|(kind, _)| *kind == fault.kind).unwrap();
        let mut hitches = findings.hitches.iter();
        let present_ns = late.shown.present_ns;
        let hitch = hitches.find(|it| it.report.present_ns.abs_diff(present_ns) <= TOLERANCE_NS);
        let threads = std::slice::from_ref(&root.thread);
        faults += 1;
        if hitch.is_some_and(|hitch| hitch.has_root(root.kind, root.pid, threads)) {
            rooted += 1;
        } else {
            println!(
                "{root:?} at {present_ns}: {:?}",
                hitch.map(|it| it.describe())
            );
        }
    }
    record_score(&row, recording.kernel, Score::Roots { faults, rooted });
    assert!(
        faults >= 45 && rooted * 100 >= faults * 95,
        "{rooted} of {faults}"
    );
}

//! What the probes turn away, or leave unhooked, while frames are punctual costs no hitch its culprit.

use frametrace::internals::event::Kind;
use frametrace::model::{Cause, RootKind};
use frametrace::stats::Report;
use xtask::lab::{self, Guest, Kernel};

use crate::attach::events;
use crate::support::score::{Expectation, process};
use crate::support::{Recording, assert_near, shared_run};

const KERNEL: Kernel = Kernel::V6_12;

/// Each fault of the game comes after the hooks have had time to go again.
const SCRIPT: &str = r#"
touch /tmp/lock
start_capture naps
flipper --truth app.json work=2 flock=/tmp/lock until=/tmp/done &
sleep 1
storm napper /tmp/lock locked-spin locked-sleep >holder.json
chrt --fifo 1 storm napper /tmp/lock spin >hog.json
touch /tmp/done
wait $!
stop_capture

GAME='job-ms=0.05 passes=80 frames=240'
links() { bpftool link | grep -c "$1" >>links.txt || true; }
start_capture flood
flipper --truth game.json $GAME contention=3 frames=240 job=3 frames=240 spin=3 frames=60 &
sleep 3
links irq_handler_exit
links dma_fence_init
sleep 2
links irq_handler_exit
wait $!
stop_capture

insmod /lab/labfaults.ko
start_capture interrupts
flipper --truth interrupted.json $GAME until=/tmp/over &
for _ in 1 2; do
    sleep 4
    echo 50 >/sys/module/labfaults/parameters/hard_interrupt
done
sleep 1
touch /tmp/over
wait $!
stop_capture
"#;

fn recording(name: &str) -> Recording {
    let guest = Guest::new("savings", KERNEL).gpu();
    let guest = guest.file("labfaults.ko", lab::fault_module(KERNEL).unwrap());
    Recording::new(shared_run(&guest, SCRIPT), KERNEL, name)
}

fn roots(report: &Report) -> Vec<(RootKind, Option<u32>)> {
    let roots = report.hitches.iter().map(|it| &it.explanation.root_cause);
    roots.map(|it| (it.kind, it.pid)).collect()
}

#[test]
fn a_thread_that_only_napped_is_still_found_at_the_root() {
    let recording = recording("naps");
    let pid = |file| recording.run.json::<u32>(file).unwrap();
    let (holder, hog) = (pid("holder.json"), pid("hog.json"));
    let report = recording.report(&[]);
    let mut expectation = Expectation::overload(&recording.truth("app"), Cause::Blocked);
    expectation.real[2].cause = Cause::Starved;
    expectation.compare(&report.hitches).assert_exact(3);
    let expected = [
        (RootKind::Cpu, holder),
        (RootKind::Timer, holder),
        (RootKind::Hog, hog),
    ];
    assert_eq!(
        roots(&report),
        expected.map(|(kind, pid)| (kind, Some(pid)))
    );

    // Its sleeps are of 5 ms or 60, so any other is naps that were turned away.
    let is_merged =
        |asleep_us| !(0..6000).contains(&asleep_us) && !(59_000..61_000).contains(&asleep_us);
    let is_many_naps = |kind| match kind {
        Some(Kind::Journal(it)) => it
            .waits
            .iter()
            .any(|it| it.tid == holder && is_merged(it.asleep_us)),
        _ => false,
    };
    assert!(
        events(&recording.run, "naps")
            .into_iter()
            .any(|it| is_many_naps(it.kind))
    );
}

#[test]
fn the_first_late_frame_of_a_flood_gets_its_culprit_and_brings_hooks_back() {
    let recording = recording("flood");
    assert_eq!(recording.run.text("links.txt").unwrap(), "0\n0\n1\n");
    let (truth, report) = (recording.truth("game"), recording.report(&[]));
    Expectation::faults(&[&truth])
        .compare(&report.hitches)
        .assert_exact(3);
    let figures = process(&report, truth.pid);
    assert_eq!(
        figures.gpu_jobs,
        Some((truth.frames.len() as u64 - 3) * 80 + 2)
    );
    assert_near(figures.gpu_run_ms.unwrap().p50, 0.05, 0.01);
}

#[test]
fn a_handler_that_went_untimed_is_of_unknown_cause_and_the_next_is_named() {
    let recording = recording("interrupts");
    let late = recording.truth("interrupted").late_frames();
    assert_eq!(late.chunk_by(|a, b| a.index + 1 == b.index).count(), 2);
    // Each holds a flip back, after which the app is late for the next.
    let mut report = recording.report(&[]);
    report.hitches.retain(|it| it.cause == Cause::Display);
    let roots = roots(&report);
    assert_eq!(roots[0], (RootKind::Unknown, None));
    assert_eq!((roots[1].0, roots.len()), (RootKind::Interrupt, 2));
}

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
links() { bpftool link | grep -c $2 >>$1-links.txt || true; }
start_capture flood
flipper --truth game.json $GAME contention=3 frames=240 job=3 frames=240 spin=3 frames=60 &
sleep 3
links capture irq_handler_exit
links capture dma_fence_init
wait $!
stop_capture

# under_agent NAME COMMAND...
under_agent() {
    frametrace agent --recordings /tmp/$1 2>$1.log &
    local agent=$!
    wait_until grep -qs serving $1.log
    "${@:2}"
    sleep 2
    curl -fs 127.0.0.1:9470/report >$1-report.json
    kill $agent
    wait $agent
}

spin() {
    flipper --truth spin.json $GAME spin=3 frames=60 &
    sleep 3
    links agent irq_handler_exit
    sleep 1.5
    links agent irq_handler_exit
    wait $!
}

# twice FAULT MILLISECONDS
twice() {
    flipper --truth $1.json sums=1000000 $GAME until=/tmp/$1-over &
    sleep 1
    for _ in 1 2; do
        sleep 3
        echo $2 >/sys/module/labfaults/parameters/$1
    done
    sleep 1
    touch /tmp/$1-over
    wait $!
}

insmod /lab/labfaults.ko
under_agent spin spin
under_agent hard_interrupt twice hard_interrupt 50
under_agent interrupt_storm twice interrupt_storm 100
"#;

fn recording(name: &str) -> Recording {
    let guest = Guest::new("savings", KERNEL).gpu();
    let guest = guest.file("labfaults.ko", lab::fault_module(KERNEL).unwrap());
    Recording::new(shared_run(&guest, SCRIPT), KERNEL, name)
}

/// What the agent made of a run.
fn agents_report(recording: &Recording, name: &str) -> Report {
    recording.run.json(&format!("{name}-report.json")).unwrap()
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
fn each_late_frame_of_a_flood_gets_its_culprit() {
    let recording = recording("flood");
    assert_eq!(recording.run.text("capture-links.txt").unwrap(), "1\n0\n");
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
fn the_agents_first_late_frame_gets_its_root_and_brings_the_hooks_on_interrupts_back() {
    let recording = recording("flood");
    assert_eq!(recording.run.text("agent-links.txt").unwrap(), "0\n1\n");
    let (truth, report) = (recording.truth("spin"), agents_report(&recording, "spin"));
    Expectation::faults(&[&truth])
        .compare(&report.hitches)
        .assert_exact(1);
    assert_eq!(roots(&report), [(RootKind::Cpu, Some(truth.pid))]);
}

#[test]
fn handlers_that_went_untimed_are_of_unknown_cause_and_the_next_are_named() {
    let recording = recording("flood");
    for fault in ["hard_interrupt", "interrupt_storm"] {
        let late = recording.truth(fault).late_frames();
        let bursts = late.chunk_by(|one, next| next.index - one.index < 60);
        assert_eq!(bursts.count(), 2, "{fault}");
        let mut report = agents_report(&recording, fault);
        // A storm may begin while a frame's jobs are queued, and slow the worker that feeds the GPU.
        (report.hitches).retain(|it| fault == "hard_interrupt" || it.cause != Cause::Gpu);
        let mut kinds = Vec::from_iter(roots(&report).into_iter().map(|(kind, _)| kind));
        kinds.dedup();
        assert_eq!(kinds, [RootKind::Unknown, RootKind::Interrupt], "{fault}");
    }
}

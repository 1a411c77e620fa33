//! The habits of real drivers that the engine must allow for, on the imitation driver.

use frametrace::model::Cause;
use frametrace_tests::plan::FaultKind;
use frametrace_tests::truth::{RootKind, Truth};
use xtask::scorecard::Score;

use super::report::Findings;
use crate::imitation::Boot;
use crate::runs::record_score;
use crate::support::score::{Expectation, Real, around, cause_of};
use crate::support::{TOLERANCE_NS, assert_near};

const BOOT: Boot = Boot {
    name: "more-drivers",
    cases: &[
        "dsb",
        "event_first",
        "event_last",
        "slow_commits",
        "latch",
        "wake",
        "self_refresh",
        "vrr",
        "vrr_below_floor",
        "tearing",
        "no_vblank_weston",
    ],
};

#[test]
fn flips_with_no_interrupt_stand_for_their_vblanks() {
    let report = BOOT.assert_found("dsb", "Intel, flipping with no interrupt");
    assert_eq!(report.warnings, [""; 0]);
    let intervals = report.displays[0].vblank_interval_ms.as_ref().unwrap();
    assert_near(intervals.p50, 16.67, 0.1);
}

#[test]
fn the_order_of_event_and_vblank_changes_nothing() {
    BOOT.assert_found("event_first", "the event comes before its vblank");
    BOOT.assert_found("event_last", "the event comes after its vblank");
}

#[test]
fn leaving_self_refresh_is_no_hitch() {
    BOOT.assert_found("wake", "a panel that takes 45 ms to wake");
    BOOT.assert_found("self_refresh", "self-refresh by the kernel's helper");
}

#[test]
fn apps_are_judged_under_a_compositor_with_no_vblank() {
    BOOT.assert_found("no_vblank_weston", "NVIDIA, with no vblank, under Weston");
}

#[test]
fn a_latch_point_that_moves_earlier_is_followed() {
    let recording = BOOT.recording("latch");
    let expectation = Expectation::overload(&recording.truth("latch"), Cause::Blocked);
    let row = "Imitated: the latch point moves 3 ms earlier";
    expectation.score(row, &recording).assert_found(30, 98);
}

#[test]
fn a_slow_driver_and_a_starved_worker_are_named() {
    let recording = BOOT.recording("slow_commits");
    let (truth, findings) = (recording.truth("slow_commits"), Findings::of(&recording));
    let mut expectation = Expectation::faults(&[&truth]);
    // The flipper outranks the hog, so each frame was ready in time.
    for real in &mut expectation.real {
        (real.cause, real.culprit) = (Cause::Display, 0);
    }
    let row = "Imitated: a slow driver, or a starved commit worker";
    expectation.score(row, &recording).assert_found(60, 98);

    let mut roots = truth.roots.iter();
    let (_, hog) = roots.find(|(kind, _)| *kind == FaultKind::Starve).unwrap();
    let (mut faults, mut rooted) = (0, 0);
    for late in truth.late_frames() {
        let Some(fault) = late.fault else { continue };
        let mut hitches = findings.hitches.iter();
        let present_ns = late.shown.present_ns;
        let hitch = hitches.find(|it| it.report.present_ns.abs_diff(present_ns) <= TOLERANCE_NS);
        let root = hitch.and_then(|hitch| hitch.root_cause.as_ref());
        let is_right = root.is_some_and(|root| match fault.kind {
            FaultKind::Driver => root.kind == RootKind::Driver,
            _ => (root.kind, root.pid) == (RootKind::Hog, Some(hog.pid)),
        });
        if !is_right {
            println!("{:?}: {:?}", fault.kind, hitch.map(|it| it.describe()));
        }
        (faults, rooted) = (faults + 1, rooted + u32::from(is_right));
    }
    record_score(row, recording.kernel, Score::Roots { faults, rooted });
    assert!(rooted * 100 >= faults * 98, "{rooted} of {faults}");
}

/// Off the grid, lateness counts in frames of the pace, or in refreshes if those are longer.
fn off_grid(truth: Truth, fps: f64) -> Expectation {
    let pace_ns = (1e9 / fps) as u64;
    let mut expectation = Expectation::default();
    for pair in truth
        .frames
        .windows(2)
        .filter(|pair| pair[1].fault.is_some())
    {
        let [before, shown] = [0, 1].map(|index| pair[index].shown.unwrap());
        let late_ns = shown.present_ns - before.present_ns - pace_ns;
        let missed = late_ns as f64 / pace_ns.max(shown.period_ns) as f64;
        // Close to a half, either count is right.
        let is_clear = (missed.fract() - 0.5).abs() > 0.1;
        let missed = is_clear.then_some(missed.round() as u32);
        let fault = pair[1].fault.unwrap();
        expectation.real.push(Real {
            present_ns: around(shown.present_ns),
            sequence: (shown.sequence != 0).then_some(shown.sequence),
            missed_vsyncs: missed,
            cause: cause_of(fault.kind),
            culprit: fault.culprit_pid,
            victims: vec![truth.pid],
        });
    }
    expectation
}

#[test]
fn variable_refresh_is_judged_by_the_apps_pace() {
    for (case, fps, row) in [
        ("vrr", 90.0, "90 fps"),
        ("vrr_below_floor", 40.0, "40 fps, with repeats"),
    ] {
        let recording = BOOT.recording(case);
        let truth = recording.truth(case);
        let shown = Vec::from_iter(truth.frames.iter().filter_map(|frame| frame.shown));
        let repeats = shown[19].sequence - shown[0].sequence - 19;
        assert_eq!(
            repeats > 5,
            fps < 48.0,
            "the panel repeated {repeats} frames"
        );
        let row = format!("Imitated: variable refresh from 48 to 144 Hz, at {row}");
        off_grid(truth, fps)
            .score(&row, &recording)
            .assert_found(30, 98);
        let range = recording.report(&[]).displays[0].variable_refresh;
        assert_near(range.unwrap().min_hz, 48.0, 0.5);
    }
}

#[test]
fn tearing_flips_are_judged_by_the_apps_pace() {
    let recording = BOOT.recording("tearing");
    let truth = recording.truth("tearing");
    let faulty = truth.frames.iter().filter(|frame| frame.fault.is_some());
    let posts_ns = Vec::from_iter(faulty.map(|frame| frame.post_ns));
    let mut expectation = off_grid(truth, 100.0);
    // The workload knows only that such a flip came after its post, and before it heard of it.
    for (real, post_ns) in expectation.real.iter_mut().zip(posts_ns) {
        real.present_ns = post_ns..=*real.present_ns.end();
    }
    let row = "Imitated: tearing, at 100 fps on 60 Hz";
    expectation.score(row, &recording).assert_found(30, 98);
}

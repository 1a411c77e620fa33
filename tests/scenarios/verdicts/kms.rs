//! An app that drives the display itself, on every kernel.

use frametrace::model::{Cause, FrameKind};
use frametrace::stats::report::FrameFigures;
use frametrace_tests::truth::Truth;
use xtask::lab::{Guest, Kernel};
use xtask::scorecard::Hitches;

use crate::support::score::{Expectation, pair, process, same_present};
use crate::support::{Recording, assert_near, assert_says, shared_run, test_each, test_once};

const SCRIPT: &str = r#"
modprobe vgem
play() {
    local name=$1
    shift
    start_capture "$name"
    ${PRIORITY:-} flipper --truth "$name.json" "$@" frames=20
    stop_capture
}

play faults frames=20 faults=200:spin,sleep,starve,implicit
play fences --seed 2 frames=20 faults=32:own-fence,explicit,array,chain
play legacy --seed 3 --legacy frames=20 faults=20:spin,sleep,starve,implicit
play idle frames=60 pause=1500 frames=60 pause=1500 frames=5 pause=1500 frames=1 pause=1500

# The long pause outlasts the five seconds after which vblank interrupts are switched off.
# At 500 Hz, anything else that took the CPU could cost a frame.
protect_kernel_workers
probe='frames=30 sleep=2 frames=10'
PRIORITY='chrt --fifo 10' play epochs $probe mode=144 $probe mode=24 $probe mode=500 $probe mode=60 $probe \
    off=150 $probe off=2000 $probe pause=7000 $probe

if [ "$HAS_RING" = true ]; then
    play ring --seed 4 job-ms=2-4 frames=20 faults=24:job,contention
fi

start_capture two
flipper --truth two-0.json --name left frames=20 faults=8:sleep frames=20 &
flipper --truth two-1.json --name right --card 1 --refresh-hz 75 --seed 5 \
    frames=20 faults=8:implicit frames=20
wait $!
stop_capture

frametrace capture --record clean.ftr -- flipper --truth clean.json frames=300 >clean.live.txt
chmod a+r ./*.ftr
runuser -u user -- frametrace report clean.ftr >clean.replay.txt
runuser -u user -- frametrace report faults.ftr --format json >faults.replay.json
"#;

pub fn recording(kernel: Kernel, name: &str) -> Recording {
    let guest = Guest::new("kms", kernel).displays(2).gpu();
    let script = format!("HAS_RING={}{SCRIPT}", kernel != Kernel::V6_1);
    Recording::new(shared_run(&guest, &script), kernel, name)
}

test_each!(
    [linux_6_1 = Kernel::V6_1, linux_6_12 = Kernel::V6_12, newest = Kernel::Newest]:
    every_fault_is_found_exactly,
    explicit_fences_arrays_and_chains_name_their_owner,
    legacy_flips_are_judged_alike,
    a_clean_run_has_no_hitch,
    idle_pauses_are_no_hitch,
    present_times_match_the_workloads_own,
    modes_power_and_idle_interrupts_invent_no_miss,
    two_devices_with_a_crtc_0_stay_apart,
);
test_each!(
    [linux_6_12 = Kernel::V6_12, newest = Kernel::Newest]:
    gpu_jobs_and_contention_name_their_process,
);

test_once!(the_scorer_notices_each_kind_of_error,);

fn the_scorer_notices_each_kind_of_error() {
    let recording = recording(Kernel::V6_12, "legacy");
    let mut hitches = recording.report(&[]).hitches;
    hitches[0].missed_vsyncs += 1;
    hitches[1].culprit = None;
    hitches[2].cause = Cause::Display;
    hitches[3].sequence = Some(1);
    hitches[4].victims.clear();
    hitches[5].present_ns += 5000;
    hitches.push(hitches[6].clone());
    let comparison = Expectation::faults(&[&recording.truth("legacy")]).compare(&hitches);
    let expected = Hitches {
        found: 14,
        missed: 1,
        misattributed: 5,
        false_alarms: 2,
    };
    assert_eq!(comparison.tally, expected);
}

/// Scores a recording of one flipper, whose truth must first show exactly what it injected.
fn assert_exact(kernel: Kernel, name: &str, scenario: &str, faults: u32) -> (Recording, Truth) {
    let recording = recording(kernel, name);
    let truth = recording.truth(name);
    for late in truth.late_frames() {
        let injected = late.fault.map(|fault| fault.refreshes);
        assert_eq!(Some(late.missed_vsyncs), injected, "{late:?}");
    }
    let comparison = Expectation::faults(&[&truth]).score(scenario, &recording);
    comparison.assert_exact(faults);
    (recording, truth)
}

/// Besides its flips, a flipper commits once to set the mode. As it exits, the kernel may commit in
/// its name once more.
pub fn assert_all_frames(figures: &FrameFigures, truth: &Truth) {
    let extra = figures.frames.unwrap() as i64 - truth.frames.len() as i64;
    assert!((1..=2).contains(&extra), "{extra} frames too many");
}

fn every_fault_is_found_exactly(kernel: Kernel) {
    let scenario = "KMS: spin, sleep, hog, another process's fence";
    let (recording, truth) = assert_exact(kernel, "faults", scenario, 200);
    let report = recording.report(&[]);
    let late = truth.late_frames();
    let missed = late.iter().map(|late| u64::from(late.missed_vsyncs)).sum();
    let flipper = process(&report, truth.pid);
    assert_all_frames(&flipper.figures, &truth);
    assert_eq!(flipper.caused_hitches, Some(150));
    for figures in [&flipper.figures, &report.displays[0].figures] {
        assert_eq!(figures.janky_frames, Some(200));
        assert_eq!(figures.deadline_misses, Some(200));
        assert_eq!(figures.missed_vsyncs, Some(missed));
        for size in 1..=5 {
            let real = late
                .iter()
                .filter(|late| late.missed_vsyncs == size)
                .count();
            let histogram = figures.missed_vsync_histogram.as_ref().unwrap();
            assert_eq!(histogram.0[&size], real as u64);
        }
    }
    assert_eq!(report.lost_events, 0);
}

fn explicit_fences_arrays_and_chains_name_their_owner(kernel: Kernel) {
    let scenario = "KMS: own and explicit fences, arrays, chains";
    assert_exact(kernel, "fences", scenario, 32);
}

fn legacy_flips_are_judged_alike(kernel: Kernel) {
    assert_exact(kernel, "legacy", "KMS: legacy flips", 20);
}

fn a_clean_run_has_no_hitch(kernel: Kernel) {
    let (recording, truth) = assert_exact(kernel, "clean", "KMS: a clean run", 0);
    let report = recording.report(&[]);
    let flipper = &process(&report, truth.pid).figures;
    assert_all_frames(flipper, &truth);
    assert_eq!(flipper.janky_frames, Some(0));
    assert_near(flipper.fps.unwrap(), 60.0, 0.3);
    assert_says(&recording.text(&[]), "card0/Virtual-1, 60 Hz");
}

fn idle_pauses_are_no_hitch(kernel: Kernel) {
    let (recording, truth) = assert_exact(kernel, "idle", "KMS: 1.5 s idle pauses", 0);
    let report = recording.report(&[]);
    let flipper = &process(&report, truth.pid).figures;
    assert_all_frames(flipper, &truth);
    assert_eq!(flipper.missed_vsyncs, Some(0));
}

fn present_times_match_the_workloads_own(kernel: Kernel) {
    for name in ["faults", "fences", "legacy", "clean", "idle", "epochs"] {
        let recording = recording(kernel, name);
        assert_flips_match(&recording, &recording.truth(name), "card0/");
    }
}

pub fn assert_flips_match(recording: &Recording, truth: &Truth, card: &str) {
    let reported = recording.frames(truth.pid, &[]);
    for (frame, line) in truth.frames.iter().zip(pair(truth, &reported)) {
        let shown = frame.shown.unwrap();
        assert!(
            same_present(Some(shown.present_ns), line),
            "{frame:?} is {line:?}"
        );
        let line = line.unwrap();
        assert_eq!(
            (line.kind, line.sequence),
            (FrameKind::Display, Some(shown.sequence))
        );
        assert!(line.display.starts_with(card), "{line:?}");
    }
}

fn modes_power_and_idle_interrupts_invent_no_miss(kernel: Kernel) {
    let scenario = "KMS: modes from 24 to 500 Hz, DPMS, vblank interrupts off";
    assert_exact(kernel, "epochs", scenario, 8);
}

fn two_devices_with_a_crtc_0_stay_apart(kernel: Kernel) {
    let recording = recording(kernel, "two");
    let [left, right] = ["two-0", "two-1"].map(|name| recording.truth(name));
    let comparison = Expectation::faults(&[&left, &right]).score("KMS: two devices", &recording);
    comparison.assert_exact(16);
    let report = recording.report(&[]);
    for (truth, card) in [(&left, "card0/"), (&right, "card1/")] {
        assert_flips_match(&recording, truth, card);
        let display = report.displays.iter().find(|d| d.name.starts_with(card));
        assert_eq!(display.unwrap().hitches, Some(8));
    }
}

fn gpu_jobs_and_contention_name_their_process(kernel: Kernel) {
    let scenario = "KMS: long GPU jobs, and another process's ahead in the queue";
    let (recording, truth) = assert_exact(kernel, "ring", scenario, 24);
    let report = recording.report(&[]);
    let flipper = process(&report, truth.pid);
    assert_eq!(flipper.gpu_jobs, Some(truth.frames.len() as u64));
    assert_near(flipper.gpu_run_ms.as_ref().unwrap().p50, 3.0, 0.4);
    let rival = report
        .processes
        .iter()
        .find(|p| p.name == "gpu-hog")
        .unwrap();
    assert_eq!((rival.gpu_jobs, rival.caused_hitches), (Some(12), Some(12)));
}

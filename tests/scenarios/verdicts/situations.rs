//! What users run into, as far as a virtual display can produce it. Each test holds a report to
//! what it must say and to what it must not.

use std::process::Command;

use frametrace::model::{Cause, Stage};
use frametrace::stats::Report;
use frametrace::stats::report::PatternKind;
use xtask::host;
use xtask::lab::{self, Guest, Kernel};

use super::compositors::compositor_pid;
use crate::support::score::{Expectation, process};
use crate::support::{Recording, assert_near, assert_says, shared_run, test_once};

const KERNEL: Kernel = Kernel::V6_12;

const SCRIPT: &str = r#"
modprobe vgem
# Some of these leave a millisecond to spare, so nothing else may take the CPU from them.
protect_kernel_workers
flipper() { chrt --fifo 10 flipper "$@"; }
play() {
    local name=$1
    shift
    start_capture "$name"
    flipper --truth "$name.json" "$@"
    stop_capture
}
repeat() {
    local times=$1
    shift
    for _ in $(seq "$times"); do echo "$@"; done
}

play forced-half --refresh-hz 144 frames=144 fence-ms=7.4 frames=144 fence-ms=0 frames=30
play chosen-half --refresh-hz 144 hold=2 frames=216
play after-idle frames=60 $(repeat 5 pause=1500 frames=1 own-fence=1 own-fence=1 frames=40)
play pipelined frames=1 ahead=1 fence-ms=22 frames=180
play onset frames=900 faults=12:sleep frames=10
play film rate=23.976 frames=360
play film-120 --refresh-hz 120 hold=5 frames=60 sleep=2 frames=40
play film-mode --refresh-hz 23.976 frames=48 sleep=1 frames=24
play margins work=11-15 frames=240
play polling $(repeat 12 frames=28 spin=1) frames=28
play slideshow rate=1 frames=8

start_capture mixed
flipper --truth mixed-slow.json frames=180 &
flipper --truth mixed-fast.json --card 1 --refresh-hz 144 rate=60 frames=180
wait $!
stop_capture

start_capture hang
flipper --truth hang.json frames=60 implicit=360 frames=10 &
sleep 4
stop_capture
wait $!

start_weston --drm-device=card0
start_capture crawl
client --name head --truth head.json frames=240 &
client --name game --truth game.json hold=6 frames=38
wait $!
stop_capture

start_capture drift
client --name overlay frames=1000 &
client --name game --truth drift.json --free-running rate=59.8 nap=0-2 frames=1000
wait $!
stop_capture
stop_compositor

# Composing a screenful takes longer than the millisecond that this leaves for it.
WESTON_INI=$'[core]\nrepaint-window=1' start_weston --drm-device=card0
start_capture tight
client --truth tight.json frames=1000000 &
punctual=$!
sleep 1.5
client --name large --side 640 frames=1000000 &
sleep 1.5
stop_capture
kill $! $punctual
wait $punctual
"#;

const BLIND_SCRIPT: &str = r#"
start_capture blind
flipper --truth blind.json rate=60 frames=60 sleep=3 frames=60
stop_capture
flipper rate=60 frames=1000000 &
frametrace doctor >doctor.txt || true
"#;

fn recording(name: &str) -> Recording {
    let guest = Guest::new("situations", KERNEL).displays(2);
    Recording::new(shared_run(&guest, SCRIPT), KERNEL, name)
}

/// The report of a flipper's run, once it is known to hold exactly the injected faults.
fn exact_report(name: &str, scenario: &str, faults: u32) -> (Report, String) {
    let recording = recording(name);
    let truth = recording.truth(name);
    let comparison = Expectation::faults(&[&truth]).score(scenario, &recording);
    comparison.assert_exact(faults);
    (recording.report(&[]), recording.text(&[]))
}

test_once!(
    half_rate_forced_by_late_fences_is_one_long_hitch,
    a_deliberate_half_rate_is_no_hitch_unless_more_is_expected,
    misses_after_idle_are_noted_and_the_pauses_are_not_counted,
    work_that_spans_two_refreshes_is_smooth_with_extra_latency,
    a_self_limited_game_drifts_through_the_deadline_and_the_gpu_is_innocent,
    trouble_that_begins_late_has_its_onset_reported,
    film_is_named_and_only_its_breaks_count,
    a_long_hold_in_a_film_mode_is_one_missed_refresh,
    a_cure_shows_in_figures_taken_before_and_after_with_no_overlay,
    each_display_keeps_its_own_rate,
    deadline_margins_are_given_as_a_distribution,
    a_compositor_that_starts_too_late_is_blamed_and_its_punctual_client_is_not,
    a_flawless_run_promises_nothing_about_the_panel,
    evenly_spaced_hitches_are_reported_with_their_period,
    a_commit_that_hangs_is_reported_while_it_hangs,
    one_frame_a_second_is_wrong_only_if_the_operator_says_so,
    a_crawling_app_does_not_hide_behind_a_smooth_display,
    a_driver_with_no_vblank_gives_cannot_see,
);

fn half_rate_forced_by_late_fences_is_one_long_hitch() {
    let recording = recording("forced-half");
    let expectation = Expectation::overload(&recording.truth("forced-half"), Cause::Gpu);
    assert_eq!(expectation.real[0].missed_vsyncs, Some(144));
    let comparison = expectation.score("Content: half rate forced by fences", &recording);
    comparison.assert_exact(1);
    let hitch = &recording.report(&[]).hitches[0];
    assert_near(hitch.sustained_fps.unwrap(), 72.0, 1.0);
    // Each fence is due 0.46 ms after the vsync, and the latch point comes before that.
    assert!(
        (0.46..3.0).contains(&hitch.overrun_ms.unwrap()),
        "{hitch:?}"
    );
    assert_says(&recording.text(&[]), "sustained half rate");
}

fn a_deliberate_half_rate_is_no_hitch_unless_more_is_expected() {
    let (_, text) = exact_report("chosen-half", "Content: a deliberate half rate", 0);
    assert_says(&text, "intent unknown");
    let expected = recording("chosen-half").report(&["--expect-fps", "flipper=144"]);
    let missed = expected.displays[0].figures.missed_vsyncs.unwrap();
    assert_near(missed as f64, 215.0, 2.0);
}

fn misses_after_idle_are_noted_and_the_pauses_are_not_counted() {
    let (report, text) = exact_report("after-idle", "Content: slow frames after idle", 5);
    assert_eq!(report.displays[0].figures.missed_vsyncs, Some(10));
    assert!(report.hitches.iter().all(|hitch| hitch.after_idle));
    assert_says(&text, "follow idle periods");
}

fn work_that_spans_two_refreshes_is_smooth_with_extra_latency() {
    let (_, text) = exact_report("pipelined", "Content: two frames in flight", 0);
    assert!(
        recording("pipelined")
            .truth("pipelined")
            .late_frames()
            .is_empty()
    );
    assert_says(&text, "smooth, with extra latency");
}

fn a_self_limited_game_drifts_through_the_deadline_and_the_gpu_is_innocent() {
    let recording = recording("drift");
    let truth = recording.truth("drift");
    let dropped = truth
        .frames
        .iter()
        .filter(|frame| frame.shown.is_none())
        .count();
    assert!(dropped > 10, "the drift cost no frames");
    let report = recording.report(&[]);
    let figures = &process(&report, truth.pid).figures;
    assert_eq!(figures.dropped_frames, Some(dropped as u64));
    assert!(report.hitches.iter().all(|hitch| hitch.cause != Cause::Gpu));
    let text = recording.text(&[]);
    assert_says(&text, "bursts");
    assert_says(&text, "shrinking margin");
}

fn trouble_that_begins_late_has_its_onset_reported() {
    let (report, _) = exact_report("onset", "Content: trouble that begins after 15 s", 12);
    assert!(report.hitches.iter().all(|h| h.stage == Stage::NoBuffer));
    let onset = report
        .patterns
        .iter()
        .find_map(|pattern| match pattern.kind {
            PatternKind::Onset { at_seconds } => Some(at_seconds),
            _ => None,
        });
    let first = recording("onset").truth("onset").late_frames()[0].shown;
    let real_seconds = (first.present_ns - report.start_ns.unwrap()) as f64 / 1e9;
    assert_near(onset.expect("no onset"), real_seconds, 0.2);
}

fn film_is_named_and_only_its_breaks_count() {
    let (report, text) = exact_report("film", "Content: 23.976 fps at 60 Hz", 0);
    assert_eq!(report.displays[0].figures.missed_vsyncs, Some(0));
    assert_says(&text, "3:2");
    let (report, _) = exact_report("film-120", "Content: 24 fps at 120 Hz, with one break", 1);
    let figures = &report.displays[0].figures;
    assert_eq!(figures.missed_vsyncs, Some(2));
    assert_near(figures.cadences[0].fps.unwrap(), 24.0, 0.05);
}

fn a_long_hold_in_a_film_mode_is_one_missed_refresh() {
    let (report, text) = exact_report("film-mode", "Content: a 23.976 Hz mode", 1);
    assert_eq!(report.displays[0].figures.missed_vsyncs, Some(1));
    assert_says(&text, "23.976");
}

fn a_cure_shows_in_figures_taken_before_and_after_with_no_overlay() {
    let run = super::kms::recording(KERNEL, "clean").run;
    let mut diff = Command::new(lab::binary("frametrace").unwrap());
    diff.arg("diff")
        .args([run.path("legacy.ftr"), run.path("clean.ftr")]);
    let text = host::output(&mut diff).unwrap();
    let line = text
        .lines()
        .find(|line| line.contains("missed vsyncs per minute"));
    assert!(line.is_some_and(|line| line.ends_with("BETTER")), "{text}");
    assert!(!text.contains("WORSE"), "{text}");
}

fn each_display_keeps_its_own_rate() {
    let recording = recording("mixed");
    let scenario = "Content: 60 fps on a 144 Hz display, beside a 60 Hz one";
    Expectation::default()
        .score(scenario, &recording)
        .assert_exact(0);
    let report = recording.report(&[]);
    for (card, refresh_hz) in [("card0/", 60.0), ("card1/", 144.0)] {
        let display = report.displays.iter().find(|d| d.name.starts_with(card));
        let display = display.unwrap();
        assert_near(display.refresh_hz.unwrap(), refresh_hz, 0.1);
        assert_near(display.figures.fps.unwrap(), 60.0, 1.0);
    }
}

fn deadline_margins_are_given_as_a_distribution() {
    let (report, _) = exact_report("margins", "Content: work that ends near the deadline", 0);
    let truth = recording("margins").truth("margins");
    let leads = truth
        .frames
        .iter()
        .map(|f| f.shown.unwrap().present_ns - f.post_ns);
    let mut leads_ns: Vec<_> = leads.collect();
    leads_ns.sort();
    let real_ms = |percent: usize| leads_ns[leads_ns.len() * percent / 100] as f64 / 1e6;
    let display = &report.displays[0];
    let (margin, latch_ms) = (display.figures.margin_ms.as_ref(), display.latch_margin_ms);
    let (margin, latch_ms) = (margin.unwrap(), latch_ms.unwrap());
    assert_near(margin.p5 + latch_ms, real_ms(5), 0.3);
    assert_near(margin.p50 + latch_ms, real_ms(50), 0.3);
}

fn a_compositor_that_starts_too_late_is_blamed_and_its_punctual_client_is_not() {
    let recording = recording("tight");
    let truth = recording.truth("tight");
    assert!(truth.late_frames().len() > 10, "the compositor kept up");
    let report = recording.report(&[]);
    let client = process(&report, truth.pid);
    assert_eq!(client.caused_hitches, Some(0));
    assert!(client.suffered_hitches > Some(0));
    assert!(process(&report, compositor_pid(&recording)).caused_hitches > Some(0));
}

fn a_flawless_run_promises_nothing_about_the_panel() {
    let text = super::kms::recording(KERNEL, "clean").text(&[]);
    assert_says(&text, "no misses at the kernel");
    assert_says(&text, "unobserved");
}

fn evenly_spaced_hitches_are_reported_with_their_period() {
    let (_, text) = exact_report("polling", "Content: a hitch every 500 ms", 12);
    assert_says(&text, "every 500 ms");
}

fn a_commit_that_hangs_is_reported_while_it_hangs() {
    let recording = recording("hang");
    let truth = recording.truth("hang");
    let hung = &truth.frames[60];
    let report = recording.report(&[]);
    let [stall] = report.stalls.as_slice() else {
        panic!("{:?}", report.stalls)
    };
    assert!(stall.start_ns.abs_diff(hung.post_ns) < 1_000_000);
    assert_eq!((stall.end_ns, stall.cause), (None, Cause::Gpu));
    let culprit = stall.culprit.as_ref().unwrap().pid;
    assert_eq!(culprit, hung.fault.unwrap().culprit_pid);
    assert_says(&recording.text(&[]), "still stalled");
}

fn one_frame_a_second_is_wrong_only_if_the_operator_says_so() {
    exact_report("slideshow", "Content: one frame a second", 0);
    let recording = recording("slideshow");
    assert_says(
        &recording.text(&["--expect-fps", "30"]),
        "below the expected",
    );
    let report = recording.report(&["--expect-fps", "30"]);
    let missed = process(&report, recording.truth("slideshow").pid)
        .figures
        .missed_vsyncs;
    assert_near(missed.unwrap() as f64, 7.0 * 58.0, 8.0);
}

fn a_crawling_app_does_not_hide_behind_a_smooth_display() {
    let recording = recording("crawl");
    let report = recording.report(&[]);
    let fps = |name| {
        process(&report, recording.truth(name).pid)
            .figures
            .fps
            .unwrap()
    };
    assert_near(fps("head"), 60.0, 0.5);
    assert_near(fps("game"), 10.0, 0.5);
    assert_near(report.displays[0].figures.fps.unwrap(), 60.0, 1.0);
}

fn a_driver_with_no_vblank_gives_cannot_see() {
    let run = shared_run(&Guest::new("no-vblank", KERNEL).bochs(), BLIND_SCRIPT);
    assert_says(
        &run.text("doctor.txt").unwrap().to_lowercase(),
        "cannot see",
    );
    let recording = Recording::new(run, KERNEL, "blind");
    assert_says(&recording.text(&[]), "cannot see");
    let report = recording.report(&[]);
    let display = &report.displays[0];
    assert!(display.figures.frames >= Some(121));
    assert_eq!(
        (display.hitches, display.figures.missed_vsyncs),
        (None, None)
    );
    assert!(report.hitches.is_empty() && !report.warnings.is_empty());
}

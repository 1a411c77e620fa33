//! What the lab's real compositors cannot do without a GPU, and labgpu's imitations of real drivers.

use frametrace::model::{Cause, Evidence, Link};
use frametrace_tests::truth::Truth;
use xtask::lab::{Guest, Kernel};

use crate::support::score::{pair, process, same_present};
use crate::support::stand_in::{hitches_during, score, with_faults_of};
use crate::support::{Recording, assert_near, shared_run, test_each};

/// The first client's dma-bufs are older than the trace, so that its fences have to be guessed.
const GPU_SCRIPT: &str = r#"
modprobe vgem
switches=/sys/module/labgpu/parameters
warm='frames=30 section=scored'
start_stand_in wayland-1 --offscreen --truth offscreen.json \
    until=/tmp/slow job-ms=1-2 frames=40 faults=30:job,contention
echo 1 >$switches/extra_fences
client --truth extra.json --dmabuf job-ms=1-2 until=/tmp/traced $warm faults=30:job frames=10 &
extra=$!
sleep 0.3
start_capture all
touch /tmp/traced
wait $extra
client --truth counted.json --dmabuf job-ms=2 frames=60
echo 0 >$switches/extra_fences
client --truth late.json --dmabuf --explicit-sync after-commit $warm faults=30:explicit frames=10
touch /tmp/slow
client --truth composed.json $warm frames=410
stop_stand_in

start_stand_in wayland-1 --scan-out
client --truth direct.json --dmabuf --side 256 $warm faults=30:spin,sleep,implicit frames=10
stop_stand_in

start_stand_in wayland-1 --fifo
client --truth paced.json frames=90
client --truth stuffed.json --free-running frames=180
stop_stand_in

echo 1 >$switches/per_file
flipper --truth per-file.json job-ms=3 $warm faults=30:job,contention frames=10
stop_capture
"#;

/// Each compositor's faults begin once its file exists.
const GAMESCOPE_SCRIPT: &str = r#"
warm='frames=30 section=scored'
game="$warm faults=30:spin,sleep frames=10"
start_capture all
start_stand_in gamescope-0 --mode threaded --forecast --truth on-kms.json \
    until=/tmp/on-kms frames=40 faults=30:spin,sleep
client --truth on-kms-late.json $game
touch /tmp/on-kms
client --truth on-kms-smooth.json $warm frames=410
stop_stand_in

start_stand_in wayland-1 --mode threaded --truth threaded.json \
    until=/tmp/threaded frames=40 faults=30:spin,sleep,starve
touch /tmp/threaded
client --truth threaded-smooth.json $warm frames=410
stop_stand_in

start_stand_in wayland-1 --truth host.json until=/tmp/host frames=40 faults=30:spin,sleep
host=$COMPOSITOR_PID
mkfifo /tmp/paired-start /tmp/paired-end
start_stand_in gamescope-1 --mode nested --forecast --subsurface desynchronized --dmabuf \
    --pair "cat /tmp/paired-start; client --truth paired.json $game; echo >/tmp/paired-end" \
    --truth nested.json until=/tmp/nested frames=40 faults=30:spin,sleep,job
: >/tmp/paired-start
cat /tmp/paired-end
touch /tmp/nested
client --truth nested-smooth.json $warm frames=410
touch /tmp/host
client --truth host-smooth.json $warm frames=410
stop_stand_in
COMPOSITOR_PID=$host
stop_stand_in
stop_capture
"#;

test_each!(
    [v6_12 = Kernel::V6_12, newest = Kernel::Newest]:
    fences_that_are_not_work_are_neither_guessed_nor_counted,
    a_point_submitted_after_its_commit_is_followed,
    gpu_work_that_is_not_on_the_framebuffer_is_guessed,
    a_buffer_on_a_plane_is_direct_scan_out,
    a_full_queue_is_latency_and_not_jank,
    contention_between_schedulers_is_inferred,
);

test_each!(
    [v6_12 = Kernel::V6_12]:
    a_forecast_is_not_taken_for_the_flip,
    a_composing_thread_answers_for_its_delays,
    a_nested_game_is_known_by_its_own_name,
    a_nested_compositor_and_its_host_answer_for_their_own_delays,
);

fn gpu(kernel: Kernel) -> Recording {
    let run = shared_run(&Guest::new("stand-in-gpu", kernel).gpu(), GPU_SCRIPT);
    Recording::new(run, kernel, "all")
}

fn gamescope(kernel: Kernel) -> Recording {
    let guest = Guest::new("stand-in-gamescope", kernel).gpu();
    Recording::new(shared_run(&guest, GAMESCOPE_SCRIPT), kernel, "all")
}

fn scored(recording: &Recording, name: &str) -> Truth {
    recording.truth(name).section("scored")
}

/// An app's own feedback is only a forecast. Each of its frames is shown by the compositor's next.
fn forecast_app(recording: &Recording, name: &str, compositor: &str) -> Truth {
    let (mut app, compositor) = (recording.truth(name), recording.truth(compositor));
    let first_post_ns = app.frames[0].post_ns;
    let compositions = compositor.frames.iter();
    let compositions = compositions.skip_while(|it| it.post_ns < first_post_ns);
    for (frame, composition) in app.frames.iter_mut().zip(compositions) {
        frame.shown = composition.shown;
    }
    with_faults_of(&compositor, app).section("scored")
}

#[track_caller]
fn assert_linked(recording: &Recording, app: &Truth, flags: &[&str], link: Link) {
    let reported = recording.frames(app.pid, flags);
    for (frame, line) in app.frames.iter().zip(pair(app, &reported)) {
        let present_ns = frame.shown.map(|shown| shown.present_ns);
        assert!(same_present(present_ns, line), "{frame:?} is {line:?}");
        assert_eq!(line.unwrap().link, Some(link));
    }
}

fn fences_that_are_not_work_are_neither_guessed_nor_counted(kernel: Kernel) {
    let recording = gpu(kernel);
    let scenario = "long GPU jobs among fences that are not work";
    score(scenario, &recording, &scored(&recording, "extra")).assert_exact(30);
    let (report, counted) = (recording.report(&[]), recording.truth("counted"));
    let figures = process(&report, counted.pid);
    assert_eq!(figures.fences, Some(counted.frames.len() as u64));
    assert_near(figures.fence_latency_ms.as_ref().unwrap().p50, 2.0, 0.5);
}

fn a_point_submitted_after_its_commit_is_followed(kernel: Kernel) {
    let recording = gpu(kernel);
    let scenario = "explicit sync, with points submitted after the commit";
    score(scenario, &recording, &scored(&recording, "late")).assert_exact(30);
}

fn gpu_work_that_is_not_on_the_framebuffer_is_guessed(kernel: Kernel) {
    let recording = gpu(kernel);
    let app = with_faults_of(
        &recording.truth("offscreen"),
        scored(&recording, "composed"),
    );
    let scenario = "its GPU work is slow or queued, with no implicit fence";
    score(scenario, &recording, &app).assert_exact(30);
    for hitch in hitches_during(&recording, &app) {
        assert_eq!(hitch.evidence, Evidence::Inferred);
    }
}

fn a_buffer_on_a_plane_is_direct_scan_out(kernel: Kernel) {
    let recording = gpu(kernel);
    let app = scored(&recording, "direct");
    let scenario = "an app is late under direct scan-out";
    score(scenario, &recording, &app).assert_exact(30);
    assert_linked(&recording, &app, &["--ignore-feedback"], Link::Scanout);
    let report = recording.report(&["--ignore-feedback"]);
    let percent = |pid| process(&report, pid).figures.direct_scanout_percent;
    assert_eq!(percent(app.pid), Some(100.0));
    assert_eq!(percent(recording.truth("late").pid), Some(0.0));
}

fn a_full_queue_is_latency_and_not_jank(kernel: Kernel) {
    let recording = gpu(kernel);
    let report = recording.report(&[]);
    for (name, is_stuffed) in [("paced", false), ("stuffed", true)] {
        let app = recording.truth(name);
        assert_linked(&recording, &app, &[], Link::Reported);
        // A frame is composed less than a refresh before it is shown.
        let waited = app.frames.windows(2).filter(|pair| {
            let before = pair[0].shown.unwrap();
            pair[1].post_ns < before.present_ns - before.period_ns
        });
        let waited = waited.count() as f64;
        assert_eq!(waited > 170.0, is_stuffed);
        let figures = process(&report, app.pid);
        // Those still in the queue when the window closes are not judged.
        assert_near(figures.stuffed_frames.unwrap() as f64, waited, 6.0);
        assert_eq!(figures.extra_latency, is_stuffed);
    }
    let scenario = "an app keeps its queue of buffers full";
    score(scenario, &recording, &recording.truth("stuffed")).assert_exact(0);
}

fn contention_between_schedulers_is_inferred(kernel: Kernel) {
    let recording = gpu(kernel);
    let flipper = scored(&recording, "per-file");
    let scenario = "long GPU jobs and a rival's, with a scheduler for each process";
    score(scenario, &recording, &flipper).assert_exact(30);
    for hitch in hitches_during(&recording, &flipper) {
        let is_inferred = hitch.evidence == Evidence::Inferred;
        assert_eq!(is_inferred, hitch.cause == Cause::GpuContention);
    }
}

fn a_forecast_is_not_taken_for_the_flip(kernel: Kernel) {
    let recording = gamescope(kernel);
    for (name, scenario) in [
        ("on-kms-late", "as gamescope, and the game is late"),
        ("on-kms-smooth", "as gamescope, and late itself"),
    ] {
        let app = forecast_app(&recording, name, "on-kms");
        score(scenario, &recording, &app).assert_exact(30);
        assert_linked(&recording, &app, &[], Link::Inferred);
        let report = recording.report(&[]);
        let figures = &process(&report, app.pid).figures;
        assert_eq!(figures.direct_scanout_percent, Some(0.0));
    }
}

fn a_composing_thread_answers_for_its_delays(kernel: Kernel) {
    let recording = gamescope(kernel);
    let app = scored(&recording, "threaded-smooth");
    let app = with_faults_of(&recording.truth("threaded"), app);
    let scenario = "its composing thread spins, sleeps or is starved";
    score(scenario, &recording, &app).assert_exact(30);
    assert_linked(&recording, &app, &["--ignore-feedback"], Link::Inferred);
}

fn a_nested_game_is_known_by_its_own_name(kernel: Kernel) {
    let recording = gamescope(kernel);
    let app = forecast_app(&recording, "paired", "nested");
    let scenario = "nested, and a game on a socket pair is late";
    score(scenario, &recording, &app).assert_exact(30);
    assert_linked(&recording, &app, &[], Link::Inferred);
}

fn a_nested_compositor_and_its_host_answer_for_their_own_delays(kernel: Kernel) {
    let recording = gamescope(kernel);
    let app = forecast_app(&recording, "nested-smooth", "nested");
    score("nested, and late itself", &recording, &app).assert_exact(30);
    let app = forecast_app(&recording, "host-smooth", "nested");
    let app = with_faults_of(&recording.truth("host"), app);
    score("nested, and its host is late", &recording, &app).assert_exact(30);
}

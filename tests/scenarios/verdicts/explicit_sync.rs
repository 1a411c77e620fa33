//! Fences that no commit to KMS shows: those behind explicit sync, and a compositor's own.

use frametrace::model::{Evidence, Stage};
use frametrace_tests::truth::Truth;
use xtask::lab::{Guest, Kernel};

use crate::support::stand_in::{hitches_during, score, with_faults_of};
use crate::support::{Recording, shared_run};

const SCRIPT: &str = r#"
modprobe vgem
start_stand_in wayland-1 --truth compositor.json job-ms=1-2 until=/tmp/slow frames=40 faults=30:job
synced='client --dmabuf --explicit-sync before-commit'
plan='frames=30 section=scored faults=30:explicit,array frames=10'
$synced --truth older.json until=/tmp/traced $plan &
older=$!
sleep 0.3
start_capture sync
touch /tmp/traced
wait $older
$synced --truth newer.json --seed 2 $plan
touch /tmp/slow
client --truth smooth.json frames=30 section=scored frames=410
stop_capture
stop_compositor
"#;

fn recording() -> Recording {
    let guest = Guest::new("explicit-sync", Kernel::V6_12).gpu();
    Recording::new(shared_run(&guest, SCRIPT), Kernel::V6_12, "sync")
}

fn assert_measured(scenario: &str, recording: &Recording, app: Truth, stage: Stage) {
    let app = app.section("scored");
    score(scenario, recording, &app).assert_exact(30);
    for hitch in hitches_during(recording, &app) {
        assert_eq!((hitch.stage, hitch.evidence), (stage, Evidence::Measured));
    }
}

#[test]
fn a_late_timeline_point_names_the_process_that_rendered() {
    let recording = recording();
    let scenario = "explicit sync, where one process renders and another posts";
    assert_measured(
        scenario,
        &recording,
        recording.truth("newer"),
        Stage::AppGpu,
    );
}

#[test]
fn a_timeline_that_is_older_than_the_trace_is_followed() {
    let recording = recording();
    let scenario = "explicit sync, on timelines older than the trace";
    assert_measured(
        scenario,
        &recording,
        recording.truth("older"),
        Stage::AppGpu,
    );
}

#[test]
fn a_compositor_that_waits_for_its_gpu_is_not_blocked() {
    let recording = recording();
    let app = with_faults_of(&recording.truth("compositor"), recording.truth("smooth"));
    let scenario = "it commits only once its slow GPU work is done";
    assert_measured(scenario, &recording, app, Stage::CompositorGpu);
}

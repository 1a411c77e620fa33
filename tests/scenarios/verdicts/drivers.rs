//! The habits of real drivers that the probes must follow. The `programs` target has the others.

use frametrace::model::Evidence;

use super::kms::assert_all_frames;
use crate::imitation::Boot;
use crate::support::assert_says;
use crate::support::score::process;

const BOOT: Boot = Boot {
    name: "drivers",
    cases: &["no_vblank", "dead_vblank", "inlined", "seamless"],
};

#[test]
fn nvidias_misses_are_inferred_and_doctor_advises_no_parameter_that_it_lacks() {
    let report = BOOT.assert_found("no_vblank", "NVIDIA, with no vblank");
    for hitch in &report.hitches {
        assert_eq!((hitch.evidence, hitch.sequence), (Evidence::Inferred, None));
    }
    assert_eq!(report.displays[0].vblanks, None);
    assert_says(&report.warnings.join(" "), "cannot see its vblanks");
    let run = BOOT.recording("no_vblank").run;
    let doctor = run.text("no_vblank-doctor.txt").unwrap();
    assert_says(&doctor, "missed vsyncs are inferred");
    assert!(!doctor.contains("vblank=1"), "{doctor}");
}

#[test]
fn displaylink_has_frames_and_no_stall_and_its_misses_cannot_be_seen() {
    let recording = BOOT.recording("dead_vblank");
    let (report, truth) = (recording.report(&[]), recording.truth("dead_vblank"));
    assert_all_frames(&process(&report, truth.pid).figures, &truth);
    let display = &report.displays[0];
    assert_eq!(
        (display.hitches, display.figures.missed_vsyncs),
        (None, None)
    );
    assert_eq!(report.stalls, []);
    assert_says(&recording.text(&[]), "cannot see missed vsyncs");
    let doctor = recording.run.text("dead_vblank-doctor.txt").unwrap();
    assert_says(&doctor, "cannot see missed vsyncs");
}

#[test]
fn commits_whose_submission_is_inlined_all_count_and_get_a_warning() {
    let report = BOOT.assert_found("inlined", "submission inlined by the compiler");
    let truth = BOOT.recording("inlined").truth("inlined");
    assert_all_frames(&process(&report, truth.pid).figures, &truth);
    assert_says(&report.warnings.join(" "), "has inlined");
}

#[test]
fn a_rate_that_changes_with_no_modeset_is_followed() {
    let report = BOOT.assert_found("seamless", "seamless changes between 48, 60 and 120 Hz");
    let display = &report.displays[0];
    let rates = display.other_refresh_hz.iter().chain(&display.refresh_hz);
    let mut rates: Vec<_> = rates.map(|hz| hz.round() as u32).collect();
    rates.sort_unstable();
    assert_eq!(rates, [48, 60, 120]);
}

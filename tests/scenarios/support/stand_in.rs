//! Scores the cases of a run under the stand-in compositor. They follow each other in one capture.

use frametrace::stats::report::HitchReport;
use frametrace_tests::truth::Truth;
use xtask::scorecard::Score;

use super::score::{Comparison, Expectation};
use super::{Recording, TOLERANCE_NS};
use crate::runs::record_score;

/// The hitches while an app was showing these frames.
pub fn hitches_during(recording: &Recording, app: &Truth) -> Vec<HitchReport> {
    let presents = || {
        app.frames
            .iter()
            .filter_map(|it| Some(it.shown?.present_ns))
    };
    let span_ns = presents().min().unwrap()..=presents().max().unwrap() + TOLERANCE_NS;
    let mut hitches = recording.report(&[]).hitches;
    hitches.retain(|hitch| span_ns.contains(&hitch.present_ns));
    hitches
}

/// Compares the hitches of that time with the app's faults, and enters the result in the scorecard.
pub fn score(scenario: &str, recording: &Recording, app: &Truth) -> Comparison {
    let expectation = Expectation::faults(&[app]).allowing_lateness_of(&[app]);
    let comparison = expectation.compare(&hitches_during(recording, app));
    let row = format!("Stand-in: {scenario}");
    record_score(&row, recording.kernel, Score::Hitches(comparison.tally));
    comparison
}

/// Gives each of an app's frames the fault, if any, of the compositor's frame that showed it.
pub fn with_faults_of(compositor: &Truth, mut app: Truth) -> Truth {
    for faulty in compositor.frames.iter().filter(|it| it.fault.is_some()) {
        let present_ns = faulty.shown.map(|shown| shown.present_ns);
        let mut frames = app.frames.iter_mut();
        if let Some(frame) = frames.find(|it| it.shown.map(|it| it.present_ns) == present_ns) {
            frame.fault = faulty.fault;
        }
    }
    app
}

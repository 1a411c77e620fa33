//! The sentences that a report itself holds, and that every format then shares.

mod budget;
mod cadence;
mod cause;
mod caveats;
mod hitch;

pub(crate) use cadence::figure;

use crate::stats::draft::{Caveat, Draft};
use crate::stats::{Aggregator, FullReport, Report};

impl Aggregator {
    /// The report so far, without its pauses and root causes.
    pub fn report(&self) -> Report {
        self.full_report().report
    }

    /// The report so far.
    pub fn full_report(&self) -> FullReport {
        put_into_words(self.draft())
    }
}

fn put_into_words(draft: Draft) -> FullReport {
    let mut full = draft.full;
    let report = &mut full.report;
    for placed in draft.hitches {
        let explanation = (&placed.explanation).into();
        report
            .hitches
            .push(placed.report.clone().worded(&placed.hitch, &explanation));
        full.explanations.insert(placed.hitch.frame_id, explanation);
    }
    for cause in &mut full.root_causes {
        cause.summary = cause.describe();
    }
    for (mut pattern, all_hitches) in draft.patterns {
        pattern.summary = hitch::pattern_summary(&pattern, all_hitches);
        report.patterns.push(pattern);
    }
    let displays = report.displays.iter_mut().map(|it| &mut it.figures);
    let processes = report.processes.iter_mut().map(|it| &mut it.figures);
    for (figures, kept) in displays.chain(processes).zip(draft.cadences) {
        figures.cadences = kept.iter().map(cadence::report).collect();
    }
    for caveat in &draft.caveats {
        let warning = caveats::warning(caveat, report);
        if matches!(caveat, Caveat::Unmatched(_)) {
            full.unmatched.push(warning.clone());
        }
        report.warnings.push(warning);
    }
    report.notes = caveats::notes(report, !full.pauses.is_empty(), draft.has_gpu_sums);
    full
}

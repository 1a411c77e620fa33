//! Recordings on the imitation driver, and the checks that they share.

use frametrace::stats::Report;
use xtask::lab::{Guest, Kernel};

use crate::support::score::Expectation;
use crate::support::{Recording, shared_run};

/// One boot, which reloads the driver for each of some functions of `cases.sh`.
pub struct Boot {
    pub name: &'static str,
    pub cases: &'static [&'static str],
}

impl Boot {
    pub fn recording(&self, case: &str) -> Recording {
        assert!(self.cases.contains(&case), "{} lacks {case}", self.name);
        let script = format!("{}{}\n", include_str!("cases.sh"), self.cases.join("\n"));
        let run = shared_run(&Guest::new(self.name, Kernel::V6_12).imitation(), &script);
        Recording::new(run, Kernel::V6_12, case)
    }

    /// Scores a recording of a clean run and then one with at least 30 faults.
    pub fn assert_found(&self, case: &str, scenario: &str) -> Report {
        let recording = self.recording(case);
        let clean = recording.truth(&format!("{case}-clean"));
        assert!(clean.frames.len() > 150 && clean.late_frames().is_empty());
        let expectation = Expectation::faults(&[&recording.truth(case)]);
        let comparison = expectation.score(&format!("Imitated: {scenario}"), &recording);
        comparison.assert_found(30, 98);
        let report = recording.report(&[]);
        assert_eq!((report.lost_events, report.stalls.len()), (0, 0));
        report
    }
}

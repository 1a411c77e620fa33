//! The parts of the JSON report that real programs are judged by.

use frametrace::stats::report::{HitchReport, ProcessReport};
use frametrace_tests::truth::RootKind;
use serde::Deserialize;

use crate::support::Recording;

#[derive(Deserialize)]
pub struct Findings {
    pub hitches: Vec<Hitch>,
    processes: Vec<ProcessReport>,
    #[serde(default)]
    pub pauses: Vec<Pause>,
}

#[derive(Deserialize)]
pub struct Hitch {
    #[serde(flatten)]
    pub report: HitchReport,
    pub root_cause: Option<RootCause>,
    #[serde(default)]
    pub chain: Vec<Hop>,
}

#[derive(Debug, Deserialize)]
#[allow(
    dead_code,
    reason = "the corpus has no run with a cgroup or an interrupt"
)]
pub struct RootCause {
    pub kind: RootKind,
    pub pid: Option<u32>,
    pub thread: Option<String>,
    pub cgroup: Option<String>,
    pub irq: Option<u32>,
    pub ms: Option<f64>,
}

#[derive(Deserialize)]
pub struct Hop {
    pub pid: Option<u32>,
    pub thread: Option<String>,
}

#[derive(Deserialize)]
pub struct Pause {
    pub present_ns: u64,
}

impl Findings {
    pub fn of(recording: &Recording) -> Findings {
        serde_json::from_str(&recording.text(&["--format", "json"])).unwrap()
    }

    pub fn frames_of(&self, pid: u32) -> u64 {
        let lives = self.processes.iter().filter(|process| process.pid == pid);
        lives.filter_map(|process| process.figures.frames).sum()
    }
}

impl Hitch {
    pub fn culprit(&self) -> Option<u32> {
        self.report.culprit.as_ref().map(|culprit| culprit.pid)
    }

    pub fn has_root(&self, kind: RootKind, pid: u32, threads: &[String]) -> bool {
        self.root_cause.as_ref().is_some_and(|root| {
            let is_thread = root.thread.as_ref().is_some_and(|it| threads.contains(it));
            root.kind == kind && root.pid == Some(pid) && is_thread
        })
    }

    pub fn describe(&self) -> String {
        let (report, root) = (&self.report, &self.root_cause);
        let chain = Vec::from_iter(self.chain.iter().map(|hop| (hop.pid, &hop.thread)));
        format!(
            "+{:.3} s ({}), {} missed, {}; root {root:?}, chain {chain:?}",
            report.at_seconds, report.present_ns, report.missed_vsyncs, report.summary
        )
    }
}

//! The report with its pauses and root causes. [`Report`] itself is closed to new fields.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::LazyLock;

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use super::{
    DisplayReport, ExplanationReport, HitchReport, ProcessName, ProcessReport, RankedCause, Report,
    Throughput,
};
use crate::stats::pauses::IfStalls;

/// With more of the time lost than this, nothing is called smooth, and no budget is met.
const MOST_LOST_SHARE: f64 = 0.1;

/// All that `--format json` writes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct FullReport {
    #[serde(flatten)]
    pub report: Report,
    #[serde(default)]
    pub pauses: Vec<PauseReport>,
    /// The dearest first.
    #[serde(default)]
    pub root_causes: Vec<RankedCause>,
    #[serde(default)]
    pub marks: Vec<MarkReport>,
    /// The command of the capture and its descendants, as far as they drew. They come first.
    #[serde(default)]
    pub command_pids: Vec<u32>,
    /// By the `frame_id` of the hitch.
    #[serde(skip)]
    pub(crate) explanations: BTreeMap<u64, ExplanationReport>,
    /// Of each of the report's processes.
    #[serde(skip)]
    pub(crate) throughputs: Vec<Throughput>,
    /// What the pauses would add to each of the report's displays, and to each of its processes.
    #[serde(skip)]
    pub(crate) if_stalls: [Vec<Option<IfStalls>>; 2],
    /// A message for each name on the command line that matched nothing.
    #[serde(skip)]
    pub(crate) unmatched: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PauseReport {
    /// Of the flip that ends it.
    pub present_ns: u64,
    pub at_seconds: f64,
    pub display: String,
    /// From the frame before.
    pub duration_ms: f64,
    /// Whose frames stopped; empty where only flips are seen.
    pub processes: Vec<ProcessName>,
}

/// A moment or a stretch that a user marked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MarkReport {
    pub name: String,
    pub start_ns: u64,
    /// `None` for a moment. A stretch that was never ended lasts as long as the trace.
    pub end_ns: Option<u64>,
    pub at_seconds: f64,
    pub duration_ms: Option<f64>,
    /// The report's hitches within a stretch.
    pub hitches: Option<u64>,
}

impl FullReport {
    pub fn explanation(&self, hitch: &HitchReport) -> Option<&ExplanationReport> {
        self.explanations.get(&hitch.frame_id)
    }

    /// Each process, with the figures that players compare.
    pub fn throughputs(&self) -> impl Iterator<Item = (&ProcessReport, &Throughput)> {
        static UNKNOWN: LazyLock<Throughput> = LazyLock::new(Throughput::default);
        let throughputs = self.throughputs.iter().chain(std::iter::repeat(&*UNKNOWN));
        self.processes.iter().zip(throughputs)
    }

    /// Reads what `--format json` wrote, but for the hitches' explanations.
    pub(crate) fn from_json(json: &serde_json::Value) -> serde_json::Result<Self> {
        let report = Self::deserialize(json)?;
        Ok(Self {
            throughputs: Vec::deserialize(&json["processes"])?,
            ..report
        })
    }

    pub fn pauses_on(&self, display: &DisplayReport) -> impl Iterator<Item = &PauseReport> {
        let name = display.name.clone();
        self.pauses
            .iter()
            .filter(move |pause| pause.display == name)
    }
}

impl Report {
    /// Whether so many events were lost that the rest says little.
    pub(crate) fn has_lost_much(&self) -> bool {
        self.lost_seconds > self.duration_seconds * MOST_LOST_SHARE
    }

    /// The apps of which much was not judged, because their messages were not all followed.
    pub(crate) fn partly_followed(&self) -> impl Iterator<Item = &ProcessReport> {
        self.processes.iter().filter(|process| {
            let frames = process.figures.frames.unwrap_or(0);
            let unjudged = frames.saturating_sub(process.figures.judged_frames());
            process.client_trouble.is_some() && unjudged as f64 > frames as f64 * MOST_LOST_SHARE
        })
    }
}

impl From<Report> for FullReport {
    fn from(report: Report) -> Self {
        Self {
            report,
            ..Self::default()
        }
    }
}

impl Deref for FullReport {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.report
    }
}

#[derive(Serialize)]
struct ExplainedHitch<'a> {
    #[serde(flatten)]
    hitch: &'a HitchReport,
    #[serde(flatten)]
    explanation: &'a ExplanationReport,
}

#[derive(Serialize)]
struct FullProcess<'a> {
    #[serde(flatten)]
    process: &'a ProcessReport,
    #[serde(flatten)]
    throughput: &'a Throughput,
}

/// Not derived, since each hitch takes its explanation in, and each process its throughput.
impl Serialize for FullReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        macro_rules! with_fields {
            ($($field:ident),*; $($apart:ident),*) => {
                let Report { $($field,)* $($apart: _),* } = &self.report;
                $(map.serialize_entry(stringify!($field), $field)?;)*
            };
        }
        with_fields!(
            schema, duration_seconds, start_ns, started_unix_ns, kernel_release, lost_events,
            lost_seconds, warnings, notes, coverage, fences_signalled, displays,
            patterns, stalls, losses, budget; hitches, processes
        );
        let unknown = ExplanationReport::default();
        let hitches = self.hitches.iter().map(|hitch| ExplainedHitch {
            hitch,
            explanation: self.explanation(hitch).unwrap_or(&unknown),
        });
        let processes = self.throughputs().map(|(process, throughput)| FullProcess {
            process,
            throughput,
        });
        map.serialize_entry("processes", &processes.collect::<Vec<_>>())?;
        map.serialize_entry("root_causes", &self.root_causes)?;
        map.serialize_entry("hitches", &hitches.collect::<Vec<_>>())?;
        map.serialize_entry("pauses", &self.pauses)?;
        map.serialize_entry("marks", &self.marks)?;
        map.serialize_entry("command_pids", &self.command_pids)?;
        map.end()
    }
}

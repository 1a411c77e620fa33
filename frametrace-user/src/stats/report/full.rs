//! The report with its pauses and root causes. [`Report`] itself is closed to new fields.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use super::{DisplayReport, ExplanationReport, HitchReport, ProcessName, RankedCause, Report};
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
    /// By the `frame_id` of the hitch.
    #[serde(skip)]
    pub(crate) explanations: BTreeMap<u64, ExplanationReport>,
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

impl FullReport {
    pub fn explanation(&self, hitch: &HitchReport) -> Option<&ExplanationReport> {
        self.explanations.get(&hitch.frame_id)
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
    pub(crate) fn partly_followed(&self) -> impl Iterator<Item = &super::ProcessReport> {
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

/// Not derived, since each hitch takes its explanation in.
impl Serialize for FullReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        macro_rules! with_fields {
            ($($field:ident),*; $apart:ident) => {
                let Report { $($field,)* $apart: _ } = &self.report;
                $(map.serialize_entry(stringify!($field), $field)?;)*
            };
        }
        with_fields!(
            schema, duration_seconds, start_ns, started_unix_ns, kernel_release, lost_events,
            lost_seconds, warnings, notes, coverage, fences_signalled, displays, processes,
            patterns, stalls, losses, budget; hitches
        );
        let unknown = ExplanationReport::default();
        let hitches = self.hitches.iter().map(|hitch| ExplainedHitch {
            hitch,
            explanation: self.explanation(hitch).unwrap_or(&unknown),
        });
        map.serialize_entry("root_causes", &self.root_causes)?;
        map.serialize_entry("hitches", &hitches.collect::<Vec<_>>())?;
        map.serialize_entry("pauses", &self.pauses)?;
        map.end()
    }
}

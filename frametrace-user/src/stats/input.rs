//! Adds up one process's input latency and scroll jank.

use std::collections::BTreeMap;

use super::report::{ProcessReport, ScrollReport, ScrollSpanReport};
use super::{Distribution, milliseconds, percent, seconds};
use crate::model::{FrameInput, InputFinding, InputKind, ScrollReason, ScrollSpan, ScrollTally};

/// Past this many scrolls or windows, the smoothest give way.
const MOST_SPANS: usize = 64;

#[derive(Debug, Default)]
pub(super) struct InputTally {
    latencies: Distribution,
    latencies_by_kind: BTreeMap<InputKind, Distribution>,
    lower_bounds: Distribution,
    scroll: ScrollTally,
    scrolls: WorstSpans,
    windows: WorstSpans,
}

#[derive(Debug, Default)]
struct WorstSpans {
    count: u64,
    kept: Vec<ScrollSpanReport>,
}

impl WorstSpans {
    fn add(&mut self, span: &ScrollSpan, trace_start_ns: u64) {
        self.count += 1;
        self.kept.push(ScrollSpanReport {
            at_seconds: seconds(span.start_ns.saturating_sub(trace_start_ns)),
            duration_ms: milliseconds(span.end_ns.saturating_sub(span.start_ns) as f64),
            frames: span.tally.frames,
            janky_frames: span.tally.janky_frames,
            janky_percent: span.tally.janky_percent().unwrap_or(0),
            janky_by_reason: by_reason(&span.tally),
            missed_vsyncs: span.tally.missed_vsyncs,
            max_missed_vsyncs: span.tally.max_missed_vsyncs,
        });
        if self.kept.len() > MOST_SPANS {
            let smoothest = (0..self.kept.len()).min_by_key(|&at| self.kept[at].missed_vsyncs);
            self.kept.remove(smoothest.unwrap_or(0));
        }
    }
}

fn by_reason(tally: &ScrollTally) -> BTreeMap<ScrollReason, u64> {
    let reasons = ScrollReason::ALL.into_iter();
    reasons.zip(tally.janky_by_reason).collect()
}

impl InputTally {
    pub fn add_frame(&mut self, input: &FrameInput) {
        match input.latency {
            Some(latency) if latency.is_lower_bound() => self.lower_bounds.add(latency.latency_ns),
            Some(latency) => {
                self.latencies.add(latency.latency_ns);
                let of_kind = self.latencies_by_kind.entry(latency.kind).or_default();
                of_kind.add(latency.latency_ns);
            }
            None => {}
        }
        if let Some(verdict) = &input.scroll {
            self.scroll.add(verdict);
        }
    }

    pub fn add_finding(&mut self, finding: &InputFinding, trace_start_ns: u64) {
        match finding {
            InputFinding::Scroll(span) => self.scrolls.add(span, trace_start_ns),
            InputFinding::ScrollWindow(span) => self.windows.add(span, trace_start_ns),
        }
    }

    pub fn fill(&self, report: &mut ProcessReport) {
        report.input_latency_ms = self.latencies.summary();
        report.input_latency_lower_bound_ms = self.lower_bounds.summary();
        let by_kind = self.latencies_by_kind.iter();
        report.input_latency_by_kind_ms = by_kind
            .filter_map(|(&kind, latencies)| Some((kind, latencies.summary()?)))
            .collect();
        let scroll = &self.scroll;
        let janky_percent = percent(scroll.janky_frames, scroll.frames);
        report.scroll = janky_percent.map(|janky_percent| ScrollReport {
            frames: scroll.frames,
            janky_frames: scroll.janky_frames,
            janky_percent,
            janky_by_reason: by_reason(scroll),
            missed_vsyncs: scroll.missed_vsyncs,
            max_missed_vsyncs: scroll.max_missed_vsyncs,
            inferred_fling_frames: scroll.inferred_fling_frames,
            scroll_count: self.scrolls.count,
            window_count: self.windows.count,
            scrolls: self.scrolls.kept.clone(),
            windows: self.windows.kept.clone(),
        });
    }
}

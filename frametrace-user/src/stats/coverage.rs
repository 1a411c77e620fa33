//! What was attached, what fired, what was lost, and the words for what cannot be seen.

use super::report::{CoverageReport, DisplayReport, LossReport, Report, Sight, Timestamps};
use super::{milliseconds, seconds};
use crate::event::Coverage;
use crate::model::{Display, Finding, FrameKind};

const MOST_WARNINGS: usize = 64;
/// Later losses count in the totals, but are not listed.
const MOST_LOSSES: usize = 256;

#[derive(Debug, Default)]
pub(super) struct CoverageTally {
    sight: CoverageReport,
    fences: u64,
    warnings: Vec<String>,
    omitted_warnings: u64,
    /// Start, end and count.
    losses: Vec<(u64, u64, u64)>,
    pub lost_events: u64,
    has_loss_of_unknown_size: bool,
    lost_ns: u64,
    lost_until_ns: u64,
}

impl CoverageTally {
    /// Takes every finding, chosen or not: a hook that fired elsewhere is not silent.
    pub fn note_sight(&mut self, finding: &Finding) {
        let sight = &mut self.sight;
        match finding {
            Finding::Coverage(attached) => self.attach(attached),
            Finding::Vblank(_) => sight.vblanks = Sight::Seen,
            Finding::Fence { .. } => sight.fences = Sight::Seen,
            Finding::GpuWork(_) => sight.gpu_scheduler = Sight::Seen,
            Finding::GpuSums(sums) if !sums.fences.is_empty() => sight.fences = Sight::Seen,
            Finding::Stall(_) => sight.commits = Sight::Seen,
            Finding::Frame(frame) => {
                if frame.input.is_some() {
                    sight.input = Sight::Seen;
                }
                if frame.kind == FrameKind::Surface {
                    sight.clients = Sight::Seen;
                    return;
                }
                if frame.post_ns.is_some() {
                    sight.commits = Sight::Seen;
                }
                if frame.present_ns.is_some() {
                    sight.flips = Sight::Seen;
                }
            }
            _ => {}
        }
    }

    fn attach(&mut self, attached: &Coverage) {
        for (sight, is_attached) in [
            (&mut self.sight.vblanks, attached.vblanks),
            (&mut self.sight.flips, attached.commits),
            (&mut self.sight.commits, attached.commits),
            (&mut self.sight.fences, attached.fences),
            (&mut self.sight.clients, attached.clients),
            (&mut self.sight.gpu_scheduler, attached.gpu_scheduler),
            (&mut self.sight.input, attached.input),
        ] {
            if is_attached && *sight == Sight::Off {
                *sight = Sight::Silent;
            }
        }
    }

    pub fn add_fences(&mut self, count: u64) {
        self.fences += count;
    }

    pub fn add_warning(&mut self, text: &str) {
        if self.warnings.iter().any(|known| known == text) {
            return;
        }
        if self.warnings.len() < MOST_WARNINGS {
            self.warnings.push(text.to_owned());
        } else {
            self.omitted_warnings += 1;
        }
    }

    pub fn add_loss(&mut self, start_ns: u64, end_ns: u64, count: u64) {
        self.lost_events = self.lost_events.saturating_add(count.max(1));
        self.has_loss_of_unknown_size |= count == 0;
        self.lost_ns += end_ns.saturating_sub(start_ns.max(self.lost_until_ns));
        self.lost_until_ns = self.lost_until_ns.max(end_ns);
        if self.losses.len() < MOST_LOSSES {
            self.losses.push((start_ns, end_ns, count));
        }
    }

    /// Fills in coverage and losses, and puts their warnings ahead of the report's others.
    pub fn fill(&self, report: &mut Report) {
        let trace_start_ns = report.start_ns.unwrap_or(0);
        report.coverage = self.sight;
        report.fences_signalled = (self.sight.fences == Sight::Seen).then_some(self.fences);
        report.lost_events = self.lost_events;
        report.lost_seconds = seconds(self.lost_ns);
        let losses = self.losses.iter().map(|&(start, end, count)| LossReport {
            at_seconds: seconds(start.saturating_sub(trace_start_ns)),
            duration_ms: milliseconds(end.saturating_sub(start) as f64),
            events: (count > 0).then_some(count),
        });
        report.losses = losses.collect();

        let mut warnings = self.warnings.clone();
        if self.omitted_warnings > 0 {
            warnings.push(format!("{} more warnings", self.omitted_warnings));
        }
        if self.lost_events > 0 {
            let how_many = match (self.has_loss_of_unknown_size, self.lost_events) {
                (true, _) => "an unknown number of events were".to_owned(),
                (false, 1) => "1 event was".to_owned(),
                (false, count) => format!("{count} events were"),
            };
            warnings.push(format!(
                "{how_many} lost over {:.2} s; the frames of that time are not judged",
                report.lost_seconds
            ));
        }
        let saw_a_display = [self.sight.vblanks, self.sight.flips].contains(&Sight::Seen);
        if !saw_a_display && report.displays.is_empty() {
            let why = match self.sight.vblanks {
                Sight::Off => "the trace holds no vblank and no flip",
                _ => "the hooks were attached but never fired",
            };
            warnings.push(format!(
                "cannot see any display: {why}. Either nothing was drawn or the driver reports \
                 nothing; `frametrace doctor` tells which"
            ));
        }
        warnings.append(&mut report.warnings);
        report.warnings = warnings;
    }
}

/// Why a display's figures are missing, if any are.
pub(super) fn blind_spot(
    display: &Display,
    report: &DisplayReport,
    is_excerpt: bool,
) -> Option<String> {
    let gap = match (report.vblanks, report.figures.frames) {
        _ if !display.has_vblank && report.hitches.is_none() => {
            "missed vsyncs: its driver has no vblank, so only frame times are known"
        }
        (None, Some(_)) if !display.has_vblank => {
            "its vblanks: its driver has none, so verdicts are inferred from when flips complete"
        }
        (_, None) if is_excerpt => "any frame in the chosen time",
        (None, None) => {
            "its frames: the hooks were attached but never fired. Either nothing was drawn or the \
             driver reports nothing; `frametrace doctor` tells which"
        }
        (Some(_), None) => {
            "its frames: there were vblanks but no flips, so frames and missed vsyncs are unknown"
        }
        (None, Some(_)) if report.hitches.is_none() => {
            "missed vsyncs: there were flips but no vblanks, so only frame times are known"
        }
        (None, Some(_)) => "its vblanks: none was reported, so verdicts rest on flip times alone",
        (Some(_), Some(_)) => return None,
    };
    Some(format!("{}: cannot see {gap}", display.name))
}

pub(super) fn notes(report: &Report, has_pauses: bool) -> Vec<String> {
    let mut notes = Vec::new();
    let is_rough = |display: &&DisplayReport| {
        display
            .timestamps
            .is_some_and(|from| from != Timestamps::Driver)
    };
    let rough = report.displays.iter().filter(is_rough);
    let rough: Vec<&str> = rough.map(|display| display.name.as_str()).collect();
    if !rough.is_empty() {
        notes.push(format!(
            "{}: vblank timestamps are the interrupt's, not the driver's, and may be a fraction \
             of a millisecond off",
            rough.join(", ")
        ));
    }
    let mut names = report.processes.iter().map(|process| &process.name);
    if names.any(|name| name == "Xwayland") {
        let note = "X11 apps appear under Xwayland unless they post whole frames, as GL, Vulkan and SDL do";
        notes.push(note.to_owned());
    }
    let is_whole = !report.has_lost_much() && report.partly_followed().next().is_none();
    if has_pauses {
        let note = "a pause is a gap that may have been a rest or a stall; --pauses-idle calls \
                    them rests, and --expect-fps calls them stalls";
        notes.push(note.to_owned());
    } else if is_whole
        && report.has_verdicts()
        && report.hitches.is_empty()
        && report.stalls.is_empty()
    {
        notes.push("no misses at the kernel; the panel itself is unobserved".to_owned());
    }
    notes
}

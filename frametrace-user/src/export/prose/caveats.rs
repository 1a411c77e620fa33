//! A report's warnings and notes.

use std::fmt;

use crate::stats::draft::{Caveat, Mismatch};
use crate::stats::report::{CoverageReport, DisplayReport, Report, ShedReport, Sight, Timestamps};

const SILENCE: &str =
    "Either nothing was drawn or the driver reports nothing; `frametrace doctor` tells which";

impl CoverageReport {
    /// Each family under the name that people read.
    pub fn families(&self) -> [(&'static str, Sight); 7] {
        [
            ("vblanks", self.vblanks),
            ("flips", self.flips),
            ("commits", self.commits),
            ("fences", self.fences),
            ("Wayland clients", self.clients),
            ("GPU jobs", self.gpu_scheduler),
            ("input", self.input),
        ]
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (flag, wanted) = (self.flag, self.wanted.join(" or "));
        match self.seen.join(", ").as_str() {
            "" => write!(
                out,
                "{flag} matches nothing in this trace, which has no {wanted}"
            ),
            seen => write!(
                out,
                "{flag} matches nothing; this trace has {seen}, but no {wanted}"
            ),
        }
    }
}

pub(super) fn warning(caveat: &Caveat, report: &Report) -> String {
    match *caveat {
        Caveat::Passed(ref text) => text.clone(),
        Caveat::MoreWarnings(count) => format!("{count} more warnings"),
        Caveat::LostEvents(count) => {
            let how_many = match count {
                None => "an unknown number of events were".to_owned(),
                Some(1) => "1 event was".to_owned(),
                Some(count) => format!("{count} events were"),
            };
            let seconds = report.lost_seconds;
            format!("{how_many} lost over {seconds:.2} s; the frames of that time are not judged")
        }
        Caveat::NoDisplay => {
            let why = match report.coverage.vblanks {
                Sight::Off => "the trace holds no vblank and no flip",
                _ => "the hooks were attached but never fired",
            };
            format!("cannot see any display: {why}. {SILENCE}")
        }
        Caveat::FromAfterEnd { end_seconds } => {
            format!("--from lies after the end of the trace, at {end_seconds:.3} s")
        }
        Caveat::ForgottenHitches { most } => {
            format!("only the last {most} hitches are listed and ranked; choose a part with --to")
        }
        Caveat::PartlySeen {
            display,
            has_vblank,
            is_excerpt,
        } => {
            let display = &report.displays[display];
            let hang = report.hangs.iter().find(|hang| hang.is_on(&display.name));
            if let (Some(hang), None) = (hang, display.figures.frames)
                && report.coverage.flips != Sight::Off
            {
                let (name, culprit) = (&display.name, &hang.culprit);
                return format!(
                    "{name}: no frame came while {culprit} hung, so it has no frame times"
                );
            }
            format!(
                "{}: cannot see {}",
                display.name,
                blind_spot(display, has_vblank, is_excerpt)
            )
        }
        Caveat::ForgottenProcesses {
            most,
            left_out,
            is_lower_bound,
            returned,
        } => {
            let bound = if is_lower_bound { " or more" } else { "" };
            let partial = match returned {
                0 => String::new(),
                _ => format!(", and {returned} others lack their earlier figures"),
            };
            format!(
                "more than {most} processes were seen; the {left_out}{bound} quietest are left \
                 out{partial}"
            )
        }
        Caveat::Unmatched(ref mismatch) => mismatch.to_string(),
        Caveat::OmittedMarks { most, omitted } => {
            format!("only the first {most} marks are listed, and {omitted} are not")
        }
        Caveat::StrayEnds(count) => {
            format!("{count} of the marks ended a stretch that had not begun")
        }
    }
}

fn blind_spot(display: &DisplayReport, has_vblank: bool, is_excerpt: bool) -> String {
    let has_verdicts = display.hitches.is_some();
    match (display.vblanks, display.figures.frames) {
        _ if !has_vblank && !has_verdicts => {
            "missed vsyncs: its driver has no vblank, so only frame times are known"
        }
        (None, Some(_)) if !has_vblank => {
            "its vblanks: its driver has none, so verdicts are inferred from when flips complete"
        }
        (_, None) if is_excerpt => "any frame in the chosen time",
        (None, None) => {
            return format!("its frames: the hooks were attached but never fired. {SILENCE}");
        }
        (Some(_), None) => {
            "its frames: there were vblanks but no flips, so frames and missed vsyncs are unknown"
        }
        (_, Some(_)) if !has_verdicts => {
            "missed vsyncs: there were flips but no vblanks, so only frame times are known"
        }
        (_, Some(_)) => "its vblanks: none was reported, so verdicts rest on flip times alone",
    }
    .to_owned()
}

pub(super) fn notes(report: &Report, has_gpu_sums: bool) -> Vec<String> {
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
        let note = "Xwayland's frames are those that could not be tied to any one X11 app";
        notes.push(note.to_owned());
    }
    let is_whole =
        !report.truncated && !report.has_lost_much() && report.partly_followed().next().is_none();
    if !report.pauses.is_empty() {
        let note = "a pause is a gap that may have been a rest or a stall; --pauses-idle calls \
                    them rests, and for an app that should never rest, --expect-fps calls them \
                    stalls";
        notes.push(note.to_owned());
    } else if is_whole
        && report.has_verdicts()
        && report.hitches.is_empty()
        && report.hangs.is_empty()
        && report.stalls.is_empty()
    {
        notes.push("no misses at the kernel; the panel itself is unobserved".to_owned());
    }
    if report.shed != ShedReport::default() {
        let ShedReport { journals, stacks } = report.shed;
        notes.push(format!(
            "the machine was too busy to keep all evidence of causes: of its journals {journals} \
             lack a part, and of its stacks {stacks} were left out"
        ));
    }
    if has_gpu_sums {
        let note = "past 2,000 a second, a process's fences and GPU jobs were summed in the \
                    kernel: counts and means are exact, and other times within 6%. Unless \
                    --exact-fences was given, some figures are a sample: of fences that are no job's, \
                    and of jobs under 0.25 ms. Those count with the mean of up to 16 in a row, their \
                    failures are not seen, and the last few may be left out";
        notes.push(note.to_owned());
    }
    notes
}

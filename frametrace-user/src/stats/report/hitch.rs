//! Hitches, stalls and their patterns, with the words that every format uses for them.

use serde::{Deserialize, Serialize};

use super::{ExplanationReport, ProcessName};
use crate::model::{Blame, Cause, Evidence, Hitch, Phase, Role, Stage};
use crate::stats::{milliseconds, per_second, seconds};

/// From this many late frames in a row, a hitch is a lowered rate rather than a hiccup.
const SUSTAINED_FRAMES: u32 = 6;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HitchReport {
    pub present_ns: u64,
    pub at_seconds: f64,
    pub display: String,
    pub sequence: Option<u64>,
    pub frame_id: u64,
    pub frames: u32,
    pub missed_vsyncs: u32,
    /// From when its first frame was due until its last was shown.
    pub duration_ms: f64,
    pub cause: Cause,
    pub stage: Stage,
    pub culprit: Option<ProcessName>,
    pub culprit_role: Option<Role>,
    pub victims: Vec<u32>,
    pub evidence: Evidence,
    pub overrun_ms: Option<f64>,
    pub longest_phase: Option<Phase>,
    pub longest_phase_ms: Option<f64>,
    pub after_idle: bool,
    pub freeze: bool,
    /// The rate while it lasted, if it lasted.
    pub sustained_fps: Option<f64>,
    /// How fast the margin was shrinking before it, if it was.
    pub margin_drift_ms_per_second: Option<f64>,
    pub summary: String,
    pub check: String,
}

impl HitchReport {
    pub(crate) fn new(
        hitch: &Hitch,
        explanation: &ExplanationReport,
        trace_start_ns: u64,
        margin_drift: Option<f64>,
    ) -> Self {
        let blame = &hitch.blame;
        let lasted_ns = hitch.end_ns.saturating_sub(hitch.present_ns);
        let sustained_fps = (hitch.frames >= SUSTAINED_FRAMES)
            .then(|| per_second(u64::from(hitch.frames) - 1, lasted_ns))
            .flatten();
        let in_ms = |duration_ns: u64| milliseconds(duration_ns as f64);
        Self {
            present_ns: hitch.present_ns,
            at_seconds: seconds(hitch.present_ns.saturating_sub(trace_start_ns)),
            display: hitch.display.name.clone(),
            sequence: hitch.sequence,
            frame_id: hitch.frame_id,
            frames: hitch.frames,
            missed_vsyncs: hitch.missed_vsyncs,
            duration_ms: in_ms(hitch.end_ns.saturating_sub(hitch.start_ns)),
            cause: blame.cause,
            stage: blame.stage,
            culprit: blame.culprit.as_deref().map(ProcessName::from),
            culprit_role: blame.culprit.as_ref().map(|_| blame.culprit_role),
            victims: hitch.victims.iter().map(|victim| victim.pid).collect(),
            evidence: blame.evidence,
            overrun_ms: hitch.overrun_ns.map(in_ms),
            longest_phase: hitch.longest_phase.map(|(phase, _)| phase),
            longest_phase_ms: hitch.longest_phase.map(|(_, time_ns)| in_ms(time_ns)),
            after_idle: hitch.after_idle,
            freeze: hitch.freeze,
            sustained_fps,
            margin_drift_ms_per_second: margin_drift,
            summary: summary(hitch, explanation, sustained_fps),
            check: (explanation.advice().filter(|_| margin_drift.is_none())).unwrap_or_else(|| {
                what_to_check(blame, hitch.after_idle, margin_drift.is_some()).to_owned()
            }),
        }
    }
}

/// Who did what, in one line.
fn summary(hitch: &Hitch, explanation: &ExplanationReport, sustained_fps: Option<f64>) -> String {
    let blame = &hitch.blame;
    let mut text = match (blame.culprit.as_deref(), blame.culprit_role) {
        (Some(culprit), Role::Compositor) if !culprit.name.contains("compositor") => {
            format!("compositor {}: ", ProcessName::from(culprit))
        }
        (Some(culprit), _) => format!("{}: ", ProcessName::from(culprit)),
        (None, _) if blame.cause == Cause::Display => "the display: ".to_owned(),
        (None, _) => "culprit unknown: ".to_owned(),
    };
    let bound = if hitch.frames > 1 { "up to " } else { "" };
    let late = match hitch.overrun_ns {
        Some(overrun_ns) => {
            let overrun_ms = overrun_ns as f64 / 1e6;
            let decimals = if overrun_ms < 0.1 { 2 } else { 1 };
            format!("{bound}{overrun_ms:.decimals$} ms after the deadline")
        }
        None => "late".to_owned(),
    };
    let handed_over = match blame.culprit_role {
        Role::Compositor => format!("committed {late}"),
        Role::App => format!("submitted {late}"),
    };
    let story = explanation.sentence(blame.culprit.as_ref().map(|culprit| culprit.pid));
    text += &match blame.cause {
        Cause::Display if let Some(story) = &story => {
            format!("a frame was ready in time, but {story}")
        }
        _ if let Some(story) = &story => format!("{story}; it {handed_over}"),
        Cause::Cpu => format!("it was busy on the CPU, and {handed_over}"),
        Cause::Starved => format!("it was starved of CPU time, and {handed_over}"),
        Cause::Blocked => format!("it was blocked or asleep, and {handed_over}"),
        Cause::Gpu if blame.culprit.is_none() => format!("GPU work ended {late}"),
        Cause::Gpu => format!("its GPU work ended {late}"),
        Cause::GpuContention => format!("its GPU work held up another's, which ended {late}"),
        Cause::Display => "a frame was ready in time but shown late".to_owned(),
        Cause::Unknown if blame.culprit.is_some() => format!("it {handed_over}; cause unknown"),
        Cause::Unknown => format!("a frame came {late}"),
    };
    if let Some(fps) = sustained_fps {
        let hold = hitch.display.period_ns.map(|ns| 1e9 / fps / ns as f64);
        let rate = match hold {
            Some(hold) if (hold - 2.0).abs() < 0.1 => format!("half rate ({fps:.0} fps)"),
            _ => format!("{fps:.1} fps"),
        };
        let lasted = seconds(hitch.end_ns.saturating_sub(hitch.start_ns));
        text += &format!("; sustained {rate} for {lasted:.1} s");
    }
    for (applies, remark) in [
        (hitch.freeze, "; a freeze"),
        (hitch.after_idle, "; just after idle"),
        (blame.evidence == Evidence::Inferred, " (inferred)"),
        (blame.evidence == Evidence::Measured, " (measured)"),
    ] {
        if applies {
            text += remark;
        }
    }
    text
}

fn what_to_check(blame: &Blame, after_idle: bool, margin_was_shrinking: bool) -> &'static str {
    match (blame.cause, blame.culprit_role) {
        (Cause::Display, _) => "the kernel log for driver messages, and self-refresh settings",
        (Cause::GpuContention, _) => {
            "the culprit's long GPU jobs: split them or lower their priority"
        }
        _ if margin_was_shrinking => "its frame limiter: pace frames by vsync, not by a timer",
        (Cause::Gpu, _) if after_idle => "what the first frames after a pause send to the GPU",
        (Cause::Gpu, Role::App) => {
            "shaders, uploads and resolution in that frame, in a GPU profiler"
        }
        (Cause::Gpu, Role::Compositor) => "the compositor's effects, and how early it repaints",
        (Cause::Cpu, Role::App) => "what its render thread ran then, with `perf record -g -p PID`",
        (Cause::Cpu, Role::Compositor) => "how early the compositor repaints, then profile it",
        (Cause::Starved, _) => "what else ran then (`perf sched`), priorities and CPU quotas",
        (Cause::Blocked, Role::App) => "locks, disk reads and timers on its render thread",
        (Cause::Blocked, Role::Compositor) => {
            "what the compositor waited for, and its repaint timer"
        }
        (Cause::Unknown, _) => "`frametrace doctor` for hooks that would show more",
    }
}

/// A commit that hung.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StallReport {
    pub start_ns: u64,
    /// `None` if it still hung when the trace ended.
    pub end_ns: Option<u64>,
    pub at_seconds: f64,
    /// So far, if it has no end.
    pub duration_ms: f64,
    pub display: String,
    pub process: Option<ProcessName>,
    pub cause: Cause,
    pub culprit: Option<ProcessName>,
}

impl StallReport {
    pub fn summary(&self) -> String {
        let by = self.process.as_ref().map(|name| format!(" by {name}"));
        let waited = match (self.cause, &self.culprit) {
            (Cause::Gpu | Cause::GpuContention, Some(name)) => format!(" on GPU work of {name}"),
            (Cause::Gpu | Cause::GpuContention, None) => " on GPU work".to_owned(),
            (Cause::Display, _) => " in the display driver".to_owned(),
            _ => String::new(),
        };
        let (by, lasted) = (by.unwrap_or_default(), self.duration_ms / 1e3);
        match self.end_ns {
            Some(_) => format!("a commit{by} stalled{waited} for {lasted:.2} s"),
            None => format!("a commit{by} is still stalled{waited} after {lasted:.2} s"),
        }
    }
}

/// Something that a display's hitches have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pattern {
    #[serde(flatten)]
    pub kind: PatternKind,
    pub display: String,
    /// If all of its hitches have the same one.
    pub culprit: Option<ProcessName>,
    pub hitches: u64,
    pub summary: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum PatternKind {
    Periodic { period_ms: f64 },
    Onset { at_seconds: f64 },
    Bursts { bursts: u64 },
    ShrinkingMargin { drift_ms_per_second: f64 },
    AfterIdle,
}

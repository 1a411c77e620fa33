//! Root causes, their chains and their ranking, with the words that every format uses for them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::HitchReport;
use crate::model::{Activity, Actor, ChainLink, Explanation, RootCause, RootKind, interprets};
use crate::stats::{milliseconds, rounded};

/// A sentence names this many callers of the function.
const MOST_CALLERS: usize = 2;

/// What a hitch has in the JSON beyond its [`HitchReport`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ExplanationReport {
    pub root_cause: RootCauseReport,
    pub chain: Vec<ChainLinkReport>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RootCauseReport {
    pub kind: RootKind,
    pub pid: Option<u32>,
    pub process: Option<String>,
    pub tid: Option<u32>,
    pub thread: Option<String>,
    pub function: Option<String>,
    /// Innermost first.
    pub stack: Vec<String>,
    pub detail: Option<String>,
    /// For `quota`: the cgroup whose quota ran out.
    pub cgroup: Option<String>,
    /// For `interrupt`: its number in `/proc/interrupts`; `None` for soft interrupts.
    pub irq: Option<u32>,
    /// The time that it explains.
    pub ms: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChainLinkReport {
    pub pid: u32,
    pub process: String,
    pub tid: Option<u32>,
    pub thread: Option<String>,
    pub state: Activity,
    pub ms: f64,
    pub start_ns: u64,
    pub end_ns: u64,
    pub stack: Vec<String>,
}

/// The hitches that share a root cause.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RankedCause {
    pub kind: RootKind,
    pub process: Option<String>,
    pub thread: Option<String>,
    pub function: Option<String>,
    pub hitches: u64,
    /// Those of its hitches.
    pub frame_ids: Vec<u64>,
    /// What each of them cost.
    #[serde(skip)]
    pub(crate) each_lost_ns: Vec<u64>,
    pub missed_vsyncs: u64,
    /// The time on screen that they cost.
    pub lost_ms: f64,
    pub summary: String,
}

impl From<&Explanation> for ExplanationReport {
    fn from(explanation: &Explanation) -> Self {
        Self {
            root_cause: (&explanation.root).into(),
            chain: explanation.chain.iter().map(Into::into).collect(),
        }
    }
}

impl From<&RootCause> for RootCauseReport {
    fn from(root: &RootCause) -> Self {
        let actor = root.actor.as_ref();
        let samples = match root.samples {
            0 => None,
            1 => Some("1 sample".to_owned()),
            samples => Some(format!("{samples} samples")),
        };
        let cgroup = root.cgroup.as_ref().map(|name| format!("cgroup {name}"));
        let source = (root.kind == RootKind::Interrupt).then(|| interrupt_source(root.irq));
        let details = [cgroup, source, samples, root.shortfall.clone()];
        let details: Vec<String> = details.into_iter().flatten().collect();
        Self {
            kind: root.kind,
            pid: actor.map(|actor| actor.pid),
            process: actor.map(|actor| actor.process.clone()),
            tid: actor.and_then(|actor| actor.tid),
            thread: actor.and_then(|actor| actor.thread.clone()),
            function: root.function.clone(),
            stack: root.stack.clone(),
            detail: (!details.is_empty()).then(|| details.join("; ")),
            cgroup: root.cgroup.clone(),
            irq: root.irq,
            ms: (root.duration_ns > 0).then(|| milliseconds(root.duration_ns as f64)),
        }
    }
}

impl From<&ChainLink> for ChainLinkReport {
    fn from(link: &ChainLink) -> Self {
        let Actor {
            pid,
            process,
            tid,
            thread,
        } = link.actor.clone();
        Self {
            pid,
            process,
            tid,
            thread,
            state: link.activity,
            ms: milliseconds(link.duration_ns as f64),
            start_ns: link.start_ns,
            end_ns: link.end_ns,
            stack: link.stack.clone(),
        }
    }
}

impl ExplanationReport {
    /// What happened, to follow the name of `culprit_pid`; `None` without a chain.
    pub fn sentence(&self, culprit_pid: Option<u32>) -> Option<String> {
        let (late, root) = (self.chain.first()?, &self.root_cause);
        let name = |link: &ChainLinkReport| {
            let is_main = link.tid == Some(link.pid);
            match (Some(link.pid) == culprit_pid, link.thread.as_deref()) {
                (true, _) if is_main => "its main thread".to_owned(),
                (true, thread) => format!("its {} thread", thread.unwrap_or("unnamed")),
                (false, Some(thread)) if !is_main => {
                    format!("the {thread} thread of {} ({})", link.process, link.pid)
                }
                (false, _) => format!("{} ({})", link.process, link.pid),
            }
        };
        let place = root.place().map(|place| format!(" in {place}"));
        let (place, deed) = (place.unwrap_or_default(), deed(root.kind));
        let (subject, time) = (name(late), format!("{:.0} ms", late.ms));
        Some(match self.chain.as_slice() {
            [_] if root.kind == RootKind::Interrupt => {
                format!("{subject} lost {time} to {}", interrupt_source(root.irq))
            }
            [_] if late.state == Activity::Runnable => {
                let reason = match (root.kind, &root.cgroup) {
                    (RootKind::Quota, Some(name)) => format!(", as {name} was out of quota"),
                    (RootKind::Quota, None) => ", out of quota".into(),
                    _ => String::new(),
                };
                format!("{subject} waited {time} for a CPU{reason}")
            }
            [_] if root.kind == RootKind::Driver => {
                format!("{subject} waited {time} for the display's driver")
            }
            [_] => format!("{subject} {deed} for {time}{place}"),
            [_, hog] if root.kind == RootKind::Hog => {
                format!(
                    "{subject} waited {time} for a CPU, which {} held{place}",
                    name(hog)
                )
            }
            [.., starved, hog] if root.kind == RootKind::Hog => format!(
                "{subject} waited {time} for {}, whose CPU {} held{place}",
                name(starved),
                name(hog)
            ),
            [.., last] => format!(
                "{subject} waited {time} for {}, which {deed}{place}",
                name(last)
            ),
            [] => return None,
        })
    }

    /// What to do about it; `None` where the root cause adds nothing to the cause.
    pub fn advice(&self) -> Option<String> {
        let root = &self.root_cause;
        if root.kind == RootKind::Driver && self.chain.len() <= 1 {
            return Some("the display's driver, and the kernel's log".into());
        }
        let process = root.process.as_deref()?;
        let code = match (&root.function, &root.thread) {
            (Some(function), _) => function.clone(),
            (None, Some(_)) if root.tid == root.pid => format!("the main thread of {process}"),
            (None, Some(thread)) => format!("the {thread} thread"),
            (None, None) => process.to_owned(),
        };
        Some(match root.kind {
            RootKind::Cpu if self.chain.len() > 1 => {
                format!("{code}: shorten that work, or draw without waiting for it")
            }
            RootKind::Cpu => format!("{code}: shorten that work, or do it between frames"),
            RootKind::Hog => format!("{process}: lower its priority, or keep it off that CPU"),
            RootKind::Quota => format!(
                "the CPU quota of {}: raise cpu.max or CPUQuota=",
                root.cgroup.as_deref().unwrap_or(process)
            ),
            RootKind::Interrupt => match root.irq {
                Some(irq) => format!("interrupt {irq} in /proc/interrupts: move it to another CPU"),
                None => "what rises in /proc/softirqs: move its device to another CPU".into(),
            },
            RootKind::Driver => {
                format!("{code}: what it asks of the display, such as probing its connectors")
            }
            RootKind::Timer => format!("{code}: it sleeps while a frame needs it"),
            RootKind::Lock => format!("{code}: what it waits for, and who holds that"),
            RootKind::Disk => format!("{code}: read ahead, or do the I/O on another thread"),
            RootKind::Memory => format!("free memory, and the memory.high of {process}"),
            RootKind::Stopped => format!("what stops {process}: a debugger, a signal or a freezer"),
            RootKind::Gpu | RootKind::Unknown => return None,
        })
    }
}

impl RootCauseReport {
    /// Such as `rescan ← serve ← main`.
    fn place(&self) -> Option<String> {
        let from = |function| self.stack.iter().position(|frame| frame == function);
        let frames = self
            .stack
            .iter()
            .skip(self.function.as_ref().and_then(from).unwrap_or(0));
        let frames: Vec<&str> = frames.take(1 + MOST_CALLERS).map(String::as_str).collect();
        (!frames.is_empty()).then(|| frames.join(" ← "))
    }
}

fn interrupt_source(irq: Option<u32>) -> String {
    irq.map_or("soft interrupts".into(), |irq| format!("interrupt {irq}"))
}

fn deed(kind: RootKind) -> &'static str {
    match kind {
        RootKind::Cpu => "was busy",
        RootKind::Hog => "held the CPU",
        RootKind::Quota => "was out of CPU quota",
        RootKind::Timer => "slept on a timer",
        RootKind::Lock => "waited for a lock",
        RootKind::Disk => "waited for the disk",
        RootKind::Memory => "waited for memory",
        RootKind::Interrupt => "lost its CPU to interrupts",
        RootKind::Driver => "held the display's lock",
        RootKind::Stopped => "was stopped",
        RootKind::Gpu => "had late GPU work",
        RootKind::Unknown => "was held up",
    }
}

impl RankedCause {
    /// Groups hitches, each with the time that it cost. The dearest cause comes first.
    pub(crate) fn rank<'a>(
        hitches: impl Iterator<Item = (&'a HitchReport, &'a RootCauseReport, u64)>,
    ) -> Vec<Self> {
        let mut groups: BTreeMap<_, Self> = BTreeMap::new();
        for (hitch, root, lost_ns) in hitches {
            let culprit = hitch.culprit.as_ref().map(|culprit| &culprit.name);
            // The threads of a pool take turns at one function.
            let thread = root.thread.as_ref().filter(|_| root.function.is_none());
            let key = (
                root.kind,
                root.process.as_ref().or(culprit),
                thread,
                &root.function,
            );
            let group = groups.entry(key).or_insert_with(|| Self {
                kind: root.kind,
                process: key.1.cloned(),
                thread: root.thread.clone(),
                function: root.function.clone(),
                ..Self::default()
            });
            group
                .thread
                .take_if(|thread| Some(&*thread) != root.thread.as_ref());
            group.hitches += 1;
            group.frame_ids.push(hitch.frame_id);
            group.each_lost_ns.push(lost_ns);
            group.missed_vsyncs += u64::from(hitch.missed_vsyncs);
            group.lost_ms += lost_ns as f64 / 1e6;
        }
        let mut ranking: Vec<Self> = groups.into_values().collect();
        for cause in &mut ranking {
            (cause.lost_ms, cause.summary) = (rounded(cause.lost_ms), cause.describe());
        }
        ranking.sort_by(|left, right| right.lost_ms.total_cmp(&left.lost_ms));
        ranking
    }

    fn describe(&self) -> String {
        let Some(process) = &self.process else {
            return match self.kind {
                RootKind::Interrupt => "interrupts held the display up",
                RootKind::Driver => "the display's driver was slow",
                _ => "root cause unknown",
            }
            .to_owned();
        };
        let thread = self
            .thread
            .as_ref()
            .filter(|&thread| thread != process && !interprets(thread, process));
        let thread = thread
            .map(|thread| format!(", thread {thread},"))
            .unwrap_or_default();
        match (self.kind, &self.function) {
            (RootKind::Unknown, _) => format!("{process}, root cause unknown"),
            (kind, Some(function)) => format!("{process}{thread} {} in {function}", deed(kind)),
            (kind, None) => format!("{process}{thread} {}", deed(kind)),
        }
    }
}

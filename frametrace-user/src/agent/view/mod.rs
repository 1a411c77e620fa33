//! What an ordinary user may see of the findings.
//!
//! A user's report is added up from what passes here, so no figure or sentence can tell more than
//! this does. No match has a catch-all and no struct is copied with `..`: a new kind of finding, or a
//! new field, does not compile until it is decided who may see it.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::owners::Owners;
use crate::model::{
    Actor, Blame, ChainLink, Explanation, FenceWork, Finding, Frame, FrameKind, GpuSums, GpuWork,
    Hang, Hitch, InputFinding, Particulars, Party, Pause, Process, Regime, RootCause, ScrollSpan,
    Session, Share, Stall, Topic, Vblank,
};
use crate::stats::Report;

/// Stands for every process that `ps` would not show, with a pid of 0.
const HIDDEN: &str = "(hidden)";
const NO_STACK: &str = "its stack is shown only to root and to its own user";
/// The start of the note that says that nothing went wrong.
const ALL_CLEAR: &str = "no misses";

pub struct UserView {
    uid: u32,
    ps_shows_others: bool,
    owners: Owners,
    has_withheld_trouble: bool,
    has_withheld_warning: bool,
}

impl UserView {
    pub fn new(uid: u32, ps_shows_others: bool, owners: Owners) -> Self {
        Self {
            uid,
            ps_shows_others,
            owners,
            has_withheld_trouble: false,
            has_withheld_warning: false,
        }
    }

    /// As much of a finding as the user may see.
    pub fn of(&mut self, finding: &Finding) -> Option<Finding> {
        let whole = || finding.clone();
        match finding {
            // These are about the machine and its displays, and `/metrics` tells anyone of them.
            Finding::Start {
                time_ns: _,
                session:
                    Session {
                        kernel_release: _,
                        started_unix_ns: _,
                        frametrace_version: _,
                        boottime_offset_ns: _,
                        trace_clock: _,
                    },
            }
            | Finding::Progress { time_ns: _ }
            | Finding::Coverage(_)
            | Finding::Loss {
                start_ns: _,
                end_ns: _,
                count: _,
            }
            | Finding::Shed {
                journals: _,
                stacks: _,
            }
            | Finding::Truncation
            | Finding::Display {
                time_ns: _,
                display: _,
            }
            | Finding::Vblank(Vblank {
                display: _,
                sequence: _,
                time_ns: _,
                interval_ns: _,
                prediction_error_ns: _,
                precise: _,
            }) => Some(whole()),

            // These are about one process, and name no other.
            Finding::Fence {
                time_ns: _,
                work:
                    Some(FenceWork {
                        process,
                        latency_ns: _,
                        failed: _,
                    }),
            }
            | Finding::GpuSums(GpuSums {
                process,
                time_ns: _,
                fences: _,
                jobs: _,
                runs: _,
            })
            | Finding::ClientTrouble {
                process,
                trouble: _,
                count: _,
            }
            | Finding::ProcessExit {
                time_ns: _,
                process,
            }
            | Finding::Regime(Regime {
                process,
                display: _,
                end_ns: _,
                duration_ns: _,
                mode: _,
                bottleneck: _,
            })
            | Finding::Launched(process) => self.owns(process).then(whole),
            Finding::GpuWork(work) | Finding::GpuRun(work) => {
                let GpuWork {
                    process,
                    ring: _,
                    queued_ns: _,
                    start_ns: _,
                    end_ns: _,
                } = work;
                self.owns(process.as_ref()?).then(whole)
            }
            Finding::Input(InputFinding::Scroll(span) | InputFinding::ScrollWindow(span)) => {
                let ScrollSpan {
                    process,
                    display: _,
                    start_ns: _,
                    end_ns: _,
                    tally: _,
                } = span;
                self.owns(process).then(whole)
            }

            Finding::Frame(frame) => self.frame(frame).map(Finding::Frame),
            Finding::Hitch(hitch) => self.trouble(self.hitch(hitch).map(Finding::Hitch)),
            Finding::Hang(hang) => self.trouble(self.hang(hang).map(Finding::Hang)),
            Finding::Pause(pause) => self.trouble(self.pause(pause).map(Finding::Pause)),
            Finding::Stall(stall) => self.trouble(self.stall(stall).map(Finding::Stall)),

            // Nothing says whose these are, and their text may name anything.
            Finding::Warning(_) => {
                self.has_withheld_warning = true;
                None
            }
            Finding::Mark(_) | Finding::InputFlood(_) | Finding::Fence { work: None, .. } => None,
        }
    }

    /// Has the report of those findings say that it is not the whole.
    pub fn finish(self, report: &mut Report) {
        // A culprit is given a row, which would count another's hitches and no frame.
        report.processes.retain(|it| it.uid == Some(self.uid));
        if self.has_withheld_trouble {
            report.notes.retain(|note| !note.starts_with(ALL_CLEAR));
        }
        let left_out = match (self.has_withheld_trouble, self.has_withheld_warning) {
            (false, false) => "",
            (true, false) => ", with hitches, hangs, pauses or stalls that are left out here",
            (false, true) => ", with warnings that are left out here",
            (true, true) => {
                ", with warnings, and hitches, hangs, pauses or stalls, that are left out here"
            }
        };
        report.warnings.push(format!(
            "this covers only the processes of user {}; root and holders of the token get the whole \
             report{left_out}",
            self.uid
        ));
    }

    fn owns(&self, process: &Process) -> bool {
        process.uid == Some(self.uid)
    }

    fn own(&self, processes: &[Arc<Process>]) -> Vec<Arc<Process>> {
        Vec::from_iter(processes.iter().filter(|it| self.owns(it)).cloned())
    }

    fn trouble(&mut self, shown: Option<Finding>) -> Option<Finding> {
        self.has_withheld_trouble |= shown.is_none();
        shown
    }

    /// Another's display frames still count for their display, which the user's windows are on.
    fn frame(&self, frame: &Frame) -> Option<Frame> {
        let process = frame.process.clone().filter(|it| self.owns(it));
        let is_own = process.is_some();
        (is_own || frame.kind == FrameKind::Display).then(|| Frame {
            process,
            blame: frame.blame.as_ref().map(|blame| self.blame(blame)),
            input: frame.input.filter(|_| is_own),
            id: frame.id,
            kind: frame.kind,
            display: frame.display.clone(),
            role: frame.role,
            surface: frame.surface,
            shown_by: frame.shown_by,
            link: frame.link,
            start_ns: frame.start_ns,
            post_ns: frame.post_ns,
            ready_ns: frame.ready_ns,
            latch_ns: frame.latch_ns,
            present_ns: frame.present_ns,
            sequence: frame.sequence,
            phases: frame.phases,
            cadence: frame.cadence,
            expected_present_ns: frame.expected_present_ns,
            deadline_ns: frame.deadline_ns,
            margin_ns: frame.margin_ns,
            missed_vsyncs: frame.missed_vsyncs,
            interval_ns: frame.interval_ns,
            active_vsyncs: frame.active_vsyncs,
            was_shut_out: frame.was_shut_out,
            is_strained: frame.is_strained,
            queue_depth: frame.queue_depth,
            stuffed: frame.stuffed,
            late_acquire: frame.late_acquire,
            early: frame.early,
            direct_scanout: frame.direct_scanout,
            tearing: frame.tearing,
            cursor_only: frame.cursor_only,
        })
    }

    /// To be its root cause is not enough, or anyone could time another's frames with a hog.
    fn hitch(&self, hitch: &Hitch) -> Option<Hitch> {
        let parties = hitch.victims.iter().chain(&hitch.blame.culprit);
        parties.clone().any(|it| self.owns(it)).then(|| Hitch {
            blame: self.blame(&hitch.blame),
            victims: self.own(&hitch.victims),
            explanation: self.explanation(&hitch.explanation, parties),
            display: hitch.display.clone(),
            frame_id: hitch.frame_id,
            present_ns: hitch.present_ns,
            sequence: hitch.sequence,
            start_ns: hitch.start_ns,
            end_ns: hitch.end_ns,
            frames: hitch.frames,
            shown_frames: hitch.shown_frames,
            missed_vsyncs: hitch.missed_vsyncs,
            overrun_ns: hitch.overrun_ns,
            longest_phase: hitch.longest_phase,
            after_idle: hitch.after_idle,
            freeze: hitch.freeze,
        })
    }

    fn hang(&self, hang: &Hang) -> Option<Hang> {
        self.owns(&hang.process).then(|| Hang {
            explanation: self.explanation(&hang.explanation, [&hang.process].into_iter()),
            id: hang.id,
            state: hang.state,
            is_new: hang.is_new,
            process: hang.process.clone(),
            role: hang.role,
            display: hang.display.clone(),
            input: hang.input,
            start_ns: hang.start_ns,
            end_ns: hang.end_ns,
            evidence: hang.evidence,
        })
    }

    fn pause(&self, pause: &Pause) -> Option<Pause> {
        let processes = self.own(&pause.processes);
        (!processes.is_empty()).then(|| Pause {
            processes,
            explanation: self.explanation(&pause.explanation, pause.processes.iter()),
            display: pause.display.clone(),
            start_ns: pause.start_ns,
            present_ns: pause.present_ns,
            missed_vsyncs: pause.missed_vsyncs,
        })
    }

    fn stall(&self, stall: &Stall) -> Option<Stall> {
        let parties = stall.process.iter().chain(&stall.blame.culprit);
        parties.clone().any(|it| self.owns(it)).then(|| Stall {
            explanation: self.explanation(&stall.explanation, parties),
            process: stall.process.as_ref().map(|it| self.process(it)),
            blame: self.blame(&stall.blame),
            display: stall.display.clone(),
            start_ns: stall.start_ns,
            end_ns: stall.end_ns,
        })
    }

    fn blame(&self, blame: &Blame) -> Blame {
        Blame {
            culprit: blame.culprit.as_ref().map(|it| self.process(it)),
            stage: blame.stage,
            cause: blame.cause,
            culprit_role: blame.culprit_role,
            evidence: blame.evidence,
        }
    }

    fn process(&self, process: &Arc<Process>) -> Arc<Process> {
        if self.owns(process) {
            return process.clone();
        }
        let (key, pid, name) = match self.ps_shows_others {
            true => (process.key, process.pid, process.name.clone()),
            false => (0, 0, HIDDEN.into()),
        };
        Arc::new(Process {
            key,
            pid,
            name,
            uid: None,
            unit: None,
            app: None,
            container: None,
        })
    }

    fn explanation<'a>(
        &self,
        whole: &Explanation,
        parties: impl Iterator<Item = &'a Arc<Process>> + Clone,
    ) -> Explanation {
        let is_own =
            |actor: &Actor| self.owners.uid_of(actor.pid, parties.clone(), whole) == Some(self.uid);
        let link = |link: &ChainLink| match is_own(&link.actor) {
            true => link.clone(),
            false => ChainLink {
                actor: self.others_actor(&link.actor),
                function: None,
                source: None,
                stack: Vec::new(),
                activity: link.activity,
                start_ns: link.start_ns,
                end_ns: link.end_ns,
                duration_ns: link.duration_ns,
            },
        };
        let share = |share: &Share| Share {
            link: link(&share.link),
            function: share.function.clone().filter(|_| is_own(&share.link.actor)),
            kind: share.kind,
            duration_ns: share.duration_ns,
        };
        let root = &whole.root;
        let is_own_root = root.actor.as_ref().is_some_and(is_own);
        let particulars = Box::new(self.particulars(root, is_own_root));
        Explanation {
            shares: whole.shares.iter().map(share).collect(),
            chain: whole.chain.iter().map(link).collect(),
            root: match is_own_root {
                true => RootCause {
                    particulars,
                    ..root.clone()
                },
                false => RootCause {
                    particulars,
                    actor: root.actor.as_ref().map(|it| self.others_actor(it)),
                    function: None,
                    source: None,
                    library: None,
                    stack: Vec::new(),
                    samples: 0,
                    shortfall: root.actor.as_ref().map(|_| NO_STACK.into()),
                    cgroup: None,
                    kind: root.kind,
                    irq: root.irq,
                    duration_ns: root.duration_ns,
                },
            },
        }
    }

    /// What is the machine's is anybody's, as it is in sysfs. So are priorities, which `ps` shows.
    fn particulars(&self, root: &RootCause, is_own: bool) -> Particulars {
        let whole = &root.particulars;
        let shows_code = is_own
            || root
                .actor
                .as_ref()
                .is_some_and(|it| it.is_kernel && self.ps_shows_others);
        let code = |name: &Option<String>| name.clone().filter(|_| shows_code);
        let is_of_code = |topic: &Topic| {
            matches!(
                topic,
                Topic::Gc | Topic::Shader | Topic::Injected | Topic::SplitLock
            )
        };
        let is_of_hog = whole.topic == Some(Topic::HighPriority);
        let hidden = || Party {
            pid: 0,
            process: HIDDEN.into(),
        };
        Particulars {
            topic: whole.topic.filter(|it| shows_code || !is_of_code(it)),
            call: code(&whole.call),
            kernel_function: code(&whole.kernel_function),
            kernel_module: code(&whole.kernel_module),
            kernel_stack: if shows_code {
                whole.kernel_stack.clone()
            } else {
                Vec::new()
            },
            device: code(&whole.device),
            behind: (whole.behind.clone())
                .map(|it| if self.ps_shows_others { it } else { hidden() }),
            setting: whole
                .setting
                .clone()
                .filter(|_| is_own || self.ps_shows_others || !is_of_hog),
            speed_percent: whole.speed_percent,
            mhz: whole.mhz,
            against_mhz: whole.against_mhz,
            gpu_queued_ns: whole.gpu_queued_ns,
            gpu_run_ns: whole.gpu_run_ns,
            evicted_bytes: whole.evicted_bytes,
        }
    }

    /// What `ps -L` shows of it.
    fn others_actor(&self, actor: &Actor) -> Actor {
        match self.ps_shows_others {
            true => Actor {
                pid: actor.pid,
                process: actor.process.clone(),
                tid: actor.tid,
                thread: actor.thread.clone(),
                is_kernel: actor.is_kernel,
            },
            false => Actor {
                pid: 0,
                process: HIDDEN.into(),
                tid: None,
                thread: None,
                is_kernel: false,
            },
        }
    }
}

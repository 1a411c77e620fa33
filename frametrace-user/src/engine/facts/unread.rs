//! Compositors and X servers that leave a commit unread: the screen is frozen, and no flip will come to say so.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::records::{ThreadClock, unsigned_ns};
use crate::event::{ThreadSample, ThreadState};
use crate::model::{Blame, Cause, Display, Evidence, Finding, Process, Role, Stage, Stall};

const STALL_NS: i64 = 1_000_000_000;
const MAX_WAITS: usize = 64;

struct Wait {
    since_ns: i64,
    client: Option<Arc<Process>>,
    /// The compositor's serving thread when it was last heard from.
    clock: Option<ThreadClock>,
    cause: Cause,
    stall: Option<Stall>,
}

/// The oldest commit that each compositor has yet to read, by its pid.
#[derive(Default)]
pub struct Unread {
    waits: FxHashMap<u32, Wait>,
}

impl Unread {
    pub fn is_waiting_for(&self, compositor_pid: u32) -> bool {
        self.waits.contains_key(&compositor_pid)
    }

    pub fn begin(
        &mut self,
        compositor_pid: u32,
        since_ns: i64,
        client: Option<Arc<Process>>,
        clock: Option<ThreadClock>,
    ) {
        if self.waits.len() < MAX_WAITS {
            self.waits.insert(
                compositor_pid,
                Wait {
                    since_ns,
                    client,
                    clock,
                    cause: Cause::Unknown,
                    stall: None,
                },
            );
        }
    }

    /// The compositor is alive, or gone.
    pub fn end(&mut self, compositor_pid: u32, time_ns: i64, sink: &mut dyn FnMut(&Finding)) {
        if self.waits.is_empty() {
            return;
        }
        if let Some(stall) = self
            .waits
            .remove(&compositor_pid)
            .and_then(|wait| wait.stall)
        {
            sink(&Finding::Stall(Stall {
                end_ns: Some(unsigned_ns(time_ns)),
                ..stall
            }));
        }
    }

    /// The reads may have gone unseen, or may never be made. A stall already reported goes on.
    pub fn doubt(&mut self) {
        self.waits.retain(|_, wait| wait.stall.is_some());
    }

    pub fn sample(&mut self, time_ns: i64, sample: &ThreadSample) {
        let task = sample.task.unwrap_or_default();
        let Some(wait) = self.waits.get_mut(&task.pid) else {
            return;
        };
        let Some((then, now)) = wait
            .clock
            .zip(ThreadClock::read(time_ns, &task))
            .filter(|(then, now)| then.tid == now.tid)
        else {
            return;
        };
        wait.cause = match sample.state() {
            ThreadState::Unknown => Cause::Unknown,
            ThreadState::Running if (now.cpu_ns - then.cpu_ns) * 2 > time_ns - wait.since_ns => {
                Cause::Cpu
            }
            ThreadState::Running => Cause::Starved,
            ThreadState::Sleeping | ThreadState::Uninterruptible | ThreadState::Stopped => {
                Cause::Blocked
            }
        };
    }

    /// `frozen_by` gives the display that a reader's silence freezes, with that reader. It is told
    /// who else has yet to read.
    pub fn check_stalls(
        &mut self,
        now_ns: i64,
        mut frozen_by: impl FnMut(u32, &[u32]) -> Option<(Arc<Display>, Arc<Process>)>,
        sink: &mut dyn FnMut(&Finding),
    ) {
        let is_overdue = |wait: &Wait| now_ns - wait.since_ns >= STALL_NS / 2;
        let silent = self.waits.iter().filter(|(_, wait)| is_overdue(wait));
        let silent_pids = Vec::from_iter(silent.map(|(&pid, _)| pid));
        let overdue = self
            .waits
            .iter_mut()
            .filter(|(_, wait)| wait.stall.is_none() && now_ns - wait.since_ns >= STALL_NS);
        for (&pid, wait) in overdue {
            let Some((display, compositor)) = frozen_by(pid, &silent_pids) else {
                continue;
            };
            let blame = Blame {
                stage: Stage::CompositorBusy,
                cause: wait.cause,
                culprit: Some(compositor),
                culprit_role: Role::Compositor,
                evidence: Evidence::Measured,
            };
            let stall = Stall {
                display,
                process: wait.client.clone(),
                start_ns: unsigned_ns(wait.since_ns),
                end_ns: None,
                blame,
            };
            sink(&Finding::Stall(wait.stall.insert(stall).clone()));
        }
    }
}

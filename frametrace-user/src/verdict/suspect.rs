//! The stage that held a frame up, and whose it is.

use std::sync::Arc;

use super::thread_time::Spent;
use crate::model::{Blame, Cause, Evidence, Process, Role, Stage};
use crate::timeline::records::Work;

/// What, if anything, was waiting while the frame was overdue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// Nothing: the producer had not posted.
    Producer,
    /// A commit, a buffer or a fence.
    Pending,
    /// The app, for a callback from a compositor that was busy or stuck.
    Callback,
    /// A buffer, or else the app, for a sleeping compositor that may be holding it back on purpose.
    PerhapsThrottled { buffer: bool },
}

#[derive(Clone)]
pub struct Suspect {
    pub stage: Stage,
    pub cause: Cause,
    pub culprit: Option<Arc<Process>>,
    pub role: Role,
    pub wait: Wait,
    /// How much longer than usual the stage took.
    pub excess_ns: i64,
    /// How much longer than usual the culprit's thread was running or runnable.
    pub busy_ns: i64,
    /// The culprit was seen stopped or in uninterruptible sleep during the gap.
    pub stuck: bool,
}

impl Suspect {
    pub fn nobody() -> Self {
        Self {
            stage: Stage::Unknown,
            cause: Cause::Unknown,
            culprit: None,
            role: Role::App,
            wait: Wait::Producer,
            excess_ns: 0,
            busy_ns: 0,
            stuck: false,
        }
    }

    pub fn display(excess_ns: i64) -> Self {
        Self {
            stage: Stage::Display,
            cause: Cause::Display,
            wait: Wait::Pending,
            excess_ns,
            ..Self::nobody()
        }
    }

    /// The process behind `work`, whose thread's time has grown by `growth` since `since_ns`.
    pub fn thread(
        work: &Work,
        role: Role,
        growth: Option<Spent>,
        since_ns: i64,
        excess_ns: i64,
    ) -> Self {
        let stuck = work.stuck_ns.is_some_and(|stuck_ns| stuck_ns > since_ns);
        Self {
            stage: if role == Role::App {
                Stage::NoBuffer
            } else {
                Stage::CompositorBusy
            },
            cause: growth.map_or(
                if stuck {
                    Cause::Blocked
                } else {
                    Cause::Unknown
                },
                |growth| growth.largest(),
            ),
            culprit: work.process.clone(),
            role,
            wait: Wait::Producer,
            excess_ns,
            busy_ns: growth.map_or(0, |growth| growth.busy_ns()),
            stuck,
        }
    }

    /// Whoever submitted the work behind the last fence of `work`, or kept the GPU from it.
    pub fn fence(work: &Work, role: Role, excess_ns: i64) -> Self {
        let fence = work.fence.clone().unwrap_or_default();
        let blocker = fence
            .job
            .and_then(|job| job.blocker)
            .filter(|&(_, blocked_ns)| blocked_ns * 2 > excess_ns);
        let (cause, culprit) = match blocker {
            Some((blocker, _)) => (Cause::GpuContention, Some(blocker)),
            None => (Cause::Gpu, fence.owner.clone()),
        };
        let is_own = |process: &Option<Arc<Process>>| key(process) == key(&work.process);
        // A compositor that waits for another process's fence is waiting for an app's buffer.
        let compositors =
            role == Role::Compositor && (fence.owner.is_none() || is_own(&fence.owner));
        Self {
            stage: if compositors {
                Stage::CompositorGpu
            } else {
                Stage::AppGpu
            },
            cause,
            role: if is_own(&culprit) { role } else { Role::App },
            culprit,
            wait: Wait::Pending,
            excess_ns,
            ..Self::nobody()
        }
    }

    pub fn blame(&self, evidence: Evidence) -> Blame {
        Blame {
            stage: self.stage,
            cause: self.cause,
            culprit: self.culprit.clone(),
            culprit_role: self.role,
            evidence,
        }
    }
}

pub fn key(process: &Option<Arc<Process>>) -> Option<u64> {
    process.as_ref().map(|process| process.key)
}

//! The steps of a path, and whose each is.

use std::sync::Arc;

use crate::engine::facts::records::{LastFence, Work, key};
use crate::model::{Process, Role};

/// In the order in which a frame takes them. An app that drives KMS has no `AppFence` or `Pickup`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Until the producer has its frame callback, a free buffer, or the flip before.
    Cue,
    /// Until it posts.
    Draw,
    /// Until the fences of the buffer signal.
    AppFence,
    /// Until the compositor has composed a frame with it.
    Pickup,
    /// Until KMS accepts that.
    Submit,
    /// Until the fences of the commit signal.
    CommitFence,
    /// Until the committer, having lost its CPU, hands the commit to the kernel's worker.
    Handover,
    /// Until the flip.
    Scanout,
}

/// A stretch of time. A step's ends before it begins if the next did not wait for it.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub from_ns: i64,
    pub to_ns: i64,
}

impl Span {
    pub fn duration_ns(self) -> i64 {
        self.to_ns - self.from_ns
    }
}

/// Who or what has a frame during a span.
#[derive(Clone, Default)]
pub enum Owner {
    #[default]
    Nobody,
    /// A thread of this process.
    Thread {
        process: Option<Arc<Process>>,
        role: Role,
    },
    /// The work behind a fence that this process's frame waits for.
    Gpu {
        process: Option<Arc<Process>>,
        role: Role,
        fence: LastFence,
    },
    /// `None` until the flip has come.
    Display(Option<Scanout>),
}

/// From a commit's being ready until its flip.
#[derive(Clone, Copy)]
pub struct Scanout {
    /// The part that the kernel's worker and the driver took, if that is what cost the vsyncs.
    pub programming: Option<Span>,
    /// When the worker got past the fences.
    pub started_ns: Option<i64>,
    pub ends_self_refresh: bool,
}

impl Owner {
    pub fn thread(work: &Work, role: Role) -> Self {
        Self::Thread {
            process: work.process.clone(),
            role,
        }
    }

    pub fn gpu(work: &Work, role: Role) -> Self {
        Self::Gpu {
            process: work.process.clone(),
            role,
            fence: work.fence.clone().unwrap_or_default(),
        }
    }

    pub fn process(&self) -> Option<&Arc<Process>> {
        match self {
            Self::Thread { process, .. } => process.as_ref(),
            Self::Gpu { fence, .. } => fence.owner.as_ref(),
            Self::Nobody | Self::Display(_) => None,
        }
    }

    /// A compositor that waits for another process's fence is waiting for an app's buffer.
    pub fn is_app_gpu(&self) -> bool {
        matches!(self, Self::Gpu { process, role, fence }
            if *role == Role::App || (fence.owner.is_some() && key(&fence.owner) != key(process)))
    }
}

//! What the facts hand on: each flip, with all that is known of the work behind it.
//!
//! Times are signed here, because a vblank's timestamp may lie ahead of the hook that reports it.

use std::sync::Arc;

use frametrace_ebpf::record::NO_RUNQUEUE_CLOCK;

use super::grid::GridPoint;
use crate::event::Task;
pub use crate::event::signed_ns;
use crate::model::{Display, Link, Process, Role};

/// For fields where 0 means "not known".
pub fn known_ns(time_ns: u64) -> Option<i64> {
    (time_ns != 0).then(|| signed_ns(time_ns))
}

pub fn unsigned_ns(time_ns: i64) -> u64 {
    time_ns.max(0) as u64
}

/// The whole refreshes in an interval.
pub fn refreshes(interval_ns: i64, period_ns: i64) -> u32 {
    u32::try_from((interval_ns.max(0) + period_ns / 2) / period_ns.max(1)).unwrap_or(u32::MAX)
}

pub fn key(process: &Option<Arc<Process>>) -> Option<u64> {
    process.as_ref().map(|process| process.key)
}

/// A thread's scheduler clocks at one moment.
#[derive(Clone, Copy, Debug)]
pub struct ThreadClock {
    pub time_ns: i64,
    pub tid: u32,
    pub cpu_ns: i64,
    pub runqueue_ns: i64,
    /// The kernel has no such clock, so a wait for a CPU looks like a sleep.
    pub lacks_runqueue: bool,
}

impl ThreadClock {
    pub fn read(time_ns: i64, task: &Task) -> Option<Self> {
        let lacks_runqueue = task.runqueue_ns == NO_RUNQUEUE_CLOCK;
        Some(Self {
            lacks_runqueue,
            time_ns,
            tid: task.tid,
            cpu_ns: known_ns(task.cpu_ns)?,
            runqueue_ns: if lacks_runqueue {
                0
            } else {
                signed_ns(task.runqueue_ns)
            },
        })
    }
}

/// A producer's part in a frame.
#[derive(Clone, Debug)]
pub struct Work {
    pub process: Option<Arc<Process>>,
    pub post_ns: i64,
    /// When its last fence signalled, and never before `post_ns`.
    pub ready_ns: i64,
    /// The fence that signalled at `ready_ns`.
    pub fence: Option<LastFence>,
    pub clock: Option<ThreadClock>,
    /// When the process was last seen stopped or in uninterruptible sleep.
    pub stuck_ns: Option<i64>,
    /// The first input since the producer's frame before.
    pub first_input_ns: Option<i64>,
}

impl Work {
    /// From the submission of its GPU work, which may come well before the post, until it was ready.
    pub fn fence_latency_ns(&self) -> i64 {
        let created_ns = self.fence.as_ref().and_then(|fence| fence.created_ns);
        self.ready_ns - created_ns.map_or(self.post_ns, |created_ns| created_ns.min(self.post_ns))
    }
}

#[derive(Clone, Debug, Default)]
pub struct LastFence {
    pub owner: Option<Arc<Process>>,
    pub created_ns: Option<i64>,
    pub job: Option<Job>,
    /// It is only the latest of its process, or its signal was not seen.
    pub is_guess: bool,
}

/// The GPU job behind a fence.
#[derive(Clone, Debug)]
pub struct Job {
    pub queued_ns: i64,
    pub start_ns: i64,
    pub end_ns: i64,
    /// The other process that ran longest while this job was queued, and for how long.
    pub blocker: Option<(Arc<Process>, i64)>,
    /// That ran on another ring of the device, which may have had an engine to spare.
    pub is_blocker_inferred: bool,
}

/// An accepted KMS commit.
#[derive(Clone, Debug)]
pub struct KmsCommit {
    pub work: Work,
    pub accepted_ns: i64,
    /// When the kernel's own work on it got past its fences.
    pub started_ns: Option<i64>,
    /// When the driver had handed it to the hardware.
    pub programmed_ns: Option<i64>,
    /// The thread that did both, if the flip was slow to come.
    pub worker_tid: Option<u32>,
    /// The committer's clocks at its next commit, if that came soon.
    pub next_clock: Option<ThreadClock>,
    pub role: Role,
    /// A compositor whose clients are out of sight: it may sleep because one of them is late.
    pub clients_unseen: bool,
    /// The clocks of the thread that composes, which need not be the one that commits.
    pub main_clock: Option<ThreadClock>,
    /// The thread that serves clients, when last heard from before the commit and first after it.
    pub main_clocks_around: [Option<ThreadClock>; 2],
    /// When composition began, as far as can be told.
    pub latch_ns: i64,
    /// When it ended: at the commit, unless the frame was queued for another thread to commit.
    pub composed_ns: i64,
    /// The GPU work of composition, from `composed_ns`, if the commit waited for it.
    pub rendering: Option<Box<Work>>,
    /// The committer composed it, while another thread went on serving clients.
    pub is_threaded: bool,
    pub tearing: bool,
    pub cursor_only: bool,
    pub scanout_pid: Option<u32>,
    /// The vblank interrupt was off, and may take a refresh to come back.
    pub woke_display: bool,
    pub ends_self_refresh: bool,
}

/// One new buffer on a surface.
#[derive(Clone, Debug)]
pub struct Post {
    pub work: Work,
    /// The frame callback, or the release of a buffer, for which the app had been waiting.
    pub gate_ns: Option<i64>,
    /// The first callback since the post before.
    pub called_ns: Option<i64>,
    /// When the app read its cue, and its clocks then.
    pub woke_ns: Option<i64>,
    pub woke_clock: Option<ThreadClock>,
    /// The longest that the app then waited for a callback which it asked for with no buffer.
    pub later_request_ns: i64,
    /// The thread that passed it on to the compositor, if the app speaks through a relay.
    pub relay_tid: Option<u32>,
    /// For an X11 app's post that was shown, or was its first since the frame before.
    pub server: Option<Box<ServerLeg>>,
    /// When the compositor read the commit.
    pub read_ns: Option<i64>,
    pub wants_callback: bool,
    /// It asked for a callback, or had yet to read the answer to an earlier request.
    pub awaits_callback: bool,
}

/// The part of a post's way that lies in an X server.
#[derive(Clone, Debug)]
pub struct ServerLeg {
    /// The server's commit that passed it on.
    pub work: Work,
    pub read_ns: i64,
    /// The compositor's callback that let the server make that commit.
    pub called_ns: Option<i64>,
}

/// What a flip showed of one surface.
#[derive(Clone, Debug)]
pub struct SurfaceFrame {
    pub surface: u64,
    pub shown: Post,
    /// Older buffers that it replaced unseen, oldest first.
    pub dropped: Vec<Post>,
    pub link: Link,
    /// The surface was hidden, or out of the tracer's sight, since its frame before.
    pub resumes: bool,
    /// Its buffers waited while the compositor went on without them.
    pub was_hidden: bool,
    /// Some of the messages around it were not followed.
    pub is_partial: bool,
    pub late_acquire: bool,
    pub direct_scanout: bool,
    /// The post of a nested compositor that took it to the one on the display.
    pub carrier: Option<Box<Post>>,
}

impl SurfaceFrame {
    /// The app's first offer since its frame before: from here on the wait is not its fault.
    pub fn first_offer(&self) -> &Post {
        self.dropped.first().unwrap_or(&self.shown)
    }
}

/// One flip.
#[derive(Clone, Debug)]
pub struct Presentation {
    pub display: Arc<Display>,
    /// Flips can be compared only if this is equal.
    pub epoch: u64,
    /// False where a mode change, a loss or a driver without vblank leaves nothing to judge by.
    pub scored: bool,
    pub blanking_ns: i64,
    pub sequence: Option<u64>,
    pub present_ns: i64,
    /// Where a driver without vblank completes its flips at a fixed rate all the same.
    pub grid_point: Option<GridPoint>,
    /// When the committer was told.
    pub completed_ns: i64,
    /// When the display's flip before completed, and left room for this one; 0 if that is not known.
    pub free_since_ns: i64,
    /// `None` where only flips are seen. Boxed, since a flip is moved from queue to queue.
    pub commit: Option<Box<KmsCommit>>,
    /// There, the last GPU job to end since the flip before, of the process that this one wakes.
    pub last_job: Option<Box<LastFence>>,
    pub surfaces: Vec<SurfaceFrame>,
    /// A client was asking for callbacks with no buffer, for which a compositor flips all the same.
    pub answers_request: bool,
}

impl Presentation {
    /// The vsync that showed it, which is earlier than a completion that has no timestamp.
    pub fn vsync_ns(&self) -> i64 {
        self.grid_point.map_or(self.present_ns, |it| it.time_ns)
    }

    pub fn period_ns(&self) -> Option<i64> {
        self.display.period_ns.map(signed_ns)
    }
}

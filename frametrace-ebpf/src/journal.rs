//! The log of what threads did, which the probes overwrite in a circle and userspace maps.
//!
//! Nobody reads it while frames are punctual. After a gap, it still holds what led up to that.

use zerocopy::FromBytes;

use crate::layout::Lookup;

pub const LINES: usize = 8192;
pub const NAMES: usize = 4096;
pub const QUOTAS: usize = 64;
/// Shorter waits are added up, and logged once they come to [`LONG_RUN_NS`].
pub const LONG_WAIT_NS: u64 = 500_000;
pub const LONG_RUN_NS: u64 = 1_000_000;

pub mod line_kind {
    pub const RUN: u16 = 1;
    pub const WAIT: u16 = 2;
    pub const SHORT_WAITS: u16 = 3;
    /// The thread left the CPU before it was watched.
    pub const WAIT_OF_UNKNOWN_START: u16 = 4;
    /// Added to the number that `detail.proto` gives a kind of hindrance. Its `waker` is the source.
    pub const HINDRANCES: u16 = 4;
}

/// Added to the number of a system call that a 32-bit program made.
pub const COMPAT_CALL: u32 = 1 << 16;
/// Added to the state of a thread that was queued while its cgroup was out of CPU quota.
pub const THROTTLED: u32 = 1 << 31;

#[repr(C)]
#[derive(Clone, Copy, Debug, FromBytes)]
pub struct Line {
    /// Its place in the log, from 1. It is written last.
    pub serial: u64,
    pub end_ns: u64,
    pub span_ns: u64,
    pub asleep_ns: u64,
    pub queued_ns: u32,
    pub tid: u32,
    /// Of [`line_kind`].
    pub kind: u16,
    pub cpu: u16,
    pub sleep: Sleep,
}

/// How a thread slept.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromBytes)]
pub struct Sleep {
    /// The kernel's `TASK_*` bits, and [`THROTTLED`].
    pub state: u32,
    /// The task's bit fields, from the byte that holds [`Field::InIoWait`].
    pub flags: u32,
    pub call: u32,
    /// The low bits of the user's stack pointer, which tell one place of sleep from another.
    pub site: u32,
    /// 0 for an interrupt.
    pub waker: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromBytes)]
pub struct Name {
    pub tid: u32,
    pub pid: u32,
    /// The oldest ancestor, by an unbroken line, with the same executable; 0 for a kernel thread.
    pub family: u32,
    pub thread: [u8; 16],
    pub process: [u8; 16],
}

/// The cgroup whose CPU quota last held a thread back.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromBytes)]
pub struct Quota {
    pub tid: u32,
    pub cgroup: [u8; 124],
}

/// The one value of the map `JOURNAL`.
#[repr(C)]
pub struct Log {
    /// The serial of the latest line.
    pub written: u64,
    /// If not 0, the preempt count has been seen to keep hard interrupts in its top byte.
    pub has_wide_count: u64,
    /// Until then, a cgroup may be out of quota.
    pub throttled_ns: u64,
    /// By serial.
    pub lines: [Line; LINES],
    /// By thread id.
    pub names: [Name; NAMES],
    /// By thread id.
    pub quotas: [Quota; QUOTAS],
}

/// What the journal needs of the kernel's types, in the global `JOURNAL_LAYOUT`.
#[derive(Clone, Copy, Debug)]
pub enum Field {
    Parent,
    Memory,
    Executable,
    Inode,
    InIoWait,
    /// From here on, a kernel may lack them.
    Frozen,
    InMemoryStall,
    /// Where each task has its own preempt count.
    PreemptCount,
    /// Where each CPU has one, this and the next lead to a neighbour of it.
    FairQueue,
    RunQueue,
    ThrottleCount,
    /// These lead from a queue to the cgroup that is out of quota.
    QueueThrottled,
    QueueGroup,
    GroupCgroup,
    TaskParentEntity,
    EntityParent,
    EntityQueue,
    /// The display's locks.
    CrtcLock,
    PlaneLock,
    ConnectionLock,
    ModeLock,
}

/// In the order of [`Field`].
pub const LOOKUPS: [Lookup; 21] = [
    Lookup::Member(&["task_struct.real_parent"]),
    Lookup::Member(&["task_struct.mm"]),
    Lookup::Member(&["mm_struct.exe_file"]),
    Lookup::Member(&["file.f_inode"]),
    Lookup::Member(&["task_struct.in_iowait"]),
    Lookup::Member(&["task_struct.frozen"]),
    Lookup::Member(&["task_struct.in_memstall"]),
    Lookup::Member(&["task_struct.thread_info.preempt_count"]),
    Lookup::Member(&["task_struct.se.cfs_rq"]),
    Lookup::Member(&["cfs_rq.rq"]),
    Lookup::Member(&["cfs_rq.throttle_count"]),
    Lookup::Member(&["cfs_rq.throttled"]),
    Lookup::Member(&["cfs_rq.tg"]),
    Lookup::Member(&["task_group.css.cgroup"]),
    Lookup::Member(&["task_struct.se.parent"]),
    Lookup::Member(&["sched_entity.parent"]),
    Lookup::Member(&["sched_entity.cfs_rq"]),
    Lookup::Member(&["drm_crtc.mutex"]),
    Lookup::Member(&["drm_plane.mutex"]),
    Lookup::Member(&["drm_device.mode_config.connection_mutex"]),
    Lookup::Member(&["drm_device.mode_config.mutex"]),
];

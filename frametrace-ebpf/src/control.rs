//! How userspace steers the probes.

use core::sync::atomic::AtomicU64;

/// Bits of the read-only global `FEATURES`.
pub mod feature {
    /// The fields of [`Need::Core`](crate::layout::Need::Core) are resolved.
    pub const LAYOUT: u32 = 1;
    pub const INPUT: u32 = 2;
    pub const KEY_TIMING: u32 = 4;
    pub const STACKS: u32 = 8;
    /// The kernel has BTF of its own, and the journal's fields are resolved.
    pub const JOURNAL: u32 = 1 << 8;
    /// No CPU stops its tick while it is busy, as one does under `nohz_full`.
    pub const STEADY_TICKS: u32 = 1 << 9;
    /// A hypervisor may take a CPU, and the kernel does not count that.
    pub const UNSEEN_STEAL: u32 = 1 << 10;
}

/// The hooks that userspace can make fire, to see whether they do.
pub mod check {
    pub const SOCKET_WRITE: usize = 0;
    pub const SOCKET_READ: usize = 1;
    pub const SOCKET_FREED: usize = 2;
    pub const TICK: usize = 3;
    pub const COUNT: usize = 4;
    /// In place of a hook, these begin and end a check.
    pub const BEGIN: u64 = 4;
    pub const END: u64 = 5;
}

/// The one value of the map `CONTROL`, which userspace maps into its memory.
#[repr(C)]
pub struct Control {
    /// The reader is woken once this much is unread; the probes then set it to the maximum.
    pub wake_at_bytes: AtomicU64,
    /// If not 0, the next frame or input wakes the reader and clears it.
    pub wake_on_frame: AtomicU64,
    /// If not 0, something has been overdue since userspace cleared this.
    pub was_overdue: AtomicU64,
    /// The reader is then woken once the journal has this many lines; the probes set it to the maximum.
    pub wake_at_line: AtomicU64,
    /// Records that did not fit in the ring buffer, and frames that did not fit in a table.
    pub lost: AtomicU64,
    /// The first loss since userspace cleared this.
    pub first_lost_ns: AtomicU64,
    pub last_lost_ns: AtomicU64,
    /// When a frame last waited for work that is no job of the GPU scheduler's.
    pub lone_fence_ns: AtomicU64,
    /// 0 while interrupt handlers are timed. Otherwise the period of [the ticks](crate::ticks) that watch for them.
    pub watching_tick_ns: AtomicU64,
}

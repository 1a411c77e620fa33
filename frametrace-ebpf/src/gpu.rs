//! The sums that stand for a process's fences and GPU jobs while those are too many to report.
//!
//! The probes only ever add to them. Userspace maps them, and takes the difference.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::record::Record;
use crate::verifier::opaque;

/// By pid. A process whose place is taken has its work reported in full.
pub const TALLIES: usize = 32;
pub const WINDOW_NS: u64 = 100_000_000;
/// Past this many fences and jobs in a window, a process's are summed.
pub const MOST_PER_WINDOW: u64 = 200;
/// A time this long is reported by itself.
pub const LONGEST_NS: u64 = 1 << 30;

const SHORTEST_BITS: u64 = 10;
const STEP_BITS: u64 = 4;
pub const BUCKETS: usize = (30 - SHORTEST_BITS as usize) << STEP_BITS;
/// A bucket holds a sum of nanoseconds below this bit, and their number from it on.
pub const COUNT_SHIFT: u32 = 40;

#[derive(Clone, Copy)]
pub enum Measure {
    Fence,
    Job,
    Run,
}

#[repr(C)]
pub struct Tally {
    pub pid: u64,
    /// Rises after each addition.
    pub written: u64,
    /// What `written` was when userspace last looked. Only then can another process have the place.
    pub read: u64,
    window_start_ns: u64,
    in_window: u64,
    in_window_before: u64,
    /// By [`Measure`].
    pub buckets: [[u64; BUCKETS]; 3],
}

impl Tally {
    /// Counts fences and jobs. Returns whether they are to be summed here.
    #[inline(always)]
    pub fn admit(&mut self, pid: u32, pieces: u64, now_ns: u64) -> bool {
        // Another CPU may have begun the window a moment after this one read the clock.
        let age_ns = now_ns.saturating_sub(self.window_start_ns);
        if age_ns >= WINDOW_NS {
            self.in_window_before = self.in_window * u64::from(age_ns < 2 * WINDOW_NS);
            (self.window_start_ns, self.in_window) = (now_ns, 0);
            if self.in_window_before <= MOST_PER_WINDOW && self.written == self.read {
                self.pid = pid.into();
            }
        }
        if self.pid != u64::from(pid) {
            return false;
        }
        self.count(pieces);
        self.in_window.max(self.in_window_before) > MOST_PER_WINDOW
    }

    #[inline(always)]
    pub fn count(&mut self, pieces: u64) {
        self.in_window += pieces;
    }
}

/// Sixteen to each doubling. With no branch, the verifier has one path to follow.
#[inline(always)]
pub fn bucket(time_ns: u64) -> usize {
    let (mut rest, mut doublings) = (time_ns >> (SHORTEST_BITS - STEP_BITS), 0);
    for step in [16, 8, 4, 2, 1] {
        let shift = (opaque((rest >> (step + STEP_BITS)).wrapping_neg()) >> 63) * step;
        (rest, doublings) = (rest >> shift, doublings + shift);
    }
    let index = ((doublings << STEP_BITS) + rest).saturating_sub(1 << STEP_BITS);
    (opaque(index) as usize).min(BUCKETS - 1)
}

/// About a process: summed jobs of its own that ran in turn on one ring.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable)]
pub struct GpuRun {
    pub ring: u64,
    pub end_ns: u64,
    pub busy_ns: u64,
}

impl Record for GpuRun {
    const KIND: u32 = 30;
}

//! When a thread's switches are turned away: while it only *naps*.
//!
//! A thread naps if it wakes over and over, each time for a moment, and goes back to the same rest. Until
//! it has been awake for [`MOST_AWAKE_NS`] in all, it counts as asleep there, and that cannot cost a
//! frame. The kernel's own sums say so, with no clock. This runs in the kernel and is tested outside it.

use crate::journal::LONG_RUN_NS;

/// Running or queued. No shorter run is logged either.
pub const MOST_AWAKE_NS: u64 = LONG_RUN_NS;
/// This many rests in a row show a habit.
const HABIT_RESTS: u16 = 16;
/// On average. Rarer ones cost too little to turn away.
pub const BYSTANDER_INTERVAL_US: u32 = 50_000;
/// A worker of the kernel's is followed whenever it serves one who draws. It naps only in a flood, as of GPU jobs.
pub const WORKER_INTERVAL_US: u32 = 1000;

/// A thread's time so far on a CPU, and in the queue for one.
#[derive(Clone, Copy)]
pub struct Awake {
    pub cpu_ns: u64,
    pub queued_ns: u64,
}

/// All zeros is a fresh one.
#[repr(C)]
#[derive(Default)]
pub struct Naps {
    /// As the naps began: its time on a CPU, and that with its time in the queue.
    cpu_ns: u64,
    awake_ns: u64,
    /// It wraps after 71 minutes, which at worst spoils one count.
    counted_since_us: u32,
    rests: u16,
    /// Not 0 if the last count found a habit.
    is_habit: u16,
}

impl Naps {
    /// The thread is seen to go to the rest that it came from. Returns whether it does so more often than `interval_us`.
    #[inline(always)]
    pub fn is_habit(&mut self, interval_us: u32, now_ns: u64) -> bool {
        let now_us = (now_ns / 1000) as u32;
        let span_us = now_us.wrapping_sub(self.counted_since_us);
        self.rests = self.rests.wrapping_add(1);
        if self.rests >= HABIT_RESTS || span_us >= u32::from(HABIT_RESTS) * interval_us {
            self.is_habit = (span_us < u32::from(self.rests) * interval_us).into();
            (self.rests, self.counted_since_us) = (0, now_us);
        }
        self.is_habit != 0
    }

    #[inline(always)]
    pub fn begin(&mut self, awake: Awake) {
        (self.cpu_ns, self.awake_ns) = (awake.cpu_ns, awake.cpu_ns + awake.queued_ns);
    }

    /// The thread goes back to its rest. Returns whether that was a nap.
    #[inline(always)]
    pub fn add(&mut self, awake: Awake) -> bool {
        self.rests = self.rests.wrapping_add(1);
        self.are_brief(awake)
    }

    /// False too for another thread that has got this one's place, and so has lower sums.
    #[inline(always)]
    pub fn are_brief(&self, awake: Awake) -> bool {
        (awake.cpu_ns + awake.queued_ns).wrapping_sub(self.awake_ns) < MOST_AWAKE_NS
    }

    /// The thread has a CPU. Gives when it was woken and when it got that, as if it had slept from `slept_ns`
    /// and then been awake in one piece. That is out by no more than its naps.
    #[inline(always)]
    pub fn end(&self, awake: Awake, slept_ns: u64, now_ns: u64) -> [u64; 2] {
        let before = |end_ns: u64, span_ns: u64| end_ns.saturating_sub(span_ns).max(slept_ns);
        let arrived_ns = before(now_ns, awake.cpu_ns.saturating_sub(self.cpu_ns));
        let queued_ns = awake.queued_ns.saturating_sub(self.awake_ns - self.cpu_ns);
        [before(arrived_ns, queued_ns), arrived_ns]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND_NS: u64 = 1_000_000;
    const START_NS: u64 = 10_000 * MILLISECOND_NS;

    fn awake(cpu_us: u64, queued_us: u64) -> Awake {
        Awake {
            cpu_ns: cpu_us * 1000,
            queued_ns: queued_us * 1000,
        }
    }

    /// Whether rests that come this far apart are a habit in the end.
    fn become_habit(limit_us: u32, gaps_ms: impl Iterator<Item = u64>) -> bool {
        let (mut naps, mut now_ns) = (Naps::default(), START_NS);
        gaps_ms.fold(false, |_, gap_ms| {
            now_ns += gap_ms * MILLISECOND_NS;
            naps.is_habit(limit_us, now_ns)
        })
    }

    #[test]
    fn only_rests_that_come_thick_and_fast_are_a_habit() {
        let every = |gap_ms, count| core::iter::repeat_n(gap_ms, count);
        assert!(become_habit(BYSTANDER_INTERVAL_US, every(10, 20)));
        assert!(!become_habit(BYSTANDER_INTERVAL_US, every(10, 10)));
        assert!(!become_habit(BYSTANDER_INTERVAL_US, every(100, 100)));
        assert!(!become_habit(WORKER_INTERVAL_US, every(10, 100)));
        let then_slow = every(10, 33).chain(every(1000, 1));
        assert!(!become_habit(BYSTANDER_INTERVAL_US, then_slow));
    }

    #[test]
    fn naps_end_once_runs_and_queues_add_up_to_a_millisecond() {
        let mut naps = Naps::default();
        naps.begin(awake(5000, 700));
        assert!(naps.add(awake(5600, 1000)));
        assert!(!naps.add(awake(5600, 1100)));
        assert!(!naps.add(awake(10, 0)));
    }

    #[test]
    fn a_long_run_and_the_queue_before_it_keep_their_times() {
        let mut naps = Naps::default();
        naps.begin(awake(5000, 700));
        let ago = |milliseconds: u64| START_NS - milliseconds * MILLISECOND_NS;
        let now = awake(35_000, 8700);
        assert_eq!(naps.end(now, ago(500), START_NS), [ago(38), ago(30)]);
        assert_eq!(naps.end(now, ago(31), START_NS), [ago(31), ago(30)]);
    }
}

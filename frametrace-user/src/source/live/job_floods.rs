//! Chooses when the hooks on the creation and destruction of fences rest: in a flood of GPU jobs.
//!
//! A job's own hook says who made its fence and when, so jobs lose nothing. Other fences are then
//! seen only if a frame waits for one, and that brings the hooks back. While frames are punctual too,
//! so do the hooks on interrupts, of which each job makes one.

use crate::event::hindrance::Kind::{HardInterrupt, UntoldSilence};
use crate::event::{Event, Kind};

/// A shorter burst is not worth patching the kernel's code twice.
const LEAST_FLOOD_NS: u64 = 300_000_000;
/// The hooks return this often for one drain, to meet fences that a frame can only be guessed to have.
/// They stay for as long after a frame has waited for a fence that is no job's.
const LONGEST_REST_NS: u64 = 10_000_000_000;

/// A hitch seldom comes alone.
const AFTER_GAP_NS: u64 = 2_000_000_000;
/// One that an interrupt may have caused can recur at long intervals.
const AFTER_SUSPICION_NS: u64 = 3_600_000_000_000;

#[derive(Default)]
pub struct JobFloods {
    interrupts_wanted_until_ns: u64,
    /// In a flood, from when on the hooks rest.
    rest_ns: Option<u64>,
    /// They have rested in this flood.
    has_lasted: bool,
}

impl JobFloods {
    /// Call it after [`Self::lets_hooks_rest`], with the same events. Only a gap between frames has a journal.
    pub fn lets_interrupts_rest(&mut self, now_ns: u64, events: &[Event]) -> bool {
        for event in events {
            if let Some(Kind::Journal(journal)) = &event.kind {
                let mut kinds = journal.hindrances.iter().map(|it| it.kind());
                let hold_ns = match kinds.any(|it| matches!(it, HardInterrupt | UntoldSilence)) {
                    true => AFTER_SUSPICION_NS,
                    false => AFTER_GAP_NS,
                };
                self.interrupts_wanted_until_ns =
                    self.interrupts_wanted_until_ns.max(now_ns + hold_ns);
            }
        }
        self.has_lasted && now_ns >= self.interrupts_wanted_until_ns
    }

    /// `sums` are those of one drain. The probes sum jobs only past 1,000 a second.
    pub fn lets_hooks_rest(&mut self, now_ns: u64, sums: &[Event], lone_fence_ns: u64) -> bool {
        let has_jobs =
            |it: &Event| matches!(&it.kind, Some(Kind::GpuSums(it)) if !it.jobs.is_empty());
        let needs_hooks = lone_fence_ns != 0 && now_ns < lone_fence_ns + LONGEST_REST_NS;
        if needs_hooks || !sums.iter().any(has_jobs) {
            (self.rest_ns, self.has_lasted) = (None, false);
            return false;
        }
        let rest_ns = self.rest_ns.get_or_insert(now_ns + LEAST_FLOOD_NS);
        if now_ns >= *rest_ns + LONGEST_REST_NS {
            *rest_ns = now_ns + 1;
        }
        self.has_lasted |= now_ns >= *rest_ns;
        now_ns >= *rest_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{self, GpuSums};

    const DRAIN_NS: u64 = 200_000_000;

    /// The drains, of a hundred, after which the hooks are attached.
    fn attached(has_jobs: impl Fn(u64) -> bool, lone_fence_at: Option<u64>) -> Vec<u64> {
        let mut floods = JobFloods::default();
        let sums = GpuSums {
            jobs: vec![Default::default()],
            ..GpuSums::default()
        };
        let sums = [event::at(0, Kind::GpuSums(sums))];
        let drains = (1..=100).filter(|&drain| {
            let lone_ns = lone_fence_at.filter(|&it| it <= drain).unwrap_or(0) * DRAIN_NS;
            let sums = &sums[..usize::from(has_jobs(drain))];
            !floods.lets_hooks_rest(drain * DRAIN_NS, sums, lone_ns)
        });
        drains.collect()
    }

    #[test]
    fn hooks_rest_in_a_flood_but_for_a_look_every_ten_seconds() {
        assert_eq!(attached(|_| true, None), [1, 2, 53]);
    }

    #[test]
    fn interrupts_are_timed_after_a_gap_and_for_long_after_one_that_they_may_have_caused() {
        let is_wanted_after = |hindrances, seconds: u64| {
            let journal = event::Journal {
                hindrances,
                ..Default::default()
            };
            assert!(!JobFloods::default().lets_interrupts_rest(1, &[]));
            let mut floods = JobFloods {
                has_lasted: true,
                ..JobFloods::default()
            };
            assert!(floods.lets_interrupts_rest(1, &[]));
            floods.lets_interrupts_rest(1, &[event::at(1, Kind::Journal(journal.into()))]);
            !floods.lets_interrupts_rest(seconds * 1_000_000_000, &[])
        };
        let silence = event::Hindrance {
            kind: UntoldSilence.into(),
            ..Default::default()
        };
        assert!(is_wanted_after(Vec::new(), 1) && !is_wanted_after(Vec::new(), 3));
        assert!(is_wanted_after(vec![silence], 600));
    }

    #[test]
    fn they_stay_through_bursts() {
        assert_eq!(attached(|drain| drain % 3 != 0, None).len(), 100);
    }

    #[test]
    fn a_frame_that_waits_for_another_kind_of_fence_brings_them_back() {
        let expected = Vec::from_iter([1, 2].into_iter().chain(20..=71));
        assert_eq!(attached(|_| true, Some(20)), expected);
    }
}

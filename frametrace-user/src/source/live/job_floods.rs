//! Chooses which hooks may rest in a flood of GPU jobs.
//!
//! A job's own hook says who made its fence and when, so the hooks on the creation and destruction of fences
//! add nothing for jobs. Other fences are then seen only if a frame waits for one, and that brings them back.
//! Each job also makes an interrupt, and the hooks on those explain only late frames.

use crate::event::{Event, Kind};

const SECOND_NS: u64 = 1_000_000_000;
/// A shorter burst is not worth patching the kernel's code twice.
const LEAST_FLOOD_NS: u64 = 300_000_000;
/// The hooks on fences return this often for one drain, to meet fences that a frame can only be guessed to have.
/// They stay for as long after a frame has waited for a fence that is no job's.
const LONGEST_REST_NS: u64 = 10 * SECOND_NS;
/// How long the hooks on interrupts stay after a gap, by the number of this flood's gaps that found them resting.
/// Each of those may have lost its root cause, and its cause may recur at any interval.
const STAYS_AFTER_GAP_NS: [u64; 3] = [2 * SECOND_NS, 60 * SECOND_NS, 3600 * SECOND_NS];

#[derive(Clone, Copy, Default)]
pub struct Rests {
    pub fences: bool,
    pub interrupts: bool,
}

#[derive(Default)]
pub struct JobFloods {
    flood: Option<Flood>,
    interrupts_wanted_until_ns: u64,
    rests: Rests,
}

struct Flood {
    lasting_from_ns: u64,
    fences_rest_from_ns: u64,
    untimed_gaps: usize,
}

impl JobFloods {
    /// Whether the hooks on fences are back only until the next drain.
    pub fn is_looking(&self) -> bool {
        let has_rested = |it: &Flood| it.fences_rest_from_ns != it.lasting_from_ns;
        self.flood.as_ref().is_some_and(has_rested) && !self.rests.fences
    }

    /// `events` are those of one drain. The probes sum jobs only past 1,000 a second, and only a gap between
    /// frames has a journal.
    pub fn follow(&mut self, now_ns: u64, events: &[Event], lone_fence_ns: u64) -> Rests {
        let kinds = || events.iter().filter_map(|event| event.kind.as_ref());
        let has_jobs = kinds().any(|it| matches!(it, Kind::GpuSums(it) if !it.jobs.is_empty()));
        let needs_fences = lone_fence_ns != 0 && now_ns < lone_fence_ns + LONGEST_REST_NS;
        let flood = self.flood.get_or_insert(Flood {
            lasting_from_ns: now_ns + LEAST_FLOOD_NS,
            fences_rest_from_ns: now_ns + LEAST_FLOOD_NS,
            untimed_gaps: 0,
        });
        if kinds().any(|it| matches!(it, Kind::Journal(_))) {
            flood.untimed_gaps += usize::from(self.rests.interrupts);
            let stay_ns = STAYS_AFTER_GAP_NS[flood.untimed_gaps.min(STAYS_AFTER_GAP_NS.len() - 1)];
            self.interrupts_wanted_until_ns = self.interrupts_wanted_until_ns.max(now_ns + stay_ns);
        }
        if now_ns >= flood.fences_rest_from_ns + LONGEST_REST_NS {
            flood.fences_rest_from_ns = now_ns + 1;
        }
        self.flood.take_if(|_| needs_fences || !has_jobs);
        self.rests = self
            .flood
            .as_ref()
            .map_or_else(Rests::default, |flood| Rests {
                fences: now_ns >= flood.fences_rest_from_ns,
                interrupts: now_ns >= flood.lasting_from_ns.max(self.interrupts_wanted_until_ns),
            });
        self.rests
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{self, GpuSums};

    const DRAIN_NS: u64 = 200_000_000;

    fn jobs() -> Event {
        let sums = GpuSums {
            jobs: vec![Default::default()],
            ..GpuSums::default()
        };
        event::at(0, Kind::GpuSums(sums))
    }

    /// The drains, of a hundred, after which the hooks on fences are attached.
    fn attached(has_jobs: impl Fn(u64) -> bool, lone_fence_at: Option<u64>) -> Vec<u64> {
        let mut floods = JobFloods::default();
        let drains = (1..=100).filter(|&drain| {
            let lone_ns = lone_fence_at.filter(|&it| it <= drain).unwrap_or(0) * DRAIN_NS;
            let sums = Vec::from_iter(has_jobs(drain).then(jobs));
            !floods.follow(drain * DRAIN_NS, &sums, lone_ns).fences
        });
        drains.collect()
    }

    #[test]
    fn hooks_rest_in_a_flood_but_for_a_look_every_ten_seconds() {
        assert_eq!(attached(|_| true, None), [1, 2, 53]);
    }

    #[test]
    fn only_that_look_is_cut_short() {
        let mut floods = JobFloods::default();
        let looks = (1..=100).filter(|drain| {
            floods.follow(drain * DRAIN_NS, &[jobs()], 0);
            floods.is_looking()
        });
        assert_eq!(Vec::from_iter(looks), [53]);
    }

    #[test]
    fn interrupts_are_timed_for_longer_after_each_gap_that_found_them_untimed() {
        let mut floods = JobFloods::default();
        let mut were_resting = false;
        let rests_begin = (1..5000).filter(|second| {
            let gap = event::at(0, Kind::Journal(Default::default()));
            let mut events = vec![jobs()];
            events.extend([1, 10, 20, 100].contains(second).then_some(gap));
            let rests = floods.follow(second * SECOND_NS, &events, 0).interrupts;
            !std::mem::replace(&mut were_resting, rests) && rests
        });
        assert_eq!(Vec::from_iter(rests_begin), [3, 80, 3700]);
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

//! Rests the hooks that [a flood of GPU jobs](super::job_floods) can do without, and marks the journals that lack them.

use aya::Ebpf;
use rustix::time::{ClockId, clock_getres};

use super::hooks::{self, Respite};
use super::job_floods::{JobFloods, Rests};
use super::resting::{RestingHook, RestingHooks};
use super::ring::Ring;
use crate::event::{self, Event, Kind};

/// What the rest of a live source says of the hooks on interrupts.
#[derive(Clone, Copy, PartialEq)]
pub enum Interrupts {
    Wanted,
    /// They may rest in a flood.
    Spare,
    /// No thread is logged, so they explain nothing.
    Useless,
}

pub struct FloodHooks {
    fences: RestingHooks,
    interrupts: RestingHooks,
    /// `None` if no flood makes them rest.
    floods: Option<JobFloods>,
    tick_ns: u64,
    /// The last time at which ticks watched for handlers, in place of their hooks.
    untimed_until_ns: Option<u64>,
    is_untimed: bool,
}

impl FloodHooks {
    pub fn take(all: &mut Vec<RestingHook>, is_exact: bool) -> Self {
        Self {
            fences: RestingHooks::take(all, Respite::JobFlood, "who makes fences"),
            interrupts: RestingHooks::take(all, Respite::PunctualFlood, hooks::INTERRUPTS.shows),
            floods: (!is_exact).then(JobFloods::default),
            // The coarse clock moves at each tick.
            tick_ns: clock_getres(ClockId::MonotonicCoarse).tv_nsec as u64,
            untimed_until_ns: None,
            is_untimed: false,
        }
    }

    /// See [`JobFloods::is_looking`].
    pub fn is_looking(&self) -> bool {
        self.floods.as_ref().is_some_and(JobFloods::is_looking)
    }

    /// `events` are those of one drain. Returns warnings.
    pub fn follow(
        &mut self,
        now_ns: u64,
        events: &mut [Event],
        interrupts: Interrupts,
        ring: &Ring,
        probes: &mut Ebpf,
    ) -> Vec<Event> {
        if self.is_untimed {
            self.untimed_until_ns = Some(now_ns);
        }
        for event in events.iter_mut() {
            if let Some(Kind::Journal(journal)) = &mut event.kind
                && Some(journal.from_ns) < self.untimed_until_ns
            {
                journal.untimed_handler_us = (self.tick_ns / 1000) as u32;
            }
        }
        let floods = self.floods.as_mut();
        let rests = floods.map_or_else(Rests::default, |it| {
            it.follow(now_ns, events, ring.lone_fence_ns())
        });
        let is_spared = rests.interrupts && interrupts == Interrupts::Spare;
        let outcomes = [
            self.fences.set_resting(rests.fences, probes),
            (self.interrupts).set_resting(is_spared || interrupts == Interrupts::Useless, probes),
        ];
        self.is_untimed = is_spared && self.interrupts.is_resting;
        ring.set_watching_tick_ns(if self.is_untimed { self.tick_ns } else { 0 });
        let warnings = outcomes.into_iter().filter_map(Result::err);
        Vec::from_iter(warnings.map(|it| event::at(now_ns, Kind::Warning(it))))
    }
}

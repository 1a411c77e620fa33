//! Lets a stack out only once a journal covers its time, or if it is of a thread that animates with
//! no time to spare.
//!
//! The probes copy stacks on suspicion. One that explains nothing would still say what ran, and when
//! a key was pressed.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use crate::bounded::{BoundedMap, give_back_room};
use crate::event::{self, Event, Kind, Task};
use crate::ledger::SLOWEST_CADENCE_NS;

/// No journal of a gap reaches back further.
const MAX_AGE_NS: u64 = 4_000_000_000;
/// More than the probes' budgets allow in that time. Past it, the oldest goes.
const MAX_HELD: usize = 4096;
const MAX_SPANS: usize = 1024;
const MAX_POSTERS: usize = 256;
/// A sleeper's stack is taken a moment before its sleep, or after.
const MARGIN_NS: u64 = 1_000_000;

#[derive(Default)]
pub struct WantedStacks {
    /// Each with its thread, and when it was taken.
    held: VecDeque<(u32, u64, Kind)>,
    spans_ns: VecDeque<RangeInclusive<u64>>,
    /// By thread.
    posters: BoundedMap<u32, Poster, MAX_POSTERS>,
}

#[derive(Default)]
struct Poster {
    post_ns: u64,
    cpu_ns: u64,
    /// From here to its last post, it has spent most of each frame on the CPU.
    busy_since_ns: u64,
}

impl Poster {
    fn post(&mut self, time_ns: u64, cpu_ns: u64) {
        let interval_ns = time_ns.saturating_sub(self.post_ns);
        let is_busy = interval_ns <= SLOWEST_CADENCE_NS.cast_unsigned()
            && cpu_ns.saturating_sub(self.cpu_ns) >= interval_ns / 2;
        (self.post_ns, self.cpu_ns) = (time_ns, cpu_ns);
        self.busy_since_ns = if is_busy { self.busy_since_ns } else { time_ns };
    }
}

impl WantedStacks {
    /// Takes the stacks out of `events[first..]`, and appends those that are wanted by now.
    pub fn sift(&mut self, now_ns: u64, events: &mut Vec<Event>, first: usize) {
        give_back_room(&mut self.held);
        let is_stack = |event: &mut Event| {
            match event.kind {
                Some(Kind::Stack(_) | Kind::KernelSample(_)) => return true,
                Some(Kind::Journal(ref journal)) => {
                    let from_ns = journal.from_ns.saturating_sub(MARGIN_NS);
                    self.spans_ns.truncate(MAX_SPANS - 1);
                    self.spans_ns
                        .push_front(from_ns..=event.time_ns + MARGIN_NS);
                }
                Some(Kind::SurfaceCommit(ref commit)) => self.post(event.time_ns, commit.task),
                Some(Kind::Commit(ref commit)) => self.post(event.time_ns, commit.task),
                _ => {}
            }
            false
        };
        for kind in Vec::from_iter(
            events
                .extract_if(first.., is_stack)
                .filter_map(|it| it.kind),
        ) {
            let (tid, sampled_ns) = match &kind {
                Kind::Stack(sample) => (sample.tid, sample.sampled_ns),
                Kind::KernelSample(sample) => (sample.tid, sample.sampled_ns),
                _ => continue,
            };
            self.held.truncate(MAX_HELD - 1);
            self.held.push_front((tid, sampled_ns, kind));
        }
        for (tid, sampled_ns, kind) in std::mem::take(&mut self.held).into_iter().rev() {
            let is_busy = |it: &Poster| (it.busy_since_ns..it.post_ns).contains(&sampled_ns);
            if self.spans_ns.iter().any(|it| it.contains(&sampled_ns))
                || self.posters.peek(&tid).is_some_and(is_busy)
            {
                events.push(event::at(now_ns, kind));
            } else if now_ns.saturating_sub(sampled_ns) < MAX_AGE_NS {
                self.held.push_front((tid, sampled_ns, kind));
            }
        }
    }

    fn post(&mut self, time_ns: u64, task: Option<Task>) {
        let task = task.unwrap_or_default();
        self.posters
            .get_or_default(task.tid)
            .post(time_ns, task.cpu_ns);
    }
}

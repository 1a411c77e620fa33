//! What threads did around gaps between frames, and where in their code they were.

use std::collections::{BTreeMap, VecDeque};

use super::machine::Machine;
use super::records::signed_ns;
use crate::bounded::give_back_room;
use crate::engine::tuning::SAME_FLIP_NS;
use crate::event::{self, Event, Kind, StackSample};
use crate::ledger::journal::Journal;

/// Past this many waits, runs and threads in all, the journal that ended first is forgotten.
const MAX_LINES: usize = 1 << 16;
const MAX_JOURNALS: usize = 1024;
const MAX_SAMPLES: usize = 4096;
const MAX_RESTING_THREADS: usize = 4096;
const MAX_STACK_FRAMES: usize = 128;
/// A journal's times are cut to microseconds.
const ROUNDING_NS: i64 = 2_000;

#[derive(Default)]
pub struct Journals {
    journals: VecDeque<Journal>,
    lines: usize,
    samples: VecDeque<StackSample>,
    /// When each thread was last seen at rest on a still screen.
    rests_ns: BTreeMap<u32, i64>,
    /// The times of which some journal was shed, oldest first.
    shed_ns: VecDeque<(i64, i64)>,
    /// When stacks were last left out.
    pub stacks_shed_ns: Option<u64>,
    /// Stacks that were copied since then may be still to come.
    pub backlog_since_ns: Option<u64>,
    pub machine: Machine,
}

impl Journals {
    #[inline]
    pub fn observe(&mut self, event: &Event) {
        let time_ns = signed_ns(event.time_ns);
        match &event.kind {
            Some(Kind::Journal(part)) => self.add(time_ns, part),
            Some(Kind::Stillness(stillness)) => self.add_stillness(time_ns, stillness),
            Some(Kind::Stack(sample)) => self.add_sample(sample),
            Some(Kind::StackBacklog(backlog)) => {
                self.backlog_since_ns = Some(backlog.since_ns).filter(|&ns| ns != 0);
            }
            Some(Kind::Shed(shed)) => self.add_shed(event.time_ns, shed),
            _ => self.machine.observe(event),
        }
    }

    fn add(&mut self, time_ns: i64, part: &event::Journal) {
        let continued = (self.journals.iter()).rposition(|it| it.is_continued_by(time_ns, part));
        // A journal is kept in the order of its last part.
        let mut journal = match continued.and_then(|place| self.journals.remove(place)) {
            Some(journal) => journal,
            None if part.part == 0 => Journal::new(part),
            // Its beginning is lost.
            None => return,
        };
        self.lines -= journal.lines;
        journal.extend(time_ns, part);
        self.lines += journal.lines;
        self.journals.push_back(journal);
        while self.lines > MAX_LINES || self.journals.len() > MAX_JOURNALS {
            self.forget_oldest();
        }
    }

    fn add_shed(&mut self, time_ns: u64, shed: &event::Shed) {
        if shed.stacks > 0 {
            self.stacks_shed_ns = Some(time_ns);
        }
        if shed.journals > 0 {
            let excess = self.shed_ns.len().saturating_sub(MAX_JOURNALS - 1);
            self.shed_ns.drain(..excess);
            self.shed_ns
                .push_back((signed_ns(shed.since_ns), signed_ns(time_ns)));
        }
    }

    fn add_stillness(&mut self, time_ns: i64, stillness: &event::Stillness) {
        if self.rests_ns.len() + stillness.resting.len() > MAX_RESTING_THREADS {
            self.rests_ns.clear();
        }
        let resting = stillness.resting.iter().take(MAX_RESTING_THREADS);
        self.rests_ns.extend(resting.map(|&tid| (tid, time_ns)));
    }

    /// Whether the screen went still between two times, with this thread in its event loop.
    pub fn rested_in_stillness(&self, tid: u32, from_ns: i64, to_ns: i64) -> bool {
        let rest_ns = self.rests_ns.get(&tid);
        rest_ns.is_some_and(|rest_ns| (from_ns..to_ns).contains(rest_ns))
    }

    fn add_sample(&mut self, sample: &StackSample) {
        if self.samples.len() >= MAX_SAMPLES {
            self.samples.pop_front();
        }
        let mut sample = sample.clone();
        sample.frames.truncate(MAX_STACK_FRAMES);
        self.samples.push_back(sample);
    }

    /// No frame that ended before `time_ns` is still to be judged.
    pub fn forget_before(&mut self, time_ns: i64) {
        while self
            .journals
            .front()
            .is_some_and(|oldest| oldest.until_ns < time_ns)
        {
            self.forget_oldest();
            give_back_room(&mut self.journals);
        }
    }

    /// Those of a journal that is still held stay, however long ago it began.
    pub fn forget_samples_before(&mut self, time_ns: i64) {
        let is_old = |sampled_ns: u64| signed_ns(sampled_ns) < time_ns;
        let firsts_ns = [
            self.samples.front().map(|it| it.sampled_ns),
            self.machine.samples.front().map(|it| it.sampled_ns),
        ];
        if firsts_ns.into_iter().flatten().any(is_old) {
            let long = Vec::from_iter(self.journals.iter().filter(|it| it.from_ns < time_ns));
            let stays = |tid: u32, sampled_ns: u64| {
                let is_its =
                    |it: &&Journal| it.from_ns <= signed_ns(sampled_ns) && it.actor(tid).is_some();
                !is_old(sampled_ns) || long.iter().any(is_its)
            };
            self.samples.retain(|it| stays(it.tid, it.sampled_ns));
            (self.machine.samples).retain(|it| stays(it.tid, it.sampled_ns));
            give_back_room(&mut self.samples);
            give_back_room(&mut self.machine.samples);
        }
    }

    /// Whether a journal of any of the time between two moments was cut short or left out.
    pub fn was_shed(&self, from_ns: i64, to_ns: i64) -> bool {
        (self.shed_ns.iter()).any(|&(since_ns, until_ns)| since_ns < to_ns && from_ns < until_ns)
    }

    pub fn all(&self) -> impl Iterator<Item = &Journal> + Clone {
        self.journals.iter()
    }

    /// The journal that reaches back furthest of those that follow this thread up to `time_ns`.
    pub fn up_to(&self, tid: u32, time_ns: i64) -> Option<&Journal> {
        let journals = self.journals.iter().filter(|journal| {
            (journal.from_ns..=journal.until_ns + ROUNDING_NS).contains(&time_ns)
                && journal
                    .threads
                    .get(&tid)
                    .is_some_and(|thread| thread.actor.is_some())
        });
        journals.min_by_key(|journal| journal.from_ns)
    }

    /// The journal that follows this thread through most of the time between two moments.
    pub fn covering(&self, tid: u32, from_ns: i64, to_ns: i64) -> Option<&Journal> {
        let overlap_ns = |it: &&Journal| it.until_ns.min(to_ns) - it.from_ns.max(from_ns);
        let following = self.all().filter(|it| it.actor(tid).is_some());
        (following.max_by_key(overlap_ns)).filter(|it| overlap_ns(it) > 0)
    }

    /// The journal that was sent for a flip that completed at `time_ns`.
    pub fn of_flip(&self, time_ns: i64) -> Option<&Journal> {
        self.journals
            .iter()
            .rfind(|journal| (journal.until_ns - time_ns).abs() <= SAME_FLIP_NS)
    }

    pub fn samples(&self) -> impl Iterator<Item = &StackSample> + Clone {
        self.samples.iter()
    }

    fn forget_oldest(&mut self) {
        self.lines -= self.journals.pop_front().map_or(0, |oldest| oldest.lines);
    }
}

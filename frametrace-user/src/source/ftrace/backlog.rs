//! Holds events back for a while, since a trace reveals its gaps only after them.

use std::collections::VecDeque;

use crate::event::{self, Event, Kind, Watermark};

/// Past this many, the oldest events are released however young they are.
const MAX_HELD_EVENTS: usize = 1 << 16;
const WATERMARK_INTERVAL_NS: u64 = 100_000_000;

#[derive(Default)]
pub struct Backlog {
    held: VecDeque<Event>,
    unsorted: bool,
    /// No event may be earlier than this any more.
    pub released_ns: u64,
    watermark_ns: u64,
}

impl Backlog {
    pub fn push(&mut self, time_ns: u64, kind: Kind) {
        let time_ns = time_ns.max(self.released_ns);
        self.unsorted |= self.held.back().is_some_and(|last| last.time_ns > time_ns);
        self.held.push_back(event::at(time_ns, kind));
    }

    pub fn is_full(&self) -> bool {
        self.held.len() > MAX_HELD_EVENTS
    }

    /// The events still held from `time_ns` on, newest first.
    pub fn since(&mut self, time_ns: u64) -> impl Iterator<Item = &mut Kind> {
        let newest_first = self.held.iter_mut().rev();
        newest_first
            .take_while(move |event| event.time_ns >= time_ns)
            .filter_map(|event| event.kind.as_mut())
    }

    pub fn retract(&mut self, mut is_wrong: impl FnMut(&Kind) -> bool) {
        self.held
            .retain(|event| !event.kind.as_ref().is_some_and(&mut is_wrong));
    }

    /// Appends the events from before `horizon_ns` in time order, with watermarks between them.
    pub fn release(&mut self, horizon_ns: u64, events: &mut Vec<Event>) {
        if std::mem::take(&mut self.unsorted) {
            let held = self.held.make_contiguous();
            held.sort_by_key(|event| event.time_ns);
        }
        let due = self.held.partition_point(|held| held.time_ns < horizon_ns);
        let count = due.max(self.held.len().saturating_sub(MAX_HELD_EVENTS));
        for event in self.held.drain(..count) {
            if event.time_ns - self.watermark_ns >= WATERMARK_INTERVAL_NS {
                self.watermark_ns = event.time_ns;
                events.push(event::at(event.time_ns, Kind::Watermark(Watermark {})));
            }
            self.released_ns = event.time_ns;
            events.push(event);
        }
    }
}

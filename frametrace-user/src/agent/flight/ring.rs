//! The recent past. Packing an event costs as much as judging it, and nearly all grow old unasked
//! for, so they wait as they are for as long as there is room.

use std::collections::VecDeque;

use prost::Message;

use super::archive::{Archive, Excerpt};
use crate::agent::config::FlightConfig;
use crate::entry::Entry;
use crate::event::Kind;

/// Of `max_memory_bytes`. With the default, this is over 20,000 events: 30 s of an app at 60 Hz.
const UNPACKED_PERCENT: usize = 40;
/// The same, for the fences and text that those events point to.
const HEAP_PERCENT: usize = 5;
/// What a boxed event and its strings take beyond their encoded length.
const BOX_BYTES: usize = 256;
/// The small numbers of a detail take this many times more room in memory than encoded.
const DETAIL_GROWTH: usize = 3;

#[derive(Default)]
pub struct Ring {
    /// Newer than everything in the archive.
    unpacked: VecDeque<Entry>,
    max_unpacked: usize,
    heap_bytes: usize,
    max_heap_bytes: usize,
    window_ns: u64,
    archive: Archive,
}

impl Ring {
    pub fn configure(&mut self, config: &FlightConfig) {
        let share = |percent| config.max_memory_bytes as usize / 100 * percent;
        self.window_ns = config.window_ns;
        self.max_unpacked = (share(UNPACKED_PERCENT) / size_of::<Entry>()).max(1);
        self.max_heap_bytes = share(HEAP_PERCENT);
        let archive_bytes = share(100 - UNPACKED_PERCENT - HEAP_PERCENT);
        self.archive.configure(config.window_ns, archive_bytes);
        self.pack_all();
    }

    pub fn push(&mut self, event: &Entry) {
        if event.is_watermark() {
            self.forget_until(event.time_ns().saturating_sub(self.window_ns));
        }
        if self.unpacked.len() == self.unpacked.capacity() {
            self.make_room();
        }
        self.unpacked.push_back(event.clone());
        self.heap_bytes += heap_bytes(event);
        while self.heap_bytes > self.max_heap_bytes {
            self.pack_oldest();
        }
    }

    pub fn excerpt(&mut self) -> Excerpt {
        self.pack_all();
        self.archive.excerpt()
    }

    fn forget_until(&mut self, time_ns: u64) {
        while let Some(oldest) = self.unpacked.front()
            && oldest.time_ns() < time_ns
        {
            self.archive.skip(oldest);
            self.heap_bytes -= heap_bytes(oldest);
            self.unpacked.pop_front();
        }
    }

    fn make_room(&mut self) {
        let count = self.unpacked.len();
        if count < self.max_unpacked {
            let more = count.max(1).min(self.max_unpacked - count);
            self.unpacked.reserve_exact(more);
        } else {
            self.pack_oldest();
        }
    }

    fn pack_oldest(&mut self) {
        if let Some(oldest) = self.unpacked.pop_front() {
            self.archive.push(&oldest);
            self.heap_bytes -= heap_bytes(&oldest);
        }
    }

    fn pack_all(&mut self) {
        while !self.unpacked.is_empty() {
            self.pack_oldest();
        }
        self.unpacked.shrink_to_fit();
    }
}

fn heap_bytes(entry: &Entry) -> usize {
    let event = match entry {
        Entry::Event(event) => event,
        Entry::Detail(detail) => return detail.encoded_len() * DETAIL_GROWTH + BOX_BYTES,
    };
    match &event.kind {
        Some(Kind::Commit(commit)) => {
            size_of_val(&*commit.fences) + commit.composer.as_deref().map_or(0, size_of_val)
        }
        Some(Kind::SurfaceCommit(commit)) => size_of_val(&*commit.fences),
        Some(
            kind @ (Kind::Session(_)
            | Kind::Coverage(_)
            | Kind::Display(_)
            | Kind::Process(_)
            | Kind::Warning(_)),
        ) => kind.encoded_len() + BOX_BYTES,
        _ => 0,
    }
}

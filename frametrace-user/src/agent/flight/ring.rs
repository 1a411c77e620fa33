//! The recent past. Packing an event costs as much as judging it, and nearly all grow old unasked
//! for, so they wait as they are for as long as there is room.

use std::collections::VecDeque;
use std::sync::Arc;

use super::archive::{Archive, Excerpt};
use crate::agent::config::FlightConfig;
use crate::event::{self, Event, Kind};

/// Of `max_memory_bytes`. With the default, this is over 20,000 events: 30 s of an app at 60 Hz.
const UNPACKED_PERCENT: usize = 45;
/// What a boxed event and its strings take beyond their encoded length.
const BOX_BYTES: usize = 256;
/// The small numbers in a journal's or a stack's lists take this many times more room in memory than encoded.
const LIST_GROWTH: usize = 3;

/// The events up to a watermark, shared with the engine so that none is copied.
pub type Batch = Arc<Vec<Event>>;

#[derive(Default)]
pub struct FlightRing {
    /// Newer than everything in the archive, each with its size.
    unpacked: VecDeque<(Batch, usize)>,
    unpacked_bytes: usize,
    max_unpacked_bytes: usize,
    window_ns: u64,
    archive: Archive,
}

impl FlightRing {
    pub fn configure(&mut self, config: &FlightConfig) {
        let share = |percent| config.max_memory_bytes as usize / 100 * percent;
        self.window_ns = config.window_ns;
        self.max_unpacked_bytes = share(UNPACKED_PERCENT);
        let archive_bytes = share(100 - UNPACKED_PERCENT);
        self.archive.configure(config.window_ns, archive_bytes);
        self.pack_down_to(0);
    }

    pub fn push(&mut self, batch: Batch) {
        if let Some(watermark) = batch.last().filter(|last| event::is_watermark(last)) {
            self.forget_until(watermark.time_ns.saturating_sub(self.window_ns));
        }
        let bytes =
            BOX_BYTES + size_of_val(&batch[..]) + batch.iter().map(heap_bytes).sum::<usize>();
        self.unpacked.push_back((batch, bytes));
        self.unpacked_bytes += bytes;
        self.pack_down_to(self.max_unpacked_bytes);
    }

    pub fn excerpt(&mut self) -> Excerpt {
        self.pack_down_to(0);
        self.archive.excerpt()
    }

    fn forget_until(&mut self, time_ns: u64) {
        let is_old =
            |(batch, _): &mut (Batch, _)| batch.last().is_none_or(|it| it.time_ns < time_ns);
        while let Some((batch, bytes)) = self.unpacked.pop_front_if(is_old) {
            self.archive.skip(&batch);
            self.unpacked_bytes -= bytes;
        }
    }

    fn pack_down_to(&mut self, limit_bytes: usize) {
        while self.unpacked_bytes > limit_bytes
            && let Some((batch, bytes)) = self.unpacked.pop_front()
        {
            batch.iter().for_each(|entry| self.archive.push(entry));
            self.unpacked_bytes -= bytes;
        }
    }
}

fn heap_bytes(event: &Event) -> usize {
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
        Some(
            kind @ (Kind::Journal(_)
            | Kind::Stack(_)
            | Kind::KernelSample(_)
            | Kind::Gauges(_)
            | Kind::Stillness(_)
            | Kind::GpuSums(_)
            | Kind::PointSubmitted(_)
            | Kind::Rendering(_)
            | Kind::SkippedRuns(_)),
        ) => kind.encoded_len() * LIST_GROWTH + BOX_BYTES,
        _ => 0,
    }
}

//! Tells an app's present mode and bottleneck from half a second of its frames at a time.
//!
//! One frame cannot tell: a thread's CPU clock lags by a tick, which is longer than many frames.

use crate::engine::facts::records::{Presentation, SurfaceFrame, ThreadClock, Work, unsigned_ns};
use crate::model::{Bottleneck, Frame, PresentMode, Regime};

const WINDOW_NS: i64 = 500_000_000;
/// A slow app's window is longer.
const LEAST_SHOWN: i64 = 8;
/// A thread or a GPU that is at work for this much of the time has no more to give.
const SATURATED_PERCENT: i64 = 85;
/// A timer keeps its rate from window to window. A wait for other work seldom does so as well.
const CAP_WANDER_PER_MILLE: i64 = 5;
/// A capped app sleeps for at least this much of the time, besides its wait for callbacks.
const CAP_SLEEP_PERCENT: i64 = 10;

#[derive(Clone, Copy)]
struct Posted {
    post_ns: i64,
    ready_ns: i64,
    clock: Option<ThreadClock>,
}

/// Each frame counts from the post of the one that was shown before it.
#[derive(Default)]
struct RegimeWindow {
    span_ns: i64,
    posts: i64,
    shown: i64,
    torn: i64,
    /// Frames that replaced none, and followed a callback or queued.
    in_turn: i64,
    /// Those of them that came one refresh after the frame before.
    at_full_rate: i64,
    callback_wait_ns: i64,
    /// The part of the span for which the posting thread's clocks are known.
    clocked_ns: i64,
    busy_ns: i64,
    gpu_ns: i64,
}

#[derive(Default)]
pub struct Meter {
    last: Option<Posted>,
    was_janky: bool,
    window: RegimeWindow,
    /// Of the last two windows, latest first.
    earlier_intervals_ns: [Option<i64>; 2],
}

impl Meter {
    /// Takes an app's judged frame: a surface's, or else the flip's own.
    pub fn add(
        &mut self,
        flip: &Presentation,
        surface: Option<&SurfaceFrame>,
        frame: &Frame,
    ) -> Option<Regime> {
        let work = match surface {
            Some(surface) => &surface.shown.work,
            None => &flip.commit.as_ref()?.work,
        };
        let last = self.last.replace(Posted {
            post_ns: work.post_ns,
            ready_ns: work.ready_ns,
            clock: work.clock,
        });
        let was_janky = std::mem::replace(&mut self.was_janky, frame.is_janky());
        let Some(last) = last.filter(|_| frame.interval_ns.is_some()) else {
            (self.window, self.earlier_intervals_ns) = (RegimeWindow::default(), [None; 2]);
            return None;
        };
        // A lone late frame has a cause of its own, and says nothing of the others.
        if frame.is_janky() && !was_janky {
            return None;
        }
        self.window.add(last, work, surface, frame);
        if self.window.span_ns < WINDOW_NS || self.window.shown < LEAST_SHOWN {
            return None;
        }
        let window = std::mem::take(&mut self.window);
        let earlier_ns = self.earlier_intervals_ns;
        self.earlier_intervals_ns = [Some(window.interval_ns()), earlier_ns[0]];
        Some(Regime {
            process: frame.process.clone()?,
            display: frame.display.clone(),
            end_ns: frame.time_ns(),
            duration_ns: unsigned_ns(window.span_ns),
            mode: window.mode(),
            bottleneck: window.bottleneck(flip.period_ns(), earlier_ns),
        })
    }
}

impl RegimeWindow {
    fn add(&mut self, last: Posted, work: &Work, surface: Option<&SurfaceFrame>, frame: &Frame) {
        let span_ns = (work.post_ns - last.post_ns).clamp(0, 100 * WINDOW_NS);
        let dropped = surface.map_or(&[][..], |surface| &surface.dropped);
        let called_ns = surface.and_then(|surface| surface.shown.called_ns);
        let waited = surface.is_none() || called_ns.is_some() || frame.stuffed;
        let in_turn = waited && dropped.is_empty() && !frame.tearing && frame.display.has_vblank;
        let times_ns = frame.interval_ns.zip(frame.display.period_ns);
        let is_next_refresh = times_ns.is_some_and(|(ns, period_ns)| ns - ns / 10 < period_ns);
        self.span_ns += span_ns;
        self.posts += 1 + dropped.len() as i64;
        self.shown += 1;
        self.torn += i64::from(frame.tearing);
        self.in_turn += i64::from(in_turn);
        self.at_full_rate += i64::from(in_turn && is_next_refresh);
        self.callback_wait_ns += called_ns.map_or(0, |ns| (ns - last.post_ns).clamp(0, span_ns));
        if let Some((from, to)) = last.clock.zip(work.clock).filter(|it| it.0.tid == it.1.tid) {
            let busy_ns = (to.cpu_ns - from.cpu_ns) + (to.runqueue_ns - from.runqueue_ns);
            self.clocked_ns += span_ns;
            self.busy_ns += busy_ns.clamp(0, span_ns + WINDOW_NS);
        }
        let mut free_ns = last.ready_ns;
        let works = dropped.iter().map(|post| &post.work).chain([work]);
        for work in works.filter(|work| work.fence.is_some()) {
            let own_ns = work.fence_latency_ns().min(work.ready_ns - free_ns);
            self.gpu_ns += own_ns.clamp(0, span_ns + WINDOW_NS);
            free_ns = free_ns.max(work.ready_ns);
        }
    }

    fn interval_ns(&self) -> i64 {
        self.span_ns / self.posts
    }

    fn is_most(&self, frames: i64) -> bool {
        frames * 4 >= self.shown * 3
    }

    /// An app that is slower than the display and waits for nothing could be in any mode.
    fn mode(&self) -> Option<PresentMode> {
        if self.torn * 2 > self.shown {
            Some(PresentMode::Tearing)
        } else if self.is_most(self.in_turn) {
            Some(PresentMode::Fifo)
        } else {
            (self.posts > self.shown).then_some(PresentMode::Mailbox)
        }
    }

    fn bottleneck(
        &self,
        period_ns: Option<i64>,
        earlier_ns: [Option<i64>; 2],
    ) -> Option<Bottleneck> {
        if self.is_most(self.at_full_rate) {
            return Some(Bottleneck::Vsync);
        }
        // Work that misses each vsync then waits for the next, and is the limit all the same.
        let refreshes_ns = period_ns
            .filter(|_| self.is_most(self.in_turn))
            .map(|period_ns| period_ns.saturating_mul(self.posts));
        let full_ns =
            (self.span_ns * SATURATED_PERCENT / 100).min(refreshes_ns.unwrap_or(i64::MAX));
        let busy_ns = (self.clocked_ns * 2 > self.span_ns)
            .then(|| (self.busy_ns as f64 / self.clocked_ns as f64 * self.span_ns as f64) as i64);
        // A thread may spin while it waits for the GPU, so a saturated GPU comes first.
        if self.gpu_ns >= full_ns {
            return Some(Bottleneck::Gpu);
        }
        if busy_ns? >= full_ns {
            return Some(Bottleneck::Cpu);
        }
        let asleep_ns = self.span_ns - self.callback_wait_ns - busy_ns?;
        // Random waits match one earlier window by chance too often.
        let wanders_ns = earlier_ns
            .into_iter()
            .flatten()
            .map(|ns| (self.interval_ns() - ns).abs());
        let wander_ns = wanders_ns.max()?;
        let is_capped = asleep_ns * 100 >= self.span_ns * CAP_SLEEP_PERCENT
            && wander_ns * 1000 <= self.interval_ns() * CAP_WANDER_PER_MILLE;
        is_capped.then_some(Bottleneck::Cap)
    }
}

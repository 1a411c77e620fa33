//! Adds up the figures that players compare: an app's own rate, its lows, and what limits it.

use std::collections::BTreeMap;

use super::posts::Posts;
use super::report::Throughput;
use super::{Distribution, per_second, percent, rounded};
use crate::model::{Bottleneck, Frame, PresentMode, Regime};

/// The 1% and the 0.1% low are of one frame in so many.
pub(crate) const LOWS_ONE_IN: [u64; 2] = [100, 1000];

/// The rate of the slowest one in so many frames, and its standard error.
pub(crate) fn low_fps(frame_times: &Distribution, one_in: u64) -> Option<(f64, f64)> {
    let (mean_ns, error_ns) = frame_times.tail_mean_ns(one_in)?;
    let fps = (mean_ns > 0.0).then(|| 1e9 / mean_ns)?;
    Some((rounded(fps), rounded(fps * error_ns / mean_ns)))
}

#[derive(Debug, Default)]
pub(crate) struct ThroughputTally {
    posts: Posts,
    pub frame_times: Distribution,
    active_ns: u64,
    pub animation_errors: Distribution,
    measured_ns: u64,
    modes_ns: BTreeMap<PresentMode, u64>,
    bottlenecks_ns: BTreeMap<Bottleneck, u64>,
}

impl ThroughputTally {
    /// Returns how many frame times it added, and their sum.
    pub fn add_frame(&mut self, frame: &Frame) -> (u64, u64) {
        let (count, active_ns) = (self.frame_times.count(), self.active_ns);
        let error_ns = self.posts.add(frame, |frame_time_ns| {
            self.frame_times.add(frame_time_ns);
            self.active_ns = self.active_ns.saturating_add(frame_time_ns);
        });
        if let Some(error_ns) = error_ns {
            self.animation_errors.add(error_ns);
        }
        (self.frame_times.count() - count, self.active_ns - active_ns)
    }

    pub fn add_regime(&mut self, regime: &Regime) {
        self.measured_ns += regime.duration_ns;
        if let Some(mode) = regime.mode {
            *self.modes_ns.entry(mode).or_default() += regime.duration_ns;
        }
        if let Some(bottleneck) = regime.bottleneck {
            *self.bottlenecks_ns.entry(bottleneck).or_default() += regime.duration_ns;
        }
    }

    /// `shown` has the times from present to present.
    pub fn report(&self, shown: &Distribution, pauses: (&Distribution, u64)) -> Throughput {
        if self.frame_times.count() == 0 {
            return Throughput::default();
        }
        let shown_lows = LOWS_ONE_IN.map(|one_in| Some(low_fps(shown, one_in)?.0));
        let (pauses, paused_ns) = pauses;
        let if_stalls = (pauses.count() > 0).then(|| {
            let active_ns = self.active_ns.saturating_add(paused_ns);
            Box::new(Throughput {
                animation_error_ms: self.animation_errors.joined(pauses).summary(),
                ..rates(&self.frame_times.joined(pauses), active_ns)
            })
        });
        let share = |(&bottleneck, &ns)| Some((bottleneck, percent(ns, self.measured_ns)?));
        Throughput {
            shown_low_1_percent_fps: shown_lows[0],
            shown_low_0_1_percent_fps: shown_lows[1],
            animation_error_ms: self.animation_errors.summary(),
            present_mode: self.prevailing(&self.modes_ns),
            limited_by: self.prevailing(&self.bottlenecks_ns),
            limited_percent: (self.measured_ns > 0)
                .then(|| self.bottlenecks_ns.iter().filter_map(share).collect()),
            if_stalls,
            ..rates(&self.frame_times, self.active_ns)
        }
    }

    /// The one with the most time, if that is a third of all or more.
    fn prevailing<T: Copy>(&self, times_ns: &BTreeMap<T, u64>) -> Option<T> {
        let (&longest, &time_ns) = times_ns.iter().max_by_key(|it| it.1)?;
        (time_ns >= self.measured_ns / 3).then_some(longest)
    }
}

fn rates(frame_times: &Distribution, active_ns: u64) -> Throughput {
    let [low, lowest] = LOWS_ONE_IN.map(|one_in| low_fps(frame_times, one_in).unzip());
    Throughput {
        rendered_fps: per_second(frame_times.count(), active_ns),
        rendered_frame_time_ms: frame_times.summary(),
        low_1_percent_fps: low.0,
        low_1_percent_error: low.1,
        low_0_1_percent_fps: lowest.0,
        low_0_1_percent_error: lowest.1,
        ..Throughput::default()
    }
}

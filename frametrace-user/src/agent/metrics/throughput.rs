//! The figures that players compare, as metrics.

use super::Series;
use super::timing::seconds;
use crate::model::{Bottleneck, Frame, PresentMode, Regime};
use crate::stats::Distribution;
use crate::stats::posts::Posts;
use crate::stats::throughput::{LOWS_ONE_IN, low_fps};

/// Lows are of this much animation.
const LOWS_SPAN_NS: u64 = 60_000_000_000;

#[derive(Default)]
pub struct ThroughputMetrics {
    posts: Posts,
    rendered_frames: u64,
    rendering_ns: u64,
    animation_error_ns: Option<u64>,
    direct_scanouts: u64,
    /// Since the lows were last taken, when `rendering_ns` was `lows_taken_ns`.
    frame_times: Distribution,
    lows_taken_ns: u64,
    lows: Option<[Option<f64>; 2]>,
    modes_ns: [u64; PresentMode::ALL.len()],
    bottlenecks_ns: [u64; Bottleneck::ALL.len()],
}

impl ThroughputMetrics {
    pub fn observe_frame(&mut self, frame: &Frame) {
        let error_ns = self.posts.add(frame, |frame_time_ns| {
            self.rendered_frames += 1;
            self.rendering_ns = self.rendering_ns.saturating_add(frame_time_ns);
            self.frame_times.add(frame_time_ns);
        });
        if let Some(error_ns) = error_ns {
            let sum_ns = self.animation_error_ns.get_or_insert(0);
            *sum_ns = sum_ns.saturating_add(error_ns);
        }
        self.direct_scanouts += u64::from(frame.direct_scanout);
        if self.rendering_ns - self.lows_taken_ns >= LOWS_SPAN_NS {
            self.lows = Some(self.lows_so_far());
            (self.frame_times, self.lows_taken_ns) = (Distribution::default(), self.rendering_ns);
        }
    }

    pub fn observe_regime(&mut self, regime: &Regime) {
        if let Some(mode) = regime.mode {
            self.modes_ns[mode as usize] += regime.duration_ns;
        }
        if let Some(bottleneck) = regime.bottleneck {
            self.bottlenecks_ns[bottleneck as usize] += regime.duration_ns;
        }
    }

    fn lows_so_far(&self) -> [Option<f64>; 2] {
        LOWS_ONE_IN.map(|one_in| Some(low_fps(&self.frame_times, one_in)?.0))
    }

    pub fn describe(&self, series: &mut Series) {
        if self.rendered_frames == 0 {
            return;
        }
        let help = "Frames posted outside idle gaps, whether shown or not.";
        series.counter("process_rendered_frames", help, self.rendered_frames);
        let help = "The time that the rendered frames took, from post to post.";
        series.seconds_counter(
            "process_rendering_seconds",
            help,
            seconds(self.rendering_ns),
        );
        let help = "Frames that went to the display without composition.";
        series.counter("process_direct_scanout_frames", help, self.direct_scanouts);
        if let Some(sum_ns) = self.animation_error_ns {
            let help = "The sum of the shown frames' animation errors, without their signs.";
            series.seconds_counter("process_animation_error_seconds", help, seconds(sum_ns));
        }
        let lows = self.lows.unwrap_or_else(|| self.lows_so_far());
        for (percent, fps) in ["1", "0.1"].into_iter().zip(lows) {
            if let Some(fps) = fps {
                let help = "The rate of the slowest rendered frames in a minute of animation.";
                series
                    .with("percent", percent)
                    .gauge("process_low_fps", help, fps);
            }
        }
        for (mode, &time_ns) in PresentMode::ALL
            .iter()
            .zip(&self.modes_ns)
            .filter(|it| *it.1 > 0)
        {
            let help = "Time in which frames were presented so.";
            let mut series = series.with("mode", mode.name());
            series.seconds_counter("process_present_mode_seconds", help, seconds(time_ns));
        }
        for (limit, &time_ns) in Bottleneck::ALL
            .iter()
            .zip(&self.bottlenecks_ns)
            .filter(|it| *it.1 > 0)
        {
            let help = "Time in which this kept the frame rate from being higher.";
            let mut series = series.with("limit", limit.name());
            series.seconds_counter("process_limited_seconds", help, seconds(time_ns));
        }
    }
}

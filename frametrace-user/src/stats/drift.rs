//! Sees a margin shrink towards the deadline: the mark of a frame limiter that runs on its own
//! clock.

use std::collections::VecDeque;

use super::rounded;
use crate::model::Frame;

const MOST_SAMPLES: usize = 240;
const LEAST_SAMPLES: usize = 24;
/// The slope must be this many standard errors below zero.
const CONFIDENCE: f64 = 5.0;
const LEAST_FALL_NS: f64 = 200_000.0;

/// The margins of the latest unbroken run of punctual frames.
#[derive(Debug, Default)]
pub(super) struct MarginDrift {
    samples: VecDeque<(u64, i64)>,
}

impl MarginDrift {
    /// For a janky frame that ends a drift, returns its speed in milliseconds a second.
    pub fn add(&mut self, frame: &Frame) -> Option<f64> {
        let (present_ns, margin_ns) = frame.present_ns.zip(frame.margin_ns)?;
        if frame.is_janky() {
            let drift = self.drift_to(
                margin_ns as f64,
                frame.display.period_ns.unwrap_or(0) as f64,
            );
            self.samples.clear();
            return drift;
        }
        if frame.interval_ns.is_none() {
            self.samples.clear();
        } else if self.samples.len() == MOST_SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back((present_ns, margin_ns));
        None
    }

    fn drift_to(&self, late_margin_ns: f64, period_ns: f64) -> Option<f64> {
        let (first_ns, last_ns) = (self.samples.front()?.0, self.samples.back()?.0);
        if self.samples.len() < LEAST_SAMPLES || last_ns <= first_ns {
            return None;
        }
        let count = self.samples.len() as f64;
        let points = self.samples.iter();
        let points = points.map(|&(time, margin)| (time.abs_diff(first_ns) as f64, margin as f64));
        let mean_time = points.clone().map(|point| point.0).sum::<f64>() / count;
        let mean_margin = points.clone().map(|point| point.1).sum::<f64>() / count;
        let (mut time_spread, mut covariance, mut margin_spread) = (0.0, 0.0, 0.0);
        for (time, margin) in points {
            time_spread += (time - mean_time).powi(2);
            covariance += (time - mean_time) * (margin - mean_margin);
            margin_spread += (margin - mean_margin).powi(2);
        }
        let slope = covariance / time_spread;
        let noise = ((margin_spread - slope * covariance).max(0.0) / (count - 2.0)).sqrt();
        let duration_ns = (last_ns - first_ns) as f64;
        let fall = -slope * duration_ns;
        let final_margin = mean_margin + slope * (duration_ns - mean_time);
        // A miss far below the line has some other cause, however the margin was moving.
        let is_on_the_line =
            final_margin - late_margin_ns <= (5.0 * noise + fall / 4.0).min(period_ns / 5.0);
        let is_real = fall >= LEAST_FALL_NS && -slope > CONFIDENCE * noise / time_spread.sqrt();
        (is_real && is_on_the_line).then(|| rounded(-slope * 1e3))
    }
}

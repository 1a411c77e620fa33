//! The histograms that displays and processes both have.
//!
//! Bounds are the same on every device, so that a fleet's histograms add up. Each classic bound lies
//! just above a common refresh period or a multiple of one, so steady frames fill one bucket.

use super::histogram::Histogram;
use crate::model::Frame;

const MISSED_VSYNCS: &[f64] = &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 10.0, 20.0, 40.0];
const OVERRUN_SECONDS: &[f64] = &[0.001, 0.002, 0.004, 0.008, 0.017, 0.034, 0.07, 0.25, 0.7];
const INTERVAL_SECONDS: &[f64] = &[
    0.0045, 0.0075, 0.009, 0.012, 0.014, 0.0175, 0.021, 0.035, 0.043, 0.052, 0.07, 0.1, 0.25, 0.7,
];
const LATENCY_SECONDS: &[f64] = &[
    0.0045, 0.009, 0.012, 0.0175, 0.025, 0.035, 0.052, 0.07, 0.1, 0.15, 0.25, 0.7,
];

pub fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

#[inline]
fn begin<'a>(histogram: &'a mut Option<Histogram>, bounds: &'static [f64]) -> &'a mut Histogram {
    histogram.get_or_insert_with(|| Histogram::new(bounds))
}

pub fn observe_latency(histogram: &mut Option<Histogram>, latency_ns: u64) {
    begin(histogram, LATENCY_SECONDS).observe(seconds(latency_ns));
}

/// Each begins with the first frame for which it can be known.
#[derive(Default)]
pub struct Timing {
    pub missed_vsyncs: Option<Histogram>,
    pub deadline_overrun: Option<Histogram>,
    pub present_to_present: Option<Histogram>,
    pub post_to_present: Option<Histogram>,
}

impl Timing {
    pub fn observe(&mut self, frame: &Frame) {
        if let Some(missed) = frame.missed_vsyncs {
            begin(&mut self.missed_vsyncs, MISSED_VSYNCS).observe(missed.into());
        }
        if let Some(margin_ns) = frame.margin_ns {
            let overruns = begin(&mut self.deadline_overrun, OVERRUN_SECONDS);
            if frame.missed_deadline() {
                overruns.observe(seconds(margin_ns.unsigned_abs()));
            }
        }
        if let Some(interval_ns) = frame.interval_ns {
            begin(&mut self.present_to_present, INTERVAL_SECONDS).observe(seconds(interval_ns));
        }
        if let Some((post_ns, present_ns)) = frame.post_ns.zip(frame.present_ns) {
            observe_latency(
                &mut self.post_to_present,
                present_ns.saturating_sub(post_ns),
            );
        }
    }

    /// Whether misses can be seen here at all. If not, their counters would be false zeros.
    pub fn sees_misses(&self) -> bool {
        self.missed_vsyncs.is_some()
    }

    pub fn sees_deadlines(&self) -> bool {
        self.deadline_overrun.is_some()
    }
}

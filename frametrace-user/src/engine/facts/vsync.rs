//! The vsync model of one display: its period, its phase, and whether it keeps them.

/// Slower or faster than any display; a period outside this range is not believed.
pub const PERIOD_RANGE_NS: std::ops::RangeInclusive<i64> = 500_000..=1_000_000_000;
const SAMPLES_TO_PREDICT: u32 = 6;
/// Beyond this the period adapts at a fixed pace, so that it follows a drifting clock.
const MAX_AVERAGED_SAMPLES: u32 = 512;
/// Vblanks this far apart say nothing of the phase: timer-driven ones restart it.
const MAX_SKIPPED_VBLANKS: u64 = 30;
/// Intervals in a row that must agree on another period for it to be a new mode.
const SAMPLES_FOR_NEW_PERIOD: u32 = 6;
/// Successive intervals that differ by this much on average are variable refresh, not noise.
const VARIABLE_JITTER_NS: f64 = 400_000.0;

/// What one vblank told the model.
#[derive(Default)]
pub struct Observation {
    pub interval_ns: Option<i64>,
    pub prediction_error_ns: Option<i64>,
    /// The period is no longer what it was.
    pub new_period: bool,
}

/// A straight line of time against vblank number, fitted recursively by least squares.
#[derive(Default)]
pub struct VsyncModel {
    /// The number and time of the last vblank.
    last: Option<(u64, i64)>,
    /// The line's time at that vblank, less the observed one.
    offset_ns: f64,
    period_ns: f64,
    samples: u32,
    last_interval_ns: Option<f64>,
    jitter_ns: f64,
    /// Intervals in a row that are off the line but agree with each other.
    strays: u32,
}

impl VsyncModel {
    pub fn last(&self) -> Option<(u64, i64)> {
        self.last
    }

    pub fn period_ns(&self) -> Option<i64> {
        let period_ns = self.period_ns.round() as i64;
        (self.samples >= 2 && PERIOD_RANGE_NS.contains(&period_ns)).then_some(period_ns)
    }

    /// How many intervals the period rests on.
    pub fn samples(&self) -> u32 {
        self.samples
    }

    /// `precise` says that the times are the driver's own, with no interrupt latency in them.
    pub fn looks_variable(&self, precise: bool) -> bool {
        self.jitter_ns > VARIABLE_JITTER_NS / if precise { 2.5 } else { 1.0 }
    }

    /// The next vblank is not to be compared with the last.
    pub fn interrupt(&mut self) {
        self.last = None;
        self.last_interval_ns = None;
    }

    pub fn observe(&mut self, sequence: u64, time_ns: i64) -> Observation {
        let last = self.last.replace((sequence, time_ns));
        let step = last.and_then(|(last_sequence, last_ns)| {
            let refreshes = sequence.checked_sub(last_sequence)?;
            let usable = (1..=MAX_SKIPPED_VBLANKS).contains(&refreshes) && time_ns > last_ns;
            usable.then_some((refreshes, time_ns - last_ns))
        });
        let Some((refreshes, elapsed_ns)) = step else {
            self.offset_ns = 0.0;
            return Observation::default();
        };
        let interval_ns = elapsed_ns as f64 / refreshes as f64;
        let error_ns = elapsed_ns as f64 - self.offset_ns - self.period_ns * refreshes as f64;
        let change_ns = self
            .last_interval_ns
            .replace(interval_ns)
            .map(|ns| (ns - interval_ns).abs());
        if let Some(change_ns) = change_ns {
            // Capped, so that one pause or one change of mode does not look like jitter.
            self.jitter_ns += (change_ns.min(4.0 * VARIABLE_JITTER_NS) - self.jitter_ns) / 16.0;
        }

        let mut observation = Observation {
            interval_ns: (refreshes == 1).then_some(elapsed_ns),
            ..Observation::default()
        };
        if self.samples == 0 {
            self.restart(interval_ns);
        } else if error_ns.abs()
            < self.period_ns / 8.0 + 4.0 * self.jitter_ns.min(self.period_ns / 16.0)
        {
            if self.samples >= SAMPLES_TO_PREDICT {
                observation.prediction_error_ns = Some(error_ns as i64);
            }
            self.refine(error_ns, refreshes);
        } else {
            let agrees = change_ns.is_some_and(|change_ns| change_ns < interval_ns / 16.0);
            self.strays = if agrees { self.strays + 1 } else { 1 };
            self.offset_ns = 0.0;
            if self.strays >= SAMPLES_FOR_NEW_PERIOD.min(self.samples) {
                observation.new_period = self.samples >= SAMPLES_TO_PREDICT;
                self.restart(interval_ns);
            }
        }
        observation
    }

    fn restart(&mut self, period_ns: f64) {
        (self.period_ns, self.samples, self.offset_ns, self.strays) = (period_ns, 1, 0.0, 0);
    }

    fn refine(&mut self, error_ns: f64, refreshes: u64) {
        self.strays = 0;
        self.samples = self.samples.saturating_add(1);
        let points = f64::from(self.samples.min(MAX_AVERAGED_SAMPLES) + 1);
        let period_gain = 6.0 / (points * (points + 1.0));
        let phase_gain = (2.0 * (2.0 * points - 1.0) / (points * (points + 1.0))).max(0.2);
        self.period_ns += period_gain * error_ns / refreshes as f64;
        self.offset_ns = (phase_gain - 1.0) * error_ns;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn learns_the_period_through_jitter_and_predicts_within_it() {
        let mut model = VsyncModel::default();
        let mut random = fastrand::Rng::with_seed(1);
        let mut worst_error_ns = 0;
        for sequence in 0..600 {
            let time_ns = 1_000_000_000 + sequence * 16_683_350 + random.i64(-100_000..100_000);
            let error_ns = model.observe(sequence as u64, time_ns).prediction_error_ns;
            worst_error_ns = worst_error_ns.max(error_ns.unwrap_or(0).abs());
        }
        assert!((model.period_ns().unwrap() - 16_683_350).abs() < 2_000);
        assert!(
            (50_000..300_000).contains(&worst_error_ns),
            "{worst_error_ns}"
        );
        assert!(!model.looks_variable(true));
    }

    #[test]
    fn one_pause_keeps_the_period_and_a_new_rate_replaces_it() {
        let mut model = VsyncModel::default();
        let intervals_ns = [[16_666_667; 20], [6_944_444; 20]].concat();
        let (mut time_ns, mut changes) = (0, Vec::new());
        for (sequence, interval_ns) in intervals_ns.into_iter().enumerate() {
            time_ns += interval_ns + if sequence == 10 { 90_000_000 } else { 0 };
            if model.observe(sequence as u64, time_ns).new_period {
                changes.push(sequence);
            }
        }
        assert_eq!(changes, [25]);
        assert_eq!(model.period_ns(), Some(6_944_444));
    }
}

//! Percentiles of signed durations, in bounded memory.
//!
//! Margins are negative as often as not, and frame times sit in clusters a few microseconds wide.
//! The usual histogram crates take no negative values and report a bucket's edge, so this one keeps
//! each bucket's mean.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::milliseconds;

/// Up to this many samples, percentiles are exact.
const EXACT_SAMPLES: usize = 2048;
/// A bucket is at most 1/256 of its value wide.
const MANTISSA_BITS: u32 = 8;

/// Durations in nanoseconds.
#[derive(Clone, Debug, Default)]
pub struct Distribution {
    exact: Vec<i64>,
    buckets: FxHashMap<i32, Bucket>,
    count: u64,
    min: i64,
    max: i64,
    /// Moments are taken about the first sample, so that a tight cluster keeps its precision.
    origin: f64,
    sum: f64,
    sum_of_squares: f64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Bucket {
    count: u64,
    sum: f64,
}

/// A distribution in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub count: u64,
    pub min: f64,
    pub p1: f64,
    pub p5: f64,
    pub p50: f64,
    pub p90: f64,
    pub p95: f64,
    pub p99: f64,
    pub max: f64,
    pub mean: f64,
    pub stddev: f64,
    /// Standard errors, from the samples that rank next to the percentile.
    pub p50_error: f64,
    pub p99_error: f64,
}

impl Distribution {
    pub fn add(&mut self, duration_ns: u64) {
        self.add_signed(duration_ns.try_into().unwrap_or(i64::MAX));
    }

    pub fn add_signed(&mut self, value: i64) {
        self.add_many(value, 1);
    }

    /// Adds `count` samples of one value.
    #[inline]
    pub(super) fn add_many(&mut self, value: i64, count: u64) {
        if self.count == 0 {
            (self.min, self.max, self.origin) = (value, value, value as f64);
        }
        self.count += count;
        self.min = self.min.min(value);
        self.max = self.max.max(value);
        let offset = value as f64 - self.origin;
        self.sum += offset * count as f64;
        self.sum_of_squares += offset * offset * count as f64;
        if self.count <= EXACT_SAMPLES as u64 {
            return self.exact.resize(self.count as usize, value);
        }
        if !self.exact.is_empty() {
            for earlier in std::mem::take(&mut self.exact) {
                self.add_to_bucket(earlier, 1);
            }
        }
        self.add_to_bucket(value, count);
    }

    fn add_to_bucket(&mut self, value: i64, count: u64) {
        // The top bits of a float are a logarithmic bucket number. Below 1 µs all is one bucket.
        let magnitude = (value.unsigned_abs().max(1000) as f32).to_bits() >> (23 - MANTISSA_BITS);
        let key = magnitude as i32 * value.signum() as i32;
        let bucket = self.buckets.entry(key).or_default();
        bucket.count += count;
        bucket.sum += value as f64 * count as f64;
    }

    /// This with the samples of `other`, each as exact as that has kept it.
    pub(super) fn joined(&self, other: &Self) -> Self {
        let (mut joined, mut taken) = (self.clone(), 0);
        for (value, through) in other.ranked().steps {
            (taken..through).for_each(|_| joined.add_signed(value as i64));
            taken = through;
        }
        joined.max = joined.max.max(other.max);
        joined
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn median_ns(&self) -> Option<f64> {
        (self.count > 0).then(|| self.ranked().median())
    }

    /// The mean of the largest one in so many samples, their number rounded up, and its standard
    /// error. `None` with fewer samples than that.
    pub(crate) fn tail_mean_ns(&self, one_in: u64) -> Option<(f64, f64)> {
        let ranked = (self.count >= one_in).then(|| self.ranked())?;
        let in_tail = self.count.div_ceil(one_in);
        let mut taken = self.count - in_tail;
        let threshold = ranked.at(taken);
        let (mut sum, mut sum_of_squares) = (0.0, 0.0);
        for &(value, through) in &ranked.steps {
            let (excess, samples) = (value - threshold, through.saturating_sub(taken) as f64);
            sum += excess * samples;
            sum_of_squares += excess * excess * samples;
            taken = taken.max(through);
        }
        // How many samples pass the threshold is chance too, so this is not taken about their mean.
        let in_tail = in_tail as f64;
        Some((threshold + sum / in_tail, sum_of_squares.sqrt() / in_tail))
    }

    /// `None` if there are no samples.
    pub fn summary(&self) -> Option<Summary> {
        if self.count == 0 {
            return None;
        }
        let ranked = self.ranked();
        let count = self.count as f64;
        let mean_offset = self.sum / count;
        let variance = (self.sum_of_squares / count - mean_offset * mean_offset).max(0.0);
        let percentile = |percent| milliseconds(ranked.percentile(percent));
        Some(Summary {
            count: self.count,
            min: milliseconds(self.min as f64),
            p1: percentile(1),
            p5: percentile(5),
            p50: milliseconds(ranked.median()),
            p90: percentile(90),
            p95: percentile(95),
            p99: percentile(99),
            max: milliseconds(self.max as f64),
            mean: milliseconds(self.origin + mean_offset),
            stddev: milliseconds(variance.sqrt()),
            p50_error: milliseconds(ranked.standard_error(0.50)),
            p99_error: milliseconds(ranked.standard_error(0.99)),
        })
    }

    fn ranked(&self) -> Ranked {
        // There are exact samples or buckets, never both, and integers sort faster.
        let mut exact = self.exact.clone();
        exact.sort_unstable();
        let buckets = self.buckets.values();
        let means = buckets.map(|bucket| (bucket.sum / bucket.count as f64, bucket.count));
        let mut steps = Vec::from_iter(means);
        steps.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));
        steps.extend(exact.into_iter().map(|value| (value as f64, 1)));
        let mut count = 0;
        for step in &mut steps {
            count += step.1;
            step.1 = count;
        }
        Ranked { steps, count }
    }
}

impl FromIterator<u64> for Distribution {
    fn from_iter<I: IntoIterator<Item = u64>>(durations_ns: I) -> Self {
        let mut distribution = Self::default();
        for duration_ns in durations_ns {
            distribution.add(duration_ns);
        }
        distribution
    }
}

/// Ascending values, each with the number of samples up to and including it. Never empty.
struct Ranked {
    steps: Vec<(f64, u64)>,
    count: u64,
}

impl Ranked {
    /// Ranks start at 1.
    fn at(&self, rank: u64) -> f64 {
        let rank = rank.min(self.count);
        self.steps[self.steps.partition_point(|step| step.1 < rank)].0
    }

    fn percentile(&self, percent: u64) -> f64 {
        self.at((self.count * percent).div_ceil(100))
    }

    fn median(&self) -> f64 {
        (self.at(self.count.div_ceil(2)) + self.at(self.count / 2 + 1)) / 2.0
    }

    /// Half the way to the farther of the values that rank two standard deviations away.
    fn standard_error(&self, quantile: f64) -> f64 {
        let rank = self.count as f64 * quantile;
        let reach = 2.0 * (rank * (1.0 - quantile)).sqrt();
        let [low, middle, high] =
            [(rank - reach).floor(), rank, rank + reach].map(|rank| self.at(rank.ceil() as u64));
        (high - middle).max(middle - low) / 2.0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn of(values: impl IntoIterator<Item = i64>) -> Distribution {
        let mut distribution = Distribution::default();
        values
            .into_iter()
            .for_each(|value| distribution.add_signed(value));
        distribution
    }

    #[test]
    fn few_samples_are_exact() {
        let summary = of((1..=100).map(|ms| ms * 1_000_000)).summary().unwrap();
        assert_eq!(
            (summary.min, summary.p50, summary.p99, summary.max),
            (1.0, 50.5, 99.0, 100.0)
        );
        assert_eq!(of([]).summary(), None);
    }

    #[test]
    fn a_tight_cluster_keeps_its_microseconds_and_its_memory() {
        let distribution = of((0..1_000_000).map(|index| 16_666_667 + index % 7 - 3));
        let summary = distribution.summary().unwrap();
        assert_eq!((summary.p50, summary.stddev), (16.667, 0.0));
        assert!(distribution.exact.is_empty() && distribution.buckets.len() <= 2);
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(16))]
        #[test]
        fn percentiles_are_within_half_a_percent(
            mut values in prop::collection::vec(-50_000_000i64..200_000_000, 3000..6000),
        ) {
            let summary = of(values.iter().copied()).summary().unwrap();
            values.sort_unstable();
            for (percent, found) in [(1, summary.p1), (90, summary.p90), (99, summary.p99)] {
                let truth = values[(values.len() * percent).div_ceil(100) - 1] as f64 / 1e6;
                prop_assert!((found - truth).abs() <= truth.abs() * 0.005 + 0.001);
            }
        }
    }
}

//! A histogram with classic and native buckets. The client library's own takes several times as
//! long over a value, and every frame gives some.

use std::fmt;
use std::time::SystemTime;

use prometheus_client::encoding::{
    MetricEncoder, NativeHistogram, NativeHistogramBuckets, NoLabelSet,
};
use prometheus_client::metrics::histogram::DEFAULT_NATIVE_HISTOGRAM_ZERO_THRESHOLD;

/// Eight native buckets to each doubling: 9% wide.
const SCHEMA: i32 = 3;
const BUCKETS_PER_DOUBLING: f64 = (1 << SCHEMA) as f64;
/// Past this, a histogram halves its resolution.
const MAX_NATIVE_BUCKETS: usize = 160;

/// The values that share both their classic and their native bucket.
#[derive(Clone, Debug)]
struct Cell {
    above: f64,
    up_to: f64,
    classic: usize,
    /// `None` for zero.
    native: Option<i32>,
    count: u64,
}

#[derive(Clone, Debug)]
pub struct Histogram {
    bounds: &'static [f64],
    /// In order. Values come from 64-bit counts, so there are about 530 at most.
    cells: Vec<Cell>,
    /// The cell of the latest value, which in a steady animation is the next one's too.
    latest: usize,
    sum: f64,
    created: SystemTime,
}

impl Histogram {
    /// `bounds` are the classic buckets' upper ones.
    pub fn new(bounds: &'static [f64]) -> Self {
        Self {
            bounds,
            cells: Vec::new(),
            latest: 0,
            sum: 0.0,
            created: SystemTime::now(),
        }
    }

    /// `value` must not be negative.
    #[inline]
    pub fn observe(&mut self, value: f64) {
        self.sum += value;
        match self.cells.get_mut(self.latest) {
            Some(cell) if cell.above < value && value <= cell.up_to => cell.count += 1,
            _ => self.count_in_another_cell(value),
        }
    }

    fn count_in_another_cell(&mut self, value: f64) {
        self.latest = self.cells.partition_point(|cell| cell.up_to < value);
        match self.cells.get_mut(self.latest) {
            Some(cell) if cell.above < value => cell.count += 1,
            _ => self.cells.insert(self.latest, self.first_in_cell(value)),
        }
    }

    fn first_in_cell(&self, value: f64) -> Cell {
        let classic = self.bounds.partition_point(|&bound| bound < value);
        let native = (value > 0.0).then(|| native_bucket(value));
        let [above, up_to] = native.map_or([-1.0, 0.0], |it| [it - 1, it].map(native_bound));
        Cell {
            above: (self.bounds[..classic].last()).map_or(above, |bound| bound.max(above)),
            up_to: (self.bounds.get(classic)).map_or(up_to, |bound| bound.min(up_to)),
            classic,
            native,
            count: 1,
        }
    }

    pub fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let bounds = self.bounds.iter().chain([&f64::INFINITY]);
        let mut classic = Vec::from_iter(bounds.map(|&bound| (bound, 0)));
        for cell in &self.cells {
            classic[cell.classic].1 += cell.count;
        }
        let (schema, buckets) = self.native_buckets();
        let (spans, deltas) = spans_and_deltas(&buckets);
        let zeros = self.cells.iter().filter(|cell| cell.native.is_none());
        let native = NativeHistogram {
            schema,
            zero_threshold: DEFAULT_NATIVE_HISTOGRAM_ZERO_THRESHOLD,
            zero_count: zeros.map(|cell| cell.count).sum(),
            negative: NativeHistogramBuckets {
                spans: &[],
                deltas: &[],
            },
            positive: NativeHistogramBuckets {
                spans: &spans,
                deltas: &deltas,
            },
            created: Some(self.created),
        };
        let count = self.cells.iter().map(|cell| cell.count).sum();
        encoder.encode_histogram_with_native::<NoLabelSet>(self.sum, count, &classic, None, native)
    }

    /// The schema, and the number and count of each bucket in use.
    fn native_buckets(&self) -> (i32, Vec<(i32, u64)>) {
        let cells = self.cells.iter();
        let mut buckets = Vec::from_iter(cells.filter_map(|it| Some((it.native?, it.count))));
        let mut schema = SCHEMA;
        loop {
            buckets.dedup_by(|next, kept| {
                let is_same = next.0 == kept.0;
                kept.1 += if is_same { next.1 } else { 0 };
                is_same
            });
            if buckets.len() <= MAX_NATIVE_BUCKETS {
                return (schema, buckets);
            }
            schema -= 1;
            for (number, _) in &mut buckets {
                *number = (*number + 1).div_euclid(2);
            }
        }
    }
}

fn native_bound(bucket: i32) -> f64 {
    (f64::from(bucket) / BUCKETS_PER_DOUBLING).exp2()
}

fn native_bucket(value: f64) -> i32 {
    // The logarithm may be rounded across a bound, so the bound itself decides.
    let nearest = (value.log2() * BUCKETS_PER_DOUBLING).round() as i32;
    nearest + i32::from(value > native_bound(nearest))
}

/// Each run of buckets as the gap before it and its length, and each count less the one before.
fn spans_and_deltas(buckets: &[(i32, u64)]) -> (Vec<(i32, u32)>, Vec<i64>) {
    let mut next_number = 0;
    let runs = buckets.chunk_by(|before, after| before.0 + 1 == after.0);
    let spans = runs.map(|run| {
        let gap = run[0].0 - next_number;
        next_number = run[run.len() - 1].0 + 1;
        (gap, run.len() as u32)
    });
    let mut previous = 0;
    let counts = buckets.iter().map(|&(_, count)| count as i64);
    let deltas = counts.map(|count| count - std::mem::replace(&mut previous, count));
    (spans.collect(), deltas.collect())
}

#[cfg(test)]
mod tests {
    use prometheus_client::encoding::prometheus_protobuf::{self, prometheus_data_model as wire};
    use prometheus_client::metrics::histogram::{self as library, NativeHistogramConfig};
    use prometheus_client::registry::Registry;

    use super::*;
    use crate::agent::metrics::Snapshot;

    const BOUNDS: &[f64] = &[0.0, 0.0175, 0.25, 1.0, 3.0];

    /// The native buckets in use, and the rest. The same buckets can be cut into spans in many ways.
    fn read(families: &[wire::MetricFamily]) -> (Vec<(i32, i64)>, wire::Histogram) {
        let mut rest = families[0].metric[0].histogram.clone().unwrap();
        let mut deltas = std::mem::take(&mut rest.positive_delta).into_iter();
        let (mut buckets, mut number, mut count) = (Vec::new(), 0, 0);
        for span in std::mem::take(&mut rest.positive_span) {
            number += span.offset;
            for delta in deltas.by_ref().take(span.length as usize) {
                count += delta;
                buckets.extend((count > 0).then_some((number, count)));
                number += 1;
            }
        }
        assert!(rest.start_timestamp.take().is_some());
        (buckets, rest)
    }

    /// Returns the schema.
    fn assert_same_as_the_librarys(values: impl IntoIterator<Item = f64>) -> i32 {
        let native = NativeHistogramConfig::with_schema(SCHEMA as i8);
        let native = native.max_buckets(MAX_NATIVE_BUCKETS);
        let theirs = library::Histogram::new_classic_and_native(BOUNDS.iter().copied(), native);
        let mut ours = Histogram::new(BOUNDS);
        for value in values {
            theirs.observe(value);
            ours.observe(value);
        }
        let (mut registry, mut snapshot) = (Registry::default(), Snapshot::default());
        registry.register("name", "", theirs);
        snapshot.series().histogram("name", "", &Some(ours));
        let ours = read(&snapshot.into_families());
        assert_eq!(ours, read(&prometheus_protobuf::encode(&registry).unwrap()));
        ours.1.schema
    }

    #[test]
    fn values_on_and_beside_bounds_are_counted_as_the_library_counts_them() {
        assert_same_as_the_librarys([]);
        assert_same_as_the_librarys([0.0, 0.0]);
        let bounds = [0.0175, 0.25, 0.5, 1.0, 2.0, 3.0, 4.0_f64];
        let around = bounds.map(|bound| [bound, bound.next_up(), bound, bound.next_down(), 0.0]);
        assert_eq!(assert_same_as_the_librarys(around.concat()), SCHEMA);
    }

    #[test]
    fn scattered_values_lower_the_resolution_as_in_the_library() {
        for (shifts, schema) in [(8, 3), (28, 2), (64, 1)] {
            let scattered = (1..5000_u64).map(|step| step.wrapping_mul(0x9e37_79b9_7f4a_7c15));
            let values = scattered.map(|bits| (bits >> (bits % 1009 % shifts)) as f64 / 1e9);
            assert_eq!(assert_same_as_the_librarys(values), schema);
        }
    }
}

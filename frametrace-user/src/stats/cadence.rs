//! Which cadences a stream of frames kept, and for what share of them.

use super::report::CadenceKind;
use super::{Distribution, percent, rounded};
use crate::model::{Cadence, Frame};

/// Past this many, the rarest cadence gives way to a new one.
const MOST_CADENCES: usize = 16;
/// Rates this close are one cadence, whose estimate wanders.
const SAME_RATE: f64 = 0.03;
const SETTLING_FRAMES: u64 = 64;
/// Rarer cadences are the moments in which another was being learned.
const LEAST_SHARE_PERCENT: f64 = 2.0;
/// A rate is not steady if one frame in this many lags behind it.
const UNEVEN_ONE_IN: u64 = 5;
/// Nobody renders at these rates by accident.
const FILM_FPS: std::ops::Range<f64> = 23.9..25.1;
/// Shares of the refresh rate. A cap with time to spare is often set just under it, and a timer that
/// aims at it is off by less than half a percent.
const LOW_RATE: f64 = 0.9;
const FULL_RATE: f64 = 0.995;

#[derive(Debug, Default)]
pub(super) struct Cadences {
    tallies: Vec<Tally>,
    frames: u64,
}

pub(crate) struct KeptCadence {
    pub kind: CadenceKind,
    pub fps: Option<f64>,
    pub share_percent: f64,
    pub intent_unknown: bool,
    /// The shorter one, where there are two.
    pub hold: u32,
    pub period_ns: Option<u64>,
    pub achieved_fps: Option<f64>,
    /// If it was uneven: how many frames lagged, and their median lag in nanoseconds.
    pub unevenness: Option<(u64, f64)>,
}

#[derive(Debug)]
struct Tally {
    rhythm: KeptRhythm,
    frames: u64,
    strained_frames: u64,
    intervals: Distribution,
    /// How far behind an even pace frames came that missed no refresh.
    lags: Distribution,
}

#[derive(Clone, Copy, Debug)]
struct KeptRhythm {
    kind: CadenceKind,
    hold: u32,
    interval_ns: Option<u64>,
    period_ns: Option<u64>,
}

impl KeptRhythm {
    fn of(frame: &Frame) -> Self {
        let period_ns = frame.display.period_ns.filter(|&period_ns| period_ns > 0);
        let held = |hold: u32| period_ns.map(|period_ns| period_ns.saturating_mul(hold.into()));
        let (kind, hold, interval_ns) = match frame.cadence {
            Cadence::None => (CadenceKind::Scattered, 0, None),
            Cadence::Steady { hold } => (CadenceKind::Steady, hold, held(hold)),
            Cadence::Mixed {
                interval_ns,
                short_hold,
            } => (CadenceKind::Mixed, short_hold, Some(interval_ns)),
            Cadence::Variable { interval_ns } => (CadenceKind::Variable, 0, Some(interval_ns)),
            Cadence::Erratic { .. } => (CadenceKind::Erratic, 0, None),
            Cadence::Expected { interval_ns } => (CadenceKind::Expected, 0, Some(interval_ns)),
        };
        Self {
            kind,
            hold,
            interval_ns: interval_ns.filter(|&interval_ns| interval_ns > 0),
            period_ns,
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        let same_rate = match (self.interval_ns, other.interval_ns) {
            (Some(one), Some(other)) => one.abs_diff(other) as f64 <= one as f64 * SAME_RATE,
            (one, other) => one == other,
        };
        // A variable panel at a steady rate looks like a fixed one, until the rate changes.
        let shape = |rhythm: &Self| match (rhythm.kind, rhythm.hold) {
            (CadenceKind::Steady, 1) => (CadenceKind::Variable, 0),
            shape => shape,
        };
        shape(self) == shape(other) && same_rate
    }
}

impl Cadences {
    pub fn add(&mut self, frame: &Frame) {
        let rhythm = KeptRhythm::of(frame);
        let alike = (0..self.tallies.len()).filter(|&at| self.tallies[at].rhythm.is_like(&rhythm));
        let known = alike.max_by_key(|&at| self.tallies[at].frames);
        let index = known.unwrap_or_else(|| {
            self.tallies.sort_by_key(|tally| !tally.frames);
            self.tallies.truncate(MOST_CADENCES - 1);
            self.tallies.push(Tally {
                rhythm,
                frames: 0,
                strained_frames: 0,
                intervals: Distribution::default(),
                lags: Distribution::default(),
            });
            self.tallies.len() - 1
        });
        let tally = &mut self.tallies[index];
        tally.frames += 1;
        tally.strained_frames += u64::from(frame.is_strained);
        self.frames += 1;
        let times_ns = frame.present_ns.zip(frame.expected_present_ns);
        if let Some((present_ns, expected_ns)) = times_ns
            .filter(|(present_ns, expected_ns)| present_ns > expected_ns && !frame.is_janky())
        {
            tally.lags.add(present_ns - expected_ns);
        }
        if let Some(interval_ns) = rhythm.interval_ns {
            tally.intervals.add(interval_ns);
            // The first estimate of a rate is its worst, so the first few frames have a say.
            if tally.frames == SETTLING_FRAMES {
                tally.rhythm.interval_ns = tally.intervals.median_ns().map(|ns| ns as u64);
            }
        }
    }

    /// The main one first. `overall_fps` counts idle time too: scattered updates have no other rate.
    pub fn kept(&self, active_fps: Option<f64>, overall_fps: Option<f64>) -> Vec<KeptCadence> {
        let mut tallies: Vec<&Tally> = self.tallies.iter().collect();
        tallies.sort_by_key(|tally| !tally.frames);
        let reports = tallies.into_iter().enumerate().filter_map(|(rank, tally)| {
            let share_percent = percent(tally.frames, self.frames)?;
            let is_main = rank == 0;
            let fps = match tally.rhythm.kind {
                CadenceKind::Scattered => overall_fps.filter(|_| is_main),
                CadenceKind::Erratic => active_fps.filter(|_| is_main),
                _ => tally.intervals.median_ns().map(|ns| rounded(1e9 / ns)),
            };
            let lags = tally.lags.count();
            let lag_ns = tally.lags.median_ns();
            (is_main || share_percent >= LEAST_SHARE_PERCENT).then(|| KeptCadence {
                kind: tally.rhythm.kind,
                fps,
                share_percent,
                intent_unknown: intent_is_unknown(tally, fps),
                hold: tally.rhythm.hold,
                period_ns: tally.rhythm.period_ns,
                achieved_fps: active_fps.or(overall_fps).filter(|_| is_main),
                unevenness: (lags * UNEVEN_ONE_IN >= tally.frames)
                    .then_some(lags)
                    .zip(lag_ns),
            })
        });
        reports.collect()
    }
}

fn intent_is_unknown(tally: &Tally, fps: Option<f64>) -> bool {
    let (Some(fps), Some(period_ns)) = (fps, tally.rhythm.period_ns) else {
        return false;
    };
    let share_of_refreshes = fps * period_ns as f64 / 1e9;
    let is_low = share_of_refreshes <= LOW_RATE;
    match tally.rhythm.kind {
        CadenceKind::Expected => false,
        CadenceKind::Scattered => is_low && tally.frames >= 5,
        // A cap that spins looks the same as an app that can do no better, whatever the rate.
        _ if tally.strained_frames * 2 > tally.frames => share_of_refreshes < FULL_RATE,
        _ => is_low && !FILM_FPS.contains(&fps),
    }
}

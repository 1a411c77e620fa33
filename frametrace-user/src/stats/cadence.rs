//! Which cadences a stream of frames kept, and for what share of them.

use super::report::{CadenceKind, CadenceReport};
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

#[derive(Debug, Default)]
pub(super) struct Cadences {
    tallies: Vec<Tally>,
    frames: u64,
}

#[derive(Debug)]
struct Tally {
    rhythm: Rhythm,
    frames: u64,
    intervals: Distribution,
    /// How far behind an even pace frames came that missed no refresh.
    lags: Distribution,
}

#[derive(Clone, Copy, Debug)]
struct Rhythm {
    kind: CadenceKind,
    hold: u32,
    interval_ns: Option<u64>,
    period_ns: Option<u64>,
}

impl Rhythm {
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
        let rhythm = Rhythm::of(frame);
        let alike = (0..self.tallies.len()).filter(|&at| self.tallies[at].rhythm.is_like(&rhythm));
        let known = alike.max_by_key(|&at| self.tallies[at].frames);
        let index = known.unwrap_or_else(|| {
            self.tallies.sort_by_key(|tally| !tally.frames);
            self.tallies.truncate(MOST_CADENCES - 1);
            self.tallies.push(Tally {
                rhythm,
                frames: 0,
                intervals: Distribution::default(),
                lags: Distribution::default(),
            });
            self.tallies.len() - 1
        });
        let tally = &mut self.tallies[index];
        tally.frames += 1;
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

    /// `overall_fps` counts idle time too: scattered updates have no other rate.
    pub fn report(&self, active_fps: Option<f64>, overall_fps: Option<f64>) -> Vec<CadenceReport> {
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
            let achieved_fps = active_fps.or(overall_fps).filter(|_| is_main);
            (is_main || share_percent >= LEAST_SHARE_PERCENT).then(|| CadenceReport {
                kind: tally.rhythm.kind,
                name: uneven_name(tally, fps)
                    .unwrap_or_else(|| name(&tally.rhythm, fps, achieved_fps)),
                fps,
                share_percent,
                intent_unknown: intent_is_unknown(tally, fps),
            })
        });
        reports.collect()
    }
}

fn intent_is_unknown(tally: &Tally, fps: Option<f64>) -> bool {
    let (Some(fps), Some(period_ns)) = (fps, tally.rhythm.period_ns) else {
        return false;
    };
    let is_low = fps * period_ns as f64 <= 0.9e9;
    match tally.rhythm.kind {
        CadenceKind::Expected => false,
        CadenceKind::Scattered => is_low && tally.frames >= 5,
        _ => is_low && !FILM_FPS.contains(&fps),
    }
}

fn uneven_name(tally: &Tally, fps: Option<f64>) -> Option<String> {
    let (late, lag_ms) = (tally.lags.count(), tally.lags.median_ns()? / 1e6);
    let rate = figure(fps.filter(|_| late * UNEVEN_ONE_IN >= tally.frames)?);
    Some(format!(
        "uneven {rate} fps ({late} frames came {lag_ms:.0} ms late)"
    ))
}

fn name(rhythm: &Rhythm, fps: Option<f64>, achieved_fps: Option<f64>) -> String {
    let rate = fps.map_or("rate".to_owned(), |fps| format!("{} fps", figure(fps)));
    let hold = rhythm.hold;
    match rhythm.kind {
        CadenceKind::Scattered if fps.is_some() => format!("scattered updates at {rate}"),
        CadenceKind::Scattered => "scattered updates".to_owned(),
        CadenceKind::Steady if hold > 1 => format!("steady {rate} ({hold} refreshes a frame)"),
        CadenceKind::Steady | CadenceKind::Variable => format!("steady {rate}"),
        CadenceKind::Mixed => {
            let long_hold = hold.saturating_add(1);
            let mean_hold = fps.zip(rhythm.period_ns);
            let mean_hold = mean_hold.map(|(fps, period_ns)| 1e9 / fps / period_ns as f64);
            if mean_hold.is_some_and(|mean| (mean.fract() - 0.5).abs() < 0.03) {
                format!("steady {rate} ({long_hold}:{hold})")
            } else {
                format!("steady {rate} (holds of {hold} and {long_hold})")
            }
        }
        CadenceKind::Erratic if fps.is_some() => format!("erratic, about {rate}"),
        CadenceKind::Erratic => "erratic".to_owned(),
        CadenceKind::Expected => match achieved_fps.zip(fps) {
            Some((achieved, expected)) if achieved < expected * 0.95 => {
                format!("{} fps, below the expected {rate}", figure(achieved))
            }
            _ => format!("the expected {rate}"),
        },
    }
}

/// A rate as people say it: 60, 59.94, 23.976, 47.3.
pub(crate) fn figure(rate: f64) -> String {
    let whole = rate.round();
    let television = whole / 1.001;
    let is_television = [24.0, 30.0, 48.0, 60.0, 120.0].contains(&whole)
        && (rate - television).abs() < (rate - whole).abs().min(whole * 0.0005);
    if is_television {
        rounded(television).to_string()
    } else if rate < 1.0 {
        ((rate * 100.0).round() / 100.0).to_string()
    } else {
        ((rate * 10.0).round() / 10.0).to_string()
    }
}

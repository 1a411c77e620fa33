//! Producers that post by their own clock, and so drift against the display's.

use std::collections::VecDeque;

use super::{Beat, PATCH_FRAMES, Past};
use crate::engine::recent::percentile;

const MAX_POST_JITTER_NS: i64 = 3_000_000;
/// A long hold this many frames after the last is no part of the same burst.
const BURST_FRAMES: u32 = 200;

/// How often a producer posted while it had time to spare, which is the pace that it chose.
#[derive(Default)]
pub struct ChosenPace {
    total_ns: i64,
    frames: i64,
}

impl ChosenPace {
    pub fn learn(&mut self, beat: &Beat) {
        if let Some(interval_ns) = beat.post_interval_ns.filter(|&ns| !beat.fills(ns)) {
            self.total_ns = self.total_ns.saturating_add(interval_ns);
            self.frames += 1;
        }
    }

    /// Even work makes posts as even as a timer's. They are no timer's if the work fills an
    /// interval that is longer than the chosen one. A cap that spins never has time to spare.
    pub fn is_outgrown(&self, beat: &Beat, interval_ns: i64) -> bool {
        // Over fewer frames, the jitter of the first and last post is more than the 1% allowed.
        self.frames >= 3 * PATCH_FRAMES as i64
            && beat.fills(interval_ns)
            && interval_ns - interval_ns / 100 > self.total_ns / self.frames
    }
}

/// The producer's interval, if it posted this frame, and those around it, evenly. One that follows
/// the display instead posts its next frame late after a miss.
pub fn interval_ns(
    past: &VecDeque<Past>,
    beat: &Beat,
    ahead: &[Beat],
    period_ns: i64,
) -> Option<i64> {
    let near = || std::iter::once(beat).chain(ahead.iter().take(2));
    let around: Vec<Beat> = past
        .iter()
        .map(|past| past.beat)
        .chain(near().copied())
        .chain(ahead.iter().skip(2).copied())
        .collect();
    let (mean_ns, is_even) = evenness(&around, period_ns)?;
    (ahead.len() >= 2 && near().all(is_even)).then_some(mean_ns)
}

pub fn posts_evenly(window: &[Beat], period_ns: i64) -> bool {
    evenness(window, period_ns)
        .is_some_and(|(_, is_even)| window.iter().filter(|beat| beat.hold > 1).all(is_even))
}

pub fn all_post_evenly(window: &[Beat], period_ns: i64) -> bool {
    evenness(window, period_ns).is_some_and(|(_, is_even)| window.iter().all(is_even))
}

pub fn posts_unevenly(window: &[Beat], period_ns: i64) -> bool {
    evenness(window, period_ns).is_none()
}

/// Whether posting every `interval_ns` accounts for the hold of `beat`.
pub fn explains(
    interval_ns: i64,
    beat: &Beat,
    frames_since_slip: Option<u32>,
    period_ns: i64,
) -> bool {
    let longest_ns = interval_ns + period_ns + MAX_POST_JITTER_NS;
    if beat.interval_ns > longest_ns {
        return false;
    }
    // A cap at the refresh rate itself slips once as its phase drifts through the deadline. If it
    // does so again before a new refresh's worth has built up, it is dropping frames.
    let drift_ns = interval_ns - period_ns;
    drift_ns > period_ns / 8
        || frames_since_slip.is_none_or(|frames| {
            frames >= BURST_FRAMES || i64::from(frames + 1) * drift_ns >= period_ns / 2
        })
}

/// If most posts are evenly spaced: their mean interval, and the test for being one of them.
fn evenness(beats: &[Beat], period_ns: i64) -> Option<(i64, impl Fn(&Beat) -> bool + use<>)> {
    let mut intervals_ns: Vec<i64> = beats
        .iter()
        .filter_map(|beat| beat.post_interval_ns)
        .collect();
    let median_ns = percentile(&mut intervals_ns, 50)?;
    // Well under a refresh, or a miss would pass for jitter, unless a refresh is itself that short.
    let tolerance_ns = MAX_POST_JITTER_NS.min((period_ns / 3).max(median_ns / 8));
    let is_close = move |interval_ns: i64| (interval_ns - median_ns).abs() <= tolerance_ns;
    intervals_ns.retain(|&interval_ns| is_close(interval_ns));
    let offsets_ns: i64 = intervals_ns
        .iter()
        .map(|interval_ns| interval_ns - median_ns)
        .sum();
    let mean_ns = median_ns + offsets_ns / intervals_ns.len() as i64;
    let is_even = move |beat: &Beat| beat.post_interval_ns.is_some_and(is_close);
    (intervals_ns.len() * 5 >= beats.len() * 4).then_some((mean_ns, is_even))
}

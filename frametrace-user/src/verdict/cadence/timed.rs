//! Rhythm where there is no grid: under variable refresh or tearing, only intervals count.

use super::{ANIMATION_FRAMES, Beat, Due, SLOWEST_CADENCE_NS, Setting, Tracker, goes_on};
use crate::verdict::recent::percentile;

/// How many intervals on either side of a frame say what is usual.
const NEIGHBOURS: usize = 12;

impl Tracker {
    pub(super) fn expect_off_grid(
        &mut self,
        beat: &Beat,
        ahead: &[Beat],
        setting: &Setting,
    ) -> Option<Due> {
        // A tearing frame that comes within a refresh of its time is on screen all the same.
        let is_late = |interval_ns: i64, usual_ns: i64| {
            2 * (interval_ns - usual_ns) >= usual_ns.max(setting.period_ns)
        };
        if setting.promised_ns.is_none()
            && let Some(own_ns) = &mut self.own_interval_ns
            && !is_late(beat.interval_ns, *own_ns)
        {
            *own_ns += (beat.interval_ns - *own_ns) / 16;
            return Some(self.on_time(beat));
        }
        let (usual_ns, long_ns) = match setting.promised_ns {
            Some(promised_ns) => (
                promised_ns.max(setting.period_ns),
                promised_ns.max(setting.period_ns),
            ),
            None => self.usual_intervals_ns(ahead)?,
        };
        self.own_interval_ns = Some(usual_ns);
        if !is_late(beat.interval_ns, long_ns) {
            return Some(self.on_time(beat));
        }
        let unit_ns = usual_ns.max(setting.period_ns);
        Some(Due {
            interval_ns: usual_ns,
            missed: u32::try_from((beat.interval_ns - usual_ns + unit_ns / 2) / unit_ns)
                .unwrap_or(u32::MAX),
            early: false,
            natural: false,
            preceded: self.animating,
            followed: goes_on(ahead, |beat| !is_late(beat.interval_ns, long_ns)),
            continued: !ahead.is_empty(),
        })
    }

    /// The median and the upper quartile of the slower side, so that a change of rate is no hitch.
    fn usual_intervals_ns(&self, ahead: &[Beat]) -> Option<(i64, i64)> {
        let before = self
            .past
            .iter()
            .rev()
            .take(NEIGHBOURS)
            .map(|past| past.interval_ns)
            .collect();
        let after = ahead
            .iter()
            .take(NEIGHBOURS)
            .map(|beat| beat.interval_ns)
            .collect();
        let sides = [before, after]
            .into_iter()
            .filter(|side: &Vec<i64>| side.len() >= ANIMATION_FRAMES);
        let usual = sides
            .filter_map(|mut side| Some((percentile(&mut side, 50)?, percentile(&mut side, 75)?)));
        usual
            .max()
            .filter(|&(median_ns, _)| median_ns <= SLOWEST_CADENCE_NS)
    }
}

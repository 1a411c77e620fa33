//! The rhythm of a stream of frames, and when its next frame is due.

mod fit;
mod rhythm;
mod slips;
mod timed;
mod timer;

use std::collections::VecDeque;

use self::rhythm::Rhythm;
use self::slips::Slips;
use crate::engine::facts::records::unsigned_ns;
use crate::engine::tuning::{INSTANT, LOOKAHEAD_NS, SLOWEST_CADENCE_NS};
use crate::model::Cadence;

/// Frames in a row that make an animation.
pub const ANIMATION_FRAMES: usize = 3;
const MAX_PAST: usize = 32;
const MAX_AHEAD: usize = 96;
/// This many frames tell a bad patch from scattered updates, and an old pace that is back for good
/// from one that chance has hit.
pub const PATCH_FRAMES: usize = 12;

/// A frame as its stream's rhythm sees it: the hold that it ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct Beat {
    /// There is no frame before it to compare with, and its times are zero.
    pub opens: bool,
    /// It opens because its surface was hidden, or its display began a new epoch.
    pub was_shut_out: bool,
    /// Refreshes since the frame before.
    pub hold: u32,
    pub interval_ns: i64,
    pub post_interval_ns: Option<i64>,
    /// The part of the hold that the producer did not choose.
    pub forced: u32,
    /// The producer's thread hardly slept.
    pub busy: bool,
    /// For how long it ran, or was queued for a CPU.
    pub busy_ns: i64,
    pub fence_latency_ns: i64,
}

impl Beat {
    /// Work that fills this much of a punctual frame's time overruns it with the least variation.
    pub fn is_strained(&self) -> bool {
        !self.opens && self.fills(self.interval_ns)
    }

    fn fills(&self, interval_ns: i64) -> bool {
        self.busy_ns >= interval_ns - interval_ns / 4
    }
}

#[derive(Clone, Copy)]
struct Past {
    beat: Beat,
    late: bool,
    /// As they would have been on time.
    hold: u32,
    interval_ns: i64,
}

/// The display and the operator's word, as of one frame.
#[derive(Clone, Copy)]
pub struct Setting {
    pub period_ns: i64,
    /// Frames are not bound to a grid: variable refresh, or tearing.
    pub off_grid: bool,
    pub promised_ns: Option<i64>,
    pub idle_gap_ns: i64,
}

/// What the rhythm expected of a frame.
#[derive(Clone, Copy, Debug)]
pub struct Due {
    /// From the present before to the expected one.
    pub interval_ns: i64,
    pub missed: u32,
    pub early: bool,
    /// A rate that does not divide the refresh rate must slip like this now and then.
    pub natural: bool,
    /// Animation leads up to the frame.
    pub preceded: bool,
    /// The same animation goes on after it.
    pub followed: bool,
    /// Off the grid: how far behind an even pace it came, if the next frame makes up for that.
    pub unevenness_ns: i64,
}

/// The verdict on a frame, from which the rhythm learns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lesson {
    OnTime,
    Late,
    /// No frame was wanted in the gap before it.
    Idle,
    /// Nothing says whether one was.
    Unsettled,
}

#[derive(Default)]
pub struct Tracker {
    rhythm: Option<Rhythm>,
    past: VecDeque<Past>,
    slips: Slips,
    on_time_run: usize,
    animating: bool,
    /// The interval of a frame cap close to a steady hold, or of a stream that is off the grid.
    own_interval_ns: Option<i64>,
    chosen_pace: timer::ChosenPace,
}

impl Tracker {
    /// `None` if the frame belongs to no rhythm. `ahead` are the beats that follow it.
    pub fn expect(&mut self, beat: &Beat, ahead: &[Beat], setting: &Setting) -> Option<Due> {
        if beat.opens {
            return None;
        }
        if setting.off_grid {
            return self.expect_off_grid(
                beat,
                within(unbroken(ahead, setting), LOOKAHEAD_NS),
                setting,
            );
        }
        if let Some(promised_ns) = setting.promised_ns {
            self.rhythm = Some(Rhythm::promised(promised_ns, setting.period_ns));
        }
        if let Some(rhythm) = self.rhythm
            && beat.forced == 0
            && !matches!(rhythm, Rhythm::Erratic { .. })
            && rhythm
                .holds(&self.past, setting.period_ns)
                .contains(&beat.hold)
        {
            return Some(self.on_time(beat));
        }
        let further = unbroken(ahead, setting);
        let ahead = within(further, LOOKAHEAD_NS);
        if setting.promised_ns.is_none() && beat.interval_ns <= setting.idle_gap_ns {
            self.refit(beat, ahead, further, setting.period_ns);
        }
        let rhythm = self.rhythm?;
        let holds = rhythm.holds(&self.past, setting.period_ns);
        let Some(missed) = beat
            .hold
            .checked_sub(*holds.end())
            .filter(|&missed| missed > 0)
        else {
            return Some(Due {
                early: beat.hold < *holds.start(),
                ..self.on_time(beat)
            });
        };
        Some(Due {
            interval_ns: i64::from(*holds.end()) * setting.period_ns,
            missed,
            early: false,
            natural: beat.forced == 0 && self.is_natural(rhythm, missed, beat, ahead, setting),
            preceded: self.animating,
            followed: goes_on(ahead, |beat| beat.hold <= rhythm.longest_hold())
                || self.stutters_on(further),
            unevenness_ns: 0,
        })
    }

    pub fn learn(&mut self, beat: &Beat, due: Option<Due>, outcome: Lesson) {
        // A long gap in a bad patch is more of the same, and the old pace still holds after it.
        if outcome == Lesson::Unsettled && self.is_in_bad_patch() && beat.interval_ns < LOOKAHEAD_NS
        {
            return;
        }
        let was_wanted = matches!(outcome, Lesson::OnTime | Lesson::Late);
        let Some(due) = due.filter(|_| was_wanted || self.keeps_erratic_pace(beat)) else {
            let mut past = std::mem::take(&mut self.past);
            past.clear();
            *self = Self {
                past,
                ..Self::default()
            };
            return;
        };
        let late = outcome == Lesson::Late;
        self.slips.count(due.missed, late);
        if late {
            self.on_time_run = 0;
        } else {
            self.chosen_pace.learn(beat);
            self.on_time_run += 1;
            self.animating |= self.on_time_run >= ANIMATION_FRAMES;
        }
        let (hold, interval_ns) = match late {
            true => (beat.hold.saturating_sub(due.missed), due.interval_ns),
            false => (beat.hold, beat.interval_ns),
        };
        if let Some(rhythm) = &mut self.rhythm {
            rhythm.absorb(hold);
        }
        if self.past.len() >= MAX_PAST {
            self.past.pop_front();
        }
        self.past.push_back(Past {
            beat: *beat,
            late,
            hold,
            interval_ns,
        });
    }

    pub fn cadence(&self, setting: &Setting) -> Cadence {
        if let Some(promised_ns) = setting.promised_ns {
            return Cadence::Expected {
                interval_ns: unsigned_ns(promised_ns),
            };
        }
        match (self.rhythm, self.own_interval_ns.map(unsigned_ns)) {
            (_, Some(interval_ns)) if setting.off_grid => Cadence::Variable { interval_ns },
            (Some(Rhythm::Steady { hold }), Some(interval_ns)) => Cadence::Mixed {
                interval_ns,
                short_hold: hold,
            },
            (Some(rhythm), _) => rhythm.cadence(setting.period_ns, self.slips.has_slipped()),
            (None, _) => Cadence::None,
        }
    }

    fn on_time(&self, beat: &Beat) -> Due {
        Due {
            interval_ns: beat.interval_ns,
            missed: 0,
            early: false,
            natural: false,
            preceded: self.animating,
            followed: true,
            unevenness_ns: 0,
        }
    }

    /// An erratic producer is seldom on time three times in a row, yet it is animating.
    fn keeps_erratic_pace(&self, beat: &Beat) -> bool {
        beat.busy
            && self.rhythm.is_some_and(|rhythm| {
                matches!(rhythm, Rhythm::Erratic { .. }) && beat.hold <= rhythm.longest_hold()
            })
    }

    /// Takes up another rhythm if this frame and those after it keep one.
    fn refit(&mut self, beat: &Beat, ahead: &[Beat], further: &[Beat], period_ns: i64) {
        let window: Vec<Beat> = std::iter::once(beat).chain(ahead).copied().collect();
        let adoptable = |found: &Rhythm| {
            self.may_adopt(*found, &window, period_ns)
                && self.lasts(*found, beat, further, period_ns)
        };
        let intended = |found| fit::without_overruns(found, &window, period_ns);
        let found = fit::rhythm(&window, period_ns, self.rhythm.is_none())
            .map(intended)
            .filter(adoptable)
            .or_else(|| {
                // A rate close to a simple one shows its pattern only over a longer stretch.
                let longer: Vec<Beat> = self
                    .past
                    .iter()
                    .map(|past| past.beat)
                    .chain(window.iter().copied())
                    .collect();
                fit::mixed(&longer, period_ns)
                    .map(intended)
                    .filter(adoptable)
            });
        let erratic = |rhythm| matches!(rhythm, Some(Rhythm::Erratic { .. }));
        if found.is_some() {
            if !(erratic(found) && erratic(self.rhythm)) {
                (self.slips, self.own_interval_ns) = (Slips::default(), None);
                self.chosen_pace = timer::ChosenPace::default();
                self.past.clear();
            }
            self.rhythm = found;
        }
    }

    /// Whether the oldest of these beats breaks the rhythm, and the old pace has yet to come back.
    pub fn may_be_slowing(&self, beats: &VecDeque<Beat>) -> bool {
        let Some(longest) = self.established().map(Rhythm::longest_hold) else {
            return false;
        };
        let is_slow = |beat: &Beat| beat.hold > longest;
        beats.front().is_some_and(is_slow)
            && beats.len() > 1
            && beats
                .iter()
                .skip(1)
                .rev()
                .take(PATCH_FRAMES)
                .filter(|beat| is_slow(beat))
                .count()
                >= 2
    }

    /// The rhythm, if animation has kept to it.
    fn established(&self) -> Option<Rhythm> {
        self.rhythm
            .filter(|rhythm| self.animating && !matches!(rhythm, Rhythm::Erratic { .. }))
    }

    fn is_in_bad_patch(&self) -> bool {
        self.past
            .iter()
            .rev()
            .take(PATCH_FRAMES)
            .filter(|past| past.late)
            .count()
            >= ANIMATION_FRAMES
    }

    /// Whether frames go on coming as densely as an animation's, however unevenly.
    fn stutters_on(&self, further: &[Beat]) -> bool {
        let next = &further[..further.len().min(PATCH_FRAMES)];
        let is_dense = next.iter().map(|beat| beat.interval_ns).sum::<i64>()
            <= PATCH_FRAMES as i64 * SLOWEST_CADENCE_NS;
        self.is_in_bad_patch() || (next.len() == PATCH_FRAMES && is_dense)
    }

    /// A slower rhythm displaces an established one only if it is a rhythm, and more than chance.
    fn lasts(&self, found: Rhythm, beat: &Beat, further: &[Beat], period_ns: i64) -> bool {
        let Some(current) = self
            .established()
            .filter(|current| found.ratio() >= current.ratio())
        else {
            return true;
        };
        if matches!(found, Rhythm::Erratic { .. }) {
            return !matches!(current, Rhythm::Steady { .. })
                && found.longest_hold() <= current.longest_hold() + 1;
        }
        let is_back = |run: &[Beat]| run.iter().all(|beat| current.admits(beat.hold));
        let is_distinct = found.ratio() - current.ratio() > 2.0 / PATCH_FRAMES as f64;
        let back = further
            .windows(PATCH_FRAMES)
            .position(is_back)
            .filter(|_| is_distinct);
        let window: Vec<Beat> = std::iter::once(beat)
            .chain(&further[..back.unwrap_or(further.len())])
            .copied()
            .collect();
        let is_enough = !self.is_in_bad_patch() || window.len() >= 2 * PATCH_FRAMES;
        let is_alike = |again: Rhythm| {
            !matches!(again, Rhythm::Erratic { .. }) && (again.ratio() - found.ratio()).abs() < 0.25
        };
        is_enough && (!is_distinct || fit::rhythm(&window, period_ns, false).is_some_and(is_alike))
    }

    fn may_adopt(&self, found: Rhythm, window: &[Beat], period_ns: i64) -> bool {
        let Some(current) = self.rhythm else {
            return true;
        };
        let slower = found.ratio() > current.ratio();
        let long_beats = window
            .iter()
            .filter(|beat| beat.hold > current.longest_hold());
        // A producer that has no time to spare has not chosen its rate.
        if slower && mostly(long_beats, |beat| beat.busy) {
            return false;
        }
        let first_hold = window.first().map_or(0, |beat| beat.hold - beat.forced);
        let differs = (found.ratio() - current.ratio()).abs() * window.len() as f64 > 1.5;
        let busy = mostly(window.iter(), |beat| beat.busy);
        match (current, found) {
            (Rhythm::Erratic { median, .. }, _) => {
                !busy || fit::outgrows_erratic(found, median, window, period_ns)
            }
            (Rhythm::Pulldown { .. } | Rhythm::Mixed { .. }, Rhythm::Erratic { .. })
                if busy && timer::posts_unevenly(window, period_ns) =>
            {
                true
            }
            (_, Rhythm::Erratic { .. }) => {
                differs && !mostly(window.iter(), |beat| current.admits(beat.hold))
            }
            (Rhythm::Steady { .. } | Rhythm::Pulldown { .. }, Rhythm::Mixed { .. }) => {
                found.admits(first_hold)
            }
            _ => differs && found.admits(first_hold),
        }
    }

    /// Takes up the rate of the frames on both sides of this one, if they keep to one with it.
    fn follows_drift(&mut self, beat: &Beat, ahead: &[Beat], period_ns: i64) -> bool {
        let half = fit::DRIFTING_FRAMES / 2;
        let before = self.past.iter().skip(self.past.len().saturating_sub(half));
        let around = before
            .map(|past| &past.beat)
            .chain([beat])
            .chain(ahead.iter().take(half));
        let around = Vec::from_iter(around.copied());
        let found =
            fit::mixed(&around, period_ns).filter(|it| around.len() > half && it.ratio() < 2.0);
        self.rhythm = found.or(self.rhythm);
        found.is_some()
    }

    fn is_natural(
        &mut self,
        rhythm: Rhythm,
        missed: u32,
        beat: &Beat,
        ahead: &[Beat],
        setting: &Setting,
    ) -> bool {
        let period_ns = setting.period_ns;
        // A film frame that was posted on the dot gets the long hold or the short, as its phase falls.
        let film_ns = (rhythm.ratio() * period_ns as f64) as i64;
        let is_on_the_dot = |post_ns: i64| (post_ns - film_ns).abs() < INSTANT.ns(period_ns);
        if matches!(rhythm, Rhythm::Pulldown { .. } | Rhythm::Mixed { .. })
            && film_ns > 2 * period_ns
            && beat.hold <= rhythm.longest_hold()
            && beat.post_interval_ns.is_some_and(is_on_the_dot)
        {
            return true;
        }
        if let Some(timer_ns) = timer::interval_ns(&self.past, beat, ahead, period_ns) {
            let keeps_promise = setting
                .promised_ns
                .is_none_or(|promised_ns| timer_ns <= promised_ns + promised_ns / 100);
            let steady_ns = rhythm.ratio() * period_ns as f64;
            // A whole refresh more is another rate, which has to be adopted first.
            let keeps_rhythm = (timer_ns as f64) < steady_ns + 0.9 * period_ns as f64;
            let natural = keeps_promise
                && keeps_rhythm
                && !self.chosen_pace.is_outgrown(beat, timer_ns)
                && timer::explains(timer_ns, beat, self.slips.frames_since_any(), period_ns);
            if natural && timer_ns as f64 > steady_ns * 1.005 {
                self.own_interval_ns = Some(timer_ns);
            }
            return natural;
        }
        if matches!(rhythm, Rhythm::Mixed { .. })
            && beat.post_interval_ns.is_none()
            && rhythm.admits(beat.hold)
            && self.follows_drift(beat, ahead, period_ns)
        {
            return true;
        }
        let usually_busy = mostly(self.past.iter(), |past| past.beat.busy);
        missed == 1
            && (usually_busy || !beat.busy)
            && self
                .slips
                .is_natural(rhythm, &self.past, beat, ahead, period_ns)
    }
}

/// The beats up to the first idle gap or new epoch.
fn unbroken<'a>(ahead: &'a [Beat], setting: &Setting) -> &'a [Beat] {
    let ahead = &ahead[..ahead.len().min(MAX_AHEAD)];
    let end = ahead
        .iter()
        .position(|beat| beat.opens || beat.interval_ns > setting.idle_gap_ns);
    &ahead[..end.unwrap_or(ahead.len())]
}

/// The first of the beats, up to the one that ends `span_ns` after they began.
fn within(beats: &[Beat], span_ns: i64) -> &[Beat] {
    let mut elapsed_ns = 0;
    let end = beats.iter().position(|beat| {
        elapsed_ns += beat.interval_ns;
        elapsed_ns > span_ns + span_ns / 32
    });
    &beats[..end.unwrap_or(beats.len())]
}

/// Whether an animation goes on: a run of frames keeps its pace, or most of the next few do.
fn goes_on(ahead: &[Beat], keeps_pace: impl Fn(&Beat) -> bool) -> bool {
    ahead
        .windows(ANIMATION_FRAMES)
        .any(|run| run.iter().all(&keeps_pace))
        || ahead.iter().take(8).filter(|beat| keeps_pace(beat)).count() >= 5
}

/// Whether there are any items, and at least two thirds of them pass.
fn mostly<T>(items: impl Iterator<Item = T>, passes: impl Fn(T) -> bool) -> bool {
    let (all, passed) = items.fold((0, 0), |(all, passed), item| {
        (all + 1, passed + usize::from(passes(item)))
    });
    all > 0 && passed * 3 >= all * 2
}

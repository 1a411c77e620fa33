//! One producer's frames in a row, and what each was expected to do.

use std::collections::VecDeque;

use super::cadence::{Beat, Due, Lesson, Setting, Tracker};
use super::recurrence::Interruptions;
use super::stutter::Stutter;
use super::{Basis, Demand};
use crate::engine::facts::footprint::Footprint;
use crate::engine::facts::records::{Presentation, SurfaceFrame, Work, refreshes, unsigned_ns};
use crate::engine::tuning::{
    FULL_RATE_NS, HARMLESS_OVERRUN, LOOKAHEAD_NS, NEW_RATE_LOOKAHEAD_NS, PIPELINE_FRAMES,
    PROMPT_ANSWER_NS, RECURRENCE_LOOKAHEAD_NS, WAKING_FRAMES,
};
use crate::model::{Frame, Role};

/// An app has signed off only if this many buffers before asked for a callback, or all that it had.
const ASKING_POSTS: u32 = 8;

/// A frame that is about to be judged, as its stream sees it.
pub struct Arrival {
    pub beat: Beat,
    previous: Option<Box<Footprint>>,
    /// How long the GPU work of the next few frames takes, if it does not hold them back.
    pub pipelined_latency_ns: i64,
    pub due: Option<Due>,
    /// If the frames around its gap make that a stall: their usual interval.
    interrupted_pace_ns: Option<i64>,
    signed_off: bool,
    /// It is a compositor's, which owes a frame only if a client's buffer is waiting.
    pub clients_decide: bool,
}

#[derive(Default)]
pub struct Stream {
    /// The newest frame admitted, which is well ahead of the one being judged.
    newest: Option<Box<Footprint>>,
    beats: VecDeque<Beat>,
    predecessors: VecDeque<Option<Box<Footprint>>>,
    tracker: Tracker,
    interruptions: Interruptions,
    stutter: Stutter,
    frames_since_idle: Option<u32>,
    /// A bit for each of a surface's posts that left no callback to wait for, the newest lowest.
    silent_posts: u32,
    served_clients: bool,
}

impl Stream {
    /// Queues a frame. `refine` may add to its beat, given the frame before.
    pub fn admit(
        &mut self,
        footprint: Footprint,
        period_ns: Option<i64>,
        surface: Option<&SurfaceFrame>,
        refine: impl FnOnce(&mut Beat, &Footprint),
    ) {
        let previous = self.newest.take();
        let footprint = self.newest.insert(Box::new(footprint));
        let is_new_epoch = (previous.as_ref()).is_some_and(|it| it.epoch != footprint.epoch);
        let previous = previous.filter(|_| !is_new_epoch && surface.is_none_or(|it| !it.resumes));
        let mut beat = Beat {
            opens: true,
            was_shut_out: is_new_epoch || surface.is_some_and(|it| it.was_hidden),
            ..Beat::default()
        };
        if let Some(previous) = &previous {
            beat.opens = false;
            beat.interval_ns = (footprint.present_ns - previous.present_ns).max(0);
            let posts_ns = footprint.post_ns.zip(previous.post_ns);
            beat.post_interval_ns = posts_ns.map(|(now_ns, then_ns)| now_ns - then_ns);
            beat.hold = period_ns.map_or(0, |period_ns| hold(previous, footprint, period_ns));
            refine(&mut beat, previous);
            beat.forced = beat.forced.min(beat.hold.saturating_sub(1));
        }
        self.interruptions.admit(&beat);
        self.beats.push_back(beat);
        self.predecessors.push_back(previous);
    }

    pub fn is_drained(&self) -> bool {
        self.beats.is_empty()
    }

    /// That of the oldest queued frame.
    pub fn next_beat(&self) -> Beat {
        self.beats.front().copied().unwrap_or_default()
    }

    pub fn newest_present_ns(&self) -> i64 {
        self.newest
            .as_ref()
            .map_or(0, |footprint| footprint.present_ns)
    }

    /// How long the oldest queued frame should wait for those after it. `by_flips_alone` says that
    /// nothing else will be known of its gap.
    pub fn lookahead_ns(&self, by_flips_alone: bool) -> i64 {
        if by_flips_alone && self.interruptions.is_undecided() {
            RECURRENCE_LOOKAHEAD_NS
        } else if self.tracker.may_be_slowing(&self.beats) {
            NEW_RATE_LOOKAHEAD_NS
        } else {
            LOOKAHEAD_NS
        }
    }

    /// Takes the oldest queued frame. Without a setting it cannot be judged.
    pub fn next_arrival(
        &mut self,
        flip: &Presentation,
        surface: Option<&SurfaceFrame>,
        setting: Option<&Setting>,
    ) -> Arrival {
        let signed_off = self.silent_posts & ((2 << ASKING_POSTS) - 1) == 1;
        for post in surface
            .iter()
            .flat_map(|it| it.dropped.iter().chain([&it.shown]))
        {
            self.silent_posts = self.silent_posts << 1 | u32::from(!post.awaits_callback);
        }
        let serves_clients = !flip.surfaces.is_empty() || flip.answers_request;
        let served_clients = std::mem::replace(&mut self.served_clients, serves_clients);
        let clients_decide = surface.is_none()
            && flip
                .commit
                .as_ref()
                .is_some_and(|it| it.role == Role::Compositor)
            && (served_clients || serves_clients)
            && setting.is_none_or(|setting| setting.promised_ns.is_none());
        let beat = self.beats.pop_front().unwrap_or_default();
        let previous = self.predecessors.pop_front().flatten();
        // Twice the room, so that the beats seldom wrap and need moving.
        self.beats.reserve(self.beats.len());
        let ahead = self.beats.make_contiguous();
        let due = setting.and_then(|setting| self.tracker.expect(&beat, ahead, setting));
        let is_short = setting.is_some_and(|setting| beat.interval_ns <= setting.idle_gap_ns);
        let stutter_pace_ns = self.stutter.next_arrival(&beat, ahead).filter(|_| is_short);
        let keeps_rate = |next: &&Beat| {
            !next.opens
                && next.forced == 0
                && setting.is_some_and(|setting| next.interval_ns <= setting.idle_gap_ns)
        };
        let pipelined = ahead
            .iter()
            .take(PIPELINE_FRAMES as usize - 1)
            .take_while(keeps_rate);
        Arrival {
            pipelined_latency_ns: pipelined
                .map(|next| next.fence_latency_ns)
                .max()
                .unwrap_or(0),
            interrupted_pace_ns: self.interruptions.next_arrival().or(stutter_pace_ns),
            beat,
            previous,
            due,
            signed_off,
            clients_decide,
        }
    }

    /// Fills in what the outcome means for the frame, and learns from it.
    pub fn conclude(
        &mut self,
        arrival: &Arrival,
        outcome: Lesson,
        setting: &Setting,
        frame: &mut Frame,
    ) {
        self.tracker.learn(&arrival.beat, arrival.due, outcome);
        frame.cadence = self.tracker.cadence(setting);
        frame.missed_vsyncs = Some(0);
        let drift_ns = arrival.due.map_or(0, |due| due.unevenness_ns);
        frame.expected_present_ns = frame
            .present_ns
            .map(|ns| ns.saturating_sub(unsigned_ns(drift_ns)));
        frame.early = arrival.due.is_some_and(|due| due.early);
        frame.active_vsyncs = 1;
        let was_wanted =
            outcome == Lesson::Late || (outcome == Lesson::OnTime && arrival.due.is_some());
        if was_wanted {
            frame.interval_ns = Some(unsigned_ns(arrival.beat.interval_ns));
            frame.active_vsyncs = arrival.beat.hold;
        }
        self.frames_since_idle = match arrival.previous() {
            Some(_) if !was_wanted && arrival.beat.interval_ns > setting.idle_gap_ns => Some(0),
            Some(_) => self
                .frames_since_idle
                .map(|frames| frames.saturating_add(1)),
            None => None,
        };
    }

    /// For a frame that cannot be judged: all that it has is its interval.
    pub fn pass(&mut self, arrival: &Arrival, idle_gap_ns: i64, frame: &mut Frame) {
        self.tracker.learn(&arrival.beat, None, Lesson::Idle);
        let interval_ns = arrival.previous().map(|_| arrival.beat.interval_ns);
        frame.interval_ns = interval_ns
            .filter(|&interval_ns| interval_ns <= idle_gap_ns)
            .map(unsigned_ns);
    }

    pub fn is_waking(&self) -> bool {
        self.frames_since_idle
            .is_some_and(|frames| frames < WAKING_FRAMES)
    }
}

impl Arrival {
    pub fn previous(&self) -> Option<&Footprint> {
        self.previous.as_deref()
    }

    /// What may have been owed in the gap before it. `None` if it came when it was expected, or there
    /// is no gap to speak of. `work` is its producer's.
    pub fn demand(
        &self,
        flip: &Presentation,
        work: Option<&Work>,
        setting: Option<&Setting>,
        idle_gap_ns: i64,
    ) -> Option<Demand> {
        let (previous, gap_ns) = (self.previous()?, self.beat.interval_ns);
        let period_ns = flip.period_ns().unwrap_or(FULL_RATE_NS);
        let of_gap = |due_ns, missed, interval_ns: i64| Demand {
            due_ns,
            missed,
            is_short: gap_ns <= idle_gap_ns,
            is_interruption: setting.is_some() && self.interrupted_pace_ns.is_some(),
            signed_off: self.signed_off,
            answers_fresh_input: work.is_some_and(|work| {
                work.first_input_ns.is_some_and(|input_ns| {
                    Some(input_ns) > previous.post_ns.map(|post_ns| post_ns + interval_ns)
                        && work.post_ns - input_ns <= PROMPT_ANSWER_NS
                })
            }),
            ..Demand::default()
        };
        match self.due.zip(setting) {
            Some((due, setting)) => (due.missed > 0).then(|| Demand {
                basis: setting
                    .promised_ns
                    .map_or(Basis::Cadence, |_| Basis::Promise),
                natural_slip_ns: due.natural.then(|| HARMLESS_OVERRUN.ns(period_ns)),
                preceded: due.preceded,
                followed: due.followed,
                is_forced: self.beat.forced >= due.missed,
                ..of_gap(
                    previous.present_ns + due.interval_ns,
                    due.missed,
                    due.interval_ns,
                )
            }),
            // With no vsync to go by, only a long gap stands out.
            None if setting.is_none() && gap_ns <= idle_gap_ns => None,
            None => (refreshes(gap_ns, period_ns) >= 2).then(|| {
                let pace_ns = self.interrupted_pace_ns.unwrap_or(0).max(period_ns);
                let missed = refreshes(gap_ns - pace_ns, period_ns).max(1);
                of_gap(
                    flip.present_ns - i64::from(missed) * period_ns,
                    missed,
                    period_ns,
                )
            }),
        }
    }
}

/// Vblank numbers are exact where they agree with the clock, but they stand still under variable
/// refresh and jump when a driver has to guess.
fn hold(previous: &Footprint, footprint: &Footprint, period_ns: i64) -> u32 {
    let interval_ns = (footprint.present_ns - previous.present_ns).max(0);
    let sequences = footprint.sequence.zip(previous.sequence);
    let counted = sequences.and_then(|(now, then)| u32::try_from(now.checked_sub(then)?).ok());
    let agrees =
        |&counted: &u32| (interval_ns - i64::from(counted) * period_ns).abs() < period_ns * 3 / 4;
    counted
        .filter(agrees)
        .unwrap_or_else(|| refreshes(interval_ns, period_ns))
}

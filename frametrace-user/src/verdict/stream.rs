//! What display frames and surface frames share: a producer's frames in a row, and the question
//! whether a gap between two of them is jank or idle.

use std::collections::VecDeque;

use super::cadence::{Beat, Due, Outcome, Setting, Tracker};
use super::suspect::{Suspect, Wait};
use crate::model::{Cause, Evidence, Frame};
use crate::timeline::records::{Presentation, ThreadClock, Work, unsigned_ns};

/// A hitch this few frames after an idle gap may be a GPU or a CPU coming up to speed.
const WAKING_FRAMES: u32 = 8;
const PIPELINE_FRAMES: usize = 3;
/// A frame this soon after input is the answer to it.
const PROMPT_NS: i64 = 50_000_000;

/// What the next frame needs to know of the one before.
#[derive(Clone, Copy)]
pub struct Mark {
    epoch: u64,
    sequence: Option<u64>,
    pub present_ns: i64,
    pub completed_ns: i64,
    pub post_ns: Option<i64>,
    pub clock: Option<ThreadClock>,
    pub compositor_clock: Option<ThreadClock>,
    /// Of the two threads that a queued frame may wait for: the committer, and the main one.
    pub queue_clocks: [Option<ThreadClock>; 2],
    pub latch_ns: Option<i64>,
}

impl Mark {
    pub fn new(flip: &Presentation, work: Option<&Work>) -> Self {
        Self {
            epoch: flip.epoch,
            sequence: flip.sequence,
            present_ns: flip.present_ns,
            completed_ns: flip.completed_ns,
            post_ns: work.map(|work| work.post_ns),
            clock: work.and_then(|work| work.clock),
            compositor_clock: flip.commit.as_ref().and_then(|commit| commit.main_clock),
            queue_clocks: flip.commit.as_ref().map_or([None; 2], |commit| {
                [commit.work.clock, commit.main_clocks_around[0]]
            }),
            latch_ns: flip.commit.as_ref().map(|commit| commit.latch_ns),
        }
    }

    /// Refreshes since `previous`. Vblank numbers are exact where they agree with the clock, but
    /// they stand still under variable refresh and jump when a driver has to guess.
    fn hold(&self, previous: &Mark, period_ns: i64) -> u32 {
        let interval_ns = (self.present_ns - previous.present_ns).max(0);
        let counted = self
            .sequence
            .zip(previous.sequence)
            .and_then(|(now, then)| u32::try_from(now.checked_sub(then)?).ok());
        let agrees = |&counted: &u32| {
            (interval_ns - i64::from(counted) * period_ns).abs() < period_ns * 3 / 4
        };
        let timed = || u32::try_from((interval_ns + period_ns / 2) / period_ns).unwrap_or(u32::MAX);
        counted.filter(agrees).unwrap_or_else(timed)
    }
}

/// A frame's turn to be judged.
pub struct Turn {
    pub beat: Beat,
    previous: Option<Box<Mark>>,
    /// How long the GPU work of the next few frames takes, if it does not hold them back.
    pub pipelined_latency_ns: i64,
    pub due: Option<Due>,
}

/// A janky frame.
pub struct Lateness {
    pub missed: u32,
    pub expected_ns: i64,
    pub suspect: Suspect,
    pub evidence: Evidence,
}

#[derive(Default)]
pub struct Stream {
    /// The newest frame admitted, which is well ahead of the one being judged.
    newest: Option<Box<Mark>>,
    beats: VecDeque<Beat>,
    predecessors: VecDeque<Option<Box<Mark>>>,
    tracker: Tracker,
    frames_since_idle: Option<u32>,
}

impl Stream {
    /// Queues a frame. `refine` may add to its beat, given the frame before.
    pub fn admit(
        &mut self,
        mark: Mark,
        period_ns: Option<i64>,
        resumes: bool,
        refine: impl FnOnce(&mut Beat, &Mark),
    ) {
        let previous = self.newest.take();
        let mark = self.newest.insert(Box::new(mark));
        let previous = previous.filter(|previous| previous.epoch == mark.epoch && !resumes);
        let mut beat = Beat {
            opens: true,
            ..Beat::default()
        };
        if let Some(previous) = &previous {
            beat.opens = false;
            beat.interval_ns = (mark.present_ns - previous.present_ns).max(0);
            beat.post_interval_ns = mark
                .post_ns
                .zip(previous.post_ns)
                .map(|(now_ns, then_ns)| now_ns - then_ns);
            beat.hold = period_ns.map_or(0, |period_ns| mark.hold(previous, period_ns));
            refine(&mut beat, previous);
            beat.forced = beat.forced.min(beat.hold.saturating_sub(1));
        }
        self.beats.push_back(beat);
        self.predecessors.push_back(previous);
    }

    pub fn is_drained(&self) -> bool {
        self.beats.is_empty()
    }

    /// The interval that the oldest queued frame ended.
    pub fn next_interval_ns(&self) -> i64 {
        self.beats.front().map_or(0, |beat| beat.interval_ns)
    }

    pub fn newest_present_ns(&self) -> i64 {
        self.newest.as_ref().map_or(0, |mark| mark.present_ns)
    }

    /// Takes the oldest queued frame. Without a setting it cannot be judged.
    pub fn next_turn(&mut self, setting: Option<&Setting>) -> Turn {
        let beat = self.beats.pop_front().unwrap_or_default();
        let previous = self.predecessors.pop_front().flatten();
        // Twice the room, so that the beats seldom wrap and need moving.
        self.beats.reserve(self.beats.len());
        let ahead = self.beats.make_contiguous();
        let due = setting.and_then(|setting| self.tracker.expect(&beat, ahead, setting));
        let keeps_rate = |next: &&Beat| {
            !next.opens
                && next.forced == 0
                && setting.is_some_and(|setting| next.interval_ns <= setting.idle_gap_ns)
        };
        let pipelined = ahead.iter().take(PIPELINE_FRAMES).take_while(keeps_rate);
        let pipelined_latency_ns = pipelined
            .map(|next| next.fence_latency_ns)
            .max()
            .unwrap_or(0);
        Turn {
            beat,
            previous,
            pipelined_latency_ns,
            due,
        }
    }

    /// Fills in what the verdict means for the frame, and learns from it.
    pub fn conclude(
        &mut self,
        turn: &Turn,
        outcome: Outcome,
        lateness: Option<&Lateness>,
        setting: &Setting,
        frame: &mut Frame,
    ) {
        self.tracker.learn(&turn.beat, turn.due, outcome);
        frame.cadence = self.tracker.cadence(setting);
        frame.missed_vsyncs = Some(0);
        frame.expected_present_ns = frame.present_ns;
        frame.early = turn.due.is_some_and(|due| due.early);
        frame.active_vsyncs = 1;
        if turn.due.is_some() && outcome != Outcome::Idle {
            frame.interval_ns = Some(unsigned_ns(turn.beat.interval_ns));
            frame.active_vsyncs = turn.beat.hold;
        }
        if let Some(lateness) = lateness {
            lateness.mark(frame);
        }
        self.frames_since_idle = match turn.previous() {
            Some(_) if outcome == Outcome::Idle && turn.beat.interval_ns > setting.idle_gap_ns => {
                Some(0)
            }
            Some(_) => self
                .frames_since_idle
                .map(|frames| frames.saturating_add(1)),
            None => None,
        };
    }

    /// For a frame that cannot be judged: all that it has is its interval.
    pub fn pass(&mut self, turn: &Turn, idle_gap_ns: i64, frame: &mut Frame) {
        self.tracker.learn(&turn.beat, None, Outcome::Idle);
        let interval_ns = turn.previous().map(|_| turn.beat.interval_ns);
        frame.interval_ns = interval_ns
            .filter(|&interval_ns| interval_ns <= idle_gap_ns)
            .map(unsigned_ns);
    }

    pub fn is_waking(&self) -> bool {
        self.frames_since_idle
            .is_some_and(|frames| frames < WAKING_FRAMES)
    }
}

impl Lateness {
    pub fn mark(&self, frame: &mut Frame) {
        frame.missed_vsyncs = Some(self.missed);
        frame.expected_present_ns = Some(unsigned_ns(self.expected_ns));
        frame.active_vsyncs = frame.active_vsyncs.max(self.missed.saturating_add(1));
        frame.blame = Some(self.suspect.blame(self.evidence));
    }
}

impl Turn {
    pub fn previous(&self) -> Option<&Mark> {
        self.previous.as_deref()
    }

    /// When the rhythm expected the frame, if it came later than that.
    pub fn overdue_since_ns(&self) -> Option<i64> {
        Some(self.previous()?.present_ns + self.due.filter(|due| due.missed > 0)?.interval_ns)
    }

    /// Judges the gap before a frame that came later than its rhythm expected. `work` is the
    /// producer's, if it is known.
    pub fn judge_gap(
        &self,
        suspect: Suspect,
        work: Option<&Work>,
        setting: &Setting,
    ) -> (Outcome, Option<Lateness>) {
        let (Some(due), Some(expected_ns)) = (self.due, self.overdue_since_ns()) else {
            return (Outcome::OnTime, None);
        };
        let held_up = suspect.wait != Wait::Producer && suspect.excess_ns > setting.period_ns / 4;
        if due.natural && !held_up {
            return (Outcome::OnTime, None);
        }
        let pending =
            suspect.wait == Wait::Pending && (due.preceded || self.beat.forced >= due.missed);
        let promised =
            setting.promised_ns.is_some() && !matches!(suspect.wait, Wait::PerhapsThrottled { .. });
        let evidence = if pending || promised {
            Evidence::Measured
        } else if self.interrupts_animation(&due, &suspect, work, setting) {
            match suspect.wait {
                Wait::PerhapsThrottled { buffer: true } => Evidence::Measured,
                _ => Evidence::Inferred,
            }
        } else {
            return (Outcome::Idle, None);
        };
        (
            Outcome::Late,
            Some(Lateness {
                missed: due.missed,
                expected_ns,
                suspect,
                evidence,
            }),
        )
    }

    fn interrupts_animation(
        &self,
        due: &Due,
        suspect: &Suspect,
        work: Option<&Work>,
        setting: &Setting,
    ) -> bool {
        // A thread that was at work or stuck all through the gap did not choose to pause.
        let unwilling = suspect.stuck
            || self.beat.busy
            || suspect.busy_ns * 2 >= self.beat.interval_ns - due.interval_ns;
        if unwilling {
            return due.preceded && due.continued;
        }
        let answers_input = suspect.wait == Wait::Producer
            && matches!(suspect.cause, Cause::Blocked | Cause::Unknown)
            && work.is_some_and(|work| self.answers_fresh_input(work, due));
        due.preceded
            && due.followed
            && self.beat.interval_ns <= setting.idle_gap_ns
            && !answers_input
    }

    /// Whether no input came until the frame was already overdue, and then the frame came promptly.
    fn answers_fresh_input(&self, work: &Work, due: &Due) -> bool {
        let post_due_ns = self
            .previous()
            .and_then(|previous| previous.post_ns)
            .map(|post_ns| post_ns + due.interval_ns);
        work.first_input_ns.is_some_and(|input_ns| {
            Some(input_ns) > post_due_ns && work.post_ns - input_ns <= PROMPT_NS
        })
    }
}

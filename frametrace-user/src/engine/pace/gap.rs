//! Whether a gap between two frames was jank, idle, or a pause that nothing settles.

use super::Turn;
use super::cadence::{Due, Setting};
use crate::engine::tuning::{PROMPT_ANSWER_NS, SLACK};
use crate::model::Evidence;

/// What, if anything, was waiting while the frame was overdue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiter {
    /// The producer had not posted.
    Nobody,
    /// A commit, a buffer or a fence.
    Work,
    /// The app, for a callback from a compositor that was busy or stuck.
    App,
    /// A buffer, or else the app, for a sleeping compositor that may be holding it back on purpose.
    PerhapsThrottled { holds_buffer: bool },
}

/// What the threads that held the frame up show of their intent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conduct {
    Unknown,
    /// They were at work or stuck, and did not choose to pause.
    Unwilling,
    /// They rested in an event loop.
    Resting,
    /// They rested, and then took longer than that over the frame.
    SlowToWake,
}

/// All that bears on a gap.
#[derive(Clone, Copy)]
pub struct Signs {
    pub waiter: Waiter,
    pub conduct: Conduct,
    /// How much longer than usual the late step took.
    pub excess_ns: i64,
    /// The app had stopped asking for callbacks: it said that its animation was over.
    pub signed_off: bool,
    /// When the first input since the frame before came, and when the frame was posted.
    pub input_and_post_ns: Option<(i64, i64)>,
    pub by_flips_alone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    None,
    Jank(Evidence),
    Idle,
    Pause,
}

impl Turn {
    /// For a frame that came later than its rhythm expected. The first rule that fits wins.
    pub fn judge_overdue(&self, due: &Due, signs: &Signs, setting: &Setting) -> Gap {
        let Signs {
            waiter, conduct, ..
        } = *signs;
        let was_held_up = waiter != Waiter::Nobody && signs.excess_ns > SLACK.ns(setting.period_ns);
        let may_be_throttled = matches!(waiter, Waiter::PerhapsThrottled { .. });
        let is_short = self.beat.interval_ns <= setting.idle_gap_ns;
        let guess = match waiter {
            Waiter::PerhapsThrottled { holds_buffer: true } => Gap::Jank(Evidence::Measured),
            _ => Gap::Jank(Evidence::Inferred),
        };
        match (waiter, conduct) {
            _ if due.natural && !was_held_up => Gap::None,
            (Waiter::Work, _) if due.preceded || self.beat.forced >= due.missed => {
                Gap::Jank(Evidence::Measured)
            }
            _ if setting.promised_ns.is_some() && !may_be_throttled => {
                Gap::Jank(Evidence::Measured)
            }
            (Waiter::Nobody, _) if signs.signed_off => Gap::Idle,
            (_, Conduct::Unwilling) if due.preceded || due.followed => guess,
            (Waiter::Nobody, Conduct::Resting) => Gap::Idle,
            (Waiter::Nobody, Conduct::SlowToWake) if is_short => Gap::Idle,
            (Waiter::Nobody, Conduct::Unknown)
                if self.answers_fresh_input(signs, due.interval_ns) =>
            {
                Gap::Idle
            }
            (Waiter::Nobody, Conduct::SlowToWake) => Gap::Pause,
            _ if due.preceded && due.followed && is_short => guess,
            (_, Conduct::Resting) => Gap::Idle,
            _ => self.judge_unsettled(signs),
        }
    }

    /// For a frame outside any rhythm.
    pub fn judge_unpaced(&self, signs: &Signs, period_ns: i64) -> Gap {
        if self.previous().is_none() || super::refreshes(self.beat.interval_ns, period_ns) < 2 {
            Gap::None
        } else if signs.signed_off
            || signs.conduct == Conduct::Resting
            || self.answers_fresh_input(signs, period_ns)
        {
            Gap::Idle
        } else {
            self.judge_unsettled(signs)
        }
    }

    fn judge_unsettled(&self, signs: &Signs) -> Gap {
        match self.interrupted_pace_ns {
            Some(_) if signs.by_flips_alone => Gap::Jank(Evidence::Inferred),
            _ => Gap::Pause,
        }
    }

    /// Whether no input came until the frame was already overdue, and then the frame came promptly.
    fn answers_fresh_input(&self, signs: &Signs, interval_ns: i64) -> bool {
        let previous_post_ns = self.previous().and_then(|previous| previous.post_ns);
        signs.input_and_post_ns.is_some_and(|(input_ns, post_ns)| {
            Some(input_ns) > previous_post_ns.map(|previous_ns| previous_ns + interval_ns)
                && post_ns - input_ns <= PROMPT_ANSWER_NS
        })
    }
}

//! Judges the frames of one surface.

use super::cadence::{Outcome, Setting};
use super::phases::{self, Life};
use super::stream::{Lateness, Mark, Stream, Turn};
use super::surface_stages::{Case, Shown, Stages, Usual};
use super::suspect::{Suspect, Wait};
use crate::model::Frame;
use crate::timeline::records::unsigned_ns;

#[derive(Default)]
pub struct SurfaceFrames {
    pub stream: Stream,
    usual: Usual,
    /// The present times of its last few frames, newest first.
    presents_ns: [i64; 4],
    /// Whether each of its last two frames asked for a callback, newest first.
    wanted_callbacks: [bool; 2],
}

impl SurfaceFrames {
    pub fn admit(&mut self, shown: Shown) {
        let mark = Mark::new(shown.flip, Some(&shown.surface.shown.work));
        let usual = &self.usual;
        self.stream.admit(
            mark,
            shown.flip.period_ns(),
            shown.surface.resumes,
            |beat, previous| {
                let stages = shown.stages(previous);
                beat.busy = stages.app.is_some_and(|spent| spent.is_busy());
                beat.fence_latency_ns = shown.surface.first_offer().work.fence_latency_ns();
                // Posts that were dropped make the rest look uneven, or slower than they were.
                if !shown.surface.dropped.is_empty() {
                    beat.post_interval_ns = previous
                        .post_ns
                        .map(|post_ns| shown.surface.first_offer().work.post_ns - post_ns);
                }
                if let Some(period_ns) = shown.flip.period_ns().filter(|_| beat.hold > 1) {
                    beat.forced = usual.forced(shown, &stages, beat, period_ns);
                }
            },
        );
    }

    /// `hold_up` is what delayed the flip after the compositor had committed it.
    pub fn judge(
        &mut self,
        shown: Shown,
        hold_up: Option<&Suspect>,
        setting: Option<&Setting>,
        idle_gap_ns: i64,
        frame: &mut Frame,
    ) -> Option<Lateness> {
        let turn = self.stream.next_turn(setting);
        let stages = turn.previous().map(|previous| shown.stages(previous));
        let mut lateness = None;
        if let Some(setting) = setting {
            let mut outcome = Outcome::OnTime;
            if let Some((previous, stages)) = turn.previous().zip(stages.as_ref()) {
                (outcome, lateness) = self.judge_gap(&Case {
                    shown,
                    turn: &turn,
                    previous,
                    stages,
                    hold_up,
                    setting,
                });
                if lateness.is_none() && outcome == Outcome::OnTime && turn.due.is_some() {
                    self.usual.learn(shown, previous, stages);
                }
            }
            self.stream
                .conclude(&turn, outcome, lateness.as_ref(), setting, frame);
            self.fill_deadline(shown, frame);
        } else {
            self.stream.pass(&turn, idle_gap_ns, frame);
        }
        self.fill_life(shown, &turn, stages.as_ref(), frame);
        self.wanted_callbacks = [shown.surface.shown.wants_callback, self.wanted_callbacks[0]];
        lateness
    }

    fn judge_gap(&self, case: &Case) -> (Outcome, Option<Lateness>) {
        let Case {
            shown,
            turn,
            setting,
            ..
        } = *case;
        let mut outcome = Outcome::OnTime;
        if let Some(expected_ns) = turn.overdue_since_ns() {
            let suspect = self.usual.first_late_stage(case, expected_ns);
            // An app that stops asking for callbacks has said that its animation is over.
            let signed_off = self.wanted_callbacks == [false, true]
                && suspect.wait == Wait::Producer
                && setting.promised_ns.is_none();
            let lateness;
            (outcome, lateness) = match signed_off {
                true => (Outcome::Idle, None),
                false => turn.judge_gap(suspect, Some(&shown.surface.first_offer().work), setting),
            };
            if lateness.is_some() {
                return (outcome, lateness);
            }
        }
        let in_rhythm = turn.due.is_some() && outcome == Outcome::OnTime;
        (
            outcome,
            if in_rhythm {
                None
            } else {
                self.usual.judge_alone(case)
            },
        )
    }

    fn fill_deadline(&self, shown: Shown, frame: &mut Frame) {
        let own_offset_ns = shown.commit.latch_ns - shown.flip.present_ns;
        let ready_ns = shown.surface.first_offer().work.ready_ns;
        let deadline_ns = match frame.expected_present_ns.filter(|_| frame.is_janky()) {
            Some(expected_ns) => {
                expected_ns as i64 + self.usual.latch_offset_ns.unwrap_or(own_offset_ns)
            }
            None => shown.commit.latch_ns.max(ready_ns),
        };
        (frame.deadline_ns, frame.margin_ns) =
            (Some(unsigned_ns(deadline_ns)), Some(deadline_ns - ready_ns));
    }

    fn fill_life(&mut self, shown: Shown, turn: &Turn, stages: Option<&Stages>, frame: &mut Frame) {
        let (post, present_ns) = (&shown.surface.shown, shown.flip.present_ns);
        let late = frame.is_janky() && frame.interval_ns.is_some();
        let spent = stages.and_then(|stages| stages.app);
        // A buffer that replaced others was begun when the last of them was posted.
        let replaced_ns = shown
            .surface
            .dropped
            .last()
            .filter(|_| !late)
            .map(|dropped| dropped.work.post_ns);
        let gate_ns = replaced_ns.or(stages.map(|stages| stages.gate_ns));
        let mut start_ns = phases::start_ns(
            gate_ns,
            post.work.post_ns,
            spent,
            late,
            shown.flip.period_ns().unwrap_or(0),
        );
        let woke_ns = post
            .woke_ns
            .unwrap_or(start_ns)
            .max(start_ns + spent.map_or(0, |spent| spent.runqueue_ns));
        if late
            && let Some((previous, offset_ns)) = turn.previous().zip(self.usual.gate_offset.high())
        {
            // A callback that came late is part of the frame's wake-up delay.
            start_ns = start_ns.min(previous.present_ns + offset_ns);
        }
        let latch_ns = shown.commit.latch_ns.max(post.read_ns.unwrap_or(0));
        Life {
            start_ns,
            woke_ns,
            latch_ns,
            composed_ns: shown.commit.work.ready_ns,
            present_ns,
        }
        .fill(&post.work, frame);
        frame.latch_ns = Some(unsigned_ns(latch_ns));

        let on_their_way = self
            .presents_ns
            .iter()
            .filter(|&&earlier_ns| earlier_ns > post.work.post_ns);
        frame.queue_depth = on_their_way.count() as u32;
        frame.stuffed = turn
            .previous()
            .and_then(|previous| previous.latch_ns)
            .is_some_and(|latch_ns| post.work.ready_ns < latch_ns);
        self.presents_ns.rotate_right(1);
        self.presents_ns[0] = present_ns;
    }
}

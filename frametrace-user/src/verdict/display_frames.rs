//! Judges the display frames of one display.

use super::cadence::{Outcome, Setting};
use super::latch::Latch;
use super::phases::{self, Life};
use super::recent::Recent;
use super::stream::{Lateness, Mark, Stream, Turn};
use super::suspect::{Suspect, Wait, key};
use super::thread_time::{Spent, UsualSpent};
use crate::model::{Cause, Evidence, Frame, Role};
use crate::timeline::records::{KmsCommit, Presentation, unsigned_ns};

/// What the committer's on-time frames look like.
#[derive(Default)]
struct Usual {
    committer: Option<u64>,
    /// From the commit to its present, negated: higher is later.
    post_offset: Recent,
    fence_wait: Recent,
    fence_latency: Recent,
    spent: UsualSpent,
}

#[derive(Default)]
pub struct DisplayFrames {
    pub stream: Stream,
    latch: Latch,
    usual: Usual,
    showed_surfaces: bool,
    /// Of the last frame judged, in whatever epoch.
    last_present_ns: Option<i64>,
}

/// A display frame's own verdict, before its surfaces have had their say.
pub struct DisplayVerdict {
    pub lateness: Option<Lateness>,
    /// What held the commit up once it was made, if anything did.
    pub hold_up: Option<Suspect>,
    /// The most that it can have missed.
    pub spare_vsyncs: u32,
}

impl DisplayFrames {
    pub fn admit(&mut self, flip: &Presentation) {
        let mark = Mark::new(flip, flip.commit.as_ref().map(|commit| &commit.work));
        let (latch, usual) = (&mut self.latch, &self.usual);
        self.stream
            .admit(mark, flip.period_ns(), false, |beat, previous| {
                let (Some(commit), Some(period_ns)) = (&flip.commit, flip.period_ns()) else {
                    return;
                };
                let spent =
                    Spent::between(previous.clock, commit.work.clock, previous.completed_ns);
                beat.busy = spent.is_some_and(|spent| spent.is_busy());
                beat.fence_latency_ns = commit.work.fence_latency_ns();
                let fence_wait_ns = commit.work.ready_ns - commit.work.post_ns;
                if beat.hold > 1 && fence_wait_ns > 0 {
                    latch.set_mode(period_ns, flip.blanking_ns);
                    let passed = |ready_ns| {
                        latch
                            .vsyncs_passed(ready_ns, flip.present_ns)
                            .min(beat.hold - 1)
                    };
                    let (by_post, by_fence) =
                        (passed(commit.work.post_ns), passed(commit.work.ready_ns));
                    // A producer that sleeps first, as a frame cap does, is in no hurry. A compositor
                    // sleeps first in order to start as late as it can.
                    let paused_ns = spent
                        .map_or(commit.work.post_ns - previous.completed_ns, |spent| {
                            spent.asleep_ns
                        });
                    let hurried = paused_ns < period_ns / 2
                        || fence_wait_ns >= period_ns
                        || commit.role == Role::Compositor;
                    let grown = || {
                        usual
                            .fence_wait
                            .high()
                            .is_some_and(|usual_ns| fence_wait_ns - usual_ns > period_ns / 2)
                    };
                    if (hurried && by_post == beat.hold - 1) || grown() {
                        beat.forced = by_post.saturating_sub(by_fence);
                    }
                }
            });
    }

    pub fn judge(
        &mut self,
        flip: &Presentation,
        setting: Option<&Setting>,
        idle_gap_ns: i64,
        frame: &mut Frame,
    ) -> DisplayVerdict {
        let turn = self.stream.next_turn(setting);
        let last_present_ns = self.last_present_ns.replace(flip.present_ns);
        let spare_vsyncs = if turn.beat.opens {
            // The first commit of an epoch still waits its turn behind the last of the one before.
            let hold = last_present_ns
                .zip(flip.period_ns())
                .map(|(last_ns, period_ns)| {
                    (flip.present_ns - last_ns + period_ns / 2) / period_ns
                });
            hold.and_then(|hold| u32::try_from(hold.max(1) - 1).ok())
                .unwrap_or(u32::MAX)
        } else {
            turn.beat.hold.saturating_sub(1)
        };
        let mut verdict = DisplayVerdict {
            lateness: None,
            hold_up: None,
            spare_vsyncs,
        };
        let near_surfaces = std::mem::replace(&mut self.showed_surfaces, !flip.surfaces.is_empty())
            || self.showed_surfaces;
        let spent = turn
            .previous()
            .zip(flip.commit.as_deref())
            .and_then(|(previous, commit)| {
                Spent::between(
                    previous.compositor_clock,
                    commit.main_clock,
                    previous.completed_ns,
                )
            });
        match (setting, &flip.commit) {
            (None, _) => self.stream.pass(&turn, idle_gap_ns, frame),
            (Some(setting), None) => {
                let (outcome, lateness) = turn.judge_gap(Suspect::nobody(), None, setting);
                self.stream
                    .conclude(&turn, outcome, lateness.as_ref(), setting, frame);
                verdict.lateness = lateness;
            }
            (Some(setting), Some(commit)) => {
                let case = Case {
                    flip,
                    commit,
                    turn: &turn,
                    setting,
                    spent,
                    spare_vsyncs,
                };
                self.judge_commit(&case, near_surfaces, &mut verdict, frame);
            }
        }
        if let Some(commit) = &flip.commit {
            fill_phases(flip, commit, &turn, spent, frame);
            frame.stuffed = turn
                .previous()
                .is_some_and(|previous| commit.work.post_ns < previous.completed_ns)
                && !commit.tearing;
            frame.queue_depth = frame.stuffed.into();
        }
        verdict
    }

    /// Sets the deadline and the margin from the frame's final verdict.
    pub fn fill_deadline(&self, flip: &Presentation, frame: &mut Frame) {
        let (Some(commit), Some(expected_ns)) = (&flip.commit, frame.expected_present_ns) else {
            return;
        };
        let ready_ns = ready_ns(commit);
        let deadline_ns = expected_ns as i64 - self.latch.margin_ns();
        // Whatever the model says, a frame that made its vsync met its deadline.
        let deadline_ns = if frame.is_janky() {
            deadline_ns
        } else {
            deadline_ns.max(ready_ns)
        };
        (frame.deadline_ns, frame.margin_ns) =
            (Some(unsigned_ns(deadline_ns)), Some(deadline_ns - ready_ns));
    }

    fn judge_commit(
        &mut self,
        case: &Case,
        near_surfaces: bool,
        verdict: &mut DisplayVerdict,
        frame: &mut Frame,
    ) {
        let Case {
            flip,
            commit,
            turn,
            setting,
            ..
        } = *case;
        if self.usual.committer != key(&commit.work.process) {
            self.usual = Usual {
                committer: key(&commit.work.process),
                ..Usual::default()
            };
        }
        self.latch.set_mode(setting.period_ns, flip.blanking_ns);
        if !setting.off_grid && !commit.woke_display {
            self.latch
                .learn(flip.present_ns - ready_ns(commit), case.spare_vsyncs > 0);
        }
        verdict.hold_up = self.hold_up(case);

        let (mut outcome, mut lateness) = (Outcome::OnTime, None);
        if let Some(expected_ns) = turn.overdue_since_ns() {
            let suspect = self.first_late_stage(case, expected_ns, verdict.hold_up.clone());
            let clients_decide =
                commit.role == Role::Compositor && near_surfaces && setting.promised_ns.is_none();
            (outcome, lateness) = turn.judge_gap(suspect, Some(&commit.work), setting);
            // Whether a buffer was waiting for this frame is for the surfaces to say.
            lateness.take_if(|lateness| clients_decide && lateness.suspect.wait == Wait::Producer);
        }
        if lateness.is_none() && (turn.due.is_none() || outcome != Outcome::OnTime) {
            lateness = self.judge_alone(case, verdict.hold_up.clone());
        }
        if lateness.is_none() && outcome != Outcome::Late {
            self.usual
                .fence_latency
                .push(commit.work.fence_latency_ns());
            self.usual
                .fence_wait
                .push(commit.work.ready_ns - commit.work.post_ns);
        }
        if lateness.is_none() && outcome == Outcome::OnTime && turn.due.is_some() {
            self.usual
                .post_offset
                .push(commit.work.post_ns - flip.present_ns);
            case.spent
                .into_iter()
                .for_each(|spent| self.usual.spent.push(spent));
        }
        self.stream
            .conclude(turn, outcome, lateness.as_ref(), setting, frame);
        verdict.lateness = lateness;
    }

    /// The fence or the display, if one of them cost the commit a vsync.
    fn hold_up(&self, case: &Case) -> Option<Suspect> {
        let Case {
            flip,
            commit,
            setting,
            ..
        } = *case;
        let work = &commit.work;
        let passed = |ready_ns| {
            self.latch
                .vsyncs_passed(ready_ns, flip.present_ns)
                .min(case.spare_vsyncs)
        };
        if case.spare_vsyncs == 0 || passed(work.post_ns) == 0 {
            return None;
        }
        // A display that wakes up, or is repeating a frame at a variable rate, needs a refresh.
        let grace = u32::from(commit.woke_display || setting.off_grid);
        let display_ns =
            i64::from(passed(ready_ns(commit)).saturating_sub(grace)) * setting.period_ns;
        let fence_cost_a_vsync = passed(work.post_ns) > passed(work.ready_ns);
        let fence_ns = work.ready_ns - work.post_ns - self.usual.fence_wait.median().unwrap_or(0);
        if fence_cost_a_vsync && (display_ns == 0 || fence_ns + setting.period_ns > display_ns) {
            Some(Suspect::fence(work, commit.role, fence_ns))
        } else {
            (display_ns > 0).then(|| Suspect::display(display_ns))
        }
    }

    fn first_late_stage(&self, case: &Case, expected_ns: i64, hold_up: Option<Suspect>) -> Suspect {
        let Case {
            commit,
            turn,
            setting,
            ..
        } = *case;
        let usual_offset_ns = self.usual.post_offset.median().unwrap_or(0);
        let post_excess_ns = commit.work.post_ns - expected_ns - usual_offset_ns;
        if let Some(hold_up) = hold_up.filter(|hold_up| hold_up.excess_ns >= post_excess_ns) {
            return hold_up;
        }
        let growth = case.spent.map(|spent| self.usual.spent.growth(spent));
        let since_ns = turn
            .previous()
            .and_then(|previous| previous.post_ns)
            .unwrap_or(0);
        let suspect = Suspect::thread(&commit.work, commit.role, growth, since_ns, post_excess_ns);
        // The time went inside the commit call, so the frame was not being held back.
        if commit.accepted_ns - commit.work.post_ns > post_excess_ns.max(setting.period_ns / 2) {
            return Suspect {
                wait: Wait::Pending,
                ..suspect
            };
        }
        let may_await_client =
            commit.clients_unseen && suspect.cause == Cause::Blocked && !suspect.stuck;
        if may_await_client {
            Suspect::nobody()
        } else {
            suspect
        }
    }

    /// For a frame outside any rhythm: was it shown as soon as its commit could expect?
    fn judge_alone(&self, case: &Case, hold_up: Option<Suspect>) -> Option<Lateness> {
        let Case {
            flip,
            commit,
            turn,
            setting,
            ..
        } = *case;
        let suspect = hold_up?;
        // Some GPU work is normal, and where the next frames keep their rate with more, so is that.
        let usual_ns = self
            .usual
            .fence_latency
            .high()
            .unwrap_or(0)
            .max(turn.pipelined_latency_ns);
        let head_start_ns =
            commit.work.fence_latency_ns() - (commit.work.ready_ns - commit.work.post_ns);
        let allowance_ns = (usual_ns + usual_ns / 2 - head_start_ns).max(setting.period_ns / 4);
        let expected_ready_ns = match suspect.cause {
            Cause::Display => flip.present_ns - self.latch.margin_ns() - suspect.excess_ns,
            _ => {
                commit.work.post_ns
                    + allowance_ns
                    + if setting.off_grid {
                        setting.period_ns
                    } else {
                        0
                    }
            }
        };
        let missed = self
            .latch
            .vsyncs_passed(expected_ready_ns, flip.present_ns)
            .min(case.spare_vsyncs);
        let late = suspect.cause == Cause::Display || commit.work.ready_ns > expected_ready_ns;
        let expected_ns = flip.present_ns - i64::from(missed) * setting.period_ns;
        (late && missed > 0).then_some(Lateness {
            missed,
            expected_ns,
            suspect,
            evidence: Evidence::Measured,
        })
    }
}

/// One commit up for judgement.
#[derive(Clone, Copy)]
struct Case<'a> {
    flip: &'a Presentation,
    commit: &'a KmsCommit,
    turn: &'a Turn,
    setting: &'a Setting,
    spent: Option<Spent>,
    spare_vsyncs: u32,
}

/// When nothing but the display stood between the commit and the screen.
fn ready_ns(commit: &KmsCommit) -> i64 {
    commit.work.ready_ns.max(commit.accepted_ns)
}

fn fill_phases(
    flip: &Presentation,
    commit: &KmsCommit,
    turn: &Turn,
    spent: Option<Spent>,
    frame: &mut Frame,
) {
    let (work, present_ns) = (&commit.work, flip.present_ns);
    let late = frame.is_janky() && frame.interval_ns.is_some();
    let gate_ns = turn.previous().map(|previous| previous.completed_ns);
    let start_ns = phases::start_ns(
        gate_ns,
        work.post_ns,
        spent,
        late,
        flip.period_ns().unwrap_or(0),
    );
    if commit.role == Role::Compositor {
        let start_ns = if late { start_ns } else { commit.latch_ns };
        Life {
            start_ns,
            woke_ns: start_ns,
            latch_ns: start_ns,
            composed_ns: work.ready_ns,
            present_ns,
        }
        .fill_composed(frame);
    } else {
        let woke_ns = start_ns + spent.map_or(0, |spent| spent.runqueue_ns);
        Life {
            start_ns,
            woke_ns,
            latch_ns: work.ready_ns,
            composed_ns: work.ready_ns,
            present_ns,
        }
        .fill(work, frame);
    }
}

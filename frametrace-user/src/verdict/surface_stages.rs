//! The blame tree of a surface frame: which of its stages took longer than it usually does.

use super::cadence::{Beat, Setting};
use super::recent::Recent;
use super::stream::{Lateness, Mark, Turn};
use super::suspect::{Suspect, Wait};
use super::thread_time::{Spent, UsualSpent};
use crate::model::{Cause, Evidence, Role};
use crate::timeline::records::{KmsCommit, Presentation, SurfaceFrame};

/// One surface frame, with the flip that showed it.
#[derive(Clone, Copy)]
pub struct Shown<'a> {
    pub flip: &'a Presentation,
    pub commit: &'a KmsCommit,
    pub surface: &'a SurfaceFrame,
}

/// The stages of a frame since the one before.
pub struct Stages {
    /// When the app could begin.
    pub gate_ns: i64,
    fence_wait_ns: i64,
    unread_ns: i64,
    latch_wait_ns: i64,
    /// From the end of composition until KMS accepted the commit.
    queued_ns: i64,
    pub app: Option<Spent>,
    compositor: Option<Spent>,
    /// The threads that a queued frame may wait for.
    queue_threads: [Option<Spent>; 2],
}

impl Shown<'_> {
    pub fn stages(&self, previous: &Mark) -> Stages {
        let offer = self.surface.first_offer();
        let gate_ns = offer
            .gate_ns
            .or(previous.post_ns)
            .unwrap_or(offer.work.post_ns);
        // Waiting behind a flip that was itself late is not a second fault.
        let queued_ns = self.commit.accepted_ns - self.handed_on_ns();
        let free_ns = previous.present_ns - self.flip.period_ns().unwrap_or(0) / 2 - queued_ns;
        Stages {
            gate_ns,
            fence_wait_ns: offer.work.ready_ns - offer.work.post_ns,
            unread_ns: offer
                .read_ns
                .map_or(0, |read_ns| read_ns - offer.work.post_ns),
            latch_wait_ns: (self.handed_on_ns() - offer.work.ready_ns.max(free_ns)).max(0),
            queued_ns,
            app: Spent::between(previous.clock, offer.work.clock, gate_ns),
            compositor: Spent::between(previous.compositor_clock, self.commit.main_clock, 0),
            queue_threads: [
                Spent::between(previous.queue_clocks[0], self.commit.work.clock, 0),
                Spent::between(
                    previous.queue_clocks[1],
                    self.commit.main_clocks_around[1].or(self.commit.main_clocks_around[0]),
                    0,
                ),
            ],
        }
    }

    /// When the composing thread was rid of the frame, to another thread or to KMS.
    fn handed_on_ns(&self) -> i64 {
        if self.commit.composed_ns < self.commit.work.post_ns {
            self.commit.composed_ns
        } else {
            self.commit.accepted_ns
        }
    }

    /// Whether the compositor was still at work on this frame when the vsync before went by.
    fn composition_overran(&self, period_ns: i64) -> bool {
        let passed_ns = self.flip.present_ns - period_ns;
        let work = &self.commit.work;
        let done_ns = if work.fence.is_some() {
            work.ready_ns
        } else {
            self.handed_on_ns()
        };
        self.commit.latch_ns < passed_ns - period_ns / 8 && done_ns > passed_ns - period_ns / 8
    }
}

/// What the surface's on-time frames look like. An offset is a time less the frame's present time,
/// so that higher is later.
#[derive(Default)]
pub struct Usual {
    /// Less the present time of the frame before.
    pub gate_offset: Recent,
    post_offset: Recent,
    submit_offset: Recent,
    fence_wait: Recent,
    unread: Recent,
    /// From a buffer being ready to the end of composition.
    latch_wait: Recent,
    queued: Recent,
    app: UsualSpent,
    compositor: UsualSpent,
    queue_threads: [UsualSpent; 2],
    /// The surface's latch point, as of its last on-time frame.
    pub latch_offset_ns: Option<i64>,
}

/// One surface frame up for judgement.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub shown: Shown<'a>,
    pub turn: &'a Turn,
    pub previous: &'a Mark,
    pub stages: &'a Stages,
    pub hold_up: Option<&'a Suspect>,
    pub setting: &'a Setting,
}

impl Usual {
    pub fn learn(&mut self, shown: Shown, previous: &Mark, stages: &Stages) {
        let (offer, present_ns) = (shown.surface.first_offer(), shown.flip.present_ns);
        offer
            .gate_ns
            .into_iter()
            .for_each(|gate_ns| self.gate_offset.push(gate_ns - previous.present_ns));
        self.post_offset.push(offer.work.post_ns - present_ns);
        self.submit_offset
            .push(shown.commit.accepted_ns - present_ns);
        self.fence_wait.push(stages.fence_wait_ns);
        self.unread.push(stages.unread_ns);
        self.latch_wait.push(stages.latch_wait_ns);
        self.queued.push(stages.queued_ns);
        for (usual, spent) in self
            .queue_threads
            .iter_mut()
            .zip(stages.queue_threads)
            .filter(|_| stages.queued_ns > 0)
        {
            spent.into_iter().for_each(|spent| usual.push(spent));
        }
        stages
            .app
            .into_iter()
            .for_each(|spent| self.app.push(spent));
        stages
            .compositor
            .into_iter()
            .for_each(|spent| self.compositor.push(spent));
        self.latch_offset_ns = Some(shown.commit.latch_ns - present_ns);
    }

    /// The refreshes of a long hold that the app did not choose.
    pub fn forced(&self, shown: Shown, stages: &Stages, beat: &Beat, period_ns: i64) -> u32 {
        let own_ns = shown.surface.first_offer().work.post_ns - stages.gate_ns;
        let paused_ns = stages.app.map_or(own_ns, |spent| spent.asleep_ns);
        let held_by_fence =
            paused_ns < period_ns / 2 && own_ns < period_ns && stages.fence_wait_ns > period_ns / 4;
        let held_by_compositor = own_ns < period_ns / 2
            && (stages.unread_ns > period_ns || shown.composition_overran(period_ns));
        if held_by_fence || held_by_compositor {
            return beat.hold - 1;
        }
        let growth_ns = self
            .fence_wait
            .high()
            .map_or(0, |usual_ns| stages.fence_wait_ns - usual_ns);
        u32::try_from((growth_ns + period_ns / 2) / period_ns).unwrap_or(0)
    }

    /// Of the stages that ran over, the one that did so by most. Waiting for a late stage is nobody's
    /// fault: an app is late only by as much as it added to its callback's lateness.
    pub fn first_late_stage(&self, case: &Case, expected_ns: i64) -> Suspect {
        let Case {
            shown,
            previous,
            stages,
            setting,
            ..
        } = *case;
        let (offer, period_ns) = (shown.surface.first_offer(), setting.period_ns);
        let gate_late_ns = offer
            .gate_ns
            .zip(self.gate_offset.high())
            .map_or(0, |(gate_ns, usual_ns)| {
                (gate_ns - previous.present_ns - usual_ns).max(0)
            });
        let app_ns = match self.post_offset.high() {
            Some(usual_ns) => offer.work.post_ns - expected_ns - usual_ns - gate_late_ns,
            None => offer.work.post_ns - stages.gate_ns - period_ns / 2,
        };
        let fence_ns = stages.fence_wait_ns - self.fence_wait.median().unwrap_or(0);
        // A buffer as punctual as those that made it leaves all the delay to the compositor, if it was
        // there before the usual latch point, or the compositor then strayed from its routine.
        let punctual = (app_ns + gate_late_ns).max(0) + fence_ns.max(0) < period_ns / 16;
        let overrun_ns = self
            .latch_offset_ns
            .map(|offset_ns| offer.work.ready_ns - expected_ns - offset_ns);
        let submit_offset_ns = shown.commit.accepted_ns - shown.flip.present_ns;
        let strayed = self
            .submit_offset
            .median()
            .is_none_or(|usual_ns| (submit_offset_ns - usual_ns).abs() > period_ns / 8)
            && stages.latch_wait_ns > self.latch_wait.high().unwrap_or(0) + period_ns / 4;
        let in_time = punctual
            && (strayed || overrun_ns.is_some_and(|overrun_ns| overrun_ns < -period_ns / 8));
        // However slightly, an app that crosses the latch point unprovoked is late.
        let app_ns = if in_time || gate_late_ns > period_ns / 16 {
            app_ns
        } else {
            app_ns.max(fence_ns.min(period_ns / 16) + 1).max(1)
        };
        let commit_late_ns = shown.commit.accepted_ns
            - expected_ns
            - self.submit_offset.median().unwrap_or(-period_ns / 2);
        let held_ns = self.compositor_wait_ns(stages, period_ns).max(if in_time {
            commit_late_ns
        } else {
            0
        });

        let growth = stages.app.map(|spent| self.app.growth(spent));
        let app = Suspect::thread(
            &offer.work,
            Role::App,
            growth,
            previous.post_ns.unwrap_or(0),
            app_ns,
        );
        let fence = offer
            .work
            .fence
            .is_some()
            .then(|| Suspect::fence(&offer.work, Role::App, fence_ns));
        let compositor = self.compositor_suspect(case, gate_late_ns, held_ns);
        // An app's fence that the compositor passed on to KMS is already counted.
        let suspects = [case.hold_up.cloned(), Some(compositor), fence, Some(app)];
        let worst = suspects
            .into_iter()
            .flatten()
            .max_by_key(|suspect| suspect.excess_ns);
        worst
            .filter(|suspect| suspect.excess_ns > 0)
            .unwrap_or_else(Suspect::nobody)
    }

    /// How much longer than it should the compositor left a buffer unread or unused. A buffer that
    /// just misses one repaint waits a whole period for the next.
    fn compositor_wait_ns(&self, stages: &Stages, period_ns: i64) -> i64 {
        let unread_ns = stages.unread_ns - self.unread.high().unwrap_or(0) - period_ns / 4;
        let unused_ns =
            stages.latch_wait_ns - self.latch_wait.high().unwrap_or(0).max(period_ns * 11 / 10);
        unread_ns.max(unused_ns).max(0) + self.queue_excess_ns(stages, period_ns)
    }

    /// How much longer than usual a composed frame waited to be committed.
    fn queue_excess_ns(&self, stages: &Stages, period_ns: i64) -> i64 {
        (stages.queued_ns - self.queued.high().unwrap_or(2 * period_ns) - period_ns / 4).max(0)
    }

    fn compositor_suspect(&self, case: &Case, gate_late_ns: i64, held_ns: i64) -> Suspect {
        let Case {
            shown,
            previous,
            stages,
            setting,
            ..
        } = *case;
        let excess_ns = gate_late_ns + held_ns;
        // A compositor sleeps most of the time, so its sleep counts only where nothing else can
        // account for the delay.
        let growth = if self.queue_excess_ns(stages, setting.period_ns) * 2 > excess_ns {
            let threads = self.queue_threads.iter().zip(stages.queue_threads);
            threads
                .filter_map(|(usual, spent)| Some(usual.growth(spent?)))
                .max_by_key(Spent::busy_ns)
        } else {
            stages.compositor.map(|spent| self.compositor.growth(spent))
        };
        let growth = growth.map(|growth| {
            let overran = shown.composition_overran(setting.period_ns);
            let unexplained_ns = excess_ns
                - growth.busy_ns().max(0)
                - if overran {
                    setting.period_ns
                } else {
                    setting.period_ns / 4
                };
            let trivial = growth.busy_ns() < setting.period_ns / 8 && !overran;
            Spent {
                asleep_ns: if trivial { i64::MAX } else { unexplained_ns },
                ..growth
            }
        });
        let since_ns = previous.latch_ns.unwrap_or(0);
        let suspect = Suspect::thread(
            &shown.commit.work,
            Role::Compositor,
            growth,
            since_ns,
            excess_ns,
        );
        let unwilling = suspect.stuck
            || matches!(suspect.cause, Cause::Cpu | Cause::Starved)
            || stages.unread_ns > setting.period_ns;
        let wait = match (unwilling, held_ns > gate_late_ns) {
            (false, buffer) => Wait::PerhapsThrottled { buffer },
            (true, true) => Wait::Pending,
            (true, false) => Wait::Callback,
        };
        Suspect { wait, ..suspect }
    }

    /// For a frame outside any rhythm: did it wait whole refreshes longer than such frames do?
    pub fn judge_alone(&self, case: &Case) -> Option<Lateness> {
        let Case {
            shown,
            turn,
            stages,
            setting,
            ..
        } = *case;
        let period_ns = setting.period_ns;
        let fence_ns = stages.fence_wait_ns
            - self
                .fence_wait
                .high()
                .unwrap_or(period_ns / 4)
                .max(turn.pipelined_latency_ns);
        let fence = Suspect::fence(&shown.surface.first_offer().work, Role::App, fence_ns);
        // A compositor at rest may take a refresh to find its rhythm again.
        let held_ns = self.compositor_wait_ns(stages, period_ns) - period_ns / 2;
        let compositor = (held_ns >= period_ns).then(|| self.compositor_suspect(case, 0, held_ns));
        let suspects = [case.hold_up.cloned(), compositor, Some(fence)];
        let pending = suspects
            .into_iter()
            .flatten()
            .filter(|suspect| suspect.wait == Wait::Pending);
        let suspect = pending.max_by_key(|suspect| suspect.excess_ns)?;
        let missed = u32::try_from(suspect.excess_ns / period_ns)
            .ok()?
            .min(turn.beat.hold.saturating_sub(1));
        let expected_ns = shown.flip.present_ns - i64::from(missed) * period_ns;
        (missed > 0).then_some(Lateness {
            missed,
            expected_ns,
            suspect,
            evidence: Evidence::Measured,
        })
    }
}

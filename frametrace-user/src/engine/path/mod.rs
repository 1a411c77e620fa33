//! The spans that tile the time from one frame to the next: whose each was, which grew, and what its
//! threads did meanwhile. It judges nothing.

pub mod clocks;
pub mod delay;
pub mod forced;
pub mod history;
mod latch;
mod life;
pub mod span;
pub mod threads;
mod usual;
mod waking;

use self::clocks::Spent;
use self::span::{Owner, Scanout, Span, Step};
use super::facts::footprint::{Footprint, Hand};
use super::facts::records::{KmsCommit, Post, Presentation, SurfaceFrame, ThreadClock, Work, key};
use super::tuning::{FULL_RATE_NS, PROMPT_START_NS, REPAINT_JITTER, REPAINT_LEAD};
use crate::model::Role;

/// One display frame or, with a `surface`, one surface frame.
#[derive(Clone, Copy)]
pub struct Path<'a> {
    pub flip: &'a Presentation,
    pub commit: &'a KmsCommit,
    pub surface: Option<&'a SurfaceFrame>,
    pub previous: Option<&'a Footprint>,
}

impl<'a> Path<'a> {
    pub fn offer(&self) -> Option<&'a Post> {
        self.surface.map(SurfaceFrame::first_offer)
    }

    pub fn carrier(&self) -> Option<&'a Post> {
        self.surface?.carrier.as_deref()
    }

    /// How long the compositor waited for its own GPU work before it committed.
    pub fn rendering_ns(&self) -> i64 {
        let rendering = self.commit.rendering.as_ref();
        rendering.map_or(0, |work| work.ready_ns - work.post_ns)
    }

    /// The producer's part.
    pub fn work(&self) -> &'a Work {
        self.offer().map_or(&self.commit.work, |offer| &offer.work)
    }

    pub fn role(&self) -> Role {
        self.surface.map_or(self.commit.role, |_| Role::App)
    }

    /// The thread whose lateness is the producer's.
    pub fn producer(&self) -> Hand {
        self.surface.map_or(Hand::Composer, |_| Hand::Poster)
    }

    pub fn period_ns(&self) -> i64 {
        self.flip.period_ns().unwrap_or(FULL_RATE_NS)
    }

    /// Each step begins where the one before it ends, and the first at the present before.
    pub fn span(&self, step: Step) -> Span {
        let before = match step {
            Step::Cue => None,
            Step::Draw => Some(Step::Cue),
            Step::AppFence => Some(Step::Draw),
            Step::Pickup => Some(Step::AppFence),
            Step::Submit => Some(Step::Pickup),
            Step::CommitFence => Some(Step::Submit),
            Step::Handover => Some(Step::CommitFence),
            Step::Scanout => Some(Step::Handover),
        };
        let to_ns = self.end_ns(step);
        let origin_ns = || self.previous.map_or(to_ns, |previous| previous.present_ns);
        let from_ns = before.map_or_else(origin_ns, |before| self.end_ns(before));
        Span { from_ns, to_ns }
    }

    pub fn owner(&self, step: Step) -> Owner {
        let commit = self.commit;
        let committer_role = self.surface.map_or(commit.role, |_| Role::Compositor);
        match step {
            Step::Draw => Owner::thread(self.work(), self.role()),
            Step::AppFence => Owner::gpu(self.work(), self.role()),
            Step::Cue | Step::Pickup | Step::Submit | Step::Handover => {
                Owner::thread(&commit.work, committer_role)
            }
            Step::CommitFence => Owner::gpu(&commit.work, committer_role),
            Step::Scanout => Owner::Display(Some(Scanout {
                programming: None,
                started_ns: commit.started_ns,
                ends_self_refresh: commit.ends_self_refresh,
            })),
        }
    }

    pub fn end_ns(&self, step: Step) -> i64 {
        let (commit, work) = (self.commit, self.work());
        match (step, self.offer()) {
            (Step::Cue, Some(offer)) => {
                let previous_post_ns = self.previous.and_then(|previous| previous.post_ns);
                offer.gate_ns.or(previous_post_ns).unwrap_or(work.post_ns)
            }
            (Step::Cue, None) => self.previous.map_or(work.post_ns, |it| it.completed_ns),
            (Step::Draw, _) | (Step::AppFence | Step::Pickup, None) => work.post_ns,
            (Step::AppFence, Some(_)) => work.ready_ns,
            (Step::Pickup, Some(_)) if commit.composed_ns < commit.work.post_ns => {
                commit.composed_ns
            }
            (Step::Pickup | Step::Submit, _) => commit.accepted_ns,
            (Step::CommitFence, _) => commit.work.ready_ns.max(commit.accepted_ns),
            (Step::Handover, _) => {
                let ready_ns = self.end_ns(Step::CommitFence);
                self.starved_start_ns(ready_ns).unwrap_or(ready_ns)
            }
            (Step::Scanout, _) => self.flip.vsync_ns(),
        }
    }

    /// When the kernel's worker began, if the committer's wait for a CPU accounts for its delay.
    fn starved_start_ns(&self, ready_ns: i64) -> Option<i64> {
        let started_ns = self
            .commit
            .started_ns
            .filter(|it| it - ready_ns >= PROMPT_START_NS)?;
        let spent = Spent::between(self.commit.work.clock, self.commit.next_clock, 0)?;
        let delay_ns = started_ns - ready_ns;
        (spent.runqueue_ns >= delay_ns - delay_ns / 4).then_some(started_ns)
    }

    /// The part of `Scanout` that the kernel's worker and the driver took, if the driver says.
    pub fn programming(&self) -> Option<Span> {
        // A commit waits for the flip before it, through no fault of theirs.
        let free_ns = self.previous.map_or(0, |previous| previous.completed_ns);
        Some(Span {
            from_ns: self.end_ns(Step::Handover).max(free_ns),
            to_ns: self.commit.programmed_ns.or(self.commit.started_ns)?,
        })
    }

    /// From the post until the compositor read it, less its wait in an X server that had read it.
    pub fn unread_ns(&self) -> i64 {
        let read_ns = self.offer().and_then(|offer| offer.read_ns);
        let server = self.offer().and_then(|offer| offer.server.as_ref());
        let kept_ns = server.map_or(0, |leg| leg.work.post_ns - leg.read_ns);
        read_ns.map_or(0, |read_ns| read_ns - self.work().post_ns - kept_ns)
    }

    /// The part of `Pickup` in which the display had room for another frame. Waiting behind a flip
    /// that was itself late is not a second fault.
    pub fn unused_ns(&self) -> i64 {
        let pickup = self.span(Step::Pickup);
        let lead_ns = REPAINT_LEAD.ns(self.period_ns()) + self.span(Step::Submit).duration_ns();
        let free_ns = self
            .previous
            .map_or(0, |previous| previous.present_ns - lead_ns);
        (pickup.to_ns - pickup.from_ns.max(free_ns)).max(0)
    }

    /// Whether the compositor was still at work on this frame when the vsync before went by.
    pub fn composition_overran(&self) -> bool {
        let period_ns = self.period_ns();
        let passed_ns = self.flip.present_ns - period_ns - REPAINT_JITTER.ns(period_ns);
        let work = &self.commit.work;
        let done_ns = work
            .fence
            .as_ref()
            .map_or(self.end_ns(Step::Pickup), |_| work.ready_ns);
        let rendering = self.commit.rendering.as_ref();
        let done_ns = rendering.map_or(done_ns, |work| work.ready_ns);
        let spans_it = |from_ns, to_ns| from_ns < passed_ns && to_ns > passed_ns;
        spans_it(self.commit.latch_ns, done_ns)
            || self
                .copying()
                .is_some_and(|it| spans_it(it.from_ns, it.to_ns))
    }

    /// An X server that drives the display composes as it reads. This is that work, had it not slept.
    fn copying(&self) -> Option<Span> {
        let offer = self.offer()?;
        let leg = offer.server.as_deref()?;
        let busy_ns = self.spent(Hand::Composer)?.busy_ns();
        (key(&leg.work.process) == key(&self.commit.work.process)).then_some(Span {
            from_ns: offer.work.ready_ns.max(leg.read_ns - busy_ns),
            to_ns: leg.read_ns,
        })
    }

    #[inline(always)]
    pub fn clock(&self, hand: Hand) -> Option<ThreadClock> {
        let [before, after] = self.commit.main_clocks_around;
        match hand {
            Hand::Poster => self.work().clock,
            Hand::Composer => self.commit.main_clock,
            Hand::Committer => self.commit.work.clock,
            Hand::Server => after.or(before),
            Hand::Carrier => self.carrier()?.work.clock,
        }
    }

    /// What a thread's clocks say of the time since the frame before.
    #[inline(always)]
    pub fn spent(&self, hand: Hand) -> Option<Spent> {
        let cue_ns = match (hand, self.surface) {
            (Hand::Poster, _) | (_, None) => self.end_ns(Step::Cue),
            _ => 0,
        };
        Spent::between(
            self.previous?.clocks[hand as usize],
            self.clock(hand),
            cue_ns,
        )
    }
}

//! How much longer than usual each step took. Waiting for a late step is nobody's fault.

use super::Inquiry;
use crate::engine::facts::footprint::Hand;
use crate::engine::path::span::{Span, Step};
use crate::engine::tuning::{
    HARMLESS_OVERRUN, INSTANT, NEAREST_VSYNC, QUEUE_DEPTH, REPAINT_JITTER, REPAINT_LEAD,
    REPAINT_WAIT, USUAL_DRAW,
};

#[derive(Default)]
pub struct Growth {
    pub cue_ns: i64,
    pub draw_ns: i64,
    pub app_fence_ns: i64,
    pub pickup_ns: i64,
    /// The compositor's `Submit`, for a surface frame.
    pub queue_ns: i64,
    /// The producer's `Submit`, for a display frame.
    pub call_ns: i64,
    /// The producer answers for the delay even if nothing grew.
    pub falls_to_producer: bool,
}

impl Growth {
    pub fn producer_ns(&self) -> i64 {
        self.draw_ns + self.call_ns
    }

    pub fn compositor_ns(&self) -> i64 {
        self.cue_ns + self.pickup_ns + self.queue_ns
    }
}

pub fn measure(inquiry: &Inquiry, expected_ns: i64) -> Growth {
    let (path, usual, period_ns) = (inquiry.path, inquiry.usual, inquiry.path.period_ns());
    let post_ns = path.work().post_ns;
    if path.surface.is_none() {
        let call_ns = path.span(Step::Submit).duration_ns() - usual.submit.high().unwrap_or(0);
        let draw_ns = post_ns - expected_ns - usual.post_offset.median().unwrap_or(0);
        return Growth {
            draw_ns: draw_ns.max(0),
            call_ns: call_ns.max(0),
            // Nobody comes before a committer.
            falls_to_producer: true,
            ..Growth::default()
        };
    }
    let mut growth = of_compositor(inquiry);
    // A late cue costs nothing to an app that kept its pace, as one on its own timer does.
    let slip_ns = path.previous.and_then(|previous| {
        Some(post_ns - previous.post_ns? - (expected_ns - previous.present_ns))
    });
    growth.cue_ns = late_cue_ns(inquiry).min(slip_ns.map_or(i64::MAX, |slip_ns| slip_ns.max(0)));
    growth.draw_ns = match usual.post_offset.high() {
        Some(usual_ns) => post_ns - expected_ns - usual_ns - growth.cue_ns,
        None => path.span(Step::Draw).duration_ns() - USUAL_DRAW.ns(period_ns),
    };
    let fence_ns = path.span(Step::AppFence).duration_ns() - usual.fence_wait.median().unwrap_or(0);
    growth.app_fence_ns = if path.work().fence.is_some() {
        fence_ns
    } else {
        0
    };

    let instant_ns = INSTANT.ns(period_ns);
    let is_punctual = (growth.draw_ns + growth.cue_ns).max(0) + fence_ns.max(0) < instant_ns;
    if is_punctual && could_have_made_it(inquiry, expected_ns) {
        let usual_ns = usual
            .accept_offset
            .median()
            .unwrap_or(-REPAINT_LEAD.ns(period_ns));
        let late_ns = path.commit.accepted_ns - expected_ns - usual_ns;
        growth.pickup_ns = growth.pickup_ns.max(late_ns - growth.queue_ns);
    } else if growth.cue_ns <= instant_ns {
        // However slightly, an app that crosses the latch point unprovoked is late. A cue or a fence
        // that took an instant longer is part of that, and no fault of the compositor or the GPU.
        growth.draw_ns += std::mem::take(&mut growth.cue_ns);
        growth.draw_ns = growth.draw_ns.max(fence_ns.clamp(0, instant_ns));
        growth.falls_to_producer = true;
    }
    growth
}

/// The steps after the post, for which no rhythm is needed.
pub fn of_compositor(inquiry: &Inquiry) -> Growth {
    let (path, usual, period_ns) = (inquiry.path, inquiry.usual, inquiry.path.period_ns());
    let unread_ns =
        path.unread_ns() - usual.unread.high().unwrap_or(0) - HARMLESS_OVERRUN.ns(period_ns);
    let unused_ns = path.unused_ns()
        - usual
            .unused
            .high()
            .unwrap_or(0)
            .max(REPAINT_WAIT.ns(period_ns));
    let usual_queue_ns = usual.submit.high().unwrap_or(QUEUE_DEPTH.ns(period_ns));
    let queue_ns =
        path.span(Step::Submit).duration_ns() - usual_queue_ns - HARMLESS_OVERRUN.ns(period_ns);
    Growth {
        pickup_ns: unread_ns.max(unused_ns).max(0),
        queue_ns: queue_ns.max(0),
        ..Growth::default()
    }
}

/// The compositor answers only for a request that it left unanswered: the first since the post
/// before, or a later one that came with no buffer.
fn late_cue_ns(inquiry: &Inquiry) -> i64 {
    let Some(offer) = inquiry.path.offer() else {
        return 0;
    };
    let usual_ns = offer.gate_ns.and(inquiry.usual.cue.high());
    let cue = inquiry.path.span(Step::Cue);
    // An answer that takes only the compositor's usual work looks late, if that frame was posted
    // closer to its present than others.
    let asked_ns = inquiry.path.previous.and_then(|previous| previous.post_ns);
    let work_ns = inquiry.usual.spent(Hand::Composer).cpu_ns;
    let soonest_ns = asked_ns.map_or(i64::MIN, |asked_ns| asked_ns + work_ns);
    let first_ns = usual_ns.map_or(0, |usual_ns| {
        cue.to_ns - (cue.from_ns + usual_ns).max(soonest_ns)
    });
    let is_overdue = offer.later_request_ns > QUEUE_DEPTH.ns(inquiry.path.period_ns());
    first_ns.max(0)
        + if is_overdue {
            offer.later_request_ns - inquiry.path.period_ns()
        } else {
            0
        }
}

/// Whether the buffer was there before the usual latch point, or the compositor then strayed from
/// its routine.
fn could_have_made_it(inquiry: &Inquiry, expected_ns: i64) -> bool {
    let (path, usual, period_ns) = (inquiry.path, inquiry.usual, inquiry.path.period_ns());
    // A compositor may begin a refresh earlier after a slow frame. That is no lateness of its own.
    let was_made_without_it = |made: Span| {
        (made.to_ns - expected_ns).abs() < NEAREST_VSYNC.ns(period_ns)
            && made.from_ns < path.work().ready_ns
    };
    if inquiry.flip_before.is_some_and(was_made_without_it) {
        return false;
    }
    let jitter_ns = REPAINT_JITTER.ns(period_ns);
    let latch_ns = usual
        .latch_offset_ns
        .map(|offset_ns| expected_ns + offset_ns);
    let offset_ns = path.commit.accepted_ns - path.flip.present_ns;
    let is_off_beat = usual
        .accept_offset
        .median()
        .is_none_or(|usual_ns| (offset_ns - usual_ns).abs() > jitter_ns);
    latch_ns.is_some_and(|latch_ns| path.work().ready_ns < latch_ns - jitter_ns)
        || (is_off_beat
            && path.unused_ns() > usual.unused.high().unwrap_or(0) + HARMLESS_OVERRUN.ns(period_ns))
}

//! How much longer than usual each step took. Waiting for a late step is nobody's fault.

use super::Case;
use crate::engine::path::{Segment, Step};
use crate::engine::tuning::{DECISIVE, INSTANT, QUEUE_DEPTH, REPAINT_JITTER, REPAINT_WAIT, SLACK};

#[derive(Default)]
pub struct Overruns {
    pub cue_ns: i64,
    pub draw_ns: i64,
    pub app_fence_ns: i64,
    pub pickup_ns: i64,
    /// The compositor's `Submit`, for a surface frame.
    pub queue_ns: i64,
    /// The producer's `Submit`, for a display frame.
    pub call_ns: i64,
}

impl Overruns {
    pub fn producer_ns(&self) -> i64 {
        self.draw_ns + self.call_ns
    }

    pub fn compositor_ns(&self) -> i64 {
        self.cue_ns + self.pickup_ns + self.queue_ns
    }
}

pub fn measure(case: &Case, expected_ns: i64) -> Overruns {
    let Case {
        path,
        usual,
        period_ns,
        ..
    } = *case;
    let post_ns = path.work().post_ns;
    if path.surface.is_none() {
        let call_ns = path.segment(Step::Submit).duration_ns() - usual.submit.high().unwrap_or(0);
        let draw_ns = post_ns - expected_ns - usual.post_offset.median().unwrap_or(0);
        return Overruns {
            // With nobody before it, a committer answers for all that no later step accounts for.
            draw_ns: draw_ns.max(1),
            call_ns: call_ns.max(0),
            ..Overruns::default()
        };
    }
    let mut overruns = of_compositor(case);
    // A late cue costs nothing to an app that kept its pace, as one on its own timer does.
    let slip_ns = path.previous.and_then(|previous| {
        Some(post_ns - previous.post_ns? - (expected_ns - previous.present_ns))
    });
    overruns.cue_ns = late_cue_ns(case).min(slip_ns.map_or(i64::MAX, |slip_ns| slip_ns.max(0)));
    overruns.draw_ns = match usual.post_offset.high() {
        Some(usual_ns) => post_ns - expected_ns - usual_ns - overruns.cue_ns,
        None => path.segment(Step::Draw).duration_ns() - DECISIVE.ns(period_ns),
    };
    let fence_ns =
        path.segment(Step::AppFence).duration_ns() - usual.fence_wait.median().unwrap_or(0);
    overruns.app_fence_ns = if path.work().fence.is_some() {
        fence_ns
    } else {
        0
    };

    let instant_ns = INSTANT.ns(period_ns);
    let is_punctual = (overruns.draw_ns + overruns.cue_ns).max(0) + fence_ns.max(0) < instant_ns;
    if is_punctual && could_have_made_it(case, expected_ns) {
        let usual_ns = usual
            .accept_offset
            .median()
            .unwrap_or(-DECISIVE.ns(period_ns));
        let late_ns = path.commit.accepted_ns - expected_ns - usual_ns;
        overruns.pickup_ns = overruns.pickup_ns.max(late_ns - overruns.queue_ns);
    } else if overruns.cue_ns <= instant_ns {
        // However slightly, an app that crosses the latch point unprovoked is late.
        overruns.draw_ns = overruns.draw_ns.max(fence_ns.clamp(0, instant_ns) + 1);
    }
    overruns
}

/// The steps after the post, for which no rhythm is needed.
pub fn of_compositor(case: &Case) -> Overruns {
    let Case {
        path,
        usual,
        period_ns,
        ..
    } = *case;
    let unread_ns = path.unread_ns() - usual.unread.high().unwrap_or(0) - SLACK.ns(period_ns);
    let unused_ns = path.unused_ns()
        - usual
            .unused
            .high()
            .unwrap_or(0)
            .max(REPAINT_WAIT.ns(period_ns));
    let usual_queue_ns = usual.submit.high().unwrap_or(QUEUE_DEPTH.ns(period_ns));
    let queue_ns = path.segment(Step::Submit).duration_ns() - usual_queue_ns - SLACK.ns(period_ns);
    Overruns {
        pickup_ns: unread_ns.max(unused_ns).max(0),
        queue_ns: queue_ns.max(0),
        ..Overruns::default()
    }
}

/// The compositor answers only for a request that it left unanswered: the first since the post
/// before, or a later one that came with no buffer.
fn late_cue_ns(case: &Case) -> i64 {
    let Some(offer) = case.path.offer() else {
        return 0;
    };
    let usual_ns = offer.gate_ns.and(case.usual.cue.high());
    let cue = case.path.segment(Step::Cue);
    // An answer that comes at once only looks late, if that frame was shown sooner than others.
    let asked_ns = case.path.previous.and_then(|previous| previous.post_ns);
    let first_ns = usual_ns.map_or(0, |usual_ns| {
        cue.to_ns - (cue.from_ns + usual_ns).max(asked_ns.unwrap_or(i64::MIN))
    });
    let is_overdue = offer.later_request_ns > QUEUE_DEPTH.ns(case.period_ns);
    first_ns.max(0)
        + if is_overdue {
            offer.later_request_ns - case.period_ns
        } else {
            0
        }
}

/// Whether the buffer was there before the usual latch point, or the compositor then strayed from
/// its routine.
fn could_have_made_it(case: &Case, expected_ns: i64) -> bool {
    let Case {
        path,
        usual,
        period_ns,
        ..
    } = *case;
    // KWin begins a refresh earlier after a slow frame. That is no lateness of its own.
    let was_made_without_it = |made: Segment| {
        (made.to_ns - expected_ns).abs() < DECISIVE.ns(period_ns)
            && made.from_ns < path.work().ready_ns
    };
    if case.flip_before.is_some_and(was_made_without_it) {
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
            && path.unused_ns() > usual.unused.high().unwrap_or(0) + SLACK.ns(period_ns))
}

//! The refreshes of a long hold that its producer did not choose, and which so teach no cadence.

use super::pace::latch::Latch;
use super::pace::mark::Hand;
use super::path::usual::Usual;
use super::path::{Path, Step};
use super::tuning::{DECISIVE, SLACK};
use crate::model::Role;

pub fn refreshes(path: &Path, usual: &Usual, latch: &Latch, hold: u32) -> u32 {
    let (work, period_ns) = (path.work(), path.period_ns());
    let (own_ns, fence_ns) = (
        path.segment(Step::Draw).duration_ns(),
        work.ready_ns - work.post_ns,
    );
    // A producer that sleeps first, as a frame cap does, is in no hurry.
    let paused_ns = path
        .spent(Hand::Poster)
        .map_or(own_ns, |spent| spent.asleep_ns);
    let is_prompt = paused_ns < DECISIVE.ns(period_ns);
    let growth_ns = usual
        .fence_wait
        .high()
        .map_or(0, |usual_ns| fence_ns - usual_ns);
    if path.surface.is_some() {
        let by_fence = is_prompt && own_ns < period_ns && fence_ns > SLACK.ns(period_ns);
        let by_compositor = own_ns < DECISIVE.ns(period_ns)
            && (path.unread_ns() > period_ns || path.composition_overran());
        return match by_fence || by_compositor {
            true => hold - 1,
            false => super::pace::refreshes(growth_ns, period_ns),
        };
    }
    if path.rendering_ns() > DECISIVE.ns(period_ns) && path.composition_overran() {
        return super::pace::refreshes(path.rendering_ns(), period_ns).min(hold - 1);
    }
    let passed = |ready_ns| {
        latch
            .vsyncs_passed(ready_ns, path.flip.vsync_ns())
            .min(hold - 1)
    };
    // A compositor sleeps first in order to start as late as it can.
    let is_hurried = is_prompt || fence_ns >= period_ns || path.role() == Role::Compositor;
    match (is_hurried && passed(work.post_ns) == hold - 1) || growth_ns > DECISIVE.ns(period_ns) {
        true => passed(work.post_ns).saturating_sub(passed(work.ready_ns)),
        false => 0,
    }
}

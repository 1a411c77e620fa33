//! Delays in composition that are not those of the committing process's threads.

use super::{Case, Delay};
use crate::engine::facts::records::{Post, Work};
use crate::engine::pace::mark::Hand;
use crate::engine::tuning::{REPAINT_JITTER, REPAINT_WAIT, SLACK};
use crate::model::Role;

/// The GPU work that a compositor waited for before it committed, if that explains `excess_ns`.
pub fn slow_rendering(case: &Case, excess_ns: i64) -> Option<Delay> {
    let path = &case.path;
    let rendering = path.commit.rendering.as_deref()?;
    let growth_ns = path.rendering_ns() - case.usual.rendering.median().unwrap_or(0);
    let delay = of_gpu(case, rendering, Hand::Composer, growth_ns, excess_ns);
    delay.filter(|_| path.composition_overran())
}

/// The post of a nested compositor, unless the one on the display kept that waiting.
pub fn late_carrier<'a>(case: &Case<'a>, excess_ns: i64) -> Option<&'a Post> {
    let (path, period_ns) = (&case.path, case.period_ns);
    let carrier = path.carrier()?;
    let pickup_ns = path.commit.accepted_ns - carrier.work.ready_ns - REPAINT_WAIT.ns(period_ns);
    let cue_ns = carrier
        .gate_ns
        .zip(path.previous)
        .map_or(0, |(gate_ns, previous)| {
            gate_ns - previous.present_ns - SLACK.ns(period_ns)
        });
    (pickup_ns.max(cue_ns) * 2 <= (excess_ns - period_ns).max(0)).then_some(carrier)
}

/// A nested compositor's own GPU work, if that explains `excess_ns`.
pub fn slow_carrier(case: &Case, carrier: &Post, excess_ns: i64) -> Option<Delay> {
    let work = &carrier.work;
    let growth_ns = work.ready_ns - work.post_ns - SLACK.ns(case.period_ns);
    of_gpu(case, work, Hand::Carrier, growth_ns, excess_ns)
}

fn of_gpu(case: &Case, work: &Work, hand: Hand, growth_ns: i64, excess_ns: i64) -> Option<Delay> {
    let spent = case.path.spent(hand);
    let busy_ns = spent.map_or(0, |spent| spent.less(case.usual.spent(hand)).busy_ns());
    // Work that just overran costs a whole refresh.
    let is_decisive = growth_ns > busy_ns.max(REPAINT_JITTER.ns(case.period_ns))
        && growth_ns * 2 > excess_ns - case.period_ns;
    is_decisive.then(|| Delay {
        excess_ns,
        ..Delay::of_fence(work, Role::Compositor, growth_ns)
    })
}

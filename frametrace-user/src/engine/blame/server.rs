//! An X server stands between its apps and the flip, and answers for the time that it kept them.

use super::app::App;
use super::{Case, Delay, root};
use crate::engine::facts::records::{Post, ServerLeg, key};
use crate::engine::pace::gap::{Conduct, Waiter};
use crate::engine::path::clocks::Spent;
use crate::engine::path::{Segment, walk};
use crate::engine::tuning::{DECISIVE, SLACK};
use crate::model::{Activity, Cause, Role, Stage};

/// Moves the blame from an X11 app or the compositor to the server, where it belongs there.
pub fn reconsider(case: &Case, delay: Delay) -> Delay {
    let offer = case.path.offer();
    let Some((offer, leg)) = offer.and_then(|offer| Some((offer, offer.server.as_deref()?))) else {
        return delay;
    };
    match delay.stage {
        Stage::NoBuffer => for_app(leg, delay),
        Stage::CompositorBusy => for_compositor(case, offer, leg, delay),
        _ => delay,
    }
}

/// An app waits for replies, which a server that cannot run does not give. One that runs may be
/// doing the app's own work.
fn for_app(leg: &ServerLeg, delay: Delay) -> Delay {
    let server_pid = leg.work.process.as_ref().map(|process| process.pid);
    let mut chain = delay.explanation.iter().flat_map(|it| &it.chain);
    let link = chain.find(|link| Some(link.actor.pid) == server_pid);
    let cause = match link.map(|link| link.activity) {
        Some(Activity::Stopped) => Cause::Blocked,
        Some(Activity::Runnable) => Cause::Starved,
        _ => return delay,
    };
    Delay {
        cause,
        waiter: Waiter::App,
        conduct: delay.conduct,
        explanation: delay.explanation,
        ..Delay::of_thread(&leg.work, Role::Compositor, delay.excess_ns)
    }
}

fn for_compositor(case: &Case, offer: &Post, leg: &ServerLeg, delay: Delay) -> Delay {
    let is_compositor = key(&leg.work.process) == key(&case.path.commit.work.process);
    let passing_on = Segment {
        from_ns: offer.work.post_ns.max(leg.called_ns.unwrap_or(0)),
        to_ns: leg.work.post_ns,
    };
    let cueing = leg.called_ns.zip(offer.gate_ns);
    let cueing = cueing.map(|(from_ns, to_ns)| Segment { from_ns, to_ns });
    let (held, waiter) = match cueing.filter(|it| it.duration_ns() > passing_on.duration_ns()) {
        Some(cueing) => (cueing, Waiter::App),
        None => (passing_on, Waiter::Work),
    };
    // A short delay is rounded up to a whole refresh.
    let share_ns = (delay.excess_ns - case.period_ns) / 2;
    if is_compositor || held.duration_ns() < share_ns.max(SLACK.ns(case.period_ns)) {
        return delay;
    }
    let servers = Delay {
        waiter,
        conduct: Conduct::Unwilling,
        ..Delay::of_thread(&leg.work, Role::Compositor, delay.excess_ns)
    };
    let is_stuck = leg.work.stuck_ns > Some(held.from_ns);
    match what_held(case, leg, held) {
        Some(finding) => Delay {
            cause: finding.cause,
            explanation: Some(Box::new(finding.explanation)),
            ..servers
        },
        None if is_stuck => Delay {
            cause: Cause::Blocked,
            ..servers
        },
        None if leg.read_ns - offer.work.post_ns > DECISIVE.ns(case.period_ns) => servers,
        None if delay.conduct == Conduct::Unwilling && delay.explanation.is_some() => delay,
        // It may have been asked to wait, for a later vblank or for a fence.
        None => Delay::nobody(),
    }
}

fn what_held(case: &Case, leg: &ServerLeg, span: Segment) -> Option<root::Finding> {
    let tid = leg.work.clock?.tid;
    let journal = case.journals.up_to(tid, span.to_ns)?;
    let app = App::alone(journal, tid, span.from_ns);
    let mut pieces = walk::pieces(journal, tid, span);
    pieces.retain(|piece| app.is_held_up(piece));
    let finding = root::find(&app, &pieces, Spent::default(), case.period_ns)?;
    (finding.growth_ns * 2 >= span.duration_ns()).then_some(finding)
}

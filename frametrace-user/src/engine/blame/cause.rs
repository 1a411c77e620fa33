//! What the thread that answers for a late step was doing: by its journal, or else by its clocks.

use super::app::App;
use super::overruns::Overruns;
use super::root::Finding;
use super::{Case, Delay, composition, conduct, root};
use crate::engine::facts::records::Work;
use crate::engine::pace::gap::{Conduct, Waiter};
use crate::engine::pace::mark::Hand;
use crate::engine::path::clocks::Spent;
use crate::engine::path::{Segment, Step, walk};
use crate::engine::tuning::{CLOCK_NOISE_NS, DECISIVE, REPAINT_JITTER, SLACK};
use crate::model::{Cause, Role};

impl Delay {
    fn is_rooted_in_culprit(&self) -> bool {
        let root = self
            .explanation
            .as_ref()
            .and_then(|it| it.root.actor.as_ref());
        self.conduct == Conduct::Unwilling
            && root.map(|root| root.pid) == self.culprit.as_ref().map(|culprit| culprit.pid)
    }

    /// Clocks that cannot tell a sleep from a wait for a CPU give no cause.
    fn doubt_sleep(&mut self, case: &Case, hand: Hand) {
        let cannot_tell = case.path.clock(hand).is_some_and(|it| it.lacks_runqueue);
        if cannot_tell && self.cause == Cause::Blocked {
            self.cause = Cause::Unknown;
        }
    }

    fn take(&mut self, finding: Finding) {
        (self.cause, self.explanation) = (finding.cause, Some(Box::new(finding.explanation)));
    }
}

pub fn of_producer(case: &Case, overruns: &Overruns, expected_ns: i64) -> Delay {
    let (path, hand) = (&case.path, case.path.producer());
    if path.surface.is_none()
        && let Some(delay) = composition::slow_rendering(case, overruns.producer_ns())
    {
        return delay;
    }
    let mut delay = Delay::of_thread(path.work(), path.role(), overruns.producer_ns());
    let previous_post_ns = path.previous.and_then(|previous| previous.post_ns);
    let is_stuck = was_stuck(path.work(), previous_post_ns);
    let growth = path
        .spent(hand)
        .map(|spent| (spent, spent.less(case.usual.spent(hand))));
    delay.cause = match growth {
        Some((_, growth)) if has_grown(growth) => largest(growth),
        // The frame was always close to its deadline, for whatever takes longest.
        Some((spent, _)) => largest(spent),
        None if is_stuck => Cause::Blocked,
        None => Cause::Unknown,
    };
    if !is_stuck {
        delay.doubt_sleep(case, hand);
    }
    let late_ns = path.flip.present_ns - expected_ns;
    let was_at_work =
        |(spent, growth): (Spent, Spent)| spent.is_busy() || growth.busy_ns() * 2 >= late_ns;
    if is_stuck || growth.is_some_and(was_at_work) {
        delay.conduct = Conduct::Unwilling;
    }
    if let Some((conduct, finding)) = conduct::inquire(case, expected_ns) {
        delay.conduct = conduct;
        finding.into_iter().for_each(|finding| delay.take(finding));
    }
    // Work that does not fit its interval is late with or without a short wait for the CPU.
    let interval_ns = expected_ns - path.previous.map_or(0, |previous| previous.present_ns);
    let is_overworked =
        |(spent, _): (Spent, Spent)| spent.cpu_ns >= interval_ns.max(spent.runqueue_ns);
    if delay.cause == Cause::Starved && growth.is_some_and(is_overworked) {
        (delay.cause, delay.explanation) = (Cause::Cpu, None);
    }
    // The time went inside the commit call, so the frame was not being held back.
    if overruns.call_ns > overruns.draw_ns.max(DECISIVE.ns(case.period_ns)) {
        delay.waiter = Waiter::Work;
    } else if path.commit.clients_unseen
        && delay.cause == Cause::Blocked
        && !is_stuck
        && !delay.is_rooted_in_culprit()
    {
        // It may have been waiting for a client.
        return Delay {
            conduct: delay.conduct,
            explanation: delay.explanation,
            ..Delay::nobody()
        };
    }
    delay
}

pub fn of_compositor(case: &Case, overruns: &Overruns) -> Delay {
    let (path, excess_ns) = (&case.path, overruns.compositor_ns());
    let carrier = composition::late_carrier(case, excess_ns);
    let by_gpu = match carrier {
        Some(carrier) => composition::slow_carrier(case, carrier, excess_ns),
        None => composition::slow_rendering(case, excess_ns),
    };
    if let Some(delay) = by_gpu {
        return delay;
    }
    let work = carrier.map_or(&path.commit.work, |carrier| &carrier.work);
    let mut delay = Delay::of_thread(work, Role::Compositor, excess_ns);
    let hands: &[Hand] = match overruns.queue_ns * 2 > excess_ns {
        _ if carrier.is_some() => &[Hand::Carrier],
        true => &[Hand::Committer, Hand::Server],
        false if path.commit.is_threaded && path.unread_ns() * 2 > excess_ns => &[Hand::Server],
        false => &[Hand::Composer],
    };
    let is_stuck = was_stuck(work, path.previous.and_then(|previous| previous.latch_ns));
    let by_clocks = by_clocks(case, hands, excess_ns);
    delay.cause = by_clocks.unwrap_or(if is_stuck {
        Cause::Blocked
    } else {
        Cause::Unknown
    });
    if !is_stuck {
        delay.doubt_sleep(case, hands[0]);
    }
    let mut is_unwilling = is_stuck || matches!(delay.cause, Cause::Cpu | Cause::Starved);
    // A callback may be due before the frame before is shown.
    let cue = path.segment(Step::Cue);
    let span = Segment {
        from_ns: (cue.from_ns + case.usual.cue.median().unwrap_or(0).min(0))
            .min(path.work().post_ns),
        to_ns: path.commit.accepted_ns,
    };
    match by_journal(case, hands, span, excess_ns) {
        Some(Some(finding)) => {
            delay.take(finding);
            is_unwilling = true;
        }
        Some(None) if !is_unwilling => delay.conduct = Conduct::Resting,
        _ => {}
    }
    let holds_buffer = overruns.pickup_ns + overruns.queue_ns > overruns.cue_ns;
    delay.waiter = match (
        is_unwilling || path.unread_ns() > case.period_ns,
        holds_buffer,
    ) {
        (false, holds_buffer) => Waiter::PerhapsThrottled { holds_buffer },
        (true, true) => Waiter::Work,
        (true, false) => Waiter::App,
    };
    if is_unwilling {
        delay.conduct = Conduct::Unwilling;
    }
    delay
}

pub fn of_handover(case: &Case) -> Delay {
    let (commit, span) = (case.path.commit, case.path.segment(Step::Handover));
    let mut delay = Delay {
        cause: Cause::Starved,
        waiter: Waiter::Work,
        conduct: Conduct::Unwilling,
        ..Delay::of_thread(&commit.work, commit.role, span.duration_ns())
    };
    let finding = by_journal(case, &[Hand::Committer], span, span.duration_ns());
    finding
        .flatten()
        .into_iter()
        .for_each(|finding| delay.take(finding));
    delay
}

/// A compositor sleeps most of the time, so its sleep counts only where nothing else can account
/// for the delay.
fn by_clocks(case: &Case, hands: &[Hand], excess_ns: i64) -> Option<Cause> {
    let readings = hands.iter().filter_map(|&hand| {
        let spent = case.path.spent(hand)?;
        Some((spent, spent.less(case.usual.spent(hand))))
    });
    let (spent, growth) = readings.max_by_key(|(_, growth)| growth.busy_ns())?;
    let (period_ns, busy_ns) = (case.period_ns, growth.busy_ns().max(0));
    // Work that just overran costs a whole refresh.
    let overran = case.path.composition_overran();
    let unexplained_ns = excess_ns
        - busy_ns
        - if overran {
            period_ns
        } else {
            SLACK.ns(period_ns)
        };
    let is_trivial = !overran && busy_ns < REPAINT_JITTER.ns(period_ns);
    Some(
        if is_trivial || unexplained_ns > growth.cpu_ns.max(growth.runqueue_ns).max(0) {
            Cause::Blocked
        } else {
            busier(if has_grown(growth) { growth } else { spent })
        },
    )
}

/// `None` without a journal, and `Some(None)` if that shows nothing but rest.
fn by_journal(
    case: &Case,
    hands: &[Hand],
    span: Segment,
    excess_ns: i64,
) -> Option<Option<Finding>> {
    let findings = hands.iter().filter_map(|&hand| {
        let clock = case.path.clock(hand)?;
        let journal = case.journals.up_to(clock.tid, span.to_ns)?;
        // After its clocks were read and its last line, it may have been asleep.
        let seen_until_ns = journal
            .threads
            .get(&clock.tid)?
            .seen_until_ns
            .max(clock.time_ns);
        let span = Segment {
            to_ns: span.to_ns.min(seen_until_ns),
            ..span
        };
        let app = App::alone(journal, clock.tid, span.from_ns);
        let mut pieces = walk::pieces(journal, clock.tid, span);
        pieces.retain(|piece| app.is_held_up(piece));
        let usual = Spent {
            asleep_ns: 0,
            ..case.usual.spent(hand)
        };
        Some(root::find(&app, &pieces, usual, case.period_ns))
    });
    let longest =
        findings.max_by_key(|finding| finding.as_ref().map(|finding| finding.growth_ns))?;
    let is_slight = |finding: &Finding| {
        // A late repaint is put off to the next refresh.
        let rounding_ns = if case.path.composition_overran() {
            excess_ns
        } else {
            case.period_ns
        };
        finding.growth_ns < REPAINT_JITTER.ns(case.period_ns)
            || finding.growth_ns * 2 < excess_ns - rounding_ns
    };
    Some(longest.filter(|finding| !is_slight(finding)))
}

/// Whether the process was seen stopped or in uninterruptible sleep since `since_ns`.
fn was_stuck(work: &Work, since_ns: Option<i64>) -> bool {
    work.stuck_ns
        .is_some_and(|stuck_ns| stuck_ns > since_ns.unwrap_or(0))
}

fn has_grown(growth: Spent) -> bool {
    growth.cpu_ns.max(growth.runqueue_ns).max(growth.asleep_ns) >= CLOCK_NOISE_NS
}

fn largest(spent: Spent) -> Cause {
    match spent.asleep_ns > spent.cpu_ns.max(spent.runqueue_ns) {
        true => Cause::Blocked,
        false => busier(spent),
    }
}

fn busier(spent: Spent) -> Cause {
    match spent.runqueue_ns > spent.cpu_ns {
        true => Cause::Starved,
        false => Cause::Cpu,
    }
}

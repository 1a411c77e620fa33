//! A CPU that took no interrupts. Any CPU may have the one that ends a sleep, a GPU job or a flip.

use super::links::link;
use super::processor;
use crate::engine::facts::journals::Journals;
use crate::engine::facts::records::unsigned_ns;
use crate::engine::path::span::{Owner, Span};
use crate::engine::path::threads::hindrances;
use crate::engine::tuning::FULL_RATE_NS;
use crate::engine::verdict::Lateness;
use crate::ledger::journal::{Hindrance, Journal};
use crate::model::{Activity, Explanation, RootCause, RootKind};

/// Goes before `so_far`, unless threads' own deeds account for the delay.
pub fn explain(
    lateness: &Lateness,
    so_far: Option<&Explanation>,
    journals: &Journals,
) -> Option<Explanation> {
    use RootKind::{Gpu, Timer, Unknown};

    let (delay, due_ns) = (&lateness.delay, lateness.demand.due_ns);
    let late_ns = delay.excess_ns;
    let awaited_interrupt = matches!(delay.owner, Owner::Display(_))
        || so_far.is_none_or(|it| matches!(it.root.kind, Unknown | Timer | Gpu));
    // The rest then went by before its threads were cued, as when the flip before was announced late.
    let explains_little = (delay.deeds.as_ref()).is_some_and(|it| it.growth_ns * 2 < late_ns);
    (awaited_interrupt || explains_little).then_some(())?;
    // The work on a frame begins about a refresh before it is due.
    let span = Span {
        from_ns: due_ns - (late_ns / 2).max(FULL_RATE_NS),
        to_ns: due_ns + late_ns,
    };
    let by_handler = journals.all().filter_map(|journal| {
        Some(of_handler(
            journal,
            hindrances::handler(journal, span, late_ns)?,
        ))
    });
    let by_absence = journals.all().filter_map(|journal| {
        Some(of_absence(
            journal,
            hindrances::absence_during(journal, span, late_ns)?,
        ))
    });
    by_handler.last().or_else(|| by_absence.last())
}

fn of_handler(journal: &Journal, handler: &Hindrance) -> Explanation {
    let met = journal.actor(handler.during.tid);
    let link = met.map(|met| link(met, Activity::Running, std::iter::once(handler.span())));
    Explanation {
        root: RootCause {
            kind: RootKind::Interrupt,
            actor: met.cloned(),
            irq: Some(handler.source),
            duration_ns: unsigned_ns(handler.span().duration_ns()),
            ..RootCause::default()
        },
        chain: link.into_iter().collect(),
        ..Explanation::default()
    }
}

fn of_absence(journal: &Journal, absence: &Hindrance) -> Explanation {
    let mut explanation = Explanation::default();
    let Explanation { root, chain, .. } = &mut explanation;
    processor::blame_absence(journal, absence, root, chain);
    explanation
}

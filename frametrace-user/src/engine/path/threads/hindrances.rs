//! What took a thread's time behind the scheduler's back: interrupts, their absence, a hypervisor,
//! and the display's lock.

use std::collections::BTreeMap;

use super::walk::{Piece, State};
use crate::engine::path::span::Span;
use crate::engine::tuning::TICK_NS;
use crate::event::hindrance::Kind;
use crate::ledger::journal::{Hindrance, Journal};

impl Hindrance {
    pub fn span(&self) -> Span {
        Span {
            from_ns: self.during.start_ns,
            to_ns: self.during.end_ns,
        }
    }

    fn within_ns(&self, span: Span) -> i64 {
        (self.during.end_ns.min(span.to_ns) - self.during.start_ns.max(span.from_ns)).max(0)
    }

    fn took_cpu_of(&self, piece: &Piece) -> bool {
        match piece.leaf().state {
            State::Running => piece.leaf().tid == self.during.tid,
            State::Runnable { cpu, throttled } => cpu == self.during.cpu && !throttled,
            State::Asleep(_) => false,
        }
    }
}

/// The longest wait of a thread for the display's lock, if such waits fill most of `pieces`.
pub fn display_lock<'a>(
    journal: &'a Journal,
    tid: u32,
    pieces: &[&Piece],
) -> Option<&'a Hindrance> {
    let waits = journal.hindrances.iter();
    let waits = waits.filter(|it| it.kind == Kind::DisplayLock && it.during.tid == tid);
    let overlaps = waits.map(|wait| (wait, overlap_ns(wait.span(), pieces, |_| true)));
    let waited_ns = sum(overlaps.clone().map(|(_, overlap_ns)| overlap_ns));
    let total_ns = sum(pieces.iter().map(|piece| piece.span.duration_ns()));
    let longest = overlaps.max_by_key(|(_, overlap_ns)| *overlap_ns)?;
    (waited_ns > total_ns / 2).then_some(longest.0)
}

/// One from the busiest source, if interrupts on the CPU that the last thread of `pieces` had or
/// wanted account for most of `growth_ns`.
pub fn interrupts<'a>(
    journal: &'a Journal,
    pieces: &[&Piece],
    growth_ns: i64,
) -> Option<&'a Hindrance> {
    let mut sources: BTreeMap<(Kind, u32), (i64, &Hindrance)> = BTreeMap::new();
    for interrupt in &journal.hindrances {
        if matches!(interrupt.kind, Kind::SoftInterrupt | Kind::HardInterrupt) {
            let took_cpu = |piece: &Piece| interrupt.took_cpu_of(piece);
            let source = (interrupt.kind, interrupt.source);
            let (taken_ns, _) = sources.entry(source).or_insert((0, interrupt));
            *taken_ns = taken_ns.saturating_add(overlap_ns(interrupt.span(), pieces, took_cpu));
        }
    }
    let taken_ns = sum(sources.values().map(|(taken_ns, _)| *taken_ns));
    let (_, busiest) = sources
        .into_values()
        .max_by_key(|(taken_ns, _)| *taken_ns)?;
    // Soft interrupts are sampled, and one tick can hit a short one by chance.
    let doubt_ns = if busiest.kind == Kind::SoftInterrupt {
        TICK_NS
    } else {
        0
    };
    (taken_ns - doubt_ns > growth_ns.max(0) / 2).then_some(busiest)
}

/// Whether handlers that were not timed may account for most of `growth_ns`, on the CPU that the last thread
/// of `pieces` had or wanted.
pub fn may_be_untimed_handlers(journal: &Journal, pieces: &[&Piece], growth_ns: i64) -> bool {
    let signs = (journal.hindrances.iter()).filter(|it| it.kind == Kind::UntimedHandlers);
    let shown_ns = signs.map(|it| overlap_ns(it.span(), pieces, |piece| it.took_cpu_of(piece)));
    sum(shown_ns.chain([journal.untimed_handler_ns])) > growth_ns.max(0) / 2
}

/// One on any CPU that ran for most of `late_ns` within `span`. A line of up to half a tick may be the sum
/// of many brief ones, which keep no other interrupt waiting.
pub fn handler(journal: &Journal, span: Span, late_ns: i64) -> Option<&Hindrance> {
    let handlers = (journal.hindrances.iter()).filter(|it| it.kind == Kind::HardInterrupt);
    let longest = handlers.max_by_key(|it| it.within_ns(span));
    longest.filter(|it| it.within_ns(span) > late_ns.max(TICK_NS) / 2)
}

/// A hypervisor also silences the CPU that it takes, so the kind that says more comes first.
const ABSENCES: [Kind; 4] = [
    Kind::Steal,
    Kind::SilenceInKernel,
    Kind::SilenceInUserCode,
    Kind::UntoldSilence,
];

/// The longest of one kind, if the CPU that the last thread of `pieces` had or wanted was lost to the
/// scheduler in that way for most of `growth_ns`.
pub fn absence<'a>(
    journal: &'a Journal,
    pieces: &[&Piece],
    growth_ns: i64,
) -> Option<&'a Hindrance> {
    longest_absence(journal, growth_ns, |it| {
        overlap_ns(it.span(), pieces, |piece| it.took_cpu_of(piece))
    })
}

/// The same for any CPU, within `span`.
pub fn absence_during(journal: &Journal, span: Span, late_ns: i64) -> Option<&Hindrance> {
    longest_absence(journal, late_ns, |it| it.within_ns(span))
}

fn longest_absence(
    journal: &Journal,
    delay_ns: i64,
    taken_ns: impl Fn(&Hindrance) -> i64,
) -> Option<&Hindrance> {
    ABSENCES.into_iter().find_map(|kind| {
        let alike = journal.hindrances.iter().filter(|it| it.kind == kind);
        let longest = alike.clone().max_by_key(|it| taken_ns(it));
        longest.filter(|_| sum(alike.map(&taken_ns)) > delay_ns.max(0) / 2)
    })
}

/// `pieces` are in time order.
pub fn overlap_ns(span: Span, pieces: &[&Piece], counts: impl Fn(&Piece) -> bool) -> i64 {
    let first = pieces.partition_point(|piece| piece.span.to_ns <= span.from_ns);
    let pieces = pieces[first..].iter();
    let pieces = pieces.take_while(|piece| piece.span.from_ns < span.to_ns);
    sum(pieces
        .filter(|piece| counts(piece))
        .map(|piece| piece.overlap_ns(span)))
}

fn sum(times_ns: impl Iterator<Item = i64>) -> i64 {
    times_ns.fold(0, i64::saturating_add)
}

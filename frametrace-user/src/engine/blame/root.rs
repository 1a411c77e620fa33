//! Names the root among a delay's deeds, and lays out the chain that leads to it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::links::link;
use super::processor;
use crate::engine::facts::records::unsigned_ns;
use crate::engine::path::span::Span;
use crate::engine::path::threads::deeds::Deeds;
use crate::engine::path::threads::hindrances;
use crate::engine::path::threads::walk::{Deed, Hop, Piece, State};
use crate::engine::tuning::CLOCK_NOISE_NS;
use crate::event::{Sleep, hindrance};
use crate::known;
use crate::ledger::journal::{Hindrance, Journal};
use crate::model::{Activity, ChainLink, Explanation, MAX_SHARES, RootCause, RootKind, Share};

pub fn explain(deeds: &Deeds) -> Option<Explanation> {
    let (root, mut chain) = trace(deeds, deeds.root, deeds.growth_ns)?;
    if let Some((span, poster)) = deeds.awaited.zip(deeds.app.journal.actor(deeds.app.poster)) {
        chain.insert(0, link(poster, Activity::Waiting, std::iter::once(span)));
    }
    let mut largest = Vec::from_iter(deeds.growths_ns.iter().filter(|it| *it.1 >= CLOCK_NOISE_NS));
    largest.sort_by_key(|&(_, growth_ns)| Reverse(growth_ns));
    let shares = largest
        .into_iter()
        .take(MAX_SHARES)
        .filter_map(|(&deed, &growth_ns)| {
            let (root, mut chain) = trace(deeds, deed, growth_ns)?;
            Some(Share {
                kind: root.kind,
                link: chain.pop()?,
                function: None,
                duration_ns: unsigned_ns(growth_ns),
            })
        });
    Some(Explanation {
        root,
        chain,
        shares: shares.collect(),
    })
}

/// Takes one deed, which grew by `growth_ns`, for the root.
fn trace(deeds: &Deeds, deed: Deed, growth_ns: i64) -> Option<(RootCause, Vec<ChainLink>)> {
    let (journal, own, longest) = (
        deeds.app.journal,
        deeds.pieces_of(deed),
        deeds.longest(deed)?,
    );
    let mut chain = chain(journal, longest, &deeds.pieces)?;
    let mut root = RootCause {
        kind: kind(&longest.leaf()),
        ..RootCause::default()
    };
    if let Some((depth, held)) = deeds.locked_out(deed) {
        root.kind = RootKind::Driver;
        end_at_holder(journal, &mut chain, depth, held);
    } else if let Some(interrupt) = hindrances::interrupts(journal, &own, growth_ns) {
        root.kind = RootKind::Interrupt;
        root.irq = (interrupt.kind == hindrance::Kind::HardInterrupt).then_some(interrupt.source);
    } else if let Some(absence) = hindrances::absence(journal, &own, growth_ns) {
        processor::blame_absence(journal, absence, &mut root, &mut chain);
    } else if matches!(root.kind, RootKind::Cpu | RootKind::Hog)
        && hindrances::may_be_untimed_handlers(journal, &own, growth_ns)
    {
        let reason = processor::UNTIMED_HANDLERS;
        processor::blame_nobody(reason, growth_ns, &mut root, &mut chain);
    } else if root.kind == RootKind::Cpu {
        processor::blame_slowness(deeds, deed.0, &own, growth_ns, &mut root);
    } else if root.kind == RootKind::Hog {
        let hog;
        (root.kind, hog) = rival(journal, &own);
        let thread = |tid| journal.threads.get(&tid);
        if let Some((starved, hog)) =
            thread(deed.0).zip(hog.as_ref().and_then(|it| thread(it.actor.tid?)))
        {
            processor::blame_priority(starved, hog, &mut root);
        }
        chain.extend(hog);
    } else if root.kind == RootKind::Unknown {
        // A kernel worker that only waited for its work says less than the thread that waited for it.
        let asker = chain
            .iter()
            .rposition(|it| !it.actor.is_kernel || it.activity != Activity::Waiting);
        chain.truncate(asker.map_or(chain.len(), |place| place + 1));
    }
    if root.kind == RootKind::Quota {
        root.cgroup = journal.threads.get(&deed.0)?.throttled_by.clone();
    }
    if let Some(last) = chain.last() {
        name_by_thread(last, &mut root);
        (root.actor, root.duration_ns) = (Some(last.actor.clone()), last.duration_ns);
    }
    Some((root, chain))
}

/// Some threads do one thing only.
fn name_by_thread(last: &ChainLink, root: &mut RootCause) {
    let sign = last.actor.thread.as_deref().and_then(known::thread);
    // A CPU that is kept idle has no ticks either.
    let is_at_work = matches!(root.kind, RootKind::Cpu | RootKind::Hog | RootKind::Kernel);
    if let Some(sign) = sign.filter(|it| is_at_work && !it.is_of_sleep) {
        root.kind = if sign.kind == RootKind::Cpu {
            root.kind
        } else {
            sign.kind
        };
        (root.particulars.topic, root.particulars.setting) = (sign.topic, None);
    }
}

fn kind(leaf: &Hop) -> RootKind {
    let wait = match leaf.state {
        State::Running => return RootKind::Cpu,
        State::Runnable {
            throttled: true, ..
        } => return RootKind::Quota,
        State::Runnable { .. } => return RootKind::Hog,
        State::Asleep(wait) => wait,
    };
    let by_interrupt = wait.waker == 0 && !wait.is_ongoing;
    match wait.sleep {
        Sleep::Stopped => RootKind::Stopped,
        Sleep::Memory => RootKind::Memory,
        Sleep::Disk => RootKind::Disk,
        Sleep::Gpu => RootKind::Gpu,
        Sleep::Network => RootKind::Network,
        Sleep::Timer => RootKind::Timer,
        // Nothing but its timeout ends such a wait from an interrupt.
        Sleep::Futex if by_interrupt => RootKind::Timer,
        Sleep::Futex => RootKind::Lock,
        Sleep::Uninterruptible | Sleep::Other if wait.waker != 0 => RootKind::Lock,
        _ => RootKind::Unknown,
    }
}

/// Each hop of `model`, with its time in all the pieces that come the same way. The last has its time however it
/// is reached: the stages of a pipeline keep waiting for each other.
fn chain(journal: &Journal, model: &Piece, pieces: &[Piece]) -> Option<Vec<ChainLink>> {
    // For how many hops each piece goes the model's way.
    let shared_hops = Vec::from_iter(pieces.iter().map(|piece| {
        let pairs = piece.hops.iter().zip(&model.hops);
        pairs
            .take_while(|(its, models)| its.deed() == models.deed())
            .count()
    }));
    let links = model.hops.iter().enumerate().map(|(depth, hop)| {
        let is_last = depth + 1 == model.hops.len();
        let alike = pieces.iter().zip(&shared_hops).filter(|&(piece, &shared)| {
            shared > depth || (is_last && piece.leaf().deed() == hop.deed())
        });
        let activity = match hop.state {
            State::Running => Activity::Running,
            State::Runnable { .. } => Activity::Runnable,
            State::Asleep(wait) if wait.sleep == Sleep::Stopped => Activity::Stopped,
            State::Asleep(_) => Activity::Waiting,
        };
        Some(link(
            journal.actor(hop.tid)?,
            activity,
            alike.map(|(piece, _)| piece.span),
        ))
    });
    links.collect()
}

/// The thread at `depth` waited for the display's lock. What its holder waited for in turn is the
/// driver's affair.
fn end_at_holder(journal: &Journal, chain: &mut Vec<ChainLink>, depth: usize, held: &Hindrance) {
    let is_holder = |next: &ChainLink| next.actor.tid == Some(held.source);
    if chain.get(depth + 1).is_some_and(is_holder) {
        return chain.truncate(depth + 2);
    }
    chain.truncate(depth + 1);
    // The kernel lets a waiter spin only while the holder runs.
    let (holder, span) = (journal.actor(held.source), held.span());
    chain.extend(holder.map(|holder| link(holder, Activity::Running, std::iter::once(span))));
}

/// Who ran most on the CPUs for which a thread was queued. If they stood idle, nothing says
/// why it did not run.
fn rival(journal: &Journal, queued: &[&Piece]) -> (RootKind, Option<ChainLink>) {
    let mut spans: BTreeMap<u32, Vec<Span>> = BTreeMap::new();
    for run in &journal.runs {
        let first = queued.partition_point(|piece| piece.span.to_ns <= run.start_ns);
        for piece in queued[first..]
            .iter()
            .take_while(|piece| piece.span.from_ns < run.end_ns)
        {
            if matches!(piece.leaf().state, State::Runnable { cpu, .. } if cpu == run.cpu) {
                spans.entry(run.tid).or_default().push(Span {
                    from_ns: run.start_ns.max(piece.span.from_ns),
                    to_ns: run.end_ns.min(piece.span.to_ns),
                });
            }
        }
    }
    let total_ns = |spans: &Vec<Span>| {
        spans
            .iter()
            .map(|span| span.duration_ns())
            .fold(0, i64::saturating_add)
    };
    let queued_ns: i64 = queued.iter().map(|piece| piece.span.duration_ns()).sum();
    let is_accounted_for =
        spans.values().map(total_ns).fold(0, i64::saturating_add) >= queued_ns / 2;
    let busiest = spans.iter().max_by_key(|(_, spans)| total_ns(spans));
    match busiest.filter(|_| is_accounted_for) {
        Some((&tid, spans)) if let Some(actor) = journal.actor(tid) => (
            RootKind::Hog,
            Some(link(actor, Activity::Running, spans.iter().copied())),
        ),
        _ => (RootKind::Unknown, None),
    }
}

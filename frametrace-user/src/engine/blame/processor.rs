//! Where a CPU, and not the code on it, is the cause: its clock, its absence, or who was put first on it.

use super::links::link;
use crate::engine::facts::machine::Machine;
use crate::engine::facts::records::unsigned_ns;
use crate::engine::path::span::Span;
use crate::engine::path::threads::deeds::Deeds;
use crate::engine::path::threads::hindrances;
use crate::engine::path::threads::walk::Piece;
use crate::event::gauges::Limit;
use crate::event::{Policy, bounded_text, hindrance};
use crate::ledger::journal::{Hindrance, Journal, Run, Thread};
use crate::model::{Activity, ChainLink, RootCause, RootKind, Topic};

/// No efficiency core is slower than a third of its machine's others.
const SMALL_CORE_SLOWDOWN: i64 = 3;
/// A difference of this many nice levels gives one thread three quarters of a CPU.
const TELLING_NICE_LEVELS: i32 = 5;

const UNTOLD_SILENCE: &str =
    "its CPU missed ticks, for an interrupt handler, firmware or a hypervisor";
pub const UNTIMED_HANDLERS: &str =
    "interrupt handlers may have had its CPU, and were not timed until this late frame";

/// Nothing shows who had a CPU for `duration_ns`, so no thread is named.
pub fn blame_nobody(
    reason: &str,
    duration_ns: i64,
    root: &mut RootCause,
    chain: &mut Vec<ChainLink>,
) {
    chain.clear();
    *root = RootCause {
        shortfall: Some(reason.into()),
        duration_ns: unsigned_ns(duration_ns),
        ..RootCause::default()
    };
}

/// Makes `absence` the root, and ends the chain at the thread that had turned interrupts off.
pub fn blame_absence(
    journal: &Journal,
    absence: &Hindrance,
    root: &mut RootCause,
    chain: &mut Vec<ChainLink>,
) {
    (root.kind, root.particulars.topic) = match absence.kind {
        hindrance::Kind::Steal => (RootKind::Clock, Some(Topic::Steal)),
        hindrance::Kind::SilenceInKernel => (RootKind::Kernel, Some(Topic::InterruptsOff)),
        hindrance::Kind::SilenceInUserCode => (RootKind::Firmware, None),
        _ => return blame_nobody(UNTOLD_SILENCE, absence.span().duration_ns(), root, chain),
    };
    let is_new = chain.last().is_none_or(|last| {
        root.kind == RootKind::Kernel && last.actor.tid != Some(absence.during.tid)
    });
    let met = journal.actor(absence.during.tid).filter(|_| is_new);
    chain.extend(met.map(|met| link(met, Activity::Running, std::iter::once(absence.span()))));
    root.actor = chain.last().map(|last| last.actor.clone());
    root.duration_ns = unsigned_ns(absence.span().duration_ns());
}

/// For a thread that ran throughout `pieces`, for `growth_ns` longer than usual.
pub fn blame_slowness(
    deeds: &Deeds,
    tid: u32,
    pieces: &[&Piece],
    growth_ns: i64,
    root: &mut RootCause,
) {
    let journal = deeds.app.journal;
    let overlap_ns = |run: &Run| {
        let (from_ns, to_ns) = (run.start_ns, run.end_ns);
        hindrances::overlap_ns(Span { from_ns, to_ns }, pieces, |_| true)
    };
    let runs = journal.runs.iter().filter(|run| run.tid == tid);
    let slow = runs
        .clone()
        .filter_map(|run| Some((run.speeds?, overlap_ns(run))));
    let total = |of: fn([f64; 2]) -> f64| -> f64 {
        let weighed = slow
            .clone()
            .map(|(speeds, ran_ns)| of(speeds.map(f64::from)) * ran_ns as f64);
        weighed.sum()
    };
    let (slow_ns, lost_ns) = (total(|_| 1.0), total(|[speed, usual]| 1.0 - speed / usual));
    let particulars = &mut root.particulars;
    // With less of it explained, the work would have been too much at any speed.
    if lost_ns * 4.0 >= growth_ns.max(1) as f64 * 3.0 {
        (root.kind, particulars.topic) = (RootKind::Clock, Some(Topic::Frequency));
        particulars.speed_percent = Some((100.0 * (1.0 - lost_ns / slow_ns)).round() as u32);
        if journal.speeds_are_khz {
            let mhz = |khz_ns: f64| Some((khz_ns / slow_ns / 1000.0).round() as u32);
            particulars.mhz = mhz(total(|[speed, _]| speed));
            particulars.against_mhz = mhz(total(|[_, usual]| usual));
        }
        return;
    }
    let is_small = |cpu| journal.small_cpus.contains(&cpu);
    let on_small_ns: i64 = runs.filter(|run| is_small(run.cpu)).map(overlap_ns).sum();
    let mut usual_cpus = deeds.app.lead_in(tid).map(|wait| wait.cpu).peekable();
    let has_moved = usual_cpus.peek().is_some() && !usual_cpus.any(is_small);
    let ran_ns: i64 = pieces.iter().map(|piece| piece.span.duration_ns()).sum();
    if has_moved && on_small_ns * 2 > ran_ns && ran_ns <= SMALL_CORE_SLOWDOWN * (ran_ns - growth_ns)
    {
        (root.kind, particulars.topic) = (RootKind::Clock, Some(Topic::EfficiencyCore));
    }
}

/// The gauges are those that were read after the episode.
pub fn add_gauges(root: &mut RootCause, span_ns: std::ops::Range<u64>, machine: &Machine) {
    let particulars = &mut root.particulars;
    if particulars.topic == Some(Topic::Frequency)
        && let Some(gauges) = super::gauges_of(span_ns, machine)
            .find(|it| !it.cpu_governor.is_empty() || it.cpu_limit() != Limit::None)
    {
        particulars.setting = bounded_text(&gauges.cpu_governor);
        if gauges.cpu_limit() == Limit::Heat {
            particulars.topic = Some(Topic::Heat);
        }
    }
}

/// The setting, if any, for which `hog` was put before `starved`.
pub fn blame_priority(starved: &Thread, hog: &Thread, root: &mut RootCause) {
    let is_real_time = |it: &Thread| {
        matches!(
            it.policy,
            Policy::Fifo | Policy::RoundRobin | Policy::Deadline
        )
    };
    let is_nicer = starved.nice.saturating_sub(hog.nice) >= TELLING_NICE_LEVELS;
    let (topic, whose) = match (is_real_time(starved), is_real_time(hog)) {
        // The kernel's own threads have the priorities that they need.
        _ if hog.family.is_none() => return,
        (true, false) => (Topic::RealTimeLimit, starved),
        (false, true) => (Topic::HighPriority, hog),
        (true, true) => return,
        _ if starved.policy == Policy::Idle && hog.policy != Policy::Idle => {
            (Topic::LowPriority, starved)
        }
        _ if is_nicer && starved.nice > 0 => (Topic::LowPriority, starved),
        _ if is_nicer => (Topic::HighPriority, hog),
        _ => return,
    };
    root.particulars.topic = Some(topic);
    root.particulars.setting = Some(match whose.policy {
        Policy::Fifo => "SCHED_FIFO".into(),
        Policy::RoundRobin => "SCHED_RR".into(),
        Policy::Deadline => "SCHED_DEADLINE".into(),
        Policy::Idle => "SCHED_IDLE".into(),
        Policy::Normal | Policy::Batch => format!("nice {}", whose.nice),
    });
}

//! Who answers for what was judged late, and why: the culprit, the root, the shares and the function.

mod deafness;
mod display;
mod functions;
mod gpu;
mod kernel;
mod links;
mod processor;
mod root;
mod shortfall;
mod typical;

use std::ops::Range;
use std::sync::Arc;

pub use self::functions::awaits_stack;
pub use self::root::explain;
use super::facts::journals::Journals;
use super::facts::machine::Machine;
use super::facts::records::{LastFence, key, unsigned_ns};
use super::path::span::Owner;
use super::verdict::Lateness;
use crate::event::Gauges;
use crate::model::{
    Actor, Blame, Cause, Evidence, Explanation, Process, Role, RootCause, RootKind, Stage,
};

/// A source reads its gauges at most once in this time, and at its first drain after a late frame.
const GAUGE_REACH_NS: u64 = 1_200_000_000;

/// The explanation is left for [`complete`], since stacks come later.
pub fn charge(lateness: &Lateness, journals: &Journals) -> (Blame, Option<Explanation>) {
    let delay = &lateness.delay;
    let mut blame = Blame {
        stage: Stage::Unknown,
        cause: Cause::Unknown,
        culprit: None,
        culprit_role: Role::App,
        evidence: lateness.evidence,
    };
    let mut explanation = delay.deeds.as_deref().and_then(explain);
    match &delay.owner {
        Owner::Nobody => {}
        Owner::Thread { process, role } => {
            blame.stage = match role {
                Role::App => Stage::NoBuffer,
                Role::Compositor => Stage::CompositorBusy,
            };
            blame.cause = delay.state.unwrap_or(Cause::Unknown);
            (blame.culprit, blame.culprit_role) = (process.clone(), *role);
        }
        Owner::Gpu {
            process,
            role,
            fence,
        } => {
            blame.stage = if delay.owner.is_app_gpu() {
                Stage::AppGpu
            } else {
                Stage::CompositorGpu
            };
            charge_gpu(fence, delay.growth_ns, &mut blame);
            if key(&blame.culprit) == key(process) {
                blame.culprit_role = *role;
            }
            let mut of_fence = of_process(
                RootKind::Gpu,
                blame.culprit.as_ref(),
                unsigned_ns(delay.growth_ns),
            );
            *of_fence.root.particulars = fence.job.as_ref().map(gpu::of_job).unwrap_or_default();
            explanation = Some(of_fence);
        }
        Owner::Display(scanout) => {
            (blame.stage, blame.cause) = (Stage::Display, Cause::Display);
            explanation =
                scanout.and_then(|it| display::explain(&it, delay.excess_ns, explanation));
        }
    }
    let by_deafness = deafness::explain(lateness, explanation.as_ref(), journals);
    (blame, by_deafness.or(explanation))
}

/// Adds what has come since an episode was judged: stacks, and the readings of sensors. `stretch_ns` is
/// the cost of one that is a slow stretch of a busy thread.
pub fn complete(
    explanation: &mut Explanation,
    span_ns: Range<u64>,
    stretch_ns: Option<u64>,
    journals: &Journals,
) {
    kernel::refine(explanation, journals);
    match stretch_ns {
        Some(lost_ns) => functions::name_stretch(explanation, span_ns.clone(), lost_ns, journals),
        None => functions::name(explanation, journals),
    }
    let (root, machine) = (&mut explanation.root, &journals.machine);
    match root.kind {
        RootKind::Gpu => gpu::add_troubles(&mut root.particulars, span_ns.clone(), machine),
        _ => processor::add_gauges(root, span_ns.clone(), machine),
    }
    shortfall::explain(explanation, span_ns, journals);
}

/// Those that were read for this time, the latest first.
fn gauges_of(span_ns: Range<u64>, machine: &Machine) -> impl Iterator<Item = &Gauges> {
    let reach_ns = span_ns.start.saturating_sub(GAUGE_REACH_NS)
        ..span_ns.end.saturating_add(GAUGE_REACH_NS / 4);
    let gauges = machine.gauges.iter().rev();
    gauges
        .filter(move |(ns, _)| reach_ns.contains(ns))
        .map(|(_, gauges)| gauges)
}

/// Whoever submitted the work behind a fence, or kept the GPU from it for most of `growth_ns`.
fn charge_gpu(fence: &LastFence, growth_ns: i64, blame: &mut Blame) {
    let mut is_guess = fence.is_guess;
    (blame.cause, blame.culprit) = (Cause::Gpu, fence.owner.clone());
    if let Some(job) = &fence.job
        && let Some((blocker, blocked_ns)) = &job.blocker
        && blocked_ns * 2 > growth_ns
    {
        (blame.cause, blame.culprit) = (Cause::GpuContention, Some(blocker.clone()));
        is_guess |= job.is_blocker_inferred;
    }
    if is_guess {
        blame.evidence = Evidence::Inferred;
    }
}

/// A root with no thread and no chain.
pub fn of_process(kind: RootKind, process: Option<&Arc<Process>>, duration_ns: u64) -> Explanation {
    let actor = process.map(|it| Actor {
        pid: it.pid,
        process: it.name.clone(),
        ..Actor::default()
    });
    Explanation {
        root: RootCause {
            kind,
            actor,
            duration_ns,
            ..RootCause::default()
        },
        ..Explanation::default()
    }
}

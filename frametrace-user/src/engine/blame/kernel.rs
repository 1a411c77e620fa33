//! What the kernel's stacks say of a root: its kind, the kernel's function, the call and the disk.

use std::collections::{BTreeMap, BTreeSet};

use super::typical::total_ns;
use crate::engine::facts::journals::Journals;
use crate::engine::facts::machine::Machine;
use crate::engine::tuning::TICK_NS;
use crate::event::kernel_sample::{Frame, Moment};
use crate::event::{KernelSample, bounded_text, signed_ns};
use crate::known::{self, Sign};
use crate::ledger::calls;
use crate::model::{Activity, ChainLink, Explanation, Particulars, Party, RootKind, Topic};

/// A thread that spends a third of its time in the kernel has this many ticks in a row there once in thirty.
const LEAST_TICKS: usize = 3;
/// A journal's times are cut to microseconds, and a tick reads the clock a moment before it is logged.
const ROUNDING_NS: u64 = 100_000;

/// A sample, and the time that it stands for.
type KernelWeighed<'a> = (&'a KernelSample, u64);

pub fn refine(explanation: &mut Explanation, journals: &Journals) {
    let (root, machine) = (&mut explanation.root, &journals.machine);
    let Some(link) = explanation.chain.last() else {
        return;
    };
    let first_kind = root.kind;
    root.kind = look_into(link, root.kind, &mut root.particulars, machine);
    if root.kind == RootKind::Disk {
        root.particulars.behind = flooder(link, root.particulars.device.as_deref(), machine);
    } else if root.particulars.topic == Some(Topic::ConnectorProbe) {
        root.particulars.behind = client(link, journals);
    }
    for share in &mut explanation.shares {
        share.kind = match (share.kind, &share.link.actor) == (first_kind, &link.actor) {
            true => root.kind,
            false => look_into(
                &share.link,
                share.kind,
                &mut Particulars::default(),
                machine,
            ),
        };
    }
}

/// Returns the kind that the link's stacks make of `kind`.
fn look_into(
    link: &ChainLink,
    kind: RootKind,
    particulars: &mut Particulars,
    machine: &Machine,
) -> RootKind {
    use RootKind::{Cpu, Disk, Driver, Gpu, Hog, Kernel, Lock, Memory, Network, Unknown};

    if !matches!(
        kind,
        Cpu | Hog | Lock | Disk | Memory | Gpu | Driver | Network | Kernel | Unknown
    ) {
        return kind;
    }
    let is_asleep = link.activity == Activity::Waiting;
    let its =
        Vec::from_iter(weighed(link, machine).filter(|(it, _)| Some(it.tid) == link.actor.tid));
    let at = |moment| Vec::from_iter(its.iter().copied().filter(|(it, _)| it.moment() == moment));
    let mut samples = at(if is_asleep {
        Moment::Asleep
    } else {
        Moment::Running
    });
    let all_ns = if is_asleep {
        link.duration_ns
    } else {
        total_ns(&samples)
    };
    if kind == Unknown
        && sign_of(&at(Moment::Waking), link.duration_ns).is_some_and(|it| it.kind == Network)
    {
        return Network;
    }
    if particulars.topic == Some(Topic::InterruptsOff) {
        // The one tick that ends it meets the code that turned them on again.
        samples.drain(..samples.len().saturating_sub(1));
    } else if !is_asleep {
        // A tick that falls due during a switch meets user code on its way back from preemption.
        let is_kernels_work = |frame: &Frame| !known::is_resumption(&frame.function);
        samples.retain(|(it, _)| it.frames.iter().any(is_kernels_work));
        let is_mostly = samples.len() >= LEAST_TICKS && total_ns(&samples) * 3 >= all_ns * 2;
        samples.retain(|_| is_mostly || link.actor.is_kernel);
    }
    // Many short sleeps outrun the probes' budget, so a part of them has to speak for all.
    if samples.is_empty() || (is_asleep && total_ns(&samples) * 4 < all_ns) {
        return kind;
    }
    let most = |name: fn(&KernelSample) -> &String| {
        let named = samples.iter().map(|(it, weight_ns)| (name(it), *weight_ns));
        majority(named, total_ns(&samples)).and_then(|it| bounded_text(it))
    };
    let (call, device) = (most(|it| &it.call), most(|it| &it.device));
    samples.retain(|(it, _)| !it.frames.is_empty());
    let sign = sign_of(&samples, total_ns(&samples)).filter(|it| is_asleep || !it.is_of_sleep);
    (particulars.call, particulars.device) = (call, device);
    place(&samples, particulars);
    let new_kind = match (kind, sign.map(|it| it.kind)) {
        // A hog's own troubles are not the late thread's, and what the journal has measured stays.
        (Hog, _) if !link.actor.is_kernel => return Hog,
        (Hog, None) | (Memory | Gpu | Driver | Network, _) | (Disk, None | Some(Lock)) => kind,
        (Unknown, Some(Lock)) => return Unknown,
        (_, Some(signed)) => signed,
        (Lock | Unknown, None) if samples.is_empty() => kind,
        (_, None) => Kernel,
    };
    let topic = sign
        .filter(|it| it.kind == new_kind)
        .and_then(|it| it.topic);
    particulars.topic = topic.or(particulars.topic);
    new_kind
}

/// Every thread's samples in the time of a link.
fn weighed<'a>(link: &ChainLink, machine: &'a Machine) -> impl Iterator<Item = KernelWeighed<'a>> {
    let (from_ns, to_ns) = (link.start_ns, link.end_ns.saturating_add(ROUNDING_NS));
    machine.samples.iter().filter_map(move |sample| {
        let since_ns = since_ns(sample);
        let weight_ns = match sample.moment() {
            Moment::Running if (from_ns..=to_ns).contains(&sample.sampled_ns) => TICK_NS as u64,
            Moment::Running => 0,
            // One that was sent while it lasted stands for the rest of that sleep.
            _ if since_ns.abs_diff(from_ns) < ROUNDING_NS
                && link.duration_ns == link.end_ns - from_ns =>
            {
                link.duration_ns
            }
            _ => sample
                .sampled_ns
                .min(to_ns)
                .saturating_sub(since_ns.max(from_ns)),
        };
        (weight_ns > 0).then_some((sample, weight_ns.min(1 << 50)))
    })
}

fn since_ns(sample: &KernelSample) -> u64 {
    (sample.sampled_ns).saturating_sub(sample.asleep_us.saturating_mul(1000))
}

/// The one that has over half of `all_ns`.
fn majority<T: Ord>(votes: impl Iterator<Item = (T, u64)>, all_ns: u64) -> Option<T> {
    let mut totals_ns = BTreeMap::new();
    votes.for_each(|(vote, weight_ns)| *totals_ns.entry(vote).or_insert(0) += weight_ns);
    let most = totals_ns.into_iter().max_by_key(|(_, total_ns)| *total_ns);
    most.filter(|(_, total_ns)| total_ns * 2 > all_ns)
        .map(|(vote, _)| vote)
}

fn sign_of(samples: &[KernelWeighed], all_ns: u64) -> Option<Sign> {
    let signs = samples.iter().filter_map(|(sample, weight_ns)| {
        let functions = sample.frames.iter().map(|frame| frame.function.as_str());
        Some((known::kernel_stack(functions)?, *weight_ns))
    });
    majority(signs, all_ns)
}

/// The deepest function that is in over half of the stacks. A module's goes before one that is built
/// in, since a driver is likelier to be at fault than what it calls.
fn place(samples: &[KernelWeighed], particulars: &mut Particulars) {
    let mut times_ns = BTreeMap::<&str, u64>::new();
    for (sample, weight_ns) in samples {
        for function in BTreeSet::from_iter(sample.frames.iter().map(|it| it.function.as_str())) {
            *times_ns.entry(function).or_default() += weight_ns;
        }
    }
    let all_ns = total_ns(samples);
    let is_common = |it: &&Frame| {
        times_ns[it.function.as_str()] * 2 > all_ns && !known::is_kernels_plumbing(&it.function)
    };
    let leads = samples.iter().filter_map(|(sample, _)| {
        let mut common = sample.frames.iter().filter(is_common);
        let lead = common
            .clone()
            .find(|it| !it.module.is_empty())
            .or_else(|| common.next())?;
        Some((sample, lead))
    });
    if let Some((sample, lead)) =
        leads.min_by_key(|(_, it)| (it.module.is_empty(), times_ns[it.function.as_str()]))
    {
        particulars.kernel_function = bounded_text(&lead.function);
        particulars.kernel_module = bounded_text(&lead.module);
        particulars.kernel_stack = sample
            .frames
            .iter()
            .filter_map(|it| bounded_text(&it.function))
            .collect();
    }
}

/// The other program that spent longest on the same disk meanwhile, if all of them together took
/// half as long as the link did.
fn flooder(link: &ChainLink, device: Option<&str>, machine: &Machine) -> Option<Party> {
    let others = weighed(link, machine)
        .filter(|(it, _)| Some(it.device.as_str()) == device && it.pid != link.actor.pid);
    let others = Vec::from_iter(others);
    let mut times_ns = BTreeMap::new();
    for (sample, weight_ns) in &others {
        *times_ns.entry((sample.pid, &sample.process)).or_insert(0) += weight_ns;
    }
    let ((pid, process), _) = times_ns.into_iter().max_by_key(|(_, time_ns)| *time_ns)?;
    let process = bounded_text(process)?;
    (total_ns(&others) * 2 >= link.duration_ns).then_some(Party { pid, process })
}

/// For whom the connectors were probed. The link may also hold the server's other sleeps, as in a commit.
fn client(link: &ChainLink, journals: &Journals) -> Option<Party> {
    let server = link.actor.tid?;
    let is_probe = |sample: &KernelWeighed| {
        let sign = sign_of(&[*sample], sample.1);
        sample.0.tid == server && sign.is_some_and(|it| it.topic == Some(Topic::ConnectorProbe))
    };
    let probes = Vec::from_iter(weighed(link, &journals.machine).filter(is_probe));
    let from_ns = signed_ns(probes.iter().map(|(it, _)| since_ns(it)).min()?);
    let to_ns = signed_ns(probes.iter().map(|(it, _)| it.sampled_ns).max()?);
    let journal = journals.covering(server, from_ns, to_ns)?;
    let actor = journal.actor(calls::client(journal, server, from_ns, to_ns)?)?;
    Some(Party {
        pid: actor.pid,
        process: actor.process.clone(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Actor;

    /// Of a running thread that every tick met in these kernel functions, the innermost first.
    fn kind_of(stack: &str) -> RootKind {
        let frames = Vec::from_iter(stack.split(' ').map(|function| Frame {
            function: function.into(),
            ..Frame::default()
        }));
        let mut machine = Machine::default();
        machine.samples.extend((1..=6).map(|tick| KernelSample {
            tid: 7,
            sampled_ns: tick * TICK_NS as u64,
            frames: frames.clone(),
            ..KernelSample::default()
        }));
        let link = ChainLink {
            actor: Actor {
                tid: Some(7),
                ..Actor::default()
            },
            activity: Activity::Running,
            end_ns: 7 * TICK_NS as u64,
            duration_ns: 7 * TICK_NS as u64,
            ..ChainLink::default()
        };
        look_into(&link, RootKind::Cpu, &mut Particulars::default(), &machine)
    }

    #[test]
    fn user_code_that_is_preempted_often_is_not_in_the_kernel() {
        let back = "irqentry_exit_to_user_mode asm_sysvec_reschedule_ipi";
        let switched = format!("finish_task_switch __schedule schedule {back}");
        assert_eq!(kind_of(back), RootKind::Cpu);
        assert_eq!(kind_of(&switched), RootKind::Cpu);
        assert_eq!(kind_of(&format!("task_work_run {back}")), RootKind::Kernel);
        let yielded = "__schedule schedule __do_sys_sched_yield do_syscall_64";
        assert_eq!(kind_of(yielded), RootKind::Kernel);
    }
}

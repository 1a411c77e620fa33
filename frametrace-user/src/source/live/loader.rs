//! Loads the compiled probes and attaches them, one group of hooks at a time.

use std::os::fd::AsFd;

use anyhow::{Context, Result, anyhow, bail};
use aya::Ebpf;
use aya::maps::ProgramArray;
use aya::programs::{Program, ProgramError, RawTracePoint};
use frametrace_ebpf::control::feature;
use frametrace_ebpf::journal::BYSTANDER_LINES;

use super::hooks::{Group, Hook, Mechanism};
use super::layout::Layout;
use super::resting::RestingHook;
use super::skips::Skippable;
use super::{circles, firing, lean_btf, lru};

#[cfg(target_arch = "x86_64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../../frametrace-ebpf/objects/x86_64.o");
#[cfg(target_arch = "aarch64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../../frametrace-ebpf/objects/aarch64.o");
/// Recordings can still be read on other machines.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
static OBJECT: &[u8] = &[];

pub struct Settings<'a> {
    pub layout: &'a Layout,
    /// Of `frametrace_ebpf::control::feature`.
    pub features: u32,
    pub ring_bytes: u32,
    pub logs: bool,
    /// From the kernel's own BTF. A function that is not here gets a kprobe.
    pub entry_ids: &'a [(&'static str, u32)],
}

/// A hook that is in place.
#[derive(Clone, Debug)]
pub struct Attached {
    pub target: &'static str,
    /// `tracepoint`, `kprobe`, `fentry` or `iterator`.
    pub mechanism: &'static str,
}

pub struct Loader {
    pub probes: Ebpf,
    attached: Vec<Attached>,
    skippable: Vec<Skippable>,
    pub resting: Vec<RestingHook>,
    entry_btf: aya::Btf,
}

impl Loader {
    pub fn new(settings: &Settings) -> Result<Self> {
        if OBJECT.is_empty() {
            bail!("frametrace has probes for x86-64 and arm64 only");
        }
        let cpus =
            aya::util::nr_cpus().map_err(|(path, error)| anyhow!("cannot read {path}: {error}"))?;
        let (cpus, log_level) = (cpus as u32, if settings.logs { u8::MAX } else { 0 });
        let preempt_count_distance = settings.layout.preempt_count_distance().unwrap_or(0);
        let speed_distance = settings.layout.speed_distance().unwrap_or(0);
        let interrupts_distance = settings.layout.interrupts_distance().unwrap_or(0);
        let main_lines = circles::main_lines() as u32;
        let mut loader = lean_btf::loader_without_btf();
        loader
            .override_global("LAYOUT", &settings.layout.values[..], true)
            .override_global("PREEMPT_COUNT_DISTANCE", &preempt_count_distance, true)
            .override_global("SPEED_DISTANCE", &speed_distance, true)
            .override_global("INTERRUPTS_DISTANCE", &interrupts_distance, true)
            .override_global("FEATURES", &settings.features, true)
            .override_global("POSSIBLE_CPUS", &cpus, true)
            .override_global("AYA_LOG_LEVEL", &log_level, true)
            .override_global("MAIN_LINES", &main_lines, true)
            .map_max_entries("LINES", main_lines + BYSTANDER_LINES as u32)
            .map_max_entries("RECORDS", settings.ring_bytes);
        for (name, entries) in lru::enlargements(OBJECT, settings.layout) {
            loader.map_max_entries(name, entries);
        }
        if settings.features & feature::STACKS == 0 {
            loader.map_max_entries("STACKS", 1);
        }
        if !settings.logs {
            loader.map_max_entries("AYA_LOGS", 1);
        }
        // aya would log thousands of relocations.
        let verbosity = log::max_level();
        log::set_max_level(verbosity.min(log::LevelFilter::Info));
        let probes = loader.load(OBJECT);
        log::set_max_level(verbosity);
        let probes = probes.context("cannot create the probes' tables")?;
        let (attached, skippable) = (Vec::new(), Vec::new());
        Ok(Self {
            probes,
            attached,
            skippable,
            resting: Vec::new(),
            entry_btf: lean_btf::of_functions(settings.entry_ids),
        })
    }

    /// Attaches all of a group's hooks, or none.
    pub fn attach(&mut self, group: &Group) -> Result<()> {
        let (attached, skippable) = (self.attached.len(), self.skippable.len());
        let outcome = group
            .hooks
            .iter()
            .try_for_each(|hook| self.attach_hook(hook))
            .and_then(|()| firing::check(&self.probes, group));
        if outcome.is_err() {
            self.attached.truncate(attached);
            self.skippable.truncate(skippable);
            for hook in group.hooks {
                self.resting.retain(|it| it.program != hook.program);
                self.unload(hook.program);
                self.unload(&format!("{}_kprobe", hook.program));
            }
        }
        outcome
    }

    fn attach_hook(&mut self, hook: &Hook) -> Result<()> {
        let mut name = hook.program.to_owned();
        if hook.mechanism == Mechanism::Entry {
            match self.attach_program(&name, hook) {
                Ok(()) => return Ok(()),
                Err(error) => log::debug!("a kprobe stands in for fentry: {error:#}"),
            }
            self.unload(&name);
            name += "_kprobe";
        }
        self.attach_program(&name, hook)
    }

    fn attach_program(&mut self, name: &str, hook: &Hook) -> Result<()> {
        let program = self
            .probes
            .program_mut(name)
            .with_context(|| format!("no probe {name}"))?;
        let first = hook.targets[0];
        let (mechanism, outcome) = match program {
            Program::RawTracePoint(program) if hook.rests.is_some() => {
                let attached = program.load().and_then(|()| program.attach(first));
                let keep = |link| self.resting.push(RestingHook::new(hook, link));
                ("tracepoint", attached.map(keep).map(|()| first))
            }
            Program::RawTracePoint(program) => {
                let attached = program.load().and_then(|()| {
                    let mut attach = |target| program.attach(target).map(|_| target);
                    let others = hook.targets[1..].iter();
                    others.fold(attach(first), |outcome, other| {
                        outcome.or_else(|_| attach(other))
                    })
                });
                ("tracepoint", attached)
            }
            Program::KProbe(program) => {
                // One program may serve several hooks.
                let loaded = if program.fd().is_ok() {
                    Ok(())
                } else {
                    program.load()
                };
                let attached = loaded.and_then(|()| program.attach(first, 0));
                ("kprobe", attached.map(|_| first))
            }
            Program::FEntry(program) => (
                "fentry",
                program
                    .load(first, &self.entry_btf)
                    .and_then(|()| program.attach())
                    .map(|_| first),
            ),
            // Each reader makes a link of its own.
            Program::Iter(program) => {
                let items = first.trim_start_matches("bpf_iter_");
                let loaded = program.load(items, &self.entry_btf);
                ("iterator", loaded.map(|()| first))
            }
            _ => bail!("the probe {name} is of an unknown type"),
        };
        let target = outcome.map_err(|error| explain(error, mechanism, first))?;
        if hook.can_be_skipped {
            let descriptor = program.fd()?.as_fd().try_clone_to_owned()?;
            self.skippable
                .push(Skippable::new(hook.program, descriptor));
        }
        self.attached.push(Attached { target, mechanism });
        Ok(())
    }

    fn unload(&mut self, name: &str) {
        // It fails only if the program was not loaded.
        let _ = match self.probes.program_mut(name) {
            Some(Program::RawTracePoint(program)) => program.unload(),
            Some(Program::KProbe(program)) => program.unload(),
            Some(Program::FEntry(program)) => program.unload(),
            Some(Program::Iter(program)) => program.unload(),
            _ => Ok(()),
        };
    }

    /// The probes, their hooks, and the programs whose skipped runs are counted.
    pub fn finish(self) -> (Ebpf, Vec<Attached>, Vec<Skippable>) {
        (self.probes, self.attached, self.skippable)
    }

    /// Loads a program that only [`super::runnable::run`] runs.
    pub fn load_runnable(&mut self, name: &'static str) -> Result<()> {
        let program = self
            .probes
            .program_mut(name)
            .with_context(|| format!("no probe {name}"))?;
        let program: &mut RawTracePoint = program.try_into()?;
        program
            .load()
            .map_err(|error| explain(error, "program", name))
    }

    /// Loads the program with which tracepoints end when they want a stack.
    pub fn load_copier(&mut self) -> Result<()> {
        const NAME: &str = "copy_stacks";
        self.load_runnable(NAME)?;
        let program = self.probes.program(NAME).context("no copier")?;
        let program = program.fd()?.try_clone()?;
        let table = self
            .probes
            .map_mut("COPIER")
            .context("no table for the copier")?;
        Ok(ProgramArray::try_from(table)?.set(0, &program, 0)?)
    }
}

/// Shortens an error to one line that names the fix, where there is one.
fn explain(error: ProgramError, mechanism: &str, target: &str) -> anyhow::Error {
    let what = format!("the {mechanism} {target}");
    match error {
        ProgramError::LoadError {
            io_error,
            verifier_log,
        } => {
            let log = verifier_log.to_string();
            let lines: Vec<_> = log.lines().collect();
            log::debug!(
                "the verifier's log ends:\n{}",
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
            anyhow!("the kernel refused the program for {what} ({io_error}); --verbose says why")
        }
        ProgramError::SyscallError(error) => match error.io_error.raw_os_error() {
            Some(libc::EACCES | libc::EPERM) => {
                anyhow!("{what} needs CAP_SYS_ADMIN; run this as root")
            }
            Some(libc::ENOENT | libc::EINVAL) => {
                anyhow!("this kernel lacks {what}, or its module is not loaded")
            }
            _ => anyhow!("cannot attach {what}: {}", error.io_error),
        },
        other => anyhow::Error::new(other).context(format!("cannot attach {what}")),
    }
}

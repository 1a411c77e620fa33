//! Chooses what to attach on this machine, and says what that leaves unseen.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use frametrace_ebpf::control::feature;
use frametrace_ebpf::layout::{Field, Need};

use super::hooks::{self, Group};
use super::layout::{KERNEL_BTF, Layout};
use super::loader::{Loader, Settings};
use super::{ProbeArgs, preflight, runnable, sensors, stub_btf};
use crate::event::Coverage;

const ONLY_TRACEPOINTS: &str =
    "only tracepoints are traced: no device names, deadlines, causes, apps or input";

const NO_RUNQUEUE_CLOCK: &str = "cannot see how long threads wait for a CPU: this kernel lacks \
    CONFIG_SCHED_INFO. Where no journal tells that from a sleep, the cause is unknown";

/// Evidence whose absence costs one cause alone, and so is worth no warning in a report.
#[derive(Clone, Copy)]
pub struct Offer {
    pub name: &'static str,
    /// `None` if this machine has it.
    pub lack: Option<&'static str>,
}

impl Offer {
    pub fn new(name: &'static str, is_there: bool, lack: &'static str) -> Self {
        let lack = (!is_there).then_some(lack);
        Self { name, lack }
    }
}

pub struct Setup {
    pub loader: Loader,
    pub coverage: Coverage,
    pub warnings: Vec<String>,
    /// `None` unless threads are logged.
    pub journal: Option<Layout>,
    pub has_stacks: bool,
    /// Whether [ticks](frametrace_ebpf::ticks) can watch for interrupt handlers that are not timed.
    pub can_ticks_watch: bool,
    pub offers: Vec<Offer>,
    layout: Layout,
}

impl Setup {
    pub fn attach(args: &ProbeArgs, has_device: bool) -> Result<Setup> {
        let wants_stacks = !args.no_stacks;
        let mut warnings = Vec::new();
        let made = || Some(stub_btf::usual_path()).filter(|it| it.exists() && !has_own_btf());
        let supplied = args.btf.clone().or_else(made);
        let layout = read_layout(supplied.as_deref(), &mut warnings)?;
        let has_layout = layout.lacks(Need::Core).is_none();
        let wants_input = has_layout && !args.no_input;
        let can_have_stacks = has_layout && layout.lacks(Need::Stacks).is_none();
        // fentry goes by the numbers in the kernel's own BTF, whatever else was supplied.
        let read_own = || Layout::read(KERNEL_BTF.as_ref()).unwrap_or(Layout::UNKNOWN);
        let own_layout = supplied.is_some().then(read_own);
        let own_layout = own_layout.as_ref().unwrap_or(&layout);
        let journal_lacks = match own_layout.lacks(Need::Core) {
            Some(_) => Some("they need a kernel built with CONFIG_DEBUG_INFO_BTF".into()),
            None => layout.lacks(Need::Journal).map(btf_lacks),
        };
        let features = [
            (feature::JOURNAL, has_layout && journal_lacks.is_none()),
            (feature::LAYOUT, has_layout),
            (feature::STEADY_TICKS, sensors::has_steady_ticks()),
            (
                feature::UNSEEN_STEAL,
                !layout.counts_steal() && sensors::may_be_guest(),
            ),
            (feature::INPUT, wants_input),
            (feature::KEY_TIMING, wants_input && args.key_timing),
            (feature::STACKS, wants_stacks && can_have_stacks),
        ];
        let mut loader = Loader::new(&Settings {
            layout: &layout,
            features: features
                .iter()
                .filter(|(_, is_on)| *is_on)
                .map(|(bit, _)| bit)
                .sum(),
            ring_bytes: args.ring_bytes(),
            logs: log::log_enabled!(log::Level::Trace),
            entry_ids: &own_layout.entry_ids,
        })?;
        if has_layout {
            loader.load_runnable("sample_thread")?;
            loader.load_runnable("check_hook")?;
        }
        if let (Some(path), true) = (&supplied, has_layout) {
            loader.load_runnable("check_layout")?;
            ensure!(
                runnable::run(&loader.probes, "check_layout", &[]),
                "the BTF in {} is not that of the running kernel, {}",
                path.display(),
                preflight::kernel_release()
            );
        }
        let mut setup = Setup {
            loader,
            coverage: Coverage::default(),
            warnings,
            journal: None,
            has_stacks: false,
            can_ticks_watch: false,
            offers: Vec::new(),
            layout,
        };
        if has_device {
            setup.attach_levels(args, has_layout);
            if setup.coverage.commits {
                setup.attach_causes(journal_lacks, wants_stacks)?;
            }
        } else {
            setup.warnings.push(preflight::NO_DEVICE.into());
        }
        Ok(setup)
    }

    fn attach_levels(&mut self, args: &ProbeArgs, has_layout: bool) {
        self.add(&hooks::PROCESSES);
        // A kernel that cannot suspend has no such tracepoint.
        if let Err(error) = self.loader.attach(&hooks::SUSPEND) {
            log::debug!("{error:#}");
        }
        self.coverage.fences = self.add(&hooks::FENCES);
        self.coverage.commits = has_layout && self.add(&hooks::COMMITS);
        self.coverage.vblanks = self.coverage.commits || self.add(&hooks::PLAIN_VBLANKS);
        if !self.coverage.commits {
            return;
        }
        if !self.layout.has(Field::TaskRunqueue) {
            self.warnings.push(NO_RUNQUEUE_CLOCK.into());
        }
        self.add(&hooks::COMPOSERS);
        let drivers = [
            (hooks::INTEL_DRIVERS, &hooks::INTEL),
            (hooks::LEGACY_DRIVERS, &hooks::LEGACY_FLIPS),
        ];
        for (modules, group) in drivers {
            if modules.iter().copied().any(preflight::has_module) {
                self.add(group);
            }
        }
        let mut intel_drivers = hooks::INTEL_DRIVERS.iter().copied();
        if intel_drivers.any(preflight::has_module)
            && let Err(error) = self.loader.attach(&hooks::INTEL_STATE_BUFFER)
        {
            log::debug!("{error:#}");
        }
        // Supplied BTF may describe a module that is not loaded.
        let has_scheduler = (has_own_btf() && self.layout.lacks(Need::Scheduler).is_none())
            || preflight::has_module(hooks::SCHEDULER_MODULE);
        self.coverage.gpu_scheduler =
            has_scheduler && self.coverage.fences && self.add(&hooks::SCHEDULER);
        for (name, group, lack) in [
            (
                "GPU resets",
                &hooks::TIMEOUTS,
                "no driver here uses the kernel's GPU scheduler",
            ),
            (
                "evictions",
                &hooks::EVICTIONS,
                "no driver here has memory of its own and uses the kernel's scheduler",
            ),
        ] {
            let is_there = self.coverage.gpu_scheduler && self.loader.attach(group).is_ok();
            self.offers.push(Offer::new(name, is_there, lack));
        }
        self.coverage.clients = !args.no_clients && self.add(&hooks::CLIENTS);
        // Before Linux 6.6 there is no such wait, and no compositor offers explicit sync.
        if self.coverage.clients
            && self.add(&hooks::TIMELINES)
            && let Err(error) = self.loader.attach(&hooks::OLDER_TIMELINES)
        {
            log::debug!("{error:#}");
        }
        self.coverage.input = !args.no_input && self.add(&hooks::INPUT);
        self.coverage.key_timing = self.coverage.input && args.key_timing;
    }

    fn attach_causes(&mut self, journal_lacks: Option<String>, wants_stacks: bool) -> Result<()> {
        if !self.add_unless(journal_lacks, &hooks::THREADS) {
            return Ok(());
        }
        self.loader.load_runnable("look_at_thread")?;
        self.journal = Some(self.layout.clone());
        self.add_unless(
            self.layout.lacks(Need::DisplayLocks).map(btf_lacks),
            &hooks::DISPLAY_LOCKS,
        );
        // A kernel for one CPU has no such field.
        if self.layout.has(Field::TaskCpuNumber) {
            self.add(&hooks::MIGRATIONS);
        }
        self.add(&hooks::INTERRUPTS);
        let has_ticks = self.add(&hooks::TICKS);
        let lacks = self.layout.lacks(Need::Stacks).map(btf_lacks);
        self.has_stacks = wants_stacks && has_ticks && self.add_unless(lacks, &hooks::STACKS);
        let layout = &self.layout;
        let has_steady_ticks = has_ticks && sensors::has_steady_ticks();
        self.can_ticks_watch = has_steady_ticks && layout.interrupts_distance().is_some();
        self.offers.extend([
            Offer::new("kernel code", self.has_stacks, "no stacks are taken"),
            Offer::new(
                "CPU clock",
                has_ticks && layout.speed_distance().is_some() && sensors::governor(0).is_some(),
                "the kernel does not measure it here, as in most virtual machines",
            ),
            Offer::new(
                "steal time",
                has_ticks && layout.counts_steal(),
                "this kernel lacks CONFIG_PARAVIRT, so in a guest missed ticks are of unknown cause",
            ),
            Offer::new(
                "IRQs off",
                has_steady_ticks,
                "busy CPUs have no steady tick, as under nohz_full",
            ),
        ]);
        if self.has_stacks {
            self.loader.load_runnable("follow_hang")?;
            if let Err(error) = self.loader.load_copier() {
                let warning = format!("cannot see the stacks of threads that wait: {error:#}");
                self.warnings.push(warning);
            }
        }
        Ok(())
    }

    fn add_unless(&mut self, obstacle: Option<String>, group: &Group) -> bool {
        let Some(reason) = obstacle else {
            return self.add(group);
        };
        let shows = group.shows;
        self.warnings.push(format!("cannot see {shows}: {reason}"));
        false
    }

    /// Attaches a group, or warns of what will not be seen.
    fn add(&mut self, group: &Group) -> bool {
        let outcome = match group.need.and_then(|need| self.layout.lacks(need)) {
            Some(field) => Err(format!(
                "the BTF lacks {field}; supply the modules' BTF too with --btf PATH"
            )),
            None => self
                .loader
                .attach(group)
                .map_err(|error| format!("{error:#}")),
        };
        if let Err(reason) = &outcome {
            self.warnings
                .push(format!("cannot see {}: {reason}", group.shows));
        }
        outcome.is_ok()
    }
}

fn btf_lacks(what: &str) -> String {
    format!("the BTF lacks {what}")
}

fn has_own_btf() -> bool {
    Path::new(KERNEL_BTF).exists()
}

/// BTF that was asked for by name must be usable. The kernel's own may be absent.
fn read_layout(given: Option<&Path>, warnings: &mut Vec<String>) -> Result<Layout> {
    let layout = match given {
        Some(path) => Layout::read(path),
        None if has_own_btf() => Layout::read(KERNEL_BTF.as_ref()),
        None => Err(anyhow::anyhow!("this kernel has no BTF")),
    };
    let layout = layout.and_then(|layout| match layout.lacks(Need::Core) {
        Some(field) => bail!("the BTF lacks {field}"),
        None => Ok(layout),
    });
    let warning = match layout {
        Ok(layout) if preflight::has_loops() => return Ok(layout),
        Ok(_) => format!("this kernel is older than Linux 5.17, so {ONLY_TRACEPOINTS}. Upgrade it"),
        Err(error) if given.is_some() => return Err(error),
        Err(error) => format!(
            "{error:#}, so {ONLY_TRACEPOINTS}. To make it, run `{}` and then `sudo frametrace btf`. \
             Or supply it with --btf PATH",
            stub_btf::install_command()
        ),
    };
    warnings.push(warning);
    Ok(Layout::UNKNOWN)
}

//! Events from the running kernel.

mod bare_x11;
pub mod btf;
mod cgroup;
mod circles;
pub(crate) mod courtesy;
mod decode;
mod firing;
mod flood_hooks;
mod gauges;
mod gpu_sums;
mod hooks;
mod job_floods;
mod journal;
mod kernel_samples;
mod keys;
mod layout;
mod lean_btf;
mod loader;
mod lru;
mod preflight;
pub mod privileges;
mod programs;
mod resting;
mod ring;
mod runnable;
mod sampler;
mod sensors;
mod setup;
mod skips;
mod sleeps;
mod stacks;
pub(crate) mod stub_btf;
mod unsubmitted;
pub(crate) mod vblank_request;
mod vigil;
mod wanted_stacks;

use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use aya_log::EbpfLogger;
use rustix::time::{ClockId, clock_gettime};

pub use loader::Attached;
pub use preflight::cards;
pub use setup::Offer;
pub(crate) use stacks::{Binary, NO_SYMBOL, TOO_MANY_SYMBOLS, debug_file, demangled};
pub use stacks::{JitIndex, Pe, WindowsRegisters};

use crate::event::{self, Coverage, Event, Kind, Loss, Session, Shed, Suspend, Warning, Watermark};
use bare_x11::BareX11;
use decode::Decoder;
use flood_hooks::{FloodHooks, Interrupts};
use gauges::Gauges;
use gpu_sums::Sums;
use hooks::Respite;
use journal::ThreadLog;
use resting::RestingHooks;
use ring::Ring;
use sampler::Sampler;
use setup::Setup;
use stacks::Stacks;
use vigil::{Lookout, Vigils};
use wanted_stacks::WantedStacks;

const DEFAULT_BUFFER_KIB: u32 = 1024;
/// Short enough that a gap of 250 ms gets a sample after its first 50.
const ANIMATING_INTERVAL: Duration = Duration::from_millis(190);
/// Three frames at 60 Hz. A flood costs twice as much while all of its fences are looked at.
const LOOKING_INTERVAL: Duration = Duration::from_millis(50);
const IDLE_INTERVAL: Duration = Duration::from_millis(1500);
/// How long a probe may take from reading the clock to writing its record.
const IN_FLIGHT_NS: u64 = 1_000_000;
/// The two clocks are read a moment apart, so a smaller change between them is no suspend.
const MIN_SLEEP_NS: u64 = 10_000_000;

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Probes")]
pub struct ProbeArgs {
    /// Do not follow Wayland apps
    #[arg(long)]
    pub no_clients: bool,

    /// Do not time input
    #[arg(long)]
    pub no_input: bool,

    /// Time every key press, and not only slow ones; this reveals the rhythm of typing, though never the keys
    #[arg(long, conflicts_with = "no_input")]
    pub key_timing: bool,

    /// BTF for a kernel that has none: a file, or a folder like /sys/kernel/btf
    #[arg(long, value_name = "PATH")]
    pub btf: Option<PathBuf>,

    /// The size of the ring buffer, rounded up to a power of two [default: 1024]
    #[arg(long, value_name = "KIB", value_parser = clap::value_parser!(u32).range(4..=1 << 18))]
    pub buffer_kib: Option<u32>,

    /// Do not copy the stacks of late threads, and so name no functions
    #[arg(long)]
    pub no_stacks: bool,

    /// Keep every hook in a flood of GPU jobs, and so count every fence, at about twice the cost under a game
    #[arg(long)]
    pub exact_fences: bool,
}

impl ProbeArgs {
    fn ring_bytes(&self) -> u32 {
        let bytes = self.buffer_kib.unwrap_or(DEFAULT_BUFFER_KIB).min(1 << 18) * 1024;
        bytes
            .max(rustix::param::page_size() as u32)
            .next_power_of_two()
    }
}

/// The attached probes. They are detached when this is dropped or the process ends.
///
/// Its descriptor must be waited on edge-triggered: it signals when the ring fills or frames or input resume.
pub struct Live {
    probes: aya::Ebpf,
    logger: Option<EbpfLogger<&'static dyn log::Log>>,
    ring: Ring,
    decoder: Decoder,
    sampler: Sampler,
    journal: Option<ThreadLog>,
    vigils: Vigils,
    stacks: Stacks,
    wanted_stacks: WantedStacks,
    gpu_sums: Sums,
    gauges: Gauges,
    bare_x11: BareX11,
    stillness: RestingHooks,
    flood_hooks: FloodHooks,
    can_ticks_watch: bool,
    is_left_on: bool,
    attached: Vec<Attached>,
    offers: Vec<Offer>,
    coverage: Coverage,
    absent_modules: Vec<&'static str>,
    lacked_device: bool,
    /// What the first drain starts with.
    opening: Vec<Event>,
    /// Commits from before the start, whose flips are left out too.
    earlier_commits: Vec<u64>,
    watermark_ns: u64,
    boottime_offset_ns: u64,
    is_animating: bool,
}

fn clock_ns(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Never too large, even if this thread is interrupted between the clocks.
fn boottime_offset_ns() -> u64 {
    clock_ns(ClockId::Boottime).saturating_sub(clock_ns(ClockId::Monotonic))
}

impl Live {
    /// Fails unless a display can be seen. Evidence is kept of inputs that wait for `hang_ns`.
    pub fn attach(args: &ProbeArgs, hang_ns: u64) -> Result<Live> {
        preflight::check()?;
        ensure!(!cards().is_empty(), preflight::NO_DEVICE);
        let setup = Setup::attach(args, true)?;
        ensure!(setup.coverage.vblanks, "{}", setup.warnings.join("; "));
        Self::start(args, hang_ns, setup, false)
    }

    /// Where no display can be seen, the coverage and a warning say so.
    pub fn attach_what_exists(args: &ProbeArgs, hang_ns: u64) -> Result<Live> {
        preflight::check()?;
        let lacks_device = cards().is_empty();
        let setup = Setup::attach(args, !lacks_device)?;
        Self::start(args, hang_ns, setup, lacks_device)
    }

    /// A trace that never ends spares the hooks on interrupts in a flood. A short one has few hitches, and
    /// needs the root of each.
    pub(crate) fn leave_on(&mut self) {
        self.is_left_on = true;
    }

    /// Forks, so call it once root has been given up and before any other thread starts.
    pub(crate) fn start_resolving_stacks(&mut self) {
        self.stacks.start();
        programs::allow_threads();
    }

    fn start(
        args: &ProbeArgs,
        hang_ns: u64,
        mut setup: Setup,
        lacked_device: bool,
    ) -> Result<Live> {
        let resting = &mut setup.loader.resting;
        let stillness = RestingHooks::take(resting, Respite::Stillness, hooks::THREADS.shows);
        let flood_hooks = FloodHooks::take(resting, args.exact_fences);
        let (mut probes, attached, skippable) = setup.loader.finish();
        let logs = log::log_enabled!(log::Level::Trace);
        let mut absent_modules = [hooks::INTEL_DRIVERS, hooks::LEGACY_DRIVERS].concat();
        absent_modules.extend([hooks::SCHEDULER_MODULE, "drm_kms_helper"]);
        absent_modules.retain(|module| !preflight::has_module(module));
        let journal = setup
            .journal
            .map(|layout| ThreadLog::open(&probes, layout, clock_ns(ClockId::Monotonic)));
        let mut live = Live {
            journal: journal.transpose()?,
            gpu_sums: Sums::open(&probes)?,
            logger: logs.then(|| EbpfLogger::init(&mut probes)).transpose()?,
            ring: Ring::take(&mut probes, args.ring_bytes(), skippable)?,
            stacks: match setup.has_stacks {
                true => Stacks::take(&mut probes)?,
                false => Stacks::Off,
            },
            probes,
            vigils: Vigils::new(hang_ns, args.key_timing),
            wanted_stacks: WantedStacks::default(),
            gauges: Gauges::default(),
            offers: setup.offers,
            bare_x11: BareX11::default(),
            decoder: Decoder::default(),
            sampler: Sampler::new(clock_ns(ClockId::Monotonic)),
            stillness,
            flood_hooks,
            can_ticks_watch: setup.can_ticks_watch,
            is_left_on: false,
            attached,
            coverage: setup.coverage,
            absent_modules,
            lacked_device,
            opening: Vec::new(),
            earlier_commits: Vec::new(),
            watermark_ns: 0,
            boottime_offset_ns: boottime_offset_ns(),
            is_animating: true,
        };
        return_free_memory();
        live.open(setup.warnings);
        Ok(live)
    }

    /// Begins the trace. Of what came while only some hooks were in place, descriptions are kept.
    fn open(&mut self, warnings: Vec<String>) {
        let mut earlier = Vec::new();
        self.ring
            .read(|record| self.decoder.decode(record, &mut earlier));
        self.ring.take_lost(0, &mut Vec::new());
        self.gpu_sums.drain(0, &mut Vec::new());
        self.ring.request_wake(false);
        self.watermark_ns = clock_ns(ClockId::Monotonic);
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let session = Session {
            kernel_release: preflight::kernel_release(),
            started_unix_ns: since_1970.as_nanos() as u64,
            frametrace_version: env!("CARGO_PKG_VERSION").into(),
            boottime_offset_ns: self.boottime_offset_ns,
            trace_clock: false,
        };
        let mut opening = vec![
            Kind::Session(session.into()),
            Kind::Coverage(self.coverage.into()),
        ];
        opening.extend(
            warnings
                .into_iter()
                .map(|text| Kind::Warning(Warning { text })),
        );
        if let Some(journal) = &mut self.journal {
            earlier.iter().for_each(|event| journal.observe(event));
        }
        for kind in earlier.into_iter().filter_map(|event| event.kind) {
            match kind {
                Kind::Commit(commit) => self.earlier_commits.push(commit.commit),
                Kind::Flip(flip) => self.earlier_commits.retain(|&commit| commit != flip.commit),
                Kind::Process(_)
                | Kind::ProcessExit(_)
                | Kind::Display(_)
                | Kind::Subsurface(_) => opening.push(kind),
                _ => {}
            }
        }
        self.opening = opening
            .into_iter()
            .map(|kind| event::at(self.watermark_ns, kind))
            .collect();
    }

    /// Appends what has happened since the last call, and then a watermark.
    pub fn drain(&mut self, events: &mut Vec<Event>) {
        events.append(&mut self.opening);
        let now_ns = clock_ns(ClockId::Monotonic);
        let first = events.len();
        let is_complete = self.read(events);
        let mut is_sampled = false;
        self.sampler.sample(now_ns, |tid| {
            is_sampled = true;
            runnable::run(&self.probes, "sample_thread", &[tid.into()])
        });
        if is_sampled {
            self.read(events);
        }
        if let Some(journal) = &mut self.journal {
            self.ring
                .guard_journal(|was_overdue| journal.save(was_overdue, now_ns));
            journal.drain(now_ns, events, &self.decoder);
        }
        self.gpu_sums
            .drain(now_ns.saturating_sub(IN_FLIGHT_NS), events);
        self.bare_x11.drain(now_ns, events);
        self.follow_stillness(now_ns, events);
        self.follow_floods(now_ns, events, first);
        let lookout = Lookout {
            probes: &self.probes,
            log: self.journal.as_ref().filter(|_| !self.stillness.is_resting),
            names: &self.decoder,
        };
        self.vigils
            .drain(now_ns.saturating_sub(IN_FLIGHT_NS), &lookout, events);
        let mut shed = self
            .journal
            .as_mut()
            .map(ThreadLog::take_shed)
            .unwrap_or_default();
        shed.stacks += self.stacks.drain(now_ns, events);
        if shed != Shed::default() {
            events.push(event::at(now_ns, Kind::Shed(shed)));
        }
        self.wanted_stacks.sift(now_ns, events, first);
        self.gauges.drain(now_ns, events, first);
        self.is_animating =
            !is_complete || self.vigils.is_urgent() || self.sampler.is_animating(now_ns);
        self.ring.request_wake(!self.is_animating);
        let loss = self.loss(events);
        events.extend(loss);
        events.extend(self.suspend(now_ns));
        // A probe that was preempted can hand in a record after its time has been declared over.
        for event in &mut events[first..] {
            event.time_ns = event.time_ns.max(self.watermark_ns);
        }
        if is_complete {
            self.watermark_ns = self.watermark_ns.max(now_ns.saturating_sub(IN_FLIGHT_NS));
        }
        events.push(event::at(self.watermark_ns, Kind::Watermark(Watermark {})));
        if let Some(logger) = &mut self.logger {
            logger.flush();
        }
    }

    /// `events[first..]` are those of this drain.
    fn follow_floods(&mut self, now_ns: u64, events: &mut Vec<Event>, first: usize) {
        let interrupts = if self.stillness.is_resting {
            Interrupts::Useless
        } else if self.is_left_on && self.can_ticks_watch && !self.vigils.is_any_open() {
            Interrupts::Spare
        } else {
            Interrupts::Wanted
        };
        let (drained, probes) = (&mut events[first..], &mut self.probes);
        let warnings = (self.flood_hooks).follow(now_ns, drained, interrupts, &self.ring, probes);
        events.extend(warnings);
    }

    fn follow_stillness(&mut self, now_ns: u64, events: &mut Vec<Event>) {
        let is_still = self.sampler.is_still(now_ns) && !self.vigils.is_any_open();
        let (probes, was_resting) = (&mut self.probes, self.stillness.is_resting);
        let Some(journal) = &mut self.journal else {
            return;
        };
        if let Err(warning) = self.stillness.set_resting(is_still, probes) {
            events.push(event::at(now_ns, Kind::Warning(warning)));
            self.journal = None;
        } else if self.stillness.is_resting && !was_resting {
            events.push(journal.stop(probes, now_ns));
        } else if was_resting && !self.stillness.is_resting {
            journal.begin_again(probes, clock_ns(ClockId::Monotonic));
        }
    }

    fn read(&mut self, events: &mut Vec<Event>) -> bool {
        let first = events.len();
        let is_complete = self.ring.read(|record| self.decoder.decode(record, events));
        for event in &events[first..] {
            self.sampler.observe(event);
            self.bare_x11.observe(event, &self.decoder);
            if let Some(journal) = &mut self.journal {
                journal.observe(event);
            }
        }
        events
            .extract_if(first.., |event| !self.vigils.admit(event))
            .for_each(drop);
        self.earlier_commits.retain(|&earlier| {
            let is_its_flip = |entry: &Event| matches!(entry.kind.as_ref(), Some(Kind::Flip(flip)) if flip.commit == earlier);
            let flip = events[first..].iter().position(is_its_flip);
            flip.map(|index| events.remove(first + index)).is_none()
        });
        is_complete
    }

    fn loss(&mut self, entries: &mut Vec<Event>) -> Option<Event> {
        let lost = self.ring.take_lost(self.watermark_ns, entries);
        (lost.count != 0).then(|| {
            let since_last_drain = || (self.watermark_ns, clock_ns(ClockId::Monotonic));
            let (first_ns, last_ns) = lost.span_ns.unwrap_or_else(since_last_drain);
            // The probes note when they gave a record up, a moment after its own time.
            let start_ns = first_ns.saturating_sub(IN_FLIGHT_NS);
            event::at(
                start_ns,
                Kind::Loss(Loss {
                    count: lost.count,
                    until_ns: last_ns.max(first_ns),
                }),
            )
        })
    }

    fn suspend(&mut self, now_ns: u64) -> Option<Event> {
        let slept_ns = boottime_offset_ns().saturating_sub(self.boottime_offset_ns);
        let slept_ns = if slept_ns < MIN_SLEEP_NS { 0 } else { slept_ns };
        self.boottime_offset_ns += slept_ns;
        let by_the_clocks = (slept_ns != 0).then_some((self.watermark_ns, now_ns));
        let (start_ns, until_ns) = self.decoder.suspend_span_ns.take().or(by_the_clocks)?;
        Some(event::at(
            start_ns,
            Kind::Suspend(Suspend { slept_ns, until_ns }),
        ))
    }

    /// How long the next drain may wait, unless the descriptor signals first.
    pub fn next_drain(&self) -> Duration {
        if self.flood_hooks.is_looking() {
            LOOKING_INTERVAL
        } else if self.is_animating {
            ANIMATING_INTERVAL
        } else {
            IDLE_INTERVAL
        }
    }

    /// A module that has been loaded since attaching, and would give more to attach to.
    pub fn new_module(&self) -> Option<&'static str> {
        if self.lacked_device {
            return (!cards().is_empty()).then_some("drm");
        }
        self.absent_modules
            .iter()
            .copied()
            .find(|module| preflight::has_module(module))
    }

    /// What this machine offers, or lacks, of the evidence for causes below the app.
    pub fn offers(&self) -> Vec<Offer> {
        [&self.offers[..], &sensors::offers()].concat()
    }

    pub fn attached(&self) -> &[Attached] {
        &self.attached
    }
}

impl AsFd for Live {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ring.as_fd()
    }
}

/// Loading takes many times the memory that tracing does, and glibc would keep it.
fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only releases memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Up to the first zero, as the kernel ends its names.
fn text(bytes: &[u8]) -> String {
    let end = memchr::memchr(0, bytes).unwrap_or(bytes.len());
    String::from_utf8_lossy(&bytes[..end]).into_owned()
}

//! Plays a plan on a screen, and writes down the truth.

use std::hint::black_box;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, bail};

use crate::accomplice::set_process_name;
use crate::clock::{now_ns, rest_in_ring_until, rest_until, sleep_until, spin_until};
use crate::crowd::Crowd;
use crate::injector::Injector;
use crate::plan::{self, Fault, Span, Step};
use crate::truth::{self, Frame, Injected, Shown, Truth};

/// Where frames go: a CRTC, or a compositor's window.
pub trait Screen {
    fn period_ns(&self) -> u64;
    /// Returns once the last frame's flip or callback has come, at once if it already has.
    fn await_turn(&mut self) -> Result<()>;
    /// Chooses the next frame's buffer, and returns it if it is a dma-buf.
    fn next_buffer(&mut self) -> Result<Option<BorrowedFd<'_>>>;
    fn post(&mut self, in_fence: Option<OwnedFd>) -> Result<()>;
    /// Waits for the last frames to be shown.
    fn settle(&mut self) -> Result<()>;
    /// What became of each posted frame so far.
    fn shown(&self) -> &[Option<Shown>];

    /// Whether a frame that is posted on its turn should appear one refresh after the last.
    fn follows_display(&self) -> bool {
        true
    }

    fn set_mode(&mut self, _refresh_hz: f64) -> Result<()> {
        bail!("only the flipper sets modes")
    }

    fn set_power(&mut self, _on: bool) -> Result<()> {
        bail!("only the flipper switches the display")
    }
}

#[derive(clap::Args)]
#[command(after_help = plan::HELP)]
pub struct PlayerArgs {
    /// Write the truth here, as JSON, at the end of the plan or on SIGTERM
    #[arg(long, value_name = "FILE")]
    truth: Option<PathBuf>,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The process's name
    #[arg(long)]
    name: Option<String>,
    #[arg(required = true, value_name = "STEP=VALUE")]
    plan: Vec<String>,
}

/// Opens the screen, with the flag that SIGTERM sets, and plays the plan on it.
pub fn play<S: Screen>(
    args: &PlayerArgs,
    open: impl FnOnce(Arc<AtomicBool>) -> Result<S>,
) -> Result<()> {
    if let Some(name) = &args.name {
        set_process_name(name)?;
    }
    let stop = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(libc::SIGTERM, stop.clone())?;
    let mut random = fastrand::Rng::with_seed(args.seed);
    let steps = plan::parse(&args.plan, &mut random)?;
    let mut player = Player {
        screen: open(stop.clone())?,
        injector: Injector::prepare(&steps)?,
        settings: Settings::default(),
        frames: Vec::new(),
        after_break: true,
        random,
        stop,
    };
    let played = steps.iter().try_for_each(|step| player.step(step));
    let outcome = played.and_then(|()| player.screen.settle());
    for (frame, shown) in player.frames.iter_mut().zip(player.screen.shown()) {
        frame.shown = *shown;
    }
    let stopped = player.stopped();
    if let Some(path) = &args.truth {
        let (pid, frames) = (std::process::id(), player.frames);
        let roots = player.injector.roots()?;
        truth::write(path, &Truth { pid, frames, roots })?;
    }
    if stopped { Ok(()) } else { outcome }
}

#[derive(Default)]
struct Settings {
    section: String,
    extra_hold: u32,
    timer: Option<Timer>,
    work: Option<Span>,
    sums: u64,
    nap: Option<Span>,
    flock: Option<std::fs::File>,
    fence: Option<Span>,
    job: Option<Span>,
    passes: u32,
    ahead: bool,
    crowd: Option<Crowd>,
}

struct Timer {
    interval_ns: u64,
    due_ns: u64,
}

struct Player<S> {
    screen: S,
    injector: Injector,
    settings: Settings,
    frames: Vec<Frame>,
    /// The next frame continues no animation.
    after_break: bool,
    random: fastrand::Rng,
    stop: Arc<AtomicBool>,
}

impl<S: Screen> Player<S> {
    fn stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    fn step(&mut self, step: &Step) -> Result<()> {
        let unless_zero = |span: &Span| (*span.end() > 0).then(|| span.clone());
        match step {
            Step::Frames(count) => (0..*count).try_for_each(|_| self.frame(None))?,
            Step::Until(file) => {
                while !file.exists() {
                    self.frame(None)?;
                }
            }
            Step::Fault(fault) => self.frame(Some(*fault))?,
            Step::Pause { duration_ns } => rest_until(self.begin_break()? + duration_ns),
            Step::Doze { duration_ns } => sleep_until(self.begin_break()? + duration_ns),
            Step::Ring { duration_ns } => rest_in_ring_until(self.begin_break()? + duration_ns)?,
            Step::Crowd {
                threads,
                per_second,
            } => {
                self.begin_break()?;
                self.settings.crowd = Some(Crowd::gather(*threads, *per_second)?);
            }
            Step::Busy { duration_ns } => spin_until(self.begin_break()? + duration_ns),
            Step::Grow { bytes } => {
                self.begin_break()?;
                std::hint::black_box(vec![1_u8; *bytes]);
            }
            Step::Mode { refresh_hz } => {
                self.begin_break()?;
                self.screen.set_mode(*refresh_hz)?;
            }
            Step::Off { duration_ns } => {
                let start_ns = self.begin_break()?;
                self.screen.set_power(false)?;
                sleep_until(start_ns + duration_ns);
                self.screen.set_power(true)?;
            }
            Step::Section(name) => self.settings.section.clone_from(name),
            Step::Hold(hold) => self.settings.extra_hold = hold.saturating_sub(1),
            Step::Rate { fps } => {
                self.settings.timer = (*fps > 0.0).then(|| Timer {
                    interval_ns: (1e9 / fps) as u64,
                    due_ns: 0,
                });
            }
            Step::Work(span) => self.settings.work = unless_zero(span),
            Step::Sums(sums) => self.settings.sums = *sums,
            Step::Nap(span) => self.settings.nap = unless_zero(span),
            Step::Flock(path) => self.settings.flock = Some(std::fs::File::open(path)?),
            Step::Fence(span) => self.settings.fence = unless_zero(span),
            Step::Job(span) => self.settings.job = unless_zero(span),
            Step::Passes(passes) => self.settings.passes = *passes,
            Step::Ahead(ahead) => self.settings.ahead = *ahead,
        }
        Ok(())
    }

    fn begin_break(&mut self) -> Result<u64> {
        self.screen.await_turn()?;
        self.after_break = true;
        if let Some(timer) = &mut self.settings.timer {
            timer.due_ns = 0;
        }
        Ok(now_ns())
    }

    fn frame(&mut self, fault: Option<Fault>) -> Result<()> {
        if self.stopped() {
            bail!("stopped");
        }
        if !self.settings.ahead {
            self.screen.await_turn()?;
        }
        self.pace();
        if let Some(crowd) = &self.settings.crowd {
            crowd.caller.unpark();
        }
        let injected = self.draw(fault)?;
        self.screen.await_turn()?;
        let free = self.settings.timer.is_some() || !self.screen.follows_display();
        let (fault, in_fence) = injected.unzip();
        self.frames.push(Frame {
            section: self.settings.section.clone(),
            post_ns: now_ns(),
            shown: None,
            hold: (!free && !self.after_break).then_some(self.settings.extra_hold + 1),
            fault,
        });
        self.after_break = false;
        self.screen.post(in_fence.flatten())
    }

    fn pace(&mut self) {
        if let Some(timer) = &mut self.settings.timer {
            // A timer that has fallen a whole frame behind starts afresh.
            if timer.due_ns + timer.interval_ns < now_ns() {
                timer.due_ns = now_ns();
            }
            sleep_until(timer.due_ns);
            timer.due_ns += timer.interval_ns;
        } else if self.settings.extra_hold > 0 {
            let hold_ns = u64::from(self.settings.extra_hold) * self.screen.period_ns();
            sleep_until(now_ns() + hold_ns + hold_ns.min(self.screen.period_ns()) / 20);
        }
    }

    fn draw(&mut self, fault: Option<Fault>) -> Result<Option<(Injected, Option<OwnedFd>)>> {
        let (start_ns, period_ns) = (now_ns(), self.screen.period_ns());
        let buffer = self.screen.next_buffer()?;
        let mut draw_ns = |span: &Option<Span>| span.clone().map(|span| self.random.u64(span));
        if let Some(work_ns) = draw_ns(&self.settings.work) {
            spin_until(now_ns() + work_ns);
        }
        if let Some(nap_ns) = draw_ns(&self.settings.nap) {
            sleep_until(now_ns() + nap_ns);
        }
        black_box((0..self.settings.sums).map(black_box).sum::<u64>());
        if let Some(file) = &self.settings.flock {
            file.lock().and_then(|()| file.unlock())?;
        }
        if let Some(Fault { kind, refreshes }) = fault {
            // Ending well inside a refresh leaves no doubt about which vsync the frame can make.
            let into_refresh_ns = self.random.u64(period_ns * 15 / 100..period_ns * 55 / 100);
            let end_ns = start_ns + u64::from(refreshes) * period_ns + into_refresh_ns;
            let outcome = self.injector.inject(kind, end_ns, buffer)?;
            let injected = Injected {
                kind,
                refreshes,
                culprit_pid: outcome.culprit_pid,
            };
            return Ok(Some((injected, outcome.in_fence)));
        }
        if let Some(fence_ns) = draw_ns(&self.settings.fence) {
            self.injector.own_fence(now_ns() + fence_ns, buffer)?;
        }
        if let Some(job_ns) = draw_ns(&self.settings.job) {
            (1..self.settings.passes).try_for_each(|_| self.injector.job(job_ns, None))?;
            self.injector.job(job_ns, buffer)?;
        }
        Ok(None)
    }
}

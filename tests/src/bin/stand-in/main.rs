//! A compositor that does to the kernel what KWin or gamescope does with a GPU. It draws nothing.
//!
//! Each frame of its plan is one composition, so it makes one only when a client has a new buffer.

mod output;
mod protocol;
mod server;

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, anyhow, ensure};
use clap::Parser;
use frametrace_tests::clock::{now_ns, rest_until};
use frametrace_tests::player::{PlayerArgs, Screen, play};
use frametrace_tests::truth::Shown;
use frametrace_tests::wayland::WindowArgs;

use self::output::Output;
use self::server::{Answer, Server, Taken};

/// Long enough for a fault that ends within a refresh to leave no doubt about its vsync.
const LEAD_PERCENT: u64 = 70;
/// Just behind its host, so that it never races for that one's frame.
const NESTED_LEAD_PERCENT: u64 = 65;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Mode {
    /// As KWin: one thread serves and composes, and another commits once the GPU is done
    Queued,
    /// As gamescope or COSMIC: one thread serves, and another composes and commits
    Threaded,
    /// The same, in a window of the compositor at WAYLAND_DISPLAY
    Nested,
}

#[derive(Parser)]
struct StandInArgs {
    #[arg(long, default_value = "queued")]
    mode: Mode,
    #[arg(long, default_value = "wayland-1")]
    socket: String,
    /// Also serve this shell command, on a socket pair, as Xwayland is served
    #[arg(long, value_name = "COMMAND")]
    pair: Option<String>,
    /// Send feedback on taking a buffer, with the vblank aimed for, as gamescope does
    #[arg(long)]
    forecast: bool,
    /// Take each surface's oldest buffer, and drop none
    #[arg(long)]
    fifo: bool,
    /// Put a lone client's dma-buf on the plane; it needs `--side 256`
    #[arg(long)]
    scan_out: bool,
    /// Keep the fences of composition off the framebuffer, as drivers without implicit sync do
    #[arg(long)]
    offscreen: bool,
    #[command(flatten, next_help_heading = "The window of a nested compositor")]
    window: WindowArgs,
    #[command(flatten, next_help_heading = "Options")]
    player: PlayerArgs,
}

struct Compositor<'a> {
    args: &'a StandInArgs,
    server: &'a Server,
    output: Output,
    stop: Arc<AtomicBool>,
    /// What the frame being composed shows.
    composing: Vec<Taken>,
    /// What the frame on its way shows.
    posted: Vec<Taken>,
}

impl Compositor<'_> {
    /// The first vblank after `time_ns`.
    fn vblank_after(&self, time_ns: u64) -> u64 {
        let last = self.shown().iter().rev().flatten().next();
        let origin_ns = last.map_or(0, |shown| shown.present_ns);
        time_ns + self.period_ns() - (time_ns - origin_ns) % self.period_ns()
    }

    fn await_latch(&self) -> Result<()> {
        let lead_percent = match self.args.mode {
            Mode::Nested => NESTED_LEAD_PERCENT,
            _ => LEAD_PERCENT,
        };
        let lead_ns = self.period_ns() * lead_percent / 100;
        let latch_ns = self.vblank_after(now_ns() + lead_ns) - lead_ns;
        match self.args.mode {
            Mode::Queued => self.server.serve(None, Some(latch_ns))?,
            Mode::Threaded | Mode::Nested => rest_until(latch_ns),
        }
        ensure!(!self.stop.load(Ordering::Relaxed), "stopped");
        Ok(())
    }

    fn forecast(&self) -> Answer {
        // A nested compositor begins as the one outside it does, and makes that one's next frame.
        let delay_ns = u64::from(self.args.mode == Mode::Nested) * self.period_ns();
        Answer::Forecast(Shown {
            present_ns: self.vblank_after(now_ns() + delay_ns),
            sequence: 0,
            period_ns: self.period_ns(),
        })
    }
}

impl Screen for Compositor<'_> {
    fn period_ns(&self) -> u64 {
        self.output.period_ns()
    }

    fn await_turn(&mut self) -> Result<()> {
        if !self.composing.is_empty() {
            return Ok(());
        }
        self.settle()?;
        // A nested compositor's cue is its callback.
        if self.args.mode == Mode::Nested {
            self.composing = self.server.latch(self.args.fifo)?;
        }
        while self.composing.is_empty() {
            self.await_latch()?;
            self.composing = self.server.latch(self.args.fifo)?;
        }
        if self.args.forecast {
            let forecast = self.forecast();
            self.server.answer(&mut self.composing, forecast)?;
        }
        Ok(())
    }

    fn next_buffer(&mut self) -> Result<Option<BorrowedFd<'_>>> {
        self.output.next_buffer()
    }

    fn post(&mut self, _: Option<OwnedFd>) -> Result<()> {
        self.posted = std::mem::take(&mut self.composing);
        let direct = match &self.posted[..] {
            [only] if self.args.scan_out => only.dma_buf(),
            _ => None,
        };
        self.output.post(direct)
    }

    fn settle(&mut self) -> Result<()> {
        if self.posted.is_empty() {
            return Ok(());
        }
        self.output.await_turn(self.server)?;
        if let Some(&Some(shown)) = self.output.shown().last() {
            let is_direct = self.output.is_direct();
            let answer = Answer::Presented { shown, is_direct };
            self.server.answer(&mut self.posted, answer)?;
        }
        self.server.replace(std::mem::take(&mut self.posted))
    }

    fn shown(&self) -> &[Option<Shown>] {
        self.output.shown()
    }
}

fn compose(args: &StandInArgs, server: &Server) -> Result<()> {
    play(&args.player, |stop| {
        Ok(Compositor {
            output: Output::open(args, stop.clone())?,
            composing: Vec::new(),
            posted: Vec::new(),
            args,
            server,
            stop,
        })
    })
}

fn main() -> Result<()> {
    let args = StandInArgs::parse();
    ensure!(
        args.forecast || args.mode != Mode::Nested,
        "--mode nested needs --forecast"
    );
    let server = Server::new(&args.socket, args.pair.as_deref())?;
    if args.mode == Mode::Queued {
        return compose(&args, &server);
    }
    std::thread::scope(|scope| {
        let composer = std::thread::Builder::new().name("composer".into());
        let composer = composer.spawn_scoped(scope, || compose(&args, &server))?;
        while !composer.is_finished() {
            server.serve(None, Some(now_ns() + 200_000_000))?;
        }
        composer.join().map_err(|_| anyhow!("composing failed"))?
    })
}

//! Where the stand-in's frames go.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result};
use drm::control::framebuffer;
use frametrace_tests::device::Device;
use frametrace_tests::kms::Crtc;
use frametrace_tests::player::Screen;
use frametrace_tests::truth::Shown;
use frametrace_tests::wayland::Window;
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use rustix::io::retry_on_intr;

use crate::protocol::DmaBuf;
use crate::server::Server;
use crate::{Mode, StandInArgs};

pub enum Output {
    Display(Display),
    Window(Box<Window>),
}

pub struct Display {
    crtc: Arc<Mutex<Crtc>>,
    /// The thread that commits, and the event by which it tells of the flip.
    committer: Option<(Sender<Composed>, OwnedFd)>,
    offscreen: Option<OwnedFd>,
    /// What the GPU draws the next frame to.
    target: Option<OwnedFd>,
    is_direct: bool,
    period_ns: u64,
    shown: Vec<Option<Shown>>,
}

struct Composed {
    target: OwnedFd,
    direct: Option<framebuffer::Handle>,
}

fn lock(crtc: &Mutex<Crtc>) -> MutexGuard<'_, Crtc> {
    crtc.lock().expect("the other thread failed")
}

fn commit(crtc: &Mutex<Crtc>, frame: Composed) -> Result<()> {
    // A dma-buf is readable once its write fences have signalled.
    retry_on_intr(|| poll(&mut [PollFd::new(&frame.target, PollFlags::IN)], None))?;
    match frame.direct {
        Some(framebuffer) => lock(crtc).scan_out(framebuffer),
        None => lock(crtc).post(None),
    }
}

fn commit_each(crtc: &Mutex<Crtc>, frames: Receiver<Composed>, flipped: OwnedFd) -> Result<()> {
    for frame in frames {
        commit(crtc, frame)?;
        lock(crtc).await_turn()?;
        rustix::io::write(&flipped, &1_u64.to_ne_bytes())?;
    }
    Ok(())
}

impl Output {
    pub fn open(args: &StandInArgs, stop: Arc<AtomicBool>) -> Result<Output> {
        if args.mode == Mode::Nested {
            return Ok(Output::Window(Box::new(Window::open(&args.window, stop)?)));
        }
        let crtc = Arc::new(Mutex::new(Crtc::open(0, 60.0, false)?));
        let period_ns = lock(&crtc).period_ns();
        let mut display = Display {
            crtc: crtc.clone(),
            committer: None,
            offscreen: None,
            target: None,
            is_direct: false,
            period_ns,
            shown: Vec::new(),
        };
        if args.offscreen {
            display.offscreen = Some(Device::card(0)?.shared_buffer((64, 64))?.fd);
        }
        if args.mode == Mode::Queued {
            let (frames, queue) = channel();
            let flipped = eventfd(0, EventfdFlags::CLOEXEC)?;
            display.committer = Some((frames, flipped.try_clone()?));
            let committer = std::thread::Builder::new().name("committer".into());
            committer
                .spawn(move || commit_each(&crtc, queue, flipped).expect("a commit failed"))?;
        }
        Ok(Output::Display(display))
    }

    pub fn period_ns(&self) -> u64 {
        match self {
            Output::Display(display) => display.period_ns,
            Output::Window(window) => window.period_ns(),
        }
    }

    pub fn shown(&self) -> &[Option<Shown>] {
        match self {
            Output::Display(display) => &display.shown,
            Output::Window(window) => window.shown(),
        }
    }

    pub fn is_direct(&self) -> bool {
        matches!(self, Output::Display(display) if display.is_direct)
    }

    pub fn next_buffer(&mut self) -> Result<Option<BorrowedFd<'_>>> {
        let display = match self {
            Output::Display(display) => display,
            Output::Window(window) => return window.next_buffer(),
        };
        let mut crtc = lock(&display.crtc);
        let own = crtc.next_buffer()?.context("a CRTC has dma-bufs")?;
        let target = display.offscreen.as_ref().map_or(own, AsFd::as_fd);
        display.target = Some(target.try_clone_to_owned()?);
        Ok(display.target.as_ref().map(AsFd::as_fd))
    }

    /// Shows `direct` in place of the composed frame, if it is given.
    pub fn post(&mut self, direct: Option<&DmaBuf>) -> Result<()> {
        let display = match self {
            Output::Display(display) => display,
            Output::Window(window) => return window.post(None),
        };
        let direct = direct.map(|buffer| buffer.framebuffer(&lock(&display.crtc)));
        let frame = Composed {
            target: display.target.take().context("no frame was begun")?,
            direct: direct.transpose()?,
        };
        display.is_direct = frame.direct.is_some();
        let Some((frames, _)) = &display.committer else {
            return commit(&display.crtc, frame);
        };
        lock(&display.crtc).test_next(frame.direct)?;
        Ok(frames.send(frame)?)
    }

    /// Waits for the flip, or for a window's callback.
    pub fn await_turn(&mut self, server: &Server) -> Result<()> {
        let display = match self {
            Output::Display(display) => display,
            Output::Window(window) => return window.await_turn(),
        };
        if let Some((_, flipped)) = &display.committer {
            server.serve(Some(flipped.as_fd()), None)?;
            rustix::io::read(flipped, &mut [0; 8])?;
        }
        let mut crtc = lock(&display.crtc);
        crtc.await_turn()?;
        display.shown.extend(crtc.shown().last());
        Ok(())
    }
}

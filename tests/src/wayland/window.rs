//! A small animated window.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use drm::Device as _;
use drm::buffer::{Buffer as _, DrmFourcc};
use rustix::fs::{MemfdFlags, memfd_create};

use super::{Connection, Message, request};
use crate::clock::{now_ns, time_until};
use crate::device::Device;
use crate::player::Screen;
use crate::truth::Shown;

const DEFAULT_SIDE: u32 = 64;
const BUFFERS: usize = 6;
/// With alpha, no window can hide another.
const SHM_FORMAT_ARGB: u32 = 0;
const FEEDBACK_SYNC_OUTPUT: u16 = 0;
const FEEDBACK_PRESENTED: u16 = 1;
const DEFAULT_PERIOD_NS: u64 = 16_666_667;
const SETTLE_NS: u64 = 300_000_000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Subsurface {
    Synchronized,
    Desynchronized,
}

#[derive(Clone, Default, clap::Args)]
pub struct WindowArgs {
    /// Ask for no presentation feedback, as most apps do; the truth then has no present times
    #[arg(long)]
    no_feedback: bool,
    /// Ask for no frame callbacks; pace the plan with rate= or nap=
    #[arg(long)]
    free_running: bool,
    /// Animate a subsurface instead of the window itself
    #[arg(long)]
    subsurface: Option<Subsurface>,
    /// Cut every message into several writes
    #[arg(long)]
    split_writes: bool,
    /// Share dma-bufs, which can carry fences, instead of memory
    #[arg(long)]
    dmabuf: bool,
    /// The window's width and height in pixels, for making composition slow [default: 64]
    #[arg(long)]
    side: Option<u32>,
    /// Cover every other window
    #[arg(long)]
    fullscreen: bool,
    /// The window's title and app id
    #[arg(long)]
    title: Option<String>,
}

struct Buffer {
    id: u32,
    dma_buf: Option<OwnedFd>,
    busy: bool,
}

pub struct Window {
    args: WindowArgs,
    connection: Connection,
    stop: Arc<AtomicBool>,
    wm_base: u32,
    presentation: u32,
    xdg_surface: u32,
    toplevel_surface: u32,
    /// The surface that animates.
    surface: u32,
    configured: bool,
    buffers: Vec<Buffer>,
    back: usize,
    callback: Option<u32>,
    /// The frame that each awaited feedback is about.
    feedbacks: HashMap<u32, usize>,
    period_ns: u64,
    shown: Vec<Option<Shown>>,
}

impl Window {
    pub fn open(args: &WindowArgs, stop: Arc<AtomicBool>) -> Result<Window> {
        let mut connection = Connection::open()?;
        if args.split_writes {
            connection.split_writes();
        }
        let compositor = connection.bind("wl_compositor", 4)?;
        let wm_base = connection.bind("xdg_wm_base", 1)?;
        let presentation = connection.bind("wp_presentation", 1)?;
        let surface = connection.create(compositor, request::COMPOSITOR_CREATE_SURFACE, &[]);
        let xdg_surface = connection.create(wm_base, request::WM_BASE_GET_XDG_SURFACE, &[surface]);
        let toplevel = connection.create(xdg_surface, request::XDG_SURFACE_GET_TOPLEVEL, &[]);
        if let Some(title) = &args.title {
            connection.send_text(toplevel, request::TOPLEVEL_SET_TITLE, title);
            connection.send_text(toplevel, request::TOPLEVEL_SET_APP_ID, title);
        }
        if args.fullscreen {
            connection.send(toplevel, request::TOPLEVEL_SET_FULLSCREEN, &[0]);
        }
        connection.send(surface, request::SURFACE_COMMIT, &[]);
        let side = args.side.unwrap_or(DEFAULT_SIDE);
        let buffers = if args.dmabuf {
            dma_buffers(&mut connection, side)?
        } else {
            shm_buffers(&mut connection, side, BUFFERS)?
        };
        let mut window = Window {
            args: args.clone(),
            connection,
            stop,
            wm_base,
            presentation,
            xdg_surface,
            toplevel_surface: surface,
            surface,
            configured: false,
            buffers,
            back: 0,
            callback: None,
            feedbacks: HashMap::new(),
            period_ns: DEFAULT_PERIOD_NS,
            shown: Vec::new(),
        };
        while !window.configured {
            window.dispatch(None)?;
        }
        if let Some(mode) = args.subsurface {
            window.add_subsurface(compositor, mode)?;
        }
        Ok(window)
    }

    /// For a client that is about to misbehave: the connection, the surface and one of its buffers.
    pub fn parts(&mut self) -> (&mut Connection, u32, u32) {
        (&mut self.connection, self.surface, self.buffers[0].id)
    }

    fn add_subsurface(&mut self, compositor: u32, mode: Subsurface) -> Result<()> {
        let (connection, parent) = (&mut self.connection, self.toplevel_surface);
        let backdrop = shm_buffers(connection, DEFAULT_SIDE, 1)?[0].id;
        let subcompositor = connection.bind("wl_subcompositor", 1)?;
        self.surface = connection.create(compositor, request::COMPOSITOR_CREATE_SURFACE, &[]);
        let opcode = request::SUBCOMPOSITOR_GET_SUBSURFACE;
        let subsurface = connection.create(subcompositor, opcode, &[self.surface, parent]);
        if mode == Subsurface::Desynchronized {
            connection.send(subsurface, request::SUBSURFACE_SET_DESYNC, &[]);
        }
        connection.attach(parent, backdrop);
        connection.send(parent, request::SURFACE_COMMIT, &[]);
        connection.flush()
    }

    fn dispatch(&mut self, timeout: Option<Duration>) -> Result<()> {
        ensure!(!self.stop.load(Ordering::Relaxed), "stopped");
        for message in self.connection.receive(timeout)? {
            self.handle(&message);
        }
        Ok(())
    }

    fn handle(&mut self, message: &Message) {
        let (object, words) = (message.object, message.words.as_slice());
        if object == self.wm_base {
            self.connection.send(object, request::WM_BASE_PONG, words);
        } else if object == self.xdg_surface {
            let opcode = request::XDG_SURFACE_ACK_CONFIGURE;
            self.connection.send(object, opcode, words);
            self.configured = true;
            if self.surface != self.toplevel_surface {
                let parent = self.toplevel_surface;
                self.connection.send(parent, request::SURFACE_COMMIT, &[]);
            }
        } else if self.callback == Some(object) {
            self.callback = None;
        } else if let Some(buffer) = self.buffers.iter_mut().find(|buffer| buffer.id == object) {
            buffer.busy = false;
        } else if message.opcode != FEEDBACK_SYNC_OUTPUT
            && let Some(frame) = self.feedbacks.remove(&object)
            && message.opcode == FEEDBACK_PRESENTED
        {
            let wide = |high: usize| u64::from(words[high]) << 32 | u64::from(words[high + 1]);
            if words[3] > 0 {
                self.period_ns = words[3].into();
            }
            self.shown[frame] = Some(Shown {
                present_ns: wide(0) * 1_000_000_000 + u64::from(words[2]),
                sequence: wide(4),
                period_ns: self.period_ns,
            });
        }
    }
}

impl Connection {
    /// Attaches a window's buffer, and damages all of it.
    pub fn attach(&mut self, surface: u32, buffer: u32) {
        self.send(surface, request::SURFACE_ATTACH, &[buffer, 0, 0]);
        let everything = [0, 0, i32::MAX as u32, i32::MAX as u32];
        self.send(surface, request::SURFACE_DAMAGE_BUFFER, &everything);
    }
}

fn shm_buffers(connection: &mut Connection, side: u32, count: usize) -> Result<Vec<Buffer>> {
    let bytes = side * side * 4;
    let mut memory = File::from(memfd_create("pixels", MemfdFlags::CLOEXEC)?);
    for index in 0..count {
        memory.write_all(&vec![0x80 + 0x10 * index as u8; bytes as usize])?;
    }
    let shm = connection.bind("wl_shm", 1)?;
    let pool = connection.create(shm, request::SHM_CREATE_POOL, &[bytes * count as u32]);
    connection.flush_with(Some(memory.as_fd()))?;
    let buffers = (0..count as u32).map(|index| {
        let layout = [index * bytes, side, side, side * 4, SHM_FORMAT_ARGB];
        Buffer {
            id: connection.create(pool, request::POOL_CREATE_BUFFER, &layout),
            dma_buf: None,
            busy: false,
        }
    });
    Ok(buffers.collect())
}

fn dma_buffers(connection: &mut Connection, side: u32) -> Result<Vec<Buffer>> {
    const NO_MODIFIER: [u32; 2] = [0x00ff_ffff, 0xffff_ffff];
    let card = Device::card(0)?;
    // Opening the card must not take it from a compositor that is between sessions.
    card.release_master_lock().ok();
    let dmabuf = connection.bind("zwp_linux_dmabuf_v1", 3)?;
    let mut buffers = Vec::new();
    for _ in 0..BUFFERS {
        let buffer = card.shared_buffer((side, side))?;
        let params = connection.create(dmabuf, request::DMABUF_CREATE_PARAMS, &[]);
        let plane = [0, 0, buffer.dumb.pitch(), NO_MODIFIER[0], NO_MODIFIER[1]];
        connection.send(params, request::PARAMS_ADD, &plane);
        connection.flush_with(Some(buffer.fd.as_fd()))?;
        let layout = [side, side, DrmFourcc::Argb8888 as u32, 0];
        buffers.push(Buffer {
            id: connection.create(params, request::PARAMS_CREATE_IMMEDIATELY, &layout),
            dma_buf: Some(buffer.fd),
            busy: false,
        });
    }
    Ok(buffers)
}

impl Screen for Window {
    fn period_ns(&self) -> u64 {
        self.period_ns
    }

    fn await_turn(&mut self) -> Result<()> {
        while self.callback.is_some() {
            self.dispatch(None)?;
        }
        Ok(())
    }

    fn next_buffer(&mut self) -> Result<Option<BorrowedFd<'_>>> {
        if self.args.free_running {
            self.dispatch(Some(Duration::ZERO))?;
        }
        self.back = loop {
            match self.buffers.iter().position(|buffer| !buffer.busy) {
                Some(index) => break index,
                None => self.dispatch(None)?,
            }
        };
        Ok(self.buffers[self.back].dma_buf.as_ref().map(AsFd::as_fd))
    }

    fn post(&mut self, in_fence: Option<OwnedFd>) -> Result<()> {
        ensure!(in_fence.is_none(), "the client takes no explicit fence");
        let (connection, surface) = (&mut self.connection, self.surface);
        self.buffers[self.back].busy = true;
        connection.attach(surface, self.buffers[self.back].id);
        if !self.args.free_running {
            self.callback = Some(connection.create(surface, request::SURFACE_FRAME, &[]));
        }
        if !self.args.no_feedback {
            let feedback = connection.new_id();
            let opcode = request::PRESENTATION_FEEDBACK;
            connection.send(self.presentation, opcode, &[surface, feedback]);
            self.feedbacks.insert(feedback, self.shown.len());
        }
        self.shown.push(None);
        connection.send(surface, request::SURFACE_COMMIT, &[]);
        if self.args.subsurface == Some(Subsurface::Synchronized) {
            connection.send(self.toplevel_surface, request::SURFACE_COMMIT, &[]);
        }
        connection.flush()
    }

    fn settle(&mut self) -> Result<()> {
        let deadline_ns = now_ns() + SETTLE_NS;
        while (self.callback.is_some() || !self.feedbacks.is_empty()) && now_ns() < deadline_ns {
            self.dispatch(Some(time_until(deadline_ns)))?;
        }
        Ok(())
    }

    fn shown(&self) -> &[Option<Shown>] {
        &self.shown
    }

    fn follows_display(&self) -> bool {
        !self.args.free_running
    }
}

//! A small animated window.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use drm::Device as _;
use drm::buffer::{Buffer as _, DrmFourcc};
use rustix::event::{PollFd, PollFlags, poll};
use wayland_client::globals::{GlobalList, registry_queue_init};
use wayland_client::protocol::wl_buffer::WlBuffer;
use wayland_client::protocol::wl_compositor::WlCompositor;
use wayland_client::protocol::wl_shm::{Format, WlShm};
use wayland_client::protocol::wl_subcompositor::WlSubcompositor;
use wayland_client::protocol::wl_surface::WlSurface;
use wayland_client::{Connection, EventQueue, QueueHandle};
use wayland_protocols::wp::linux_dmabuf::zv1::client::zwp_linux_buffer_params_v1::Flags;
use wayland_protocols::wp::linux_dmabuf::zv1::client::zwp_linux_dmabuf_v1::ZwpLinuxDmabufV1;
use wayland_protocols::wp::presentation_time::client::wp_presentation::WpPresentation;
use wayland_protocols::xdg::shell::client::xdg_wm_base::XdgWmBase;

use super::events::Heard;
use super::timelines::Timelines;
use super::{BUFFERS, DEFAULT_PERIOD_NS, DEFAULT_SIDE, SETTLE_NS, pixels};
use crate::clock::{now_ns, time_until};
use crate::device::Device;
use crate::player::Screen;
use crate::truth::Shown;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Subsurface {
    Synchronized,
    Desynchronized,
}

/// When a timeline point gets its fence.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Submission {
    BeforeCommit,
    AfterCommit,
}

const LATE_SUBMISSION: Duration = Duration::from_millis(1);

#[derive(Clone, clap::Args)]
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
    /// Share dma-bufs, which can carry fences, instead of memory
    #[arg(long)]
    dmabuf: bool,
    /// Pass fences on timelines, which takes labgpu and vgem
    #[arg(long, requires = "dmabuf")]
    explicit_sync: Option<Submission>,
    /// The window's width and height in pixels, for making composition slow
    #[arg(long, default_value_t = DEFAULT_SIDE)]
    side: u32,
    /// Cover every other window
    #[arg(long)]
    fullscreen: bool,
    /// The window's title and app id
    #[arg(long)]
    title: Option<String>,
}

struct Buffer {
    object: WlBuffer,
    dma_buf: Option<OwnedFd>,
}

pub struct Window {
    args: WindowArgs,
    queue: EventQueue<Heard>,
    heard: Heard,
    stop: Arc<AtomicBool>,
    presentation: WpPresentation,
    /// The surface that animates.
    surface: WlSurface,
    buffers: Vec<Buffer>,
    timelines: Option<Timelines>,
    back: usize,
}

impl Window {
    pub fn open(args: &WindowArgs, stop: Arc<AtomicBool>) -> Result<Window> {
        let (globals, queue) = registry_queue_init(&Connection::connect_to_env()?)?;
        let handle = &queue.handle();
        let compositor: WlCompositor = globals.bind(handle, 4..=4, ())?;
        let wm_base: XdgWmBase = globals.bind(handle, 1..=1, ())?;
        let surface = compositor.create_surface(handle, ());
        let xdg_surface = wm_base.get_xdg_surface(&surface, handle, ());
        let toplevel = xdg_surface.get_toplevel(handle, ());
        if let Some(title) = &args.title {
            toplevel.set_title(title.clone());
            toplevel.set_app_id(title.clone());
        }
        if args.fullscreen {
            toplevel.set_fullscreen(None);
        }
        surface.commit();
        let buffers = if args.dmabuf {
            dma_buffers(&globals, handle, args.side)?
        } else {
            shm_buffers(&globals, handle, args.side)?
        };
        let mut window = Window {
            args: args.clone(),
            queue,
            heard: Heard {
                period_ns: DEFAULT_PERIOD_NS,
                ..Heard::default()
            },
            stop,
            presentation: globals.bind(handle, 1..=1, ())?,
            surface,
            buffers,
            timelines: None,
            back: 0,
        };
        while !window.heard.configured {
            window.dispatch(None)?;
        }
        if let Some(mode) = args.subsurface {
            window.add_subsurface(&globals, compositor.create_surface(handle, ()), mode)?;
        }
        if args.explicit_sync.is_some() {
            window.timelines = Some(Timelines::new(&globals, handle, &window.surface)?);
        }
        Ok(window)
    }

    fn add_subsurface(
        &mut self,
        globals: &GlobalList,
        child: WlSurface,
        mode: Subsurface,
    ) -> Result<()> {
        let handle = &self.queue.handle();
        let parent = std::mem::replace(&mut self.surface, child);
        let subcompositor: WlSubcompositor = globals.bind(handle, 1..=1, ())?;
        let subsurface = subcompositor.get_subsurface(&self.surface, &parent, handle, ());
        if mode == Subsurface::Desynchronized {
            subsurface.set_desync();
        }
        let side = DEFAULT_SIDE as i32;
        let shm: WlShm = globals.bind(handle, 1..=1, ())?;
        let pool = shm.create_pool(
            pixels(DEFAULT_SIDE, 1)?.as_fd(),
            side * side * 4,
            handle,
            (),
        );
        let backdrop = pool.create_buffer(0, side, side, side * 4, Format::Argb8888, handle, ());
        attach(&parent, &backdrop);
        parent.commit();
        self.heard.parent = Some(parent);
        Ok(self.queue.flush()?)
    }

    fn commit(&mut self) -> Result<()> {
        let (heard, surface, handle) = (&mut self.heard, &self.surface, &self.queue.handle());
        heard.busy_buffers[self.back] = true;
        attach(surface, &self.buffers[self.back].object);
        if !self.args.free_running {
            surface.frame(handle, ());
            heard.awaits_callback = true;
        }
        if !self.args.no_feedback {
            self.presentation
                .feedback(surface, handle, heard.shown.len());
            heard.awaited_feedbacks += 1;
        }
        heard.shown.push(None);
        surface.commit();
        if let (Some(parent), Some(Subsurface::Synchronized)) =
            (&heard.parent, self.args.subsurface)
        {
            parent.commit();
        }
        Ok(self.queue.flush()?)
    }

    /// Handles what has come, waiting up to `timeout` if nothing has. A signal ends the wait.
    fn dispatch(&mut self, timeout: Option<Duration>) -> Result<()> {
        ensure!(!self.stop.load(Ordering::Relaxed), "stopped");
        self.queue.flush()?;
        if let Some(reader) = self.queue.prepare_read() {
            let timeout = timeout.map(TryInto::try_into).transpose()?;
            let socket = reader.connection_fd();
            if poll(&mut [PollFd::new(&socket, PollFlags::IN)], timeout.as_ref()) == Ok(1) {
                reader.read()?;
            }
        }
        self.queue.dispatch_pending(&mut self.heard)?;
        Ok(())
    }
}

fn attach(surface: &WlSurface, buffer: &WlBuffer) {
    surface.attach(Some(buffer), 0, 0);
    surface.damage_buffer(0, 0, i32::MAX, i32::MAX);
}

fn shm_buffers(
    globals: &GlobalList,
    handle: &QueueHandle<Heard>,
    side: u32,
) -> Result<Vec<Buffer>> {
    let memory = pixels(side, BUFFERS)?;
    let (side, bytes) = (side as i32, (side * side * 4) as i32);
    let shm: WlShm = globals.bind(handle, 1..=1, ())?;
    let pool = shm.create_pool(memory.as_fd(), bytes * BUFFERS as i32, handle, ());
    let buffers = (0..BUFFERS).map(|index| {
        let (offset, format) = (index as i32 * bytes, Format::Argb8888);
        Buffer {
            object: pool.create_buffer(offset, side, side, side * 4, format, handle, index),
            dma_buf: None,
        }
    });
    Ok(buffers.collect())
}

fn dma_buffers(
    globals: &GlobalList,
    handle: &QueueHandle<Heard>,
    side: u32,
) -> Result<Vec<Buffer>> {
    const NO_MODIFIER: [u32; 2] = [0x00ff_ffff, 0xffff_ffff];
    let card = Device::card(0)?;
    // Opening the card must not take it from a compositor that is between sessions.
    card.release_master_lock().ok();
    let dmabuf: ZwpLinuxDmabufV1 = globals.bind(handle, 3..=3, ())?;
    let buffers = (0..BUFFERS).map(|index| {
        let buffer = card.shared_buffer((side, side))?;
        let params = dmabuf.create_params(handle, ());
        let [high, low] = NO_MODIFIER;
        params.add(buffer.fd.as_fd(), 0, 0, buffer.dumb.pitch(), high, low);
        let (side, format) = (side as i32, DrmFourcc::Argb8888 as u32);
        Ok(Buffer {
            object: params.create_immed(side, side, format, Flags::empty(), handle, index),
            dma_buf: Some(buffer.fd),
        })
    });
    buffers.collect()
}

impl Screen for Window {
    fn period_ns(&self) -> u64 {
        self.heard.period_ns
    }

    fn await_turn(&mut self) -> Result<()> {
        while self.heard.awaits_callback {
            self.dispatch(None)?;
        }
        Ok(())
    }

    fn next_buffer(&mut self) -> Result<Option<BorrowedFd<'_>>> {
        if self.args.free_running {
            self.dispatch(Some(Duration::ZERO))?;
        }
        self.back = loop {
            match self.heard.busy_buffers.iter().position(|busy| !busy) {
                Some(index) => break index,
                None => self.dispatch(None)?,
            }
        };
        Ok(self.buffers[self.back].dma_buf.as_ref().map(AsFd::as_fd))
    }

    fn post(&mut self, in_fence: Option<OwnedFd>) -> Result<()> {
        let Some(timelines) = &mut self.timelines else {
            ensure!(in_fence.is_none(), "explicit fences need --explicit-sync");
            return self.commit();
        };
        timelines.announce(self.back);
        let is_late = self.args.explicit_sync == Some(Submission::AfterCommit);
        if is_late {
            self.commit()?;
            std::thread::sleep(LATE_SUBMISSION);
        }
        if let Some(timelines) = &mut self.timelines {
            timelines.submit(self.back, in_fence)?;
        }
        if is_late { Ok(()) } else { self.commit() }
    }

    fn settle(&mut self) -> Result<()> {
        let deadline_ns = now_ns() + SETTLE_NS;
        let awaits = |heard: &Heard| heard.awaits_callback || heard.awaited_feedbacks > 0;
        while awaits(&self.heard) && now_ns() < deadline_ns {
            self.dispatch(Some(time_until(deadline_ns)))?;
        }
        Ok(())
    }

    fn shown(&self) -> &[Option<Shown>] {
        &self.heard.shown
    }

    fn follows_display(&self) -> bool {
        !self.args.free_running
    }
}

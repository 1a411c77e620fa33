//! The stand-in's clients, and the buffers that they have posted.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use drm::control::{Device as _, syncobj};
use frametrace_tests::clock::{now_ns, time_until};
use frametrace_tests::device::Device;
use frametrace_tests::truth::Shown;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use wayland_protocols::wp::presentation_time::server::wp_presentation_feedback::{
    Kind, WpPresentationFeedback,
};
use wayland_server::protocol::{
    wl_buffer::WlBuffer, wl_callback::WlCallback, wl_surface::WlSurface,
};
use wayland_server::{Display, ListeningSocket, Resource};

use crate::protocol::{self, DmaBuf};

pub type Point = (syncobj::Handle, u64);

/// What one commit applies.
#[derive(Default)]
pub struct Content {
    pub buffer: Option<WlBuffer>,
    pub callbacks: Vec<WlCallback>,
    pub feedbacks: Vec<WpPresentationFeedback>,
    pub acquire: Option<Point>,
    pub release: Option<Point>,
    /// Readable once the buffer may be read.
    ready: Option<OwnedFd>,
}

pub struct Surface {
    object: WlSurface,
    pub pending: Content,
    queue: VecDeque<Content>,
    shown: Option<Content>,
}

pub struct State {
    pub gpu: Device,
    surfaces: Vec<Surface>,
}

/// A buffer that a frame shows.
pub struct Taken {
    surface: WlSurface,
    content: Content,
}

#[derive(Clone, Copy)]
pub enum Answer {
    Presented { shown: Shown, is_direct: bool },
    Forecast(Shown),
}

pub struct Server {
    listener: ListeningSocket,
    requests: OwnedFd,
    clients: Mutex<(Display<State>, State)>,
}

fn is_readable(fd: BorrowedFd) -> bool {
    let now = Some(&Timespec::default());
    poll(&mut [PollFd::new(&fd, PollFlags::IN)], now) == Ok(1)
}

impl Content {
    fn dma_buf(&self) -> Option<&DmaBuf> {
        self.buffer.as_ref()?.data()
    }

    fn is_ready(&self) -> bool {
        self.ready.as_ref().is_none_or(|it| is_readable(it.as_fd()))
    }

    fn call_back(&mut self) {
        let time_ms = (now_ns() / 1_000_000) as u32;
        self.callbacks.drain(..).for_each(|it| it.done(time_ms));
    }

    /// The lab's client goes by the buffer's event, with explicit sync too.
    fn release(self, gpu: &Device) -> Result<()> {
        self.feedbacks.iter().for_each(|it| it.discarded());
        self.buffer.iter().for_each(WlBuffer::release);
        if let Some((timeline, point)) = self.release {
            gpu.syncobj_timeline_signal(&[timeline], &[point])?;
        }
        Ok(())
    }
}

impl Taken {
    pub fn dma_buf(&self) -> Option<&DmaBuf> {
        self.content.dma_buf()
    }
}

impl State {
    pub fn surface(&mut self, object: &WlSurface) -> &mut Surface {
        let known = self.surfaces.iter().position(|it| it.object == *object);
        let position = known.unwrap_or(self.surfaces.len());
        if known.is_none() {
            self.surfaces.push(Surface {
                object: object.clone(),
                pending: Content::default(),
                queue: VecDeque::new(),
                shown: None,
            });
        }
        &mut self.surfaces[position]
    }

    pub fn commit(&mut self, object: &WlSurface) -> Result<()> {
        let pending = &mut self.surface(object).pending;
        if pending.buffer.is_none() {
            return Ok(());
        }
        let mut content = std::mem::take(pending);
        content.ready = match content.acquire {
            Some((timeline, point)) => {
                let event = eventfd(0, EventfdFlags::CLOEXEC)?;
                self.gpu
                    .syncobj_eventfd(timeline, point, event.as_fd(), false)?;
                Some(event)
            }
            None => content.dma_buf().map(|it| it.fd.try_clone()).transpose()?,
        };
        self.surface(object).queue.push_back(content);
        Ok(())
    }
}

impl Server {
    pub fn new(socket: &str, paired_command: Option<&str>) -> Result<Server> {
        let mut display = Display::new()?;
        protocol::announce(&display.handle());
        if let Some(command) = paired_command {
            let (own, theirs) = UnixStream::pair()?;
            display.handle().insert_client(own, Arc::new(()))?;
            let mut shell = Command::new("sh");
            shell.args(["-c", command]).env("WAYLAND_SOCKET", "0");
            shell.stdin(OwnedFd::from(theirs)).spawn()?;
        }
        let state = State {
            gpu: Device::render_node("labgpu")?,
            surfaces: Vec::new(),
        };
        Ok(Server {
            listener: ListeningSocket::bind(socket)?,
            requests: display.backend().poll_fd().try_clone_to_owned()?,
            clients: Mutex::new((display, state)),
        })
    }

    fn lock(&self) -> MutexGuard<'_, (Display<State>, State)> {
        self.clients.lock().expect("the other thread failed")
    }

    /// Does `work`, and sends the events that come of it.
    fn with_state<T>(&self, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let (display, state) = &mut *self.lock();
        let outcome = work(state)?;
        display.flush_clients()?;
        Ok(outcome)
    }

    /// Serves clients until `event` is readable or `end_ns` has come.
    pub fn serve(&self, event: Option<BorrowedFd>, end_ns: Option<u64>) -> Result<()> {
        let fds = [self.listener.as_fd(), self.requests.as_fd()];
        while end_ns.is_none_or(|end_ns| now_ns() < end_ns) && !event.is_some_and(is_readable) {
            let watched = fds.iter().chain(&event);
            let mut watched: Vec<_> = watched.map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
            let timeout = end_ns.map(|end_ns| time_until(end_ns).try_into());
            // Only a signal can make it fail, and the wait then goes on.
            let _ = poll(&mut watched, timeout.transpose()?.as_ref());
            let (display, state) = &mut *self.lock();
            if let Some(stream) = self.listener.accept()? {
                display.handle().insert_client(stream, Arc::new(()))?;
            }
            display.dispatch_clients(state)?;
            display.flush_clients()?;
        }
        Ok(())
    }

    /// Takes each surface's newest buffer that is ready or, with `fifo`, its oldest, and calls back.
    pub fn latch(&self, fifo: bool) -> Result<Vec<Taken>> {
        self.with_state(|state| {
            let mut taken = Vec::new();
            state.surfaces.retain(|surface| surface.object.is_alive());
            for surface in &mut state.surfaces {
                let mut newest: Option<Content> = None;
                while !(fifo && newest.is_some())
                    && let Some(mut content) = surface.queue.pop_front_if(|it| it.is_ready())
                {
                    content.call_back();
                    if let Some(dropped) = newest.replace(content) {
                        dropped.release(&state.gpu)?;
                    }
                }
                let surface = surface.object.clone();
                taken.extend(newest.map(|content| Taken { surface, content }));
            }
            Ok(taken)
        })
    }

    pub fn answer(&self, taken: &mut [Taken], answer: Answer) -> Result<()> {
        let timed = Kind::Vsync | Kind::HwClock;
        let (shown, flags) = match answer {
            Answer::Forecast(shown) => (shown, timed | Kind::ZeroCopy),
            Answer::Presented { shown, is_direct } => {
                let mut flags = timed | Kind::HwCompletion;
                flags.set(Kind::ZeroCopy, is_direct);
                (shown, flags)
            }
        };
        let time = std::time::Duration::from_nanos(shown.present_ns);
        let (seconds, nanoseconds) = (time.as_secs() as u32, time.subsec_nanos());
        let (period_ns, sequence) = (shown.period_ns as u32, shown.sequence as u32);
        self.with_state(|_| {
            for feedback in taken
                .iter_mut()
                .flat_map(|it| it.content.feedbacks.drain(..))
            {
                feedback.presented(0, seconds, nanoseconds, period_ns, 0, sequence, flags);
            }
            Ok(())
        })
    }

    /// Releases the buffers that these have replaced on the screen.
    pub fn replace(&self, shown: Vec<Taken>) -> Result<()> {
        self.with_state(|state| {
            for Taken { surface, content } in shown {
                if let Some(replaced) = state.surface(&surface).shown.replace(content) {
                    replaced.release(&state.gpu)?;
                }
            }
            Ok(())
        })
    }
}

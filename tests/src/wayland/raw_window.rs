//! A window whose bytes its owner may split or corrupt.

use std::collections::HashMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{
    BUFFERS, Connection, DEFAULT_PERIOD_NS, DEFAULT_SIDE, Message, SETTLE_NS, pixels, request,
};
use crate::clock::{now_ns, time_until};
use crate::player::Screen;
use crate::truth::Shown;

const SHM_FORMAT_ARGB: u32 = 0;
const FEEDBACK_SYNC_OUTPUT: u16 = 0;
const FEEDBACK_PRESENTED: u16 = 1;

struct RawBuffer {
    id: u32,
    busy: bool,
}

pub struct RawWindow {
    connection: Connection,
    wm_base: u32,
    presentation: u32,
    xdg_surface: u32,
    surface: u32,
    configured: bool,
    buffers: Vec<RawBuffer>,
    back: usize,
    callback: Option<u32>,
    /// The frame that each awaited feedback is about.
    feedbacks: HashMap<u32, usize>,
    period_ns: u64,
    shown: Vec<Option<Shown>>,
}

impl RawWindow {
    pub fn open(mut connection: Connection) -> Result<RawWindow> {
        let compositor = connection.bind("wl_compositor", 4)?;
        let wm_base = connection.bind("xdg_wm_base", 1)?;
        let presentation = connection.bind("wp_presentation", 1)?;
        let surface = connection.create(compositor, request::COMPOSITOR_CREATE_SURFACE, &[]);
        let xdg_surface = connection.create(wm_base, request::WM_BASE_GET_XDG_SURFACE, &[surface]);
        connection.create(xdg_surface, request::XDG_SURFACE_GET_TOPLEVEL, &[]);
        connection.send(surface, request::SURFACE_COMMIT, &[]);
        let buffers = shm_buffers(&mut connection)?;
        let mut window = RawWindow {
            connection,
            wm_base,
            presentation,
            xdg_surface,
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
        Ok(window)
    }

    /// For a client that is about to misbehave: the connection, the surface and one of its buffers.
    pub fn parts(&mut self) -> (&mut Connection, u32, u32) {
        (&mut self.connection, self.surface, self.buffers[0].id)
    }

    fn dispatch(&mut self, timeout: Option<Duration>) -> Result<()> {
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

fn shm_buffers(connection: &mut Connection) -> Result<Vec<RawBuffer>> {
    let (side, count) = (DEFAULT_SIDE, BUFFERS);
    let (bytes, memory) = (side * side * 4, pixels(side, count)?);
    let shm = connection.bind("wl_shm", 1)?;
    let pool = connection.create(shm, request::SHM_CREATE_POOL, &[bytes * count as u32]);
    connection.flush_with(Some(memory.as_fd()))?;
    let buffers = (0..count as u32).map(|index| {
        let layout = [index * bytes, side, side, side * 4, SHM_FORMAT_ARGB];
        RawBuffer {
            id: connection.create(pool, request::POOL_CREATE_BUFFER, &layout),
            busy: false,
        }
    });
    Ok(buffers.collect())
}

impl Screen for RawWindow {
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
        self.back = loop {
            match self.buffers.iter().position(|buffer| !buffer.busy) {
                Some(index) => break index,
                None => self.dispatch(None)?,
            }
        };
        Ok(None)
    }

    fn post(&mut self, in_fence: Option<OwnedFd>) -> Result<()> {
        ensure!(in_fence.is_none(), "the client takes no explicit fence");
        let (connection, surface) = (&mut self.connection, self.surface);
        self.buffers[self.back].busy = true;
        connection.attach(surface, self.buffers[self.back].id);
        self.callback = Some(connection.create(surface, request::SURFACE_FRAME, &[]));
        let feedback = connection.new_id();
        let opcode = request::PRESENTATION_FEEDBACK;
        connection.send(self.presentation, opcode, &[surface, feedback]);
        self.feedbacks.insert(feedback, self.shown.len());
        self.shown.push(None);
        connection.send(surface, request::SURFACE_COMMIT, &[]);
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
}

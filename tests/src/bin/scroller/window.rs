//! A window that fills the screen, so that it is under the pointer and the finger.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::Result;
use frametrace_tests::scrolled::ScrolledFrame;
use frametrace_tests::wayland::{Connection, Message, request};
use rustix::fs::{MemfdFlags, ftruncate, memfd_create};

use crate::ScrollStall;
use crate::motion::Motion;

const WIDTH: u32 = 640;
const HEIGHT: u32 = 480;
const SHM_FORMAT_XRGB: u32 = 1;
const DRAWING_TIME: Duration = Duration::from_millis(1);

const SEAT_GET_POINTER: u16 = 0;
const SEAT_GET_TOUCH: u16 = 2;
const SEAT_CAPABILITIES: u16 = 0;
const SEAT_HAS_POINTER: u32 = 1;
const SEAT_HAS_TOUCH: u32 = 4;
const POINTER_AXIS: u16 = 4;
const POINTER_AXIS_STOP: u16 = 7;
const TOUCH_DOWN: u16 = 0;
const TOUCH_UP: u16 = 1;
const TOUCH_MOTION: u16 = 2;
const FEEDBACK_SYNC_OUTPUT: u16 = 0;
const FEEDBACK_PRESENTED: u16 = 1;

#[derive(Default)]
struct ScrollState {
    wm_base: u32,
    xdg_surface: u32,
    seat: u32,
    pointer: Option<u32>,
    touch: Option<u32>,
    callback: Option<u32>,
    feedbacks: HashMap<u32, ScrolledFrame>,
    configured: bool,
    touch_y: f64,
    motion: Motion,
}

pub fn run(stalls: Vec<ScrollStall>) -> Result<()> {
    let connection = &mut Connection::open()?;
    let compositor = connection.bind("wl_compositor", 4)?;
    let presentation = connection.bind("wp_presentation", 1)?;
    let wm_base = connection.bind("xdg_wm_base", 1)?;
    let surface = connection.create(compositor, request::COMPOSITOR_CREATE_SURFACE, &[]);
    let xdg_surface = connection.create(wm_base, request::WM_BASE_GET_XDG_SURFACE, &[surface]);
    let toplevel = connection.create(xdg_surface, request::XDG_SURFACE_GET_TOPLEVEL, &[]);
    connection.send(toplevel, request::TOPLEVEL_SET_FULLSCREEN, &[0]);
    connection.send(surface, request::SURFACE_COMMIT, &[]);
    let mut state = ScrollState {
        wm_base,
        xdg_surface,
        seat: connection.bind("wl_seat", 5)?,
        ..ScrollState::default()
    };
    let buffers = blank_buffers(connection)?;
    while !state.configured {
        state.dispatch(connection)?;
    }
    connection.attach(surface, buffers[2]);
    connection.send(surface, request::SURFACE_COMMIT, &[]);

    for buffer in buffers.into_iter().cycle() {
        let mut frame = loop {
            state.dispatch(connection)?;
            if state.callback.is_none()
                && let Some(frame) = state.motion.next_frame()
            {
                break frame;
            }
        };
        let place = (frame.gesture, frame.input_ms.is_none(), frame.index);
        let mut stalls = stalls.iter();
        let stall = stalls.find(|stall| (stall.gesture, stall.in_fling, stall.frame) == place);
        frame.stalled = stall.is_some();
        let stall = Duration::from_millis(stall.map_or(0, |stall| stall.milliseconds));
        std::thread::sleep(DRAWING_TIME + stall);
        connection.attach(surface, buffer);
        state.callback = Some(connection.create(surface, request::SURFACE_FRAME, &[]));
        let feedback = connection.new_id();
        connection.send(
            presentation,
            request::PRESENTATION_FEEDBACK,
            &[surface, feedback],
        );
        state.feedbacks.insert(feedback, frame);
        connection.send(surface, request::SURFACE_COMMIT, &[]);
    }
    Ok(())
}

/// Nothing is ever drawn into them, so their release need not be waited for.
fn blank_buffers(connection: &mut Connection) -> Result<[u32; 3]> {
    const BYTES: u32 = WIDTH * HEIGHT * 4;
    let memory = memfd_create("pixels", MemfdFlags::CLOEXEC)?;
    ftruncate(&memory, BYTES.into())?;
    let shm = connection.bind("wl_shm", 1)?;
    let pool = connection.create(shm, request::SHM_CREATE_POOL, &[BYTES]);
    connection.flush_with(Some(memory.as_fd()))?;
    let layout = [0, WIDTH, HEIGHT, WIDTH * 4, SHM_FORMAT_XRGB];
    Ok([(); 3].map(|()| connection.create(pool, request::POOL_CREATE_BUFFER, &layout)))
}

impl ScrollState {
    fn dispatch(&mut self, connection: &mut Connection) -> Result<()> {
        for message in connection.receive(None)? {
            self.handle(&message, connection);
        }
        Ok(())
    }

    fn handle(&mut self, message: &Message, connection: &mut Connection) {
        let (object, opcode, words) = (message.object, message.opcode, &message.words);
        let pixels = |index: usize| f64::from(words[index] as i32) / 256.0;
        if object == self.wm_base {
            connection.send(object, request::WM_BASE_PONG, words);
        } else if object == self.xdg_surface {
            connection.send(object, request::XDG_SURFACE_ACK_CONFIGURE, words);
            self.configured = true;
        } else if (object, opcode) == (self.seat, SEAT_CAPABILITIES) {
            let mut follow = |device: Option<u32>, capability, request| {
                let get = || device.unwrap_or_else(|| connection.create(object, request, &[]));
                (words[0] & capability != 0u32).then(get)
            };
            self.pointer = follow(self.pointer, SEAT_HAS_POINTER, SEAT_GET_POINTER);
            self.touch = follow(self.touch, SEAT_HAS_TOUCH, SEAT_GET_TOUCH);
        } else if self.pointer == Some(object) {
            match opcode {
                POINTER_AXIS => self.motion.scroll(words[0], pixels(2)),
                POINTER_AXIS_STOP => self.motion.lift(),
                _ => {}
            }
        } else if self.touch == Some(object) {
            match opcode {
                TOUCH_DOWN => self.touch_y = pixels(5),
                TOUCH_MOTION => {
                    let before = std::mem::replace(&mut self.touch_y, pixels(3));
                    self.motion.scroll(words[0], self.touch_y - before);
                }
                TOUCH_UP => self.motion.lift(),
                _ => {}
            }
        } else if self.callback == Some(object) {
            self.callback = None;
        } else if opcode != FEEDBACK_SYNC_OUTPUT
            && let Some(mut frame) = self.feedbacks.remove(&object)
            && opcode == FEEDBACK_PRESENTED
        {
            frame.present_ns = u64::from(words[1]) * 1_000_000_000 + u64::from(words[2]);
            frame.period_ns = words[3].into();
            println!("{}", serde_json::json!(frame));
        }
    }
}

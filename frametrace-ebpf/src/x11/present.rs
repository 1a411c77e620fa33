//! The Present extension, through which GL and Vulkan post their frames.

use zerocopy::FromZeros;

use super::framing::{GENERIC_EVENT, HEAD_BYTES, X11Stream};
use super::{HABIT_NS, Packet, Post, X11Connection, is_resource};
use crate::apart;
use crate::record;

const FIRST_EXTENSION: u32 = 128;
/// Minor opcodes.
const PIXMAP: u32 = 1;
const PIXMAP_SYNCED: u32 = 5;
const PIXMAP_BYTES: u32 = 72;
const PIXMAP_SYNCED_BYTES: u32 = 88;
const NOTIFY_BYTES: u32 = 8;
const KNOWN_OPTIONS: u32 = 0x1f;
/// `Async` and `AsyncMayTear`.
const ASYNC_OPTIONS: u32 = 0x11;
/// Event types, with their sizes.
const COMPLETE: (u32, u32) = (1, 40);
const IDLE: (u32, u32) = (2, 32);
const KIND_PIXMAP: u32 = 0;
const MODE_FLIP: u32 = 1;
const MODE_SKIP: u32 = 2;
/// How far a client may have gone on by the time that the server answers.
const MAX_SERIALS_AHEAD: u32 = 1024;
/// Set in the serial that is passed on, so that it is never 0.
const FEEDBACK_FLAG: u32 = 1 << 31;
const SECOND_NS: u64 = 1_000_000_000;

#[repr(C)]
#[derive(FromZeros)]
pub struct Present {
    /// The extension's opcode on this server; 0 until an event has confirmed it.
    major: u32,
    /// Of the last request that had the shape.
    tried_major: u32,
    tried_window: u32,
    tried_serial: u32,
    posted_ns: u64,
}

impl Present {
    #[inline(always)]
    pub fn has_been_tried(&self) -> bool {
        self.tried_major != 0
    }

    /// Its images and drawings then go to pixmaps, and are no frames.
    #[inline(always)]
    pub fn is_in_use(&self, now_ns: u64) -> bool {
        self.posted_ns != 0 && now_ns < self.posted_ns + HABIT_NS
    }
}

/// How much of a request is needed, going by its header; 0 if it presents nothing.
#[inline(always)]
pub fn head_bytes(request: &X11Stream) -> u32 {
    let fixed_bytes = match request.word(0) >> 8 & 0xff {
        PIXMAP => PIXMAP_BYTES,
        PIXMAP_SYNCED => PIXMAP_SYNCED_BYTES,
        _ => return 0,
    };
    let fits = request.word(0) & 0xff >= FIRST_EXTENSION
        && request.size >= fixed_bytes
        && request.size.is_multiple_of(NOTIFY_BYTES);
    u32::from(fits) * HEAD_BYTES as u32
}

impl X11Connection {
    #[inline(always)]
    pub(super) fn event(&mut self, packet: &mut impl Packet) {
        let (event, present) = (&self.events, &mut self.present);
        let (major, window, serial) = (event.word(0) >> 8 & 0xff, event.word(16), event.word(20));
        if event.word(0) & 0xff != GENERIC_EVENT || major != present.tried_major {
            return;
        }
        let (shape, kind) = (
            (event.word(8) & 0xffff, event.size),
            event.word(8) >> 16 & 0xff,
        );
        let is_complete = shape == COMPLETE && kind == KIND_PIXMAP;
        if present.major == 0 {
            let is_answer = is_complete
                && window == present.tried_window
                && present.tried_serial.wrapping_sub(serial) < MAX_SERIALS_AHEAD;
            present.major = u32::from(is_answer) * major;
        } else if self.flood != 0 {
            // The posts that these answer were left out.
        } else if shape == IDLE {
            let buffer = event.word(24);
            packet.record(record::BufferRelease { buffer });
            self.has_news = 1;
        } else if is_complete {
            let mode = event.word(8) >> 24;
            let time_us = u64::from(event.word(28)) << 32 | u64::from(event.word(24));
            let time_ns = time_us.wrapping_mul(1000);
            // Xwayland gives an asynchronous frame the time of its last callback, however old.
            let is_recent = time_ns.abs_diff(packet.time_ns()) < 60 * SECOND_NS;
            packet.record(record::Feedback {
                present_ns: match mode {
                    MODE_SKIP => 0,
                    _ if is_recent => time_ns,
                    _ => packet.time_ns(),
                },
                surface: window,
                feedback: serial | FEEDBACK_FLAG,
                zero_copy: (mode == MODE_FLIP).into(),
            });
            self.has_news = 1;
        }
    }
}

apart!(
    /// What a request means to it.
    impl X11Connection {
        pub(super) fn note_present(&mut self, now_ns: u64) {
            let (request, present) = (&self.requests, &mut self.present);
            let [window, pixmap, serial] = [request.word(4), request.word(8), request.word(12)];
            let options = match request.word(0) >> 8 & 0xff {
                PIXMAP => request.word(40),
                _ => request.word(56),
            };
            if head_bytes(request) == 0
                || options & !KNOWN_OPTIONS != 0
                || !is_resource(window)
                || !is_resource(pixmap)
            {
                return;
            }
            let major = request.word(0) & 0xff;
            if present.major == 0 {
                (present.tried_major, present.tried_window) = (major, window);
                (present.tried_serial, present.posted_ns) = (serial, now_ns);
            } else if major == present.major {
                present.posted_ns = now_ns;
                self.post = Post {
                    window,
                    pixmap,
                    feedback: serial | FEEDBACK_FLAG,
                    awaits_vblank: (options & ASYNC_OPTIONS == 0).into(),
                };
            }
        }
    }
);

//! Follows one X11 connection from the bytes written to it, in either direction.
//!
//! Its frames leave as the records of a Wayland connection do: a window is a surface, a pixmap a
//! buffer, and `CompleteNotify` the feedback. The stream holds keys and pixels, and may be joined in
//! the middle of an image, so one request proves nothing. `Present` counts once the server has
//! answered one, and a drawable once it gets its second image.
//!
//! This code must pass the kernel's verifier: no panics, and every index is masked.

mod framing;
mod images;
mod present;

use core::mem::take;

use zerocopy::FromZeros;

pub use framing::HEAD_BYTES;

use crate::record::{ClientTrouble, Record, SurfaceCommit, Task, attach};
use crate::wayland::{Chunk, Direction, MAX_COMMITS_PER_WINDOW, TROUBLE_WINDOW_NS};
use framing::{Step, Stream};

/// Set in the id of every X11 connection, and of no other.
pub const CONNECTION_FLAG: u32 = 1 << 31;
/// While records pile up, a connection keeps this many posts a window: 1,000 a second.
const POSTS_WHILE_CONGESTED: u32 = 100;

/// One packet that is written to the socket, and where what is learned from it goes.
pub trait Packet {
    fn time_ns(&self) -> u64;
    /// The writing thread.
    fn task(&mut self) -> Task;
    /// Passes over up to `skip` bytes, deducting them, or else copies up to `limit`.
    fn read(&mut self, skip: &mut u32, limit: u32, into: &mut [u8; HEAD_BYTES]) -> Chunk;
    /// Records are piling up, so that a busy client should give way to the others.
    fn is_congested(&self) -> bool;
    fn record<R: Record>(&mut self, record: R);
}

/// What a request posts. It has no window if it posts nothing.
#[repr(C)]
#[derive(Default, FromZeros)]
struct Post {
    window: u32,
    /// These are 0 for an image.
    pixmap: u32,
    feedback: u32,
    awaits_vblank: u32,
}

/// All that is remembered of one connection. All zeros is a new one.
#[repr(C)]
#[derive(FromZeros)]
pub struct Connection {
    /// The client.
    pub pid: u32,
    has_posted: u32,
    /// If not 0, the client was told of a frame or a free pixmap and has not read since.
    has_news: u32,
    post: Post,
    requests: Stream,
    events: Stream,
    present: present::Present,
    images: images::Images,
    window_start_ns: u64,
    trouble_reported_ns: u64,
    posts_in_window: u32,
    unreadable: u32,
    flood: u32,
}

impl Connection {
    /// False if the packet need not be looked at.
    #[inline(always)]
    pub fn begin_packet(&mut self, direction: Direction, bytes: u32) -> bool {
        if direction == Direction::Events {
            self.events.doubt(bytes);
            return self.present.has_been_tried();
        }
        if self.requests.doubt(bytes) {
            self.note_unreadable();
        }
        true
    }

    /// Takes one step through a packet. False at its end.
    #[inline(always)]
    pub fn step(&mut self, direction: Direction, packet: &mut impl Packet) -> bool {
        let step = match direction {
            Direction::Requests => self.requests.step(direction, packet),
            Direction::Events => self.events.step(direction, packet),
        };
        match (step, direction) {
            (Step::Message, Direction::Requests) => self.request(packet),
            (Step::Message, Direction::Events) => self.event(packet),
            (Step::Onward, _) => {}
            (Step::Unreadable, Direction::Requests) => {
                self.note_unreadable();
                return false;
            }
            (Step::End | Step::Unreadable, _) => return false,
        }
        true
    }

    /// Ends a packet of the client's.
    #[inline(always)]
    pub fn end_requests(&mut self, packet: &mut impl Packet) {
        if packet.time_ns().wrapping_sub(self.trouble_reported_ns) >= TROUBLE_WINDOW_NS
            && let Some(trouble) = self.take_trouble()
        {
            self.trouble_reported_ns = packet.time_ns();
            packet.record(trouble);
        }
    }

    /// The trouble that has not been reported yet.
    #[inline(always)]
    pub fn take_trouble(&mut self) -> Option<ClientTrouble> {
        (self.unreadable | self.flood != 0).then(|| ClientTrouble {
            pid: self.pid,
            unreadable: take(&mut self.unreadable),
            flood: take(&mut self.flood),
            table_full: 0,
        })
    }

    /// The client reads. Returns whether that gives it its cue to draw.
    #[inline(always)]
    pub fn client_reads(&mut self) -> bool {
        take(&mut self.has_news) != 0
    }

    #[inline(always)]
    pub fn has_posted(&self) -> bool {
        self.has_posted != 0
    }

    /// Before the first frame there are no figures to spoil, and the stream may be out of step.
    #[inline(always)]
    fn note_unreadable(&mut self) {
        self.unreadable = self.unreadable.saturating_add(self.has_posted);
    }

    /// The parts leave their result in the connection, so that the verifier follows each once.
    #[inline(always)]
    fn request(&mut self, packet: &mut impl Packet) {
        self.post.window = 0;
        self.note_present(packet.time_ns());
        self.note_image(packet.time_ns());
        if self.post.window == 0 || self.is_flooding(packet) {
            return;
        }
        self.has_posted = 1;
        let task = packet.task();
        packet.record(SurfaceCommit {
            task,
            surface: self.post.window,
            attach: attach::BUFFER,
            buffer: self.post.pixmap,
            callback: self.post.awaits_vblank,
            feedback: self.post.feedback,
            fences_inferred: 0,
        });
    }

    #[inline(never)]
    fn is_flooding(&mut self, packet: &impl Packet) -> bool {
        if packet.time_ns().wrapping_sub(self.window_start_ns) >= TROUBLE_WINDOW_NS {
            (self.window_start_ns, self.posts_in_window) = (packet.time_ns(), 0);
        }
        self.posts_in_window = self.posts_in_window.saturating_add(1);
        let is_flooding = self.posts_in_window > POSTS_WHILE_CONGESTED
            && (self.posts_in_window > MAX_COMMITS_PER_WINDOW || packet.is_congested());
        self.flood = self.flood.saturating_add(is_flooding.into());
        is_flooding
    }
}

/// The id of a resource has its top three bits clear.
#[inline(always)]
fn is_resource(id: u32) -> bool {
    id.wrapping_sub(1) < (1 << 29) - 1
}

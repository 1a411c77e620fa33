//! Follows one X11 connection from the bytes written to it, in either direction.
//!
//! Its frames leave as the records of a Wayland connection do: a window is a surface, a pixmap a
//! buffer, and `CompleteNotify` the feedback. The stream holds keys and pixels, and may be joined in
//! the middle of an image, so one request proves nothing. `Present` counts once the server has
//! answered one, and a drawable once it gets its second image.
//!
//! This code must pass the kernel's verifier: no panics, and every index is masked.

mod drawings;
mod framing;
mod images;
mod input;
mod present;

use core::mem::take;

use zerocopy::FromZeros;

pub use drawings::DRAWN_SURFACE;
pub use framing::HEAD_BYTES;

use crate::record::{ClientTrouble, Record, SurfaceCommit, Task, attach};
use crate::wayland::{Chunk, Direction, MAX_COMMITS_PER_WINDOW, TROUBLE_WINDOW_NS};
use drawings::Drawn;
use framing::{X11Step, X11Stream};

/// Set in the id of every X11 connection, and of no other.
pub const CONNECTION_FLAG: u32 = 1 << 31;
/// While records pile up, a connection keeps this many posts a window: 1,000 a second.
const POSTS_WHILE_CONGESTED: u32 = 100;
/// For this long after a client has posted in one way, its requests of a lesser way only prepare frames.
const HABIT_NS: u64 = 2_000_000_000;

/// One packet that is written to the socket, and where what is learned from it goes.
pub trait Packet {
    fn time_ns(&self) -> u64;
    /// The writing thread.
    fn task(&mut self) -> Task;
    /// The pid and tid alone, which cost no clock.
    fn writer(&self) -> (u32, u32);
    /// Passes over up to `skip` bytes, deducting them, or else copies up to `limit`.
    fn read(&mut self, skip: &mut u32, limit: u32, into: &mut [u8; HEAD_BYTES]) -> Chunk;
    /// Records are piling up, so that a busy client should give way to the others.
    fn is_congested(&self) -> bool;
    fn wants_input(&self) -> bool;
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
pub struct X11Connection {
    /// The client.
    pub pid: u32,
    has_posted: u32,
    /// If not 0, the client was told of a frame or a free pixmap and has not read since.
    has_news: u32,
    /// If not 0, the packet in hand has posted.
    is_posting: u32,
    /// The thread that was last reported to draw.
    drawer_tid: u32,
    post: Post,
    requests: X11Stream,
    events: X11Stream,
    present: present::Present,
    images: images::Images,
    drawings: drawings::Drawings,
    input: input::Input,
    window_start_ns: u64,
    trouble_reported_ns: u64,
    posts_in_window: u32,
    unreadable: u32,
    flood: u32,
}

impl X11Connection {
    /// False if the packet need not be looked at.
    #[inline(always)]
    pub fn begin_packet(&mut self, direction: Direction, bytes: u32, packet: &impl Packet) -> bool {
        if direction == Direction::Events {
            self.events.doubt(bytes);
            return self.present.has_been_tried() || packet.wants_input();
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
            Direction::Requests => self.requests.step(direction, packet, head_bytes),
            Direction::Events => self.events.step(direction, packet, head_bytes),
        };
        match (step, direction) {
            (X11Step::Message, Direction::Requests) => self.request(packet),
            (X11Step::Message, Direction::Events) => {
                self.event(packet);
                if packet.wants_input() {
                    self.note_input(packet);
                }
            }
            (X11Step::Onward, _) => {}
            (X11Step::Unreadable, Direction::Requests) => {
                self.note_unreadable();
                return false;
            }
            (X11Step::End | X11Step::Unreadable, _) => return false,
        }
        true
    }

    /// Ends a packet of the client's. Returns whether it held a frame.
    #[inline(always)]
    pub fn end_requests(&mut self, packet: &mut impl Packet) -> bool {
        self.end_drawing(packet);
        if packet.time_ns().wrapping_sub(self.trouble_reported_ns) >= TROUBLE_WINDOW_NS
            && let Some(trouble) = self.take_trouble()
        {
            self.trouble_reported_ns = packet.time_ns();
            packet.record(trouble);
        }
        take(&mut self.is_posting) != 0
    }

    /// A thread that draws only on pixmaps makes a commit with no buffer, once: another may show its work.
    #[inline(never)]
    fn end_drawing(&mut self, packet: &mut impl Packet) {
        let (drawn, now_ns) = (self.drawings.end_packet(), packet.time_ns());
        if drawn == Drawn::Nothing
            || self.present.is_in_use(now_ns)
            || self.images.is_in_use(now_ns)
        {
            return;
        }
        self.post = Post {
            window: DRAWN_SURFACE,
            ..Post::default()
        };
        let tid = packet.writer().1;
        if drawn == Drawn::Window {
            self.send_post(packet, attach::BUFFER);
        } else if core::mem::replace(&mut self.drawer_tid, tid) != tid {
            self.send_post(packet, attach::NOTHING);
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

    /// The client reads. Returns whether that gives it its cue to draw, and the input that it gets,
    /// as bits of [`unread`](crate::wayland::unread).
    #[inline(always)]
    pub fn client_reads(&mut self) -> (bool, u32) {
        (take(&mut self.has_news) != 0, take(&mut self.input.unread))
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
        self.drawings.note(&self.requests);
        if self.post.window != 0 {
            self.send_post(packet, attach::BUFFER);
        }
    }

    #[inline(always)]
    fn send_post(&mut self, packet: &mut impl Packet, attach: u32) {
        if self.is_flooding(packet) {
            return;
        }
        if attach == attach::BUFFER {
            (self.has_posted, self.is_posting) = (1, 1);
        }
        let task = packet.task();
        packet.record(SurfaceCommit {
            task,
            surface: self.post.window,
            attach,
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

#[inline(always)]
fn head_bytes(request: &X11Stream) -> u32 {
    present::head_bytes(request)
        .max(images::head_bytes(request))
        .max(drawings::head_bytes(request))
}

/// The id of a resource has its top three bits clear.
#[inline(always)]
fn is_resource(id: u32) -> bool {
    id.wrapping_sub(1) < (1 << 29) - 1
}

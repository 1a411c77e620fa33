//! Cuts a byte stream into messages, wherever the packets happen to end. Only heads are copied.

use zerocopy::{FromZeros, IntoBytes};

use super::Packet;
use crate::verifier::opaque;
use crate::wayland::{Chunk, Direction};

/// No field of interest lies further into a message.
pub const HEAD_BYTES: usize = 64;
const REQUEST_HEADER_BYTES: u32 = 4;
/// A length of 0 is followed by a longer one, and the fields then come a word later.
const BIG_HEADER_BYTES: u32 = 8;
const EVENT_BYTES: u32 = 32;
/// What the X.Org servers allow a request.
const MAX_WORDS: u32 = 1 << 22;
const REPLY: u32 = 1;
pub const GENERIC_EVENT: u32 = 35;
/// The kernel and the libraries cut a long message into pieces that are no shorter than this.
const MIN_PIECE_BYTES: u32 = 2048;

/// Where one direction of a connection stands.
#[repr(C)]
#[derive(FromZeros)]
pub struct X11Stream {
    /// Bytes of the last message that are still to come.
    skip: u32,
    /// If not 0, those are the pixels of an image whose measures agree with its length.
    is_image: u32,
    /// Of the message in `head`, less the extra word of a big request.
    pub size: u32,
    /// How much of the next head has come, and is needed; 0 while that is only its header.
    filled: u32,
    wanted: u32,
    /// Twice the room, so that the verifier sees that any copy fits.
    head: [u32; HEAD_BYTES / 2],
}

pub enum X11Step {
    /// One that may be of interest.
    Message,
    Onward,
    End,
    /// The rest of this packet is passed over; the next is taken to start with a message.
    Unreadable,
}

impl X11Stream {
    /// Words beyond the message's size are meaningless.
    #[inline(always)]
    pub fn word(&self, byte_offset: usize) -> u32 {
        self.head[byte_offset / 4]
    }

    #[inline(always)]
    pub fn vouch_for_image(&mut self) {
        self.is_image = 1;
    }

    /// A length that was read out of step could hide megabytes of messages. A short packet in the
    /// middle of a long message gives it away. Returns whether this one did.
    #[inline(always)]
    pub fn doubt(&mut self, packet_bytes: u32) -> bool {
        let is_false = self.is_image == 0
            && packet_bytes < MIN_PIECE_BYTES
            && self.skip > packet_bytes + MIN_PIECE_BYTES;
        if is_false {
            self.skip = 0;
        }
        is_false
    }

    /// `head_bytes` says how much of a request is of interest, by its header.
    #[inline(always)]
    pub fn step(
        &mut self,
        direction: Direction,
        packet: &mut impl Packet,
        head_bytes: impl Fn(&Self) -> u32,
    ) -> X11Step {
        let wanted = self.wanted.max(match direction {
            Direction::Requests => REQUEST_HEADER_BYTES,
            Direction::Events => EVENT_BYTES,
        });
        let start = opaque(self.filled.into()) as usize % HEAD_BYTES;
        let Some(room) = self.head.as_mut_bytes()[start..].first_chunk_mut() else {
            return X11Step::End;
        };
        match packet.read(&mut self.skip, wanted.wrapping_sub(self.filled), room) {
            Chunk::Copied(count) => self.filled += count,
            Chunk::End => return X11Step::End,
            Chunk::Unreadable => return self.lose_step(),
        }
        if self.filled < wanted {
            return X11Step::Onward;
        }
        self.is_image = 0;
        match direction {
            Direction::Requests => self.measure_request(head_bytes),
            Direction::Events => self.measure_event(),
        }
    }

    #[inline(never)]
    fn measure_request(&mut self, head_bytes: impl Fn(&Self) -> u32) -> X11Step {
        let (major, words) = (self.word(0) & 0xff, self.word(0) >> 16);
        self.size = match (self.filled, words) {
            _ if matches!(major, 0 | 120..127) => return self.lose_step(),
            (REQUEST_HEADER_BYTES, 0) => {
                self.wanted = BIG_HEADER_BYTES;
                return X11Step::Onward;
            }
            (REQUEST_HEADER_BYTES, _) => words * 4,
            (BIG_HEADER_BYTES, 0) if (2..=MAX_WORDS).contains(&self.word(4)) => {
                self.filled = REQUEST_HEADER_BYTES;
                (self.word(4) - 1) * 4
            }
            (BIG_HEADER_BYTES, 0) => return self.lose_step(),
            _ => return self.finish(X11Step::Message),
        };
        self.wanted = head_bytes(self);
        match self.wanted {
            0 => self.finish(X11Step::Onward),
            _ => X11Step::Onward,
        }
    }

    #[inline(always)]
    fn measure_event(&mut self) -> X11Step {
        let more_words = match self.word(0) & 0xff {
            REPLY | GENERIC_EVENT => self.word(4),
            _ => 0,
        };
        if more_words > MAX_WORDS {
            return self.lose_step();
        }
        self.size = EVENT_BYTES + more_words * 4;
        self.finish(X11Step::Message)
    }

    #[inline(always)]
    fn finish(&mut self, step: X11Step) -> X11Step {
        self.skip = self.size.wrapping_sub(self.filled);
        (self.filled, self.wanted) = (0, 0);
        step
    }

    #[inline(always)]
    fn lose_step(&mut self) -> X11Step {
        (self.skip, self.filled, self.wanted) = (0, 0, 0);
        X11Step::Unreadable
    }
}

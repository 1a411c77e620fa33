//! Cuts a byte stream into messages, wherever the writes happen to end.

use zerocopy::{FromZeros, IntoBytes};

use super::Write;

/// The most that is copied from the writer at once.
pub const CHUNK_BYTES: usize = 2048;
const HEADER_BYTES: u32 = 8;
/// No message of interest is longer; of the others, only the header is looked at.
const HEAD_WORDS: usize = 10;
const HEAD_BYTES: u32 = HEAD_WORDS as u32 * 4;
/// A power of two that holds a chunk and a carried head.
const WINDOW_WORDS: usize = CHUNK_BYTES / 2;
/// Libraries hand out ids densely, clients from 1 and compositors from `FIRST_SERVER_ID`.
const MAX_OBJECTS: u32 = 1 << 20;
const FIRST_SERVER_ID: u32 = 0xff00_0000;
const MAX_OPCODE: u32 = 127;

/// What [`Write::read`] found.
pub enum Chunk {
    /// This many bytes were copied, perhaps none, and more may follow.
    Copied(u32),
    End,
    Unreadable,
}

/// Where one direction of a connection stands between writes.
#[repr(C)]
#[derive(FromZeros)]
pub struct Stream {
    /// Bytes of a long message that are still to come.
    skip: u32,
    /// Bytes of `carry` that begin an unfinished message.
    carried: u32,
    carry: [u32; HEAD_WORDS],
}

/// Room to look at one write.
#[repr(C)]
#[derive(FromZeros)]
pub struct Window {
    /// In bytes; a message starts here, so it is a multiple of 4.
    start: u32,
    end: u32,
    words: [u32; WINDOW_WORDS + HEAD_WORDS],
}

/// The start of a message. Arguments beyond its size are meaningless.
#[derive(Clone, Copy)]
pub struct Message<'a>(&'a [u32; HEAD_WORDS]);

/// An opcode and a size in bytes, as the second word of a header holds them.
pub const fn shape(opcode: u32, size: u32) -> u32 {
    size << 16 | opcode
}

#[inline(always)]
pub fn is_object_id(id: u32) -> bool {
    id.wrapping_sub(1) < MAX_OBJECTS || id.wrapping_sub(FIRST_SERVER_ID) < MAX_OBJECTS
}

impl Message<'_> {
    #[inline(always)]
    pub fn object(self) -> u32 {
        self.0[0]
    }

    #[inline(always)]
    pub fn shape(self) -> u32 {
        self.0[1]
    }

    #[inline(always)]
    pub fn argument(self, index: usize) -> u32 {
        self.0[index + 2]
    }

    #[inline(always)]
    fn size(self) -> u32 {
        self.shape() >> 16
    }

    #[inline(always)]
    fn is_plausible(self) -> bool {
        is_object_id(self.object())
            && self.shape() & 0xffff <= MAX_OPCODE
            && self.size() >= HEADER_BYTES
            && self.size().is_multiple_of(4)
    }
}

pub enum Step<'a> {
    Message(Message<'a>),
    Refilled,
    End,
    /// The rest of this write is passed over; the next is taken to start with a message.
    Unreadable,
}

impl Window {
    /// Begins a write.
    #[inline(always)]
    pub fn clear(&mut self) {
        (self.start, self.end) = (0, 0);
    }

    #[inline(always)]
    fn head(&self, start: u32) -> Option<&[u32; HEAD_WORDS]> {
        self.words[start as usize / 4 % WINDOW_WORDS..].first_chunk()
    }

    #[inline(always)]
    pub(super) fn step(&mut self, stream: &mut Stream, write: &mut impl Write) -> Step<'_> {
        let start = self.start;
        let available = self.end.wrapping_sub(start);
        if available >= HEADER_BYTES {
            let Some(message) = self.head(start).map(Message).filter(|it| it.is_plausible()) else {
                (stream.skip, stream.carried) = (0, 0);
                return Step::Unreadable;
            };
            let size = message.size();
            if size <= available || size > HEAD_BYTES {
                stream.skip = size.saturating_sub(available);
                self.start = start + size.min(available);
                return self
                    .head(start)
                    .map_or(Step::End, |head| Step::Message(Message(head)));
            }
        }
        self.refill(stream, write)
    }

    #[inline(always)]
    fn refill(&mut self, stream: &mut Stream, write: &mut impl Write) -> Step<'static> {
        if self.end != 0 {
            stream.carried = self.end.wrapping_sub(self.start);
            if stream.carried != 0
                && let Some(head) = self.head(self.start)
            {
                stream.carry = *head;
            }
        }
        let carried = stream.carried % HEAD_BYTES.next_power_of_two();
        if carried != 0 {
            self.words[..HEAD_WORDS].copy_from_slice(&stream.carry);
        }
        let Some(room) = self.words.as_mut_bytes()[carried as usize..].first_chunk_mut() else {
            return Step::End;
        };
        match write.read(&mut stream.skip, room) {
            Chunk::Copied(count) => {
                (self.start, self.end) = (0, carried + count);
                Step::Refilled
            }
            Chunk::End => Step::End,
            Chunk::Unreadable => {
                (stream.skip, stream.carried) = (0, 0);
                Step::Unreadable
            }
        }
    }
}

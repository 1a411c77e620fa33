//! The places on a stack where a runtime may have a frame.

use zerocopy::FromZeros;

use super::{ADDRESS_BITS, proof};
use crate::stacks::{PAGE_BYTES, PAGES};
use crate::verifier::opaque;

pub const PAGE_WORDS: usize = PAGE_BYTES / 8;
const MAX_SIGHTINGS: usize = 512;
pub const TARGET_WORDS: usize = PAGES * PAGE_WORDS / 64;
pub const MAX_FRAME_BYTES: u64 = 256 << 10;
pub const IS_CHAINED: u64 = 1;
const IS_INTERPRETER_STATE: u64 = 2;
pub const IS_OUTERMOST: u64 = 4;

/// An address, with the flags above in its low bits.
#[repr(transparent)]
#[derive(Clone, Copy, FromZeros)]
pub(super) struct Sighting(u64);

#[repr(C)]
#[derive(FromZeros)]
pub(super) struct Scan {
    /// The last two words of the page before, and then a page.
    pub earlier: [u64; 2],
    pub page: [u8; PAGE_BYTES],
    pub page_address: u64,
    /// Where the search ends, if all its pages can be read.
    pub end_address: u64,
    /// Where the frame pointer leads next, and the last other link to leave the pages.
    pub next_link: u64,
    pub last_link: u64,
    /// A bit for each word of the pages.
    pub targets: [u64; TARGET_WORDS],
    pub count: u64,
    sightings: [Sighting; MAX_SIGHTINGS],
}

impl Sighting {
    #[inline(always)]
    pub fn place(self) -> u64 {
        self.0 & ADDRESS_BITS & !7
    }

    #[inline(always)]
    pub fn is_outermost(self) -> bool {
        self.0 & IS_OUTERMOST != 0
    }

    /// If it is neither this nor that, it is a link to a caller's frame.
    #[inline(always)]
    pub fn is_interpreter_state(self) -> bool {
        self.0 & IS_INTERPRETER_STATE != 0
    }

    #[inline(always)]
    pub fn proof(self) -> u8 {
        proof::SEEN - (self.0 & IS_CHAINED) as u8
    }
}

/// Whether a word at `address` may be the frame pointer of a caller.
#[inline(always)]
pub(super) fn is_link(address: u64, word: u64) -> bool {
    word.wrapping_sub(address).wrapping_sub(16) < MAX_FRAME_BYTES && word & 7 == 0
}

/// The first address that is not searched. The last two words only follow those before them.
#[inline(always)]
pub(super) fn pages_end(stack_pointer: u64) -> u64 {
    (stack_pointer & ADDRESS_BITS & !(PAGE_BYTES as u64 - 1)) + (PAGES * PAGE_BYTES - 16) as u64
}

impl Scan {
    #[inline(always)]
    pub fn count(&self) -> u32 {
        self.count as u32
    }

    #[inline(always)]
    pub fn sighting(&self, index: u64) -> Sighting {
        self.sightings[opaque(index) as usize % MAX_SIGHTINGS]
    }

    #[inline(always)]
    pub fn note(&mut self, sighting: u64) {
        let count = opaque(self.count);
        if count < MAX_SIGHTINGS as u64 {
            self.sightings[count as usize] = Sighting(sighting);
            self.count += 1;
        }
    }

    #[inline(always)]
    pub fn note_chained(&mut self, address: u64) {
        self.note(address | IS_CHAINED);
    }

    #[inline(always)]
    pub fn note_interpreter_state(&mut self, address: u64) {
        self.note(address | IS_INTERPRETER_STATE);
    }

    /// A link leads to `address`, or did to one that is a multiple of the pages' size from it.
    #[inline(always)]
    fn target(&mut self, address: u64) -> (&mut u64, u64) {
        let word = address / 8 % (64 * TARGET_WORDS as u64);
        (
            &mut self.targets[opaque(word / 64) as usize % TARGET_WORDS],
            1 << (word % 64),
        )
    }

    /// A link that another leads to may be on the chain, though the frame pointer has been lost.
    #[inline(always)]
    pub fn note_link(&mut self, address: u64, link: u64) {
        self.note(address);
        if link < self.end_address {
            let (bits, bit) = self.target(link);
            *bits |= bit;
        } else if let (bits, bit) = self.target(address)
            && *bits & bit != 0
        {
            self.last_link = link;
        }
    }
}

/// Whether a word is neither a small number nor on the stack, which has `address`.
#[inline(always)]
pub(super) fn is_elsewhere(address: u64, word: u64) -> bool {
    word >> 16 != 0 && word.wrapping_sub(address).wrapping_add(1 << 20) >> 21 != 0
}

//! Finds the places on a stack where a runtime may have a frame.
//!
//! Native code in between may keep no frame pointer, so the chain alone does not reach them all.

use crate::apart;
use zerocopy::FromZeros;

use super::proof;
use super::reader::{ADDRESS_BITS, DONE, Reader, is_pointer};
use super::{qml, spidermonkey};
use crate::stacks::{PAGE_BYTES, PAGES};
use crate::verifier::{opaque, repeat};

const PAGE_WORDS: usize = PAGE_BYTES / 8;
const MAX_SIGHTINGS: usize = 512;
/// Past the pages that are searched, the chain is followed for this many frames.
const MAX_FURTHER_LINKS: u32 = 160;
const TARGET_WORDS: usize = PAGES * PAGE_WORDS / 64;
const MAX_FRAME_BYTES: u64 = 256 << 10;
const IS_CHAINED: u64 = 1;
const IS_INTERPRETER_STATE: u64 = 2;
const IS_OUTERMOST: u64 = 4;

/// An address, with the flags above in its low bits.
#[repr(transparent)]
#[derive(Clone, Copy, FromZeros)]
pub(super) struct Sighting(u64);

#[repr(C)]
#[derive(FromZeros)]
pub(super) struct Scan {
    /// The last two words of the page before, and then a page.
    earlier: [u64; 2],
    page: [u8; PAGE_BYTES],
    page_address: u64,
    /// Where the search ends, if all its pages can be read.
    end_address: u64,
    /// Where the frame pointer leads next, and the last other link to leave the pages.
    next_link: u64,
    last_link: u64,
    /// A bit for each word of the pages.
    targets: [u64; TARGET_WORDS],
    count: u64,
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
    fn note(&mut self, sighting: u64) {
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
    fn note_link(&mut self, address: u64, link: u64) {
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

    /// Each word is judged once the two after it have been seen.
    #[inline(always)]
    fn search_page(&mut self, stack_pointer: u64) {
        let first = stack_pointer.saturating_sub(self.page_address) / 8;
        repeat(PAGE_WORDS.saturating_sub(first as usize) as u32, |index| {
            let index = opaque(first + u64::from(index)) % PAGE_WORDS as u64;
            // SAFETY: the page follows the two earlier words, and is as aligned as they are.
            let [word, next, after_next] = unsafe {
                let words = (&raw const *self).cast::<u64>().add(index as usize);
                words.cast::<[u64; 3]>().read()
            };
            let address = (self.page_address + 8 * index).wrapping_sub(16);
            if address == self.next_link {
                self.next_link = word;
                self.note_chained(address);
            } else if is_link(address, word) && is_elsewhere(address, next) {
                self.note_link(address, word);
            } else if spidermonkey::may_be_registers(word, after_next) {
                self.note_interpreter_state(address);
            } else if qml::may_be_outermost(word, next) && is_elsewhere(address, next) {
                self.note(address | IS_OUTERMOST);
            }
            true
        });
    }
}

/// Whether a word is neither a small number nor on the stack, which has `address`.
#[inline(always)]
pub(super) fn is_elsewhere(address: u64, word: u64) -> bool {
    word >> 16 != 0 && word.wrapping_sub(address).wrapping_add(1 << 20) >> 21 != 0
}

apart!(
    /// From the innermost on. The reader's head gets, as its frame pointer, the one from which the chain
    /// was followed past the pages.
    pub(super) fn find_sightings(reader: &mut Reader) -> Option<u64> {
        let scan = &mut reader.scan;
        (scan.count, scan.earlier, scan.targets) = (0, [0; 2], [0; TARGET_WORDS]);
        (scan.next_link, scan.last_link) = (reader.thread.frame, 0);
        scan.page_address = reader.thread.stack & ADDRESS_BITS & !(PAGE_BYTES as u64 - 1);
        scan.end_address = pages_end(reader.thread.stack);
        reader.walk(PAGES as u32, |reader, _| search_next_page(reader));
        let scan = &mut reader.scan;
        let is_chained = scan.next_link.wrapping_sub(scan.end_address) < MAX_FRAME_BYTES;
        scan.next_link = if is_chained {
            scan.next_link
        } else {
            scan.last_link
        };
        (reader.head.registers.frame, reader.companion) =
            (scan.next_link, u64::from(is_chained) * IS_CHAINED);
        reader.walk(MAX_FURTHER_LINKS, |reader, _| {
            let (link, end) = (reader.scan.next_link, reader.scan.end_address);
            (is_pointer(link) && link.wrapping_sub(end) < MAX_FRAME_BYTES).then_some(())?;
            (reader.scan.next_link, reader.scan.end_address) = (reader.word(link), link + 16);
            reader.scan.note(link | reader.companion);
            DONE
        });
        DONE
    }

    fn search_next_page(reader: &mut Reader) -> Option<u64> {
        let (scan, memory) = (&mut reader.scan, &reader.memory);
        memory
            .copy(scan.page_address, PAGE_BYTES as u64, &mut scan.page)
            .then_some(())?;
        scan.search_page(reader.thread.stack);
        scan.page_address += PAGE_BYTES as u64;
        reader.scan.earlier = [16, 8].map(|bytes| reader.word(reader.scan.page_address - bytes));
        DONE
    }
);

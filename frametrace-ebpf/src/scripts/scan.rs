//! Finds the places on a stack where a runtime may have a frame.
//!
//! Native code in between may keep no frame pointer, so the chain alone does not reach them all.

use crate::apart;

use super::ADDRESS_BITS;
use super::reader::{DONE, Reader, is_pointer};
use super::sightings::{
    IS_CHAINED, IS_OUTERMOST, MAX_FRAME_BYTES, PAGE_WORDS, Scan, TARGET_WORDS, is_elsewhere,
    is_link, pages_end,
};
use super::{qml, spidermonkey};
use crate::stacks::{PAGE_BYTES, PAGES};
use crate::verifier::{opaque, repeat};

/// Past the pages that are searched, the chain is followed for this many frames.
const MAX_FURTHER_LINKS: u32 = 160;

impl Scan {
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

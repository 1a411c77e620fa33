//! Where the characters of V8's strings are, and how many lines of a source precede a place.

use crate::apart;

use super::heap::Heap;
use crate::scripts::encoding;
use crate::scripts::lines::{CHUNK_BYTES, CHUNKS_PER_SAMPLE};
use crate::scripts::memos::Strings;
use crate::scripts::reader::{Characters, DONE, Reader, is_pointer};
use crate::stacks::IS_X86;
use crate::verifier::{opaque, repeat};

/// The low bits of a string's type.
const SEQUENTIAL: u64 = 0;
const JOINED: u64 = 1;
const EXTERNAL: u64 = 2;
const THIN: u64 = 5;
const IS_ONE_BYTE: u64 = 0x08;
const IS_UNCACHED: u64 = 0x10;
/// The root register points this far into the isolate, which starts with the base of its heap.
const ROOT_BIAS: u64 = if IS_X86 { 128 } else { 0 };
const STORAGE_WORDS: u32 = 1024;
const ISOLATE_WORDS: u32 = 256;
/// Blink keeps a string's characters this far into an object, and their number before them.
const BLINK_CHARACTERS: u64 = 12;
const BLINK_LENGTH: u64 = 4;

impl Strings {
    #[inline(always)]
    pub fn begin(&mut self, thread: u64) {
        if core::mem::replace(&mut self.thread, thread) != thread {
            self.table = 0;
        }
        self.was_sought = 0;
    }

    #[inline(always)]
    pub(super) fn located(&self) -> Characters {
        Characters {
            address: self.address,
            length: self.length,
            encoding: self.unit_bytes as u16,
        }
    }
}

apart!(
    /// The string in an object's field.
    pub(super) fn locate(reader: &mut Reader, heap: u64, object: u64, field: u64) -> Option<u64> {
        let heap = Heap(heap);
        let mut string = heap.string(reader, object, field)?;
        let (length, body) = (heap.length(reader, string), heap.field_bytes() + 8);
        // These stand for another, unless that is only a part of them.
        if let JOINED | THIN = heap.shape(reader, string)?.kind & 7 {
            string = heap.string(reader, string + body, 0)?;
            (heap.length(reader, string) == length).then_some(())?;
        }
        let kind = heap.shape(reader, string)?.kind;
        reader.strings.length = length;
        reader.strings.unit_bytes =
            u64::from(encoding::UTF_16) - (kind & IS_ONE_BYTE) / IS_ONE_BYTE;
        reader.strings.address = match (kind & 7, heap.field_bytes(), kind & IS_UNCACHED) {
            (SEQUENTIAL, ..) => string + body,
            (EXTERNAL, 8, 0) => reader.word(string + body + 8),
            (EXTERNAL, 4, 0) => {
                sandboxed(reader, heap.base(), reader.half(string + body + 4), length)?
            }
            (EXTERNAL, 4, _) => parkable(reader, reader.half(string + body), length)?,
            _ => return None,
        };
        DONE
    }
);

#[inline(always)]
fn entry(reader: &Reader, table: u64, handle: u64) -> u64 {
    reader.address(table + 8 * (handle >> 6))
}

#[inline(always)]
fn blink_characters(reader: &Reader, string: u64, length: u64) -> Option<u64> {
    (is_pointer(string) && reader.half(string + BLINK_LENGTH) == length && length != 0)
        .then(|| string + BLINK_CHARACTERS)
}

#[inline(always)]
fn look_up(reader: &Reader, table: u64, handle: u64, length: u64) -> Option<u64> {
    let string = entry(reader, table, handle).wrapping_sub(BLINK_CHARACTERS);
    blink_characters(reader, string, length)
}

apart!(
    /// The isolate points to the table, or to an object that does. Only in the right one does the handle
    /// lead to a string of this length.
    fn sandboxed(reader: &mut Reader, base: u64, handle: u64, length: u64) -> Option<u64> {
        if reader.strings.table == 0 && core::mem::replace(&mut reader.strings.was_sought, 1) == 0 {
            let isolate = find_isolate(reader, base)?;
            reader.strings.table = reader.search(2 * ISOLATE_WORDS, |reader, index| {
                let table = reader.pointer(isolate + 8 * (index / 2))?;
                let table = if index % 2 == 0 {
                    table
                } else {
                    reader.pointer(table)?
                };
                (table % 4096 == 0).then_some(())?;
                look_up(reader, table, handle, length).map(|_| table)
            })?;
        }
        look_up(reader, reader.strings.table, handle, length)
    }

    /// Native code may have reused the root register, but the thread's storage has the isolate too.
    fn find_isolate(reader: &mut Reader, base: u64) -> Option<u64> {
        let by_register = reader.thread.root.wrapping_sub(ROOT_BIAS);
        if is_pointer(by_register) && reader.word(by_register) == base {
            return Some(by_register);
        }
        reader.search(STORAGE_WORDS, |reader, index| {
            let distance = if IS_X86 { -8 } else { 8 } * index.cast_signed();
            let isolate = reader.pointer(reader.thread.storage.wrapping_add_signed(distance))?;
            (reader.word(isolate) == base).then_some(isolate)
        })
    }

    /// Blink may compress a long source, so V8 knows only of an object that leads to it, in two steps.
    fn parkable(reader: &mut Reader, handle: u64, length: u64) -> Option<u64> {
        let resource = entry(reader, reader.strings.table, handle);
        reader.search(64, |reader, index| {
            let holder = reader.pointer((resource + 8 * (index / 8)).wrapping_sub(32))?;
            blink_characters(reader, reader.word(holder + 8 * (index % 8)), length)
        })
    }
);

/// In the last string to be located. None of it is kept.
#[inline(always)]
pub(super) fn lines_before(reader: &mut Reader, position: u64) -> Option<u64> {
    let source = &reader.strings;
    (reader.lines).resume([
        reader.thread.identity,
        source.address,
        source.length,
        position,
    ]);
    reader.walk(CHUNKS_PER_SAMPLE, |reader, _| {
        count_line_feeds(reader, position)
    });
    reader.lines.suspend()
}

apart!(
    /// In the next chunk, a word at a time.
    fn count_line_feeds(reader: &mut Reader, position: u64) -> Option<u64> {
        let (lines, unit_bytes) = (&mut reader.lines, reader.strings.unit_bytes);
        let (all_bytes, read_bytes) = (position * unit_bytes, lines.count.read_bytes);
        let bytes = opaque(all_bytes.checked_sub(read_bytes)?).min(CHUNK_BYTES as u64);
        let words = (bytes + 7) >> 3;
        lines.spend(words).then_some(())?;
        // The rest of a last word is no line feed.
        lines.chunk[opaque(bytes / 8) as usize % (CHUNK_BYTES / 8)] = 0;
        let from = reader.strings.address.wrapping_add(read_bytes);
        reader
            .memory
            .copy(from, bytes, lines.chunk_bytes())
            .then_some(())?;
        // A 1 in each unit.
        let (ones, unit_bits) = (
            0x0001_0001_0001_0001 * (1 + 0x100 * (2 - unit_bytes)),
            8 * unit_bytes,
        );
        repeat(words as u32, |index| {
            let word = lines.chunk[opaque(index.into()) as usize % (CHUNK_BYTES / 8)];
            let (differences, low_bits) = (word ^ (ones * 10), !(ones << (unit_bits - 1)));
            let equals = !(((differences & low_bits) + low_bits) | differences | low_bits);
            lines.count.line += (equals >> (unit_bits - 1)).wrapping_mul(ones) >> (64 - unit_bits);
            true
        });
        lines.count.read_bytes += bytes;
        lines.count.is_done = u64::from(lines.count.read_bytes == all_bytes);
        DONE
    }
);

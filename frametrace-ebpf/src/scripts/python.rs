//! CPython 3.11 to 3.14.
//!
//! A thread's state is among its pthread keys, whether or not it holds the interpreter's lock.

use super::lines::{CHUNK_BYTES, CHUNKS_PER_SAMPLE, Count};
use super::reader::{Characters, DONE, Reader, is_pointer};
use super::{encoding, proof, runtime};
use crate::apart;
use crate::stacks::IS_X86;
use crate::verifier::{opaque, repeat};

/// Where glibc's first 32 keys lie around the thread pointer, each as a serial number and a value.
const KEYS_FROM: i64 = if IS_X86 { 0x280 } else { -0x6c0 };
const KEYS: u32 = 48;
/// Python's own limit on recursion is 1,000.
const MAX_DEPTH: u32 = 1024;

const TYPE: u64 = 8;
const SIZE: u64 = 16;
const TYPE_NAME: u64 = 24;
const TYPE_BASIC_SIZE: u64 = 32;
const TYPE_FLAGS: u64 = 168;
const IS_BYTES: u64 = 1 << 27;
const IS_STRING: u64 = 1 << 28;
const BYTES_DATA: u64 = 32;
const STRING_STATE: u64 = 32;
const FRAME_INSTRUCTION: u64 = 56;
const CODE_FILE: u64 = 112;
const CODE_NAME: u64 = 128;
const CODE_LINES: u64 = 136;

/// A version is known by the size of a code object, after which its instructions lie.
#[derive(Clone, Copy)]
struct Version(u64);

const V3_11: u64 = 184;
const V3_12: u64 = 192;
const V3_14: u64 = 208;

impl Version {
    /// One of two numbers, with no branch for the verifier to follow.
    #[inline(always)]
    fn pick(self, version: u64, there: u64, elsewhere: u64) -> u64 {
        let is_there = opaque((self.0 ^ version).wrapping_sub(1) >> 63);
        elsewhere.wrapping_add(is_there.wrapping_mul(there.wrapping_sub(elsewhere)))
    }

    #[inline(always)]
    fn innermost_frame(self, reader: &Reader, state: u64) -> Option<u64> {
        let thread = reader.word(state + self.pick(V3_12, 136, 152));
        (reader.thread.storage.wrapping_sub(thread) < 4096).then_some(())?;
        match self.0 {
            ..=V3_12 => reader.pointer(reader.pointer(state + 56)? + self.pick(V3_11, 8, 0)),
            _ => reader.pointer(state + 72),
        }
    }

    #[inline(always)]
    fn code(self, reader: &Reader, frame: u64) -> Option<u64> {
        // Since 3.14, the low bits are a tag.
        let code = reader.word(frame + self.pick(V3_11, 32, 0)) & !7;
        let class = reader.pointer(Some(code).filter(|&it| is_pointer(it))? + TYPE)?;
        let name = reader.word(reader.word(class + TYPE_NAME)) & 0xff_ffff_ffff;
        let is_code = name == u32::from_le_bytes(*b"code").into();
        (is_code && reader.word(class + TYPE_BASIC_SIZE) == self.0).then_some(code)
    }

    #[inline(always)]
    fn string(self, reader: &Reader, field: u64) -> Option<Characters> {
        let string = instance(reader, field, IS_STRING)?;
        let state = reader.byte(string + STRING_STATE);
        let (unit_bytes, is_compact, is_ascii) = (state >> 2 & 7, state >> 5 & 1, state >> 6 & 1);
        let header_bytes = self.pick(V3_11, 72, 56) - is_ascii * self.pick(V3_11, 24, 16);
        (is_compact == 1 && unit_bytes <= encoding::UTF_32.into()).then(|| Characters {
            address: string + header_bytes,
            length: reader.word(string + SIZE),
            encoding: unit_bytes as u16,
        })
    }
}

#[inline(always)]
fn instance(reader: &Reader, field: u64, flag: u64) -> Option<u64> {
    let object = reader.pointer(field)?;
    (reader.word(reader.address(object + TYPE) + TYPE_FLAGS) & flag != 0).then_some(object)
}

apart!(
    pub(super) fn read(reader: &mut Reader) -> Option<u64> {
        let version = reader.search(KEYS, |reader, index| {
            let key = reader.thread.storage.wrapping_add_signed(KEYS_FROM);
            let key = key.wrapping_add(16 * index);
            (reader.word(key) & !0xfe == 1).then_some(())?;
            find_version(reader, reader.pointer(key.wrapping_add(8))?)
        })?;
        reader.walk(MAX_DEPTH, |reader, _| next_frame(reader, version));
        DONE
    }

    /// That in whose layout `state` leads to a code object. The walk then starts at its frame.
    fn find_version(reader: &mut Reader, state: u64) -> Option<u64> {
        reader.search((V3_14 - V3_11) as u32 / 8 + 1, |reader, index| {
            let version = Version(V3_11 + 8 * index);
            reader.cursor = version.innermost_frame(reader, state)?;
            // In 3.11, each entry from C has a record on the native stack.
            reader.companion = reader.word(state + 56);
            version.code(reader, reader.cursor).map(|_| version.0)
        })
    }

    fn next_frame(reader: &mut Reader, version: u64) -> Option<u64> {
        let (frame, version) = (
            Some(reader.cursor).filter(|&it| is_pointer(it))?,
            Version(version),
        );
        reader.cursor = reader.word(frame + version.pick(V3_11, 48, 8));
        // Since 3.12, an entry from C is a frame of its own, on the native stack.
        if version.0 != V3_11 && reader.byte(frame + version.pick(V3_14, 74, 70)) >= 3 {
            return end_entry(reader, frame);
        }
        describe(reader, version.0, frame);
        if version.0 == V3_11 && reader.byte(frame + 68) != 0 {
            let entry = reader.companion;
            reader.companion = reader.word(entry.wrapping_add(16));
            return end_entry(reader, entry);
        }
        DONE
    }
);

/// The frames so far run in the native frame that holds `place`.
#[inline(always)]
fn end_entry(reader: &mut Reader, place: u64) -> Option<u64> {
    reader.last().place = place;
    DONE.filter(|_| !reader.is_full())
}

apart!(
    fn describe(reader: &mut Reader, version: u64, frame: u64) -> Option<u64> {
        reader.add(runtime::PYTHON, 0, proof::LISTED)?;
        let version = Version(version);
        let code = version.code(reader, frame)?;
        reader.set_name(version.string(reader, code + CODE_NAME)?);
        reader.set_script(version.string(reader, code + CODE_FILE)?);
        let table = instance(reader, code + CODE_LINES, IS_BYTES)?;
        let first_line = reader.half(code + version.pick(V3_11, 72, 68));
        // A frame that has not begun is at the unit before its first.
        let unit = reader
            .word(frame + FRAME_INSTRUCTION)
            .saturating_sub(code + version.0)
            / 2;
        reader
            .lines
            .resume([reader.thread.identity ^ code, table, first_line, unit]);
        reader.walk(CHUNKS_PER_SAMPLE, |reader, _| {
            decode_chunk(reader, table, unit)
        });
        reader.last().line = first_line.wrapping_add(reader.lines.suspend()?) as u32;
        DONE
    }

    fn decode_chunk(reader: &mut Reader, table: u64, unit: u64) -> Option<u64> {
        let read_bytes = reader.lines.count.read_bytes;
        let bytes =
            opaque(reader.word(table + SIZE).checked_sub(read_bytes)?).min(CHUNK_BYTES as u64);
        let (from, lines) = (
            (table + BYTES_DATA).wrapping_add(read_bytes),
            &mut reader.lines,
        );
        (bytes != 0 && lines.spend(bytes)).then_some(())?;
        reader
            .memory
            .copy(from, bytes, lines.chunk_bytes())
            .then_some(())?;
        repeat(bytes as u32, |index| {
            let byte = lines.chunk_bytes()[opaque(index.into()) as usize % CHUNK_BYTES];
            decode(&mut lines.count, byte.into(), unit);
            lines.count.is_done == 0
        });
        lines.count.read_bytes += bytes;
        DONE
    }
);

/// One byte of a table of locations. An entry starts with a byte whose top bit is set, and that holds
/// its form and how many units of code it covers. Two forms go on with the change of line, as a
/// signed number of six bits a byte.
#[inline(always)]
fn decode(count: &mut Count, byte: u64, wanted_unit: u64) {
    // The weight is that of the next six bits, or 0 outside such a number.
    let [units, change, weight] = &mut count.carried;
    if byte & 0x80 != 0 {
        let form = byte >> 3 & 15;
        *units += (byte & 7) + 1;
        (*change, *weight) = (0, u64::from(form == 13 || form == 14));
        if let 10..=12 = form {
            count.line = count.line.wrapping_add(form - 10);
        }
    } else if *weight != 0 {
        *change |= (byte & 63).wrapping_mul(*weight);
        *weight = (*weight << 6) * (byte >> 6);
        if *weight == 0 {
            let negative = (*change & 1).wrapping_neg();
            let change = (*change >> 1 ^ negative).wrapping_sub(negative);
            count.line = count.line.wrapping_add(change);
        }
    }
    count.is_done = u64::from(*units > wanted_unit && *weight == 0);
}

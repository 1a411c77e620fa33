//! QML, in Qt 5.15 and Qt 6. Its engine has a list of frames, which lie on the native stack.

use super::reader::{Characters, DONE, Reader, is_pointer};
use super::{MAX_FRAMES, encoding, proof, runtime};
use crate::apart;

const FUNCTION_COMPILED: u64 = 8;
const FUNCTION_CODE: u64 = 16;
const COMPILED_NAME: u64 = 8;
const COMPILED_PLACE: u64 = 40;
const LINE_BITS: u64 = (1 << 20) - 1;
/// A frame has its caller and its function side by side: first in Qt 6, and this far in in Qt 5.
const QT_5_CALLER: u64 = 16;
const UNIT_WORDS: u32 = 32;
const MAX_STACK_BYTES: u64 = 8 << 20;
const UNIT_DATA: u64 = u64::from_le_bytes(*b"qv4cdata");
/// How a file's URL may start, in UTF-16.
const SCHEMES: [u64; 2] = [
    u64::from_le_bytes(*b"f\0i\0l\0e\0"),
    u64::from_le_bytes(*b"q\0r\0c\0:\0"),
];

/// The outermost frame has no caller.
#[inline(always)]
pub(super) fn may_be_outermost(caller: u64, function: u64) -> bool {
    caller == 0 && function >> 20 != 0 && is_pointer(function)
}

/// A function points to its compiled form and to its code, and the first says how far on the second is.
#[inline(always)]
fn checked_function(reader: &Reader, place: u64) -> Option<u64> {
    let function = reader.pointer(place + 8)?;
    let compiled = reader.pointer(function + FUNCTION_COMPILED)?;
    let distance = reader.word(function + FUNCTION_CODE).wrapping_sub(compiled);
    (distance.wrapping_sub(COMPILED_PLACE) < 1 << 20 && reader.half(compiled) == distance)
        .then_some(function)
}

apart!(
    /// Any frame, even one that has returned, leads through its function's unit to the engine.
    pub(super) fn read(reader: &mut Reader, place: u64) -> Option<u64> {
        let unit =
            reader.pointer(checked_function(reader, place).filter(|_| reader.has_qml == 0)?)?;
        reader.cursor = reader.search(2 * UNIT_WORDS, |reader, index| {
            let innermost = reader.word(reader.pointer(unit + 8 * (index / 2))?);
            (innermost.wrapping_sub(reader.thread.stack) < MAX_STACK_BYTES
                && is_pointer(innermost))
            .then_some(())?;
            reader.companion = index % 2 * QT_5_CALLER;
            checked_function(reader, innermost + reader.companion).map(|_| innermost)
        })?;
        reader.has_qml = 1;
        let caller_offset = reader.companion;
        reader.walk(MAX_FRAMES as u32, |reader, _| {
            let frame = Some(reader.cursor).filter(|&it| is_pointer(it))?;
            reader.cursor = reader.word(frame + caller_offset);
            reader.add(runtime::QML, frame, proof::LISTED)?;
            describe(reader, frame + caller_offset, caller_offset).or(DONE)
        });
        DONE
    }
);

/// The string that is at an address.
#[inline(always)]
fn string(reader: &Reader, address: u64, is_qt_5: bool) -> Characters {
    let data = reader.address(address);
    let (address, length) = match is_qt_5 {
        true => (
            data.wrapping_add(reader.word(data + 16)),
            reader.half(data + 4),
        ),
        false => (reader.word(address + 8), reader.word(address + 16)),
    };
    Characters {
        address,
        length,
        encoding: encoding::UTF_16,
    }
}

apart!(
    fn describe(reader: &mut Reader, place: u64, caller_offset: u64) -> Option<u64> {
        let function = checked_function(reader, place)?;
        let (unit, compiled) = (
            reader.pointer(function)?,
            reader.address(function + FUNCTION_COMPILED),
        );
        // A unit starts with its strings, each of which starts with its class.
        let name =
            reader.pointer(reader.pointer(unit)? + 8 * reader.half(compiled + COMPILED_NAME))?;
        let name = string(reader, name + 8, caller_offset != 0);
        reader.last().is_anonymous = u16::from(name.length == 0);
        reader.set_name(name);
        reader.last().line = (reader.half(compiled + COMPILED_PLACE) & LINE_BITS) as u32;
        describe_file(reader, unit, caller_offset)
    }

    /// The unit's data has its file's URL after it. Since Qt 6.7, both are in an object of their own.
    fn describe_file(reader: &mut Reader, unit: u64, caller_offset: u64) -> Option<u64> {
        let data_field = reader.search(2 * UNIT_WORDS, |reader, index| {
            let field = unit + 8 * (index / 2);
            let field = if index % 2 == 0 {
                field
            } else {
                reader.pointer(field)? + 8
            };
            (reader.word(reader.pointer(field)?) == UNIT_DATA).then_some(field)
        })?;
        let url_field = reader.search(UNIT_WORDS, |reader, index| {
            let field = data_field + 8 * index;
            let url = string(reader, field, caller_offset != 0);
            (url.length < 4096 && SCHEMES.contains(&reader.word(url.address))).then_some(field)
        })?;
        reader.set_script(string(reader, url_field, caller_offset != 0));
        DONE
    }
);

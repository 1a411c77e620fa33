//! Java's interpreted methods, for all of which a perf map has one name.

use super::reader::{Characters, DONE, Reader, is_pointer};
use super::sightings::is_link;
use super::{encoding, runtime};
use crate::apart;
use crate::stacks::IS_X86;

/// In an interpreted frame: its caller's stack pointer, its method, and the cache of its class's constants.
const CALLER_STACK: isize = -1;
const METHOD: isize = -3;
const CACHE: isize = if IS_X86 { -6 } else { -7 };
const METHOD_BODY: u64 = 8;
const BODY_POOL: u64 = 8;
const POOL_CACHE: u64 = 16;
const POOL_CLASS: u64 = 24;
const CLASS_NAME: u64 = 24;
const SYMBOL_LENGTH: u64 = 4;
const SYMBOL_TEXT: u64 = 6;

apart!(
    pub(super) fn read(reader: &mut Reader, place: u64, proof: u64) -> Option<u64> {
        let (method, cache) = (reader.slot(METHOD), reader.slot(CACHE));
        let is_likely = is_link(place, reader.slot(CALLER_STACK));
        (is_likely && is_pointer(method) && is_pointer(cache)).then_some(())?;
        let body = reader.pointer(method + METHOD_BODY)?;
        let pool = reader.pointer(body + BODY_POOL)?;
        (reader.word(pool + POOL_CACHE) == cache).then_some(())?;
        // Versions differ in where the constants begin, with an unused one, and where the method has the
        // numbers of its name and its signature. Only a signature starts with a bracket.
        let name = reader.search(6, |reader, index| {
            let (constants, numbers) = (pool + 64 + 8 * (index / 2), body + 34 + 2 * (index % 2));
            let symbol = |place| reader.pointer(constants + 8 * reader.quarter(place));
            let is_signature = |symbol| reader.byte(symbol + SYMBOL_TEXT) == b'('.into();
            let name = symbol(numbers).filter(|_| reader.word(constants) == 0)?;
            (!is_signature(name) && is_signature(symbol(numbers + 2)?)).then_some(name)
        })?;
        let class = reader.pointer(reader.pointer(pool + POOL_CLASS)? + CLASS_NAME)?;
        reader.add(runtime::HOTSPOT, place, proof as u8)?;
        reader.set_name(text(reader, name));
        reader.set_script(text(reader, class));
        DONE
    }
);

#[inline(always)]
fn text(reader: &Reader, symbol: u64) -> Characters {
    Characters {
        address: symbol + SYMBOL_TEXT,
        length: reader.quarter(symbol + SYMBOL_LENGTH),
        encoding: encoding::UTF_8,
    }
}

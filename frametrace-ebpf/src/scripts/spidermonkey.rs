//! SpiderMonkey, as in gjs, GNOME Shell and Firefox. Each of its objects names its class.

use crate::apart;

use super::memos::{Context, Contexts};
use super::reader::{Characters, DONE, Reader, is_pointer};
use super::{ADDRESS_BITS, MAX_FRAMES, encoding, proof, runtime, sightings};
use crate::verifier::opaque;

/// The first eight letters of two classes' names.
const FUNCTION: u64 = u64::from_le_bytes(*b"Function");
const SOURCE: u64 = u64::from_le_bytes(*b"ScriptSo");
const FIRST_SLOT: u64 = 24;
const FUNCTION_SCRIPT: u64 = FIRST_SLOT + 16;
const FUNCTION_NAME: u64 = FIRST_SLOT + 24;
const SCRIPT_FUNCTION: u64 = 16;
const SCRIPT_SOURCE: u64 = 24;
const SCRIPT_LINE: u64 = 48;
/// A value's type is above these bits.
const PAYLOAD_BITS: u32 = 47;
const STRING_TAG: u64 = 0x1_fff6;
const IS_LINEAR: u64 = 1 << 4;
const IS_INLINE: u64 = 1 << 6;
/// Versions have one or the other. In either, the other bit marks a name that is a number.
const IS_LATIN_1: u64 = 1 << 9 | 1 << 10;
/// A script's source has its text within this many bytes, and its file's name after them.
const SOURCE_TEXT_BYTES: u64 = 48;
const INTERPRETED_FRAME_BYTES: u64 = 80;
const INTERPRETED_SCRIPT: u64 = 8;
const INTERPRETED_CALLER: u64 = 40;
const ACTIVATION_BEFORE: u64 = 16;
const MAX_ACTIVATIONS: u32 = 32;
/// The list of activations starts within this many words of a context.
const CONTEXT_WORDS: u32 = 96;

#[inline(always)]
fn is_of_class(reader: &Reader, object: u64, name: u64) -> Option<()> {
    let shape = reader.pointer(Some(object).filter(|&it| is_pointer(it))?)?;
    let class = reader.pointer(reader.pointer(shape)?)?;
    (reader.word(reader.word(class)) == name).then_some(())
}

#[inline(always)]
fn checked_script(reader: &Reader, script: u64) -> Option<u64> {
    is_pointer(script).then_some(())?;
    is_of_class(reader, reader.word(script + SCRIPT_SOURCE), SOURCE).map(|()| script)
}

apart!(
    /// A frame of JIT code has, after its return address, a small descriptor and a tagged function or script.
    pub(super) fn read_compiled(reader: &mut Reader, place: u64, proof: u64) -> Option<u64> {
        let (descriptor, callee) = (reader.slot(2), reader.slot(3));
        (descriptor < 1 << 26).then_some(())?;
        let mut script = callee & !3;
        if callee & 2 == 0 {
            is_of_class(reader, script, FUNCTION)?;
            script = reader.word(script + FUNCTION_SCRIPT);
        }
        let script = checked_script(reader, script)?;
        reader.add(runtime::SPIDERMONKEY, place, proof as u8)?;
        // Past the pages, an interpreted function may be hidden inside it.
        let is_known = reader.contexts.of(reader.thread.identity).thread == reader.thread.identity;
        if is_known || place < sightings::pages_end(reader.thread.stack) {
            describe(reader, script);
        }
        DONE
    }
);

/// The interpreter's registers are the top of its stack, its instruction and its frame.
#[inline(always)]
pub(super) fn may_be_registers(top: u64, frame: u64) -> bool {
    top.wrapping_sub(frame)
        .wrapping_sub(INTERPRETED_FRAME_BYTES)
        < 8192
        && frame >> 20 != 0
        && is_pointer(frame | top)
}

apart!(
    /// Code that is seldom run has its frames on the heap. They lead from the registers to the one by
    /// which the interpreter was entered, which follows those.
    pub(super) fn read_interpreted(reader: &mut Reader, registers: u64) -> Option<u64> {
        let (innermost, entry) = (
            reader.address(registers + 16),
            reader.pointer(registers + 24)?,
        );
        checked_script(reader, reader.word(innermost + INTERPRETED_SCRIPT))?;
        // The registers end an activation.
        let activation = reader.search(12, |reader, index| {
            is_live(reader, registers.wrapping_sub(64 + 8 * index))
        })?;
        *reader.contexts.of(reader.thread.identity) = Context {
            thread: reader.thread.identity,
            list: reader.companion,
            registers_distance: registers.wrapping_sub(activation),
        };
        reader.cursor = innermost;
        reader.walk(MAX_FRAMES as u32, |reader, _| {
            let frame = Some(reader.cursor).filter(|&it| is_pointer(it))?;
            reader.cursor = reader.word(frame + INTERPRETED_CALLER);
            let script = checked_script(reader, reader.word(frame + INTERPRETED_SCRIPT))?;
            reader.add(runtime::SPIDERMONKEY, registers, proof::LISTED)?;
            describe(reader, script);
            DONE.filter(|_| frame != entry)
        });
        DONE
    }
);

impl Contexts {
    #[inline(always)]
    fn of(&mut self, thread: u64) -> &mut Context {
        &mut self.0[opaque(thread >> 42) as usize % 8]
    }
}

apart!(
    /// Under much native code, activations lie past the pages that are searched. The interpreter's have
    /// their registers where those of JIT code have the frame by which that called out.
    pub(super) fn sight_distant(reader: &mut Reader) -> Option<u64> {
        let context = *reader.contexts.of(reader.thread.identity);
        (context.thread == reader.thread.identity).then_some(())?;
        reader.companion = reader.word(context.list);
        reader.walk(MAX_ACTIVATIONS, |reader, _| {
            let activation = Some(reader.companion).filter(|&it| is_pointer(it))?;
            reader.companion = reader.word(activation + ACTIVATION_BEFORE);
            let registers = activation.wrapping_add(context.registers_distance);
            if registers >= sightings::pages_end(reader.thread.stack) {
                reader.scan.note_interpreter_state(registers);
                sight_compiled(reader, reader.word(registers), activation);
            }
            DONE
        });
        DONE
    }

    fn sight_compiled(reader: &mut Reader, exit: u64, activation: u64) -> Option<u64> {
        (reader.thread.stack..activation)
            .contains(&exit)
            .then_some(())?;
        reader.cursor = exit;
        reader.walk(4 * MAX_FRAMES as u32, |reader, _| {
            let frame = reader
                .pointer(reader.cursor)
                .filter(|it| (reader.cursor + 8..activation).contains(it))?;
            reader.cursor = frame;
            if frame >= sightings::pages_end(reader.thread.stack) {
                reader.scan.note_chained(frame);
            }
            DONE
        });
        DONE
    }

    /// An activation starts with its context, which has a list of those that are live. The reader's
    /// companion becomes the place of that.
    fn is_live(reader: &mut Reader, activation: u64) -> Option<u64> {
        let context = reader.pointer(activation)?;
        // Its compartment follows. A rooted value is in such a list too, but has another on the stack there.
        let compartment = reader.pointer(activation.wrapping_add(8))?;
        sightings::is_elsewhere(activation, compartment).then_some(())?;
        reader.search(CONTEXT_WORDS, |reader, index| {
            reader.companion = context + 8 * index;
            let first = reader.word(reader.companion);
            is_on_the_way(reader, first, activation).then_some(())?;
            leads_to(reader, first, activation, context).map(|_| activation)
        })
    }
);

#[inline(always)]
fn is_on_the_way(reader: &Reader, address: u64, activation: u64) -> bool {
    (reader.thread.stack..=activation & ADDRESS_BITS).contains(&address)
}

apart!(
    fn leads_to(reader: &mut Reader, first: u64, activation: u64, context: u64) -> Option<u64> {
        reader.cursor = first;
        reader.walk(MAX_ACTIVATIONS, |reader, _| {
            let listed = reader.cursor;
            (listed != activation && is_on_the_way(reader, listed, activation)).then_some(())?;
            (reader.word(listed) == context).then_some(())?;
            reader.cursor = reader.word(listed + ACTIVATION_BEFORE);
            DONE
        });
        DONE.filter(|_| reader.cursor == activation)
    }

    fn describe(reader: &mut Reader, script: u64) -> Option<u64> {
        reader.last().line = reader.half(script + SCRIPT_LINE) as u32;
        describe_file(reader, reader.address(script + SCRIPT_SOURCE));
        let (function, mut name) = (reader.word(script + SCRIPT_FUNCTION), 0);
        if function != 0 {
            is_of_class(reader, function, FUNCTION)?;
            name = reader.word(function + FUNCTION_NAME);
        }
        if name >> PAYLOAD_BITS != STRING_TAG {
            reader.last().is_anonymous = 1;
            return None;
        }
        let name = name & ((1 << PAYLOAD_BITS) - 1);
        let header = Some(reader.word(name)).filter(|header| header & IS_LINEAR != 0)?;
        let outside = reader.word(name + 8);
        reader.set_name(Characters {
            address: if header & IS_INLINE != 0 {
                name + 8
            } else {
                outside
            },
            length: header >> 32,
            encoding: encoding::UTF_16 - u16::from(header & IS_LATIN_1 != 0),
        });
        DONE
    }

    /// One of the object's slots leads to the source, which starts with two counts. Its file's name is a
    /// box of an address and a length that, unlike the text's, counts a closing zero.
    fn describe_file(reader: &mut Reader, object: u64) -> Option<u64> {
        let source = reader.search(3, |reader, index| {
            let source = reader.pointer(object + FIRST_SLOT + 8 * index)?;
            let counts = reader.word(source);
            (counts >> 32 != 0 && counts & 0xff00_0000_fff0_0000 == 0).then_some(source)
        })?;
        let file = reader.search(24, |reader, index| {
            let file = reader.pointer(source + SOURCE_TEXT_BYTES + 8 * index)?;
            let (address, length) = (reader.pointer(file)?, reader.word(file + 8));
            (length.wrapping_sub(2) < 1 << 16).then_some(())?;
            (reader.quarter(address + length - 2).wrapping_sub(1) < 0xff).then_some(file)
        })?;
        reader.set_script(Characters {
            address: reader.word(file),
            length: reader.word(file + 8).wrapping_sub(1),
            encoding: encoding::UTF_8,
        });
        DONE
    }
);

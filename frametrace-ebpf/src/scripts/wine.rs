//! Wine runs system calls and drivers on a second stack, so the program's own has to be found.

use super::reader::{DONE, Reader, is_pointer};
use crate::apart;
use crate::stacks::Registers;

/// In Windows' block for a thread.
const STACK_TOP: u64 = 0x8;
const STACK_BOTTOM: u64 = 0x10;
const SELF: u64 = 0x30;
/// Wine keeps its own data in an unused part of that, in a place that depends on the version.
const PRIVATE_FROM: u64 = 0x2f0;
const PRIVATE_WORDS: u32 = 32;
const MAX_UNIX_STACK_BYTES: u64 = 8 << 20;
/// Where it saves the program's registers: those of [`Registers::kept`], and the others.
const KEPT: [u64; 7] = [0x08, 0x20, 0x28, 0x50, 0x58, 0x60, 0x68];
const INSTRUCTION: u64 = 0x70;
const STACK: u64 = 0x88;
const FRAME: u64 = 0x98;

impl Reader {
    /// If the thread is a Windows program's, and has left that for Wine's Unix side, puts its registers
    /// there in [`Reader::head`].
    #[inline(always)]
    pub fn find_windows_registers(&mut self) -> bool {
        find_registers(self).is_some()
    }
}

apart!(
    fn find_registers(reader: &mut Reader) -> Option<u64> {
        let block = Some(reader.thread.windows_storage).filter(|&it| is_pointer(it))?;
        (reader.word(block + SELF) == block).then_some(())?;
        let own_stack = reader.word(block + STACK_BOTTOM)..reader.word(block + STACK_TOP);
        (!own_stack.contains(&reader.thread.stack)).then_some(())?;
        let saved = reader.search(PRIVATE_WORDS, |reader, index| {
            let saved = reader.pointer(block + PRIVATE_FROM + 8 * index)?;
            let is_on_unix_stack = saved.wrapping_sub(reader.thread.stack) < MAX_UNIX_STACK_BYTES;
            (is_on_unix_stack && own_stack.contains(&reader.word(saved + STACK))).then_some(saved)
        })?;
        reader.head.registers = Registers {
            instruction: reader.word(saved + INSTRUCTION),
            stack: reader.word(saved + STACK),
            frame: reader.word(saved + FRAME),
            link: 0,
            kept: KEPT.map(|place| reader.word(saved + place)),
        };
        DONE
    }
);

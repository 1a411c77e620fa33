//! The few ways in which a runtime's paths may touch memory, and the state that they share.

use core::mem::MaybeUninit;

use zerocopy::{FromBytes, FromZeros};

use super::lines::Lines;
use super::memos::{Contexts, Strings};
use super::sightings::Scan;
use super::{ADDRESS_BITS, Frame, MAX_FRAMES, Text, Thread};
use crate::stacks::Head;
use crate::verifier::{opaque, repeat};

/// How many words before a frame pointer, and from it on, say what kind of frame it is.
const WORDS_BEFORE: usize = 8;
const WORDS_AFTER: usize = 4;

/// That of the thread's process.
#[derive(FromZeros)]
pub struct Memory {
    /// Outside the kernel, this gives the byte at an address.
    #[cfg(not(target_arch = "bpf"))]
    pub byte_at: Option<fn(u64) -> Option<u8>>,
}

impl Memory {
    /// Copies `count` bytes, or `N` if that is less. If it cannot, they are zeros.
    #[inline(always)]
    pub(super) fn copy<const N: usize>(
        &self,
        address: u64,
        count: u64,
        into: &mut [u8; N],
    ) -> bool {
        let count = count.min(N as u64);
        #[cfg(target_arch = "bpf")]
        // SAFETY: the helper checks the source and writes `count` bytes, which is at most `N`.
        return unsafe {
            let (into, from) = (into.as_mut_ptr().cast(), address as *const _);
            aya_ebpf::helpers::generated::bpf_probe_read_user(into, count as u32, from) == 0
        };
        #[cfg(not(target_arch = "bpf"))]
        {
            let into = &mut into[..count as usize];
            let mut places = into.iter_mut().zip(0..);
            let has_all = places.all(|(into, index)| {
                let byte = self
                    .byte_at
                    .and_then(|byte_at| byte_at(address.wrapping_add(index)));
                byte.map(|byte| *into = byte).is_some()
            });
            if !has_all {
                into.fill(0);
            }
            has_all
        }
    }
}

/// What a step of a runtime's path gives if it has no number to give.
pub(super) const DONE: Option<u64> = Some(1);

/// In the kernel, each CPU has one. All that a loop changes is here, and not on the stack.
#[repr(C)]
#[derive(FromZeros)]
pub struct Reader {
    /// These two leave the kernel as one record.
    pub head: Head,
    frames: [Frame; MAX_FRAMES],
    frame_count: u64,
    pub thread: Thread,
    /// Where a walk along a list has come to, and where one beside it has.
    pub(super) cursor: u64,
    pub(super) companion: u64,
    found: u64,
    /// Its frames have been read.
    pub(super) has_qml: u64,
    surroundings: [u64; WORDS_BEFORE + WORDS_AFTER],
    pub(super) scan: Scan,
    pub(super) lines: Lines,
    pub(super) contexts: Contexts,
    pub(super) strings: Strings,
    pub memory: Memory,
}

/// A string in the process.
#[derive(Clone, Copy)]
pub(super) struct Characters {
    pub address: u64,
    /// In units of the encoding.
    pub length: u64,
    pub encoding: u16,
}

/// Whether it is worth the page fault that a wrong guess costs.
#[inline(always)]
pub(super) fn is_pointer(word: u64) -> bool {
    word.wrapping_sub(1 << 16) < 1 << 48 && word & 7 == 0
}

impl Reader {
    #[inline(always)]
    pub(super) fn begin(&mut self) {
        (self.frame_count, self.has_qml) = (0, 0);
        self.lines.begin();
        self.strings.begin(self.thread.identity);
    }

    #[inline(always)]
    pub fn frames(&self) -> &[Frame] {
        &self.frames[..opaque(self.frame_count).min(MAX_FRAMES as u64) as usize]
    }

    #[inline(always)]
    fn number<const N: usize, T: FromBytes>(&self, address: u64) -> T {
        let mut number = MaybeUninit::<T>::zeroed();
        const { assert!(size_of::<T>() == N) };
        // SAFETY: it has that many bytes, and any are a valid `T`.
        unsafe {
            self.memory
                .copy::<N>(address, N as u64, &mut *number.as_mut_ptr().cast());
            number.assume_init()
        }
    }

    /// These give 0 for memory that cannot be read.
    #[inline(always)]
    pub(super) fn word(&self, address: u64) -> u64 {
        self.number::<8, u64>(address)
    }

    #[inline(always)]
    pub(super) fn half(&self, address: u64) -> u64 {
        self.number::<4, u32>(address).into()
    }

    #[inline(always)]
    pub(super) fn quarter(&self, address: u64) -> u64 {
        self.number::<2, u16>(address).into()
    }

    #[inline(always)]
    pub(super) fn byte(&self, address: u64) -> u64 {
        self.number::<1, u8>(address).into()
    }

    /// A word that is taken to be an address, so that adding to it cannot overflow.
    #[inline(always)]
    pub(super) fn address(&self, address: u64) -> u64 {
        self.word(address) & ADDRESS_BITS
    }

    #[inline(always)]
    pub(super) fn pointer(&self, address: u64) -> Option<u64> {
        Some(self.word(address)).filter(|&word| is_pointer(word))
    }

    /// The first answer that `test` gives for 0, 1, … `count - 1`. None may be 0.
    #[inline(always)]
    pub(super) fn search(
        &mut self,
        count: u32,
        test: impl Fn(&mut Self, u64) -> Option<u64>,
    ) -> Option<u64> {
        self.found = 0;
        repeat(count, |index| {
            self.found = test(self, index.into()).unwrap_or(0);
            self.found == 0
        });
        Some(self.found).filter(|&found| found != 0)
    }

    /// Calls `step` until it gives `None`, at most `count` times.
    #[inline(always)]
    pub(super) fn walk(&mut self, count: u32, step: impl Fn(&mut Self, u64) -> Option<u64>) {
        repeat(count, |index| step(self, index.into()).is_some());
    }

    #[inline(always)]
    pub(super) fn load_surroundings(&mut self, frame_pointer: u64) -> bool {
        const BYTES: usize = 8 * (WORDS_BEFORE + WORDS_AFTER);
        let into: &mut [u8; BYTES] = zerocopy::transmute_mut!(&mut self.surroundings);
        let first = frame_pointer.wrapping_sub(8 * WORDS_BEFORE as u64);
        self.memory.copy(first, BYTES as u64, into)
    }

    /// The word that is so many after the frame pointer.
    #[inline(always)]
    pub(super) fn slot(&self, index: isize) -> u64 {
        self.surroundings[WORDS_BEFORE.wrapping_add_signed(index)]
    }

    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.frame_count >= MAX_FRAMES as u64
    }

    /// Adds a frame with no name as yet, which becomes [`Reader::last`].
    #[inline(always)]
    pub(super) fn add(&mut self, runtime: u8, place: u64, proof: u8) -> Option<()> {
        if self.is_full() {
            return None;
        }
        self.frame_count += 1;
        let frame = self.last();
        (frame.place, frame.runtime, frame.proof) = (place, runtime, proof);
        (frame.line, frame.is_anonymous) = (0, 0);
        (frame.name.length_bytes, frame.script.length_bytes) = (0, 0);
        Some(())
    }

    #[inline(always)]
    fn last_index(&self) -> usize {
        opaque(self.frame_count.wrapping_sub(1)) as usize % MAX_FRAMES
    }

    #[inline(always)]
    pub(super) fn last(&mut self) -> &mut Frame {
        &mut self.frames[self.last_index()]
    }

    #[inline(always)]
    pub(super) fn set_name(&mut self, name: Characters) {
        let text = &mut self.frames[self.last_index()].name;
        fill(&self.memory, text, name);
    }

    #[inline(always)]
    pub(super) fn set_script(&mut self, script: Characters) {
        let text = &mut self.frames[self.last_index()].script;
        fill(&self.memory, text, script);
    }
}

#[inline(always)]
fn fill<const N: usize>(memory: &Memory, text: &mut Text<N>, string: Characters) {
    let unit_bytes = u64::from(string.encoding.max(1));
    let bytes = opaque(string.length.wrapping_mul(unit_bytes)).min(N as u64);
    if memory.copy(string.address, bytes, &mut text.bytes) {
        (text.length_bytes, text.encoding) = (bytes as u16, string.encoding);
    }
}

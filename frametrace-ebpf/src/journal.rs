//! The log of what threads did, which the probes overwrite in two circles and userspace maps.
//!
//! Nobody reads it while frames are punctual. After a gap, it still holds what led up to that.
//!
//! A machine may wake its threads a million times a second, but few of them have to do with the screen.
//! Those are *followed*: the ones that draw, serve or read input, and any that has lately woken or been
//! woken by a followed one. The waits of the rest have a circle of their own, and crowd out nothing else.

use zerocopy::FromBytes;

/// The map `LINES` starts with this many, and the rest are the main circle.
pub const BYSTANDER_LINES: usize = 4096;
pub const NAMES: usize = 4096;
pub const QUOTAS: usize = 64;
/// Shorter waits are added up, and logged once they come to [`LONG_RUN_NS`].
pub const LONG_WAIT_NS: u64 = 500_000;
pub const LONG_RUN_NS: u64 = 1_000_000;

pub mod line_kind {
    pub const RUN: u16 = 1;
    pub const WAIT: u16 = 2;
    pub const SHORT_WAITS: u16 = 3;
    /// The thread left the CPU before it was watched.
    pub const WAIT_OF_UNKNOWN_START: u16 = 4;
    /// Added to the number that `threads.proto` gives a kind of hindrance. Its `waker` is the source.
    pub const HINDRANCES: u16 = 4;
    /// Added to a wait in the main circle, if the thread's one before went into the other.
    pub const BEGINS_FOLLOWING: u16 = 1 << 15;
}

/// Indexes of [`Log::written`].
pub const MAIN: usize = 0;
pub const BYSTANDERS: usize = 1;

/// A name is at the first of these in [`Log::names`], and that of a followed thread at both. So no
/// bystander displaces it, and two threads seldom share both places.
#[inline(always)]
pub fn name_places(tid: u32) -> [usize; 2] {
    let hash = tid.wrapping_mul(0x9e37_79b9) >> 20;
    [tid as usize % NAMES, NAMES + hash as usize % NAMES]
}

/// Added to the number of a system call. Of its arguments, only these say what it waits for.
pub mod call {
    pub const NUMBER: u32 = 0xffff;
    /// A 32-bit program made it.
    pub const COMPAT: u32 = 1 << 16;
    pub const FIRST_IS_ZERO: u32 = 1 << 17;
    pub const SECOND_IS_ZERO: u32 = 1 << 18;
    /// The second is the number of a GPU driver's own ioctl, or of a wait on a sync object or a dma-buf.
    pub const SECOND_ASKS_GPU: u32 = 1 << 19;
    pub const SECOND_IS_ONE: u32 = 1 << 20;
    /// It is a poll of one file, and that is a sync file or a dma-buf.
    pub const POLLS_FENCE: u32 = 1 << 21;
    /// Its one file is a socket of the internet's protocols.
    pub const ON_NETWORK: u32 = 1 << 22;
    /// The first has `CLONE_VM`.
    pub const FIRST_SHARES_MEMORY: u32 = 1 << 23;

    const IS_X86: bool = cfg!(any(target_arch = "x86_64", bpf_target_arch = "x86_64"));
    /// `poll` and `ppoll`, for a 64-bit program.
    pub const POLLS: [u32; 2] = if IS_X86 { [7, 271] } else { [73, 73] };

    /// Those in which a thread waits for events, a time, a lock, a signal or a child.
    const RESTS: [u64; 8] = set(match IS_X86 {
        true => &[
            7, 23, 34, 35, 61, 128, 130, 202, 230, 232, 247, 270, 271, 281, 426, 441, 449, 455,
        ],
        false => &[
            22, 72, 73, 95, 98, 101, 115, 133, 137, 260, 426, 441, 449, 455,
        ],
    });
    /// Those that read, write, flush or close the file that is their first argument, or connect it.
    const ON_FILES: [u64; 8] = set(match IS_X86 {
        true => &[
            0, 1, 3, 17, 18, 19, 20, 42, 44, 45, 46, 47, 74, 75, 77, 217, 277, 285, 295, 296, 299,
            306, 327, 328,
        ],
        false => &[
            46, 47, 57, 61, 63, 64, 65, 66, 67, 68, 69, 70, 82, 83, 84, 203, 206, 207, 211, 212,
            243, 267, 286, 287,
        ],
    });

    const fn set(numbers: &[usize]) -> [u64; 8] {
        let (mut bits, mut index) = ([0; 8], 0);
        while index < numbers.len() {
            bits[numbers[index] / 64] |= 1 << (numbers[index] % 64);
            index += 1;
        }
        bits
    }

    /// With no branch for each number, the verifier has few paths to follow.
    #[inline(always)]
    fn is_in(bits: &[u64; 8], call: u32) -> bool {
        let number = crate::verifier::opaque((call & (NUMBER | COMPAT)).min(511).into());
        bits[number as usize / 64 % 8] >> (number % 64) & 1 != 0
    }

    #[inline(always)]
    pub fn is_rest(call: u32) -> bool {
        is_in(&RESTS, call)
    }

    #[inline(always)]
    pub fn is_on_file(call: u32) -> bool {
        is_in(&ON_FILES, call)
    }

    #[inline(always)]
    pub fn is_poll_of_one(call: u32) -> bool {
        let number = (call & (NUMBER | COMPAT | SECOND_IS_ONE)) ^ SECOND_IS_ONE;
        number == POLLS[0] || number == POLLS[1]
    }

    /// For a call with these first two arguments.
    #[inline(always)]
    pub fn flags(first: u32, second: u32) -> u32 {
        // `drm.h` gives DRM the type `d`, and drivers the numbers from 0x40 to 0x9f.
        let asks_gpu = matches!(second & 0xffff, 0x6440..0x64a0 | 0x64c3 | 0x64ca | 0x6200);
        (u32::from(first == 0) * FIRST_IS_ZERO)
            | (u32::from(second == 0) * SECOND_IS_ZERO)
            | (u32::from(second == 1) * SECOND_IS_ONE)
            | (u32::from(asks_gpu) * SECOND_ASKS_GPU)
    }
}

/// Added to the state of a thread that was queued while its cgroup was out of CPU quota.
pub const THROTTLED: u32 = 1 << 31;

#[repr(C)]
#[derive(Clone, Copy, Debug, FromBytes)]
pub struct Line {
    /// Its place in its circle, from 1. It is written last.
    pub serial: u64,
    pub end_ns: u64,
    pub span_ns: u64,
    pub asleep_ns: u64,
    pub queued_ns: u32,
    pub tid: u32,
    /// Of [`line_kind`].
    pub kind: u16,
    pub cpu: u16,
    pub sleep: Sleep,
}

/// How a thread slept.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromBytes)]
pub struct Sleep {
    /// The kernel's `TASK_*` bits, and [`THROTTLED`].
    pub state: u32,
    /// The task's bit fields, from the byte that holds `in_iowait`.
    pub flags: u32,
    pub call: u32,
    /// The low bits of the user's stack pointer, which tell one place of sleep from another.
    pub site: u32,
    /// 0 for an interrupt.
    pub waker: u32,
}

impl Line {
    /// A run has no sleep. In its place are its CPU's speed and the thread's usual one, or zeros.
    #[inline(always)]
    pub fn set_speeds(&mut self, [speed, usual]: [u32; 2]) {
        (self.sleep.waker, self.sleep.site) = (speed, usual);
    }

    pub fn speeds(&self) -> [u32; 2] {
        [self.sleep.waker, self.sleep.site]
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromBytes)]
pub struct Name {
    pub tid: u32,
    pub pid: u32,
    /// The oldest ancestor, by an unbroken line, with the same executable; 0 for a kernel thread.
    pub family: u32,
    /// Where the probes keep its state.
    pub place: u32,
    pub thread: [u8; 16],
    pub process: [u8; 16],
    /// As of its last long run, or long wait for a CPU.
    pub policy: u16,
    pub nice: i16,
}

/// The cgroup whose CPU quota last held a thread back.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromBytes)]
pub struct Quota {
    pub tid: u32,
    pub cgroup: [u8; 124],
}

/// The one value of the map `JOURNAL`.
#[repr(C)]
pub struct Log {
    /// The serial of each circle's latest line. Each has a cache line to itself, since every CPU writes it.
    pub written: [[u64; 8]; 2],
    /// Until then, a cgroup may be out of quota.
    pub throttled_ns: u64,
    /// Copies of stacks for which their ring had no room.
    pub dropped_stacks: u64,
    /// The run or wait that a thread is in, as of the last time that userspace asked.
    pub present: Line,
    /// By [`name_places`].
    pub names: [Name; 2 * NAMES],
    /// By thread id.
    pub quotas: [Quota; QUOTAS],
}

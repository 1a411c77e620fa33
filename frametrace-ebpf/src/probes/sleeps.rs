//! What a thread sleeps in, and whether it is a thread or an interrupt that wakes another.

use aya_ebpf::Global;
use frametrace_ebpf::apart;
use frametrace_ebpf::control::feature;
use frametrace_ebpf::journal::{Sleep, call};
use frametrace_ebpf::layout::Field;

use crate::clocks;
use crate::kernel::{
    Address, Typed, current_task, follow, has_feature, has_field, offset, read_at, read_user,
};
use crate::shared::Shared;

/// Of a task's state. The last is that of a kernel's worker with no work.
pub const INTERRUPTIBLE: u32 = 1;
pub const UNINTERRUPTIBLE: u32 = 2;
pub const IDLE_WORKER: u32 = 0x400 | UNINTERRUPTIBLE;
const SITE_BITS: u32 = 0xf_ffff;

/// Of the preempt count: serving a soft interrupt, and in a hard one by the old and the new layout.
const SOFT_INTERRUPT: u32 = 0x100;
const HARD_INTERRUPT: u32 = 0x00ff_0000;
const WIDE_HARD_INTERRUPT: u32 = 0x7f00_0000;
const IS_X86: bool = cfg!(bpf_target_arch = "x86_64");

/// From a CPU's run queue to its preempt count, in bytes; 0 if no task leads to that queue.
#[unsafe(no_mangle)]
static PREEMPT_COUNT_DISTANCE: Global<i64> = Global::new(0);
/// If not 0, the preempt count has been seen to keep hard interrupts in its top byte.
static HAS_WIDE_COUNT: Shared<u32> = Shared::new();

#[inline(always)]
pub fn is_in_soft_interrupt() -> bool {
    has_feature(feature::JOURNAL) && preempt_count().is_some_and(|it| it & SOFT_INTERRUPT != 0)
}

/// In an interrupt, the current task has woken nobody. `context` is the tracepoint's.
#[inline(always)]
pub fn is_in_interrupt(context: Address) -> bool {
    let Some(count) = preempt_count() else {
        return is_interrupt_by_stack(context);
    };
    if count & WIDE_HARD_INTERRUPT != 0 {
        *HAS_WIDE_COUNT.get() = count;
        return true;
    }
    count & SOFT_INTERRUPT != 0 || (*HAS_WIDE_COUNT.get() == 0 && count & HARD_INTERRUPT != 0)
}

#[inline(always)]
fn preempt_count() -> Option<u32> {
    let count: u32 = if has_field(Field::TaskPreemptCount) {
        Typed::current_task().load(offset(Field::TaskPreemptCount))
    } else if PREEMPT_COUNT_DISTANCE.load() != 0 {
        let run_queue = clocks::run_queue().address();
        read_at(run_queue.wrapping_add_signed(PREEMPT_COUNT_DISTANCE.load()))
    } else {
        return None;
    };
    Some(match has_field(Field::TaskSoftInterrupts) {
        true => count | Typed::current_task().load::<u32>(offset(Field::TaskSoftInterrupts)),
        false => count,
    })
}

/// On x86, an interrupt has a stack of its own, unless it met user code. The task is then in no system call.
#[inline(always)]
fn is_interrupt_by_stack(on_stack: Address) -> bool {
    let registers = Typed::current_task().saved_registers();
    let own_stack = follow(current_task(), Field::TaskStack)..registers.address();
    !own_stack.contains(&on_stack) || registers.load::<i64>(120) < 0
}

/// From the saved registers, whose layout is part of the kernel's fixed interface.
#[inline(always)]
pub fn call_and_site(word: impl Fn(u64) -> u32) -> (u32, u32) {
    let (number, stack, is_compat, flags) = match IS_X86 {
        true if word(136) as u16 == 0x23 => {
            (word(120), word(152), true, call::flags(word(40), word(88)))
        }
        true => (
            word(120),
            word(152),
            false,
            call::flags(word(112), word(104)),
        ),
        false => (
            word(280),
            word(248),
            word(264) & 0x10 != 0,
            call::flags(word(272), word(8)),
        ),
    };
    let compat = u32::from(is_compat) * call::COMPAT;
    (number.min(call::NUMBER) | compat | flags, stack & SITE_BITS)
}

/// Whether these saved registers are of the same call, from the same place.
#[inline(always)]
pub fn is_at(registers: Typed, sleep: &Sleep) -> bool {
    let [number, stack] = if IS_X86 { [120, 152] } else { [280, 248] };
    registers.load::<u32>(stack) & SITE_BITS == sleep.site
        && registers.load::<u32>(number) == sleep.call & call::NUMBER
}

apart!(
    /// When the current thread's sleep will end by itself, if it is one that serves to pass time; otherwise 0.
    pub fn timer_end_ns(now_ns: u64) -> u64 {
        const CLOCK_MONOTONIC: u64 = 1;
        const FUTEX_WAIT_UNTIL: u64 = 9;
        const FUTEX_PRIVATE: u64 = 128;
        /// `nanosleep`, `clock_nanosleep`, `pselect6` and `futex`; then where the call and its arguments are saved.
        const CALLS: [u32; 4] = if IS_X86 {
            [35, 230, 270, 202]
        } else {
            [101, 115, 72, 98]
        };
        const NUMBER: u64 = if IS_X86 { 120 } else { 280 };
        const ARGUMENTS: [u64; 5] = if IS_X86 {
            [112, 104, 96, 56, 72]
        } else {
            [272, 8, 16, 24, 32]
        };
        let registers = Typed::current_task().saved_registers();
        let argument = |index: usize| registers.load::<u64>(ARGUMENTS[index]);
        let (address, from_ns) = match registers.load::<u32>(NUMBER) {
            call if call == CALLS[0] => (argument(0), now_ns),
            call if call == CALLS[1] && argument(1) as u32 == 0 => (argument(2), now_ns),
            call if call == CALLS[1] && argument(0) == CLOCK_MONOTONIC => (argument(2), 0),
            call if call == CALLS[2] && argument(0) as u32 == 0 => (argument(4), now_ns),
            call if call == CALLS[3] && argument(1) & !FUTEX_PRIVATE == FUTEX_WAIT_UNTIL => {
                (argument(3), 0)
            }
            _ => return 0,
        };
        let mut time = [0u64; 2];
        let bytes: &mut [u8; 16] = zerocopy::transmute_mut!(&mut time);
        match address != 0 && read_user(address, 16, bytes) {
            true => from_ns + time[0] * 1_000_000_000 + time[1],
            false => 0,
        }
    }
);

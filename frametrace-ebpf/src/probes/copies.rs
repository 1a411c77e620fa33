//! Copies a user stack, with the names of the scripts' functions on it.
//!
//! Binaries often have no frame pointers, so the kernel cannot walk a stack itself. A hook orders a
//! copy, and makes it last of all. Every such hook runs with interrupts off.

use aya_ebpf::bindings::BPF_RB_AVAIL_DATA;
use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::{PerCpuArray, ProgramArray, RingBuf};
use aya_ebpf::programs::RawTracePointContext;
use frametrace_ebpf::apart;
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::scripts::{Reader, Thread};
use frametrace_ebpf::stacks::{Head, IS_X86, PAGE_BYTES, PAGES, Punctual, Registers, flag};

use crate::kernel::{
    Address, PF_KTHREAD, Typed, current_ids, follow, has_field, opaque, read, read_at, read_user,
    value,
};
use crate::log;

/// `PF_EXITING`, `PF_IO_WORKER` and `PF_KTHREAD`.
const HAS_NO_USER_STACK: u32 = 0x4 | 0x10 | PF_KTHREAD;
pub const RING_BYTES: u32 = 512 << 10;

#[repr(C)]
struct Copy {
    head: Head,
    pages: [[u8; PAGE_BYTES]; PAGES],
}

#[repr(C)]
struct Order {
    task: Address,
    registers: Address,
    time_ns: u64,
    hold_until_ns: u64,
    flags: u64,
}

#[repr(C)]
struct Orders {
    count: u64,
    /// One for each end of a wait.
    list: [Order; 2],
    /// That of the copy which is being made.
    head: Head,
}

/// Room for 31 copies. One that does not fit is left out and counted, and is no loss of frames.
#[map]
static STACKS: RingBuf = RingBuf::with_byte_size(RING_BYTES, 0);
#[map]
static ORDERS: PerCpuArray<Orders> = PerCpuArray::with_max_entries(1, 0);
#[map]
static SCRIPTS: PerCpuArray<Reader> = PerCpuArray::with_max_entries(1, 0);
/// Holds [`copy_stacks`], so that the kernel verifies it once and not for each tracepoint.
#[map]
static COPIER: ProgramArray = ProgramArray::with_max_entries(1, 0);

#[inline(always)]
pub fn held_bytes() -> u32 {
    STACKS.query(BPF_RB_AVAIL_DATA.into()) as u32
}

#[inline(always)]
pub fn withdraw(tid: u32, time_ns: u64) {
    // Without it, a stack is resolved for nothing.
    let _ = STACKS.output::<Punctual>(
        Punctual {
            time_ns,
            tid: tid.into(),
        },
        0,
    );
}

#[inline(always)]
pub fn has_user_stack(task: Address) -> bool {
    read::<u32>(task, Field::TaskFlags) & HAS_NO_USER_STACK == 0
}

#[inline(always)]
pub fn image(task: Address) -> u64 {
    let leader = follow(task, Field::TaskLeader);
    let executions: u64 = read(leader, Field::TaskExecutions);
    read::<u64>(leader, Field::TaskStart).wrapping_add(executions)
}

apart!(
    /// `task` is a thread of the current process.
    pub fn order(task: Address, registers: Address, time_ns: u64, hold_until_ns: u64, flags: u64) {
        let Some(orders) = value(ORDERS.get_ptr_mut(0)).filter(|_| has_user_stack(task)) else {
            return;
        };
        // An order of another moment was never made, and may be of another process.
        if orders.list[0].time_ns != time_ns {
            orders.count = 0;
        }
        orders.list[opaque(orders.count) as usize % 2] = Order {
            task,
            registers,
            time_ns,
            hold_until_ns,
            flags,
        };
        orders.count += 1;
    }
);

/// Ends a tracepoint's program.
#[inline(always)]
pub fn make_all(context: &RawTracePointContext) {
    // SAFETY: nothing of the caller's is left to drop.
    unsafe { COPIER.tail_call(context, 0) };
}

#[raw_tracepoint]
fn copy_stacks(context: RawTracePointContext) -> u32 {
    if make_one() {
        make_all(&context);
    }
    0
}

/// Returns whether there is another.
#[inline(always)]
pub fn make_one() -> bool {
    let (Some(orders), Some(reader)) =
        (value(ORDERS.get_ptr_mut(0)), value(SCRIPTS.get_ptr_mut(0)))
    else {
        return false;
    };
    if orders.count == 0 {
        return false;
    }
    orders.count -= 1;
    let order = &orders.list[opaque(orders.count) as usize % 2];
    let head = &mut orders.head;
    let is_32_bit = saved::read_registers(order.registers, &mut head.registers);
    (head.time_ns, head.hold_until_ns) = (order.time_ns, order.hold_until_ns);
    (head.pid, head.tid) = (current_ids().0, read(order.task, Field::TaskTid));
    head.flags = order.flags | (u64::from(is_32_bit) * flag::IS_32_BIT);
    head.image = image(order.task);
    let optional = |field| {
        if has_field(field) {
            read(order.task, field)
        } else {
            0
        }
    };
    reader.thread = Thread {
        identity: head.image ^ u64::from(head.tid) << 42,
        stack: head.registers.stack,
        frame: head.registers.frame,
        root: saved::root(order.registers),
        storage: optional(Field::TaskStorage),
        windows_storage: optional(Field::TaskWindowsStorage),
    };
    reader.head = *head;
    // Without its other part, a copy would name the wrong function.
    let has_room = if reader.find_windows_registers() {
        reader.head.flags |= flag::IS_WINDOWS_STACK;
        send_pages(&reader.head)
    } else {
        send_scripts(reader)
    };
    if !(has_room && send_pages(head)) {
        log::count_dropped_stack();
    }
    orders.count != 0
}

#[inline(always)]
fn send_scripts(reader: &mut Reader) -> bool {
    reader.read_frames();
    reader.head.flags |= flag::HAS_SCRIPTS;
    let frames_bytes = size_of_val(reader.frames());
    // SAFETY: the frames follow the head, and the helper only reads them.
    frames_bytes == 0
        || unsafe {
            let (ring, record) = (&raw const STACKS, &raw mut *reader);
            let bytes = (size_of::<Head>() + frames_bytes) as u64;
            helpers::bpf_ringbuf_output(ring.cast_mut().cast(), record.cast(), bytes, 0) == 0
        }
}

#[inline(never)]
fn send_pages(model: &Head) -> bool {
    let Some(mut entry) = STACKS.reserve::<Copy>(0) else {
        return false;
    };
    // SAFETY: it holds only integers, and the reader looks at none that is not set here.
    let Copy { head, pages } = unsafe { entry.assume_init_mut() };
    *head = *model;
    head.page_count = 0;
    let mut address = head.registers.stack & !(PAGE_BYTES as u64 - 1);
    for page in pages {
        if !read_user(address, PAGE_BYTES as u64, page) {
            break;
        }
        address += PAGE_BYTES as u64;
        head.page_count += 1;
    }
    entry.submit(0);
    true
}

/// The start of `struct pt_regs` is that of `ptrace`, which is part of the kernel's fixed interface.
pub mod saved {
    use super::{Address, IS_X86, Registers, Typed, read_at};

    /// The words that hold the instruction pointer, stack pointer, frame pointer, link and mode.
    const WORDS: [usize; 5] = match IS_X86 {
        true => [16, 19, 4, 16, 17],
        false => [32, 31, 29, 30, 33],
    };
    /// Those of [`Registers::kept`].
    const KEPT_WORDS: [usize; 7] = [5, 13, 14, 3, 2, 1, 0];
    const ROOT_WORD: usize = if IS_X86 { 2 } else { 26 };

    /// The instruction and stack pointers.
    #[inline(always)]
    pub fn place(own: Typed) -> [u64; 2] {
        [WORDS[0], WORDS[1]].map(|word| own.load(8 * word as u64))
    }

    #[inline(always)]
    pub fn root(saved: Address) -> u64 {
        read_at(saved + 8 * ROOT_WORD as u64)
    }

    /// Returns whether the program is a 32-bit one.
    #[inline(always)]
    pub fn read_registers(saved: Address, into: &mut Registers) -> bool {
        let word = |index: usize| read_at::<u64>(saved + 8 * index as u64);
        (into.instruction, into.stack) = (word(WORDS[0]), word(WORDS[1]));
        (into.frame, into.link) = (word(WORDS[2]), word(WORDS[3]));
        for (into, index) in into.kept.iter_mut().zip(KEPT_WORDS).filter(|_| IS_X86) {
            *into = word(index);
        }
        match IS_X86 {
            true => word(WORDS[4]) as u16 == 0x23,
            false => word(WORDS[4]) & 0x10 != 0,
        }
    }
}

//! Where in the kernel a thread runs or sleeps, around a late frame.
//!
//! Only the current thread's stack can be walked here. So a sleeper's is taken as it falls asleep,
//! and named only if the sleep proves to matter. Addresses never leave these tables.

use core::ffi::c_void;

use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use frametrace_ebpf::apart;
use frametrace_ebpf::control::feature;
use frametrace_ebpf::journal::call;
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::overdue::spend;
use frametrace_ebpf::record::{KernelSample, moment};

use crate::kernel::{
    Address, Typed, current_ids, current_task, follow, has_feature, offset, opaque, read, read_at,
    repeat, value,
};
use crate::ring::{self, Framed};
use crate::shared::Shared;
use crate::sleeps::{self, IDLE_WORKER, INTERRUPTIBLE, UNINTERRUPTIBLE};
use crate::watched::{self, WatchedThread};
use crate::{files, posters};

/// About ten of these are the tick's or the scheduler's own.
const DEPTH: usize = 40;
const NAME_BYTES: usize = 96;
const TEXT_BYTES: usize = 1024;
const SLEEPERS: usize = 64;
const PLACE_BITS: u32 = 10;
const MILLISECOND_NS: u64 = 1_000_000;
/// A sleep that comes again within this time is a part of every frame, and is not walked.
const HABIT_NS: u64 = 250 * MILLISECOND_NS;
/// A sleep of this length may cost a frame, and yet end before that is overdue.
const COSTLY_SLEEP_NS: core::ops::Range<u64> = 2 * MILLISECOND_NS..30 * MILLISECOND_NS;
/// No frame is late for a shorter wait for the network.
const LEAST_NETWORK_WAIT_NS: u64 = 10 * MILLISECOND_NS;
/// Each of [`Budget`] allows a burst, and then one in this time.
const INTERVAL_NS: u64 = 5 * MILLISECOND_NS;
const CLONE_VM: u64 = 0x100;

enum Budget {
    Walks,
    Followed,
    Bystanders,
}

#[repr(C)]
struct Stack {
    task: Address,
    slept_ns: u64,
    depth: u64,
    addresses: [Address; DEPTH],
}

#[repr(C)]
struct StackScratch {
    record: Framed<KernelSample>,
    text: [u8; TEXT_BYTES + NAME_BYTES],
    text_bytes: u64,
}

#[repr(C)]
struct Workspace {
    scratch: StackScratch,
    own: Stack,
}

/// By thread id.
static STACKS: Shared<[Stack; SLEEPERS]> = Shared::new();
/// When a thread last slept at a place, by the hash of both.
static SLEPT_NS: Shared<[u64; 1 << PLACE_BITS]> = Shared::new();
static SPENT_UNTIL_NS: Shared<[u64; 3]> = Shared::new();
/// The first is for hooks that run with interrupts off, and the second for userspace's calls.
#[map]
static KERNEL_SAMPLES: PerCpuArray<Workspace> = PerCpuArray::with_max_entries(2, 0);

#[inline(always)]
fn affords(budget: Budget, now_ns: u64) -> bool {
    spend(
        &mut SPENT_UNTIL_NS.get()[budget as usize],
        INTERVAL_NS,
        now_ns,
    )
}

impl Stack {
    #[inline(always)]
    fn walk(&mut self, context: *mut c_void) {
        let (into, room) = (self.addresses.as_mut_ptr(), size_of_val(&self.addresses));
        // SAFETY: the context is the program's own, and the helper writes at most `room` bytes.
        let bytes = unsafe { helpers::bpf_get_stack(context, into.cast(), room as u32, 0) };
        self.depth = bytes.max(0) as u64 / size_of::<Address>() as u64;
    }
}

#[inline(always)]
fn is_stuck(thread: &WatchedThread) -> bool {
    thread.sleep.state & IDLE_WORKER == UNINTERRUPTIBLE
}

/// Whether the kernel, and not the thread's own code, knows what it waits for.
#[inline(always)]
fn waits_in_kernel(thread: &WatchedThread) -> bool {
    let is_in_other_call = || thread.is_kernel == 0 && !call::is_rest(thread.sleep.call);
    is_stuck(thread) || (thread.sleep.state & INTERRUPTIBLE != 0 && is_in_other_call())
}

#[inline(always)]
fn kept_stack(tid: u32) -> &'static mut Stack {
    &mut STACKS.get()[opaque(tid.into()) as usize % SLEEPERS]
}

/// The stack of the sleep that it is in.
#[inline(always)]
fn stack_of(thread: &WatchedThread) -> Option<&'static mut Stack> {
    Some(kept_stack(thread.tid))
        .filter(|it| (it.task, it.slept_ns) == (thread.task, thread.switched_ns))
}

/// The current thread is followed, and falls asleep. Returns whether to [keep its stack](keep_own).
#[inline(always)]
pub fn wants_sleep(thread: &mut WatchedThread) -> bool {
    has_feature(feature::STACKS) && waits_in_kernel(thread) && is_worth_a_walk(thread)
}

#[inline(always)]
pub fn keep_own(context: *mut c_void, now_ns: u64) {
    let stack = kept_stack(current_ids().1);
    stack.walk(context);
    (stack.task, stack.slept_ns) = (current_task(), now_ns);
}

/// The current thread, or an interrupt, is ending its long sleep. Returns whether to [report that](report_waker).
#[inline(always)]
pub fn note_waking(thread: &mut WatchedThread) -> bool {
    let asleep_ns = thread.woken_ns - thread.switched_ns;
    let may_matter = match thread.is_followed(thread.woken_ns) {
        true if waits_in_kernel(thread) => true,
        true => thread.sleep.waker == 0 && asleep_ns >= LEAST_NETWORK_WAIT_NS,
        // It may be flooding a disk.
        false => is_stuck(thread),
    };
    has_feature(feature::STACKS) && may_matter && thread.registers != 0 && report_sleep(thread)
}

#[inline(always)]
pub fn report_waker(context: *mut c_void, sleeper: Address) {
    if let (Some(Workspace { scratch, own }), Some(thread)) =
        (value(KERNEL_SAMPLES.get_ptr_mut(0)), watched::find(sleeper))
    {
        own.walk(context);
        let body = &mut scratch.record.body;
        (body.moment, body.asleep_ns) = (moment::WAKING, thread.woken_ns - thread.switched_ns);
        send(scratch, thread.task, thread.registers, own, thread.woken_ns);
    }
}

apart!(
    fn is_worth_a_walk(thread: &mut WatchedThread) -> bool {
        let now_ns = thread.switched_ns;
        // The kernel's workers take turns at the same work.
        let task = if thread.is_kernel == 0 {
            thread.task
        } else {
            1
        };
        let place = task ^ u64::from(thread.sleep.site) << 32 ^ u64::from(thread.sleep.call);
        let place = place.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - PLACE_BITS);
        let before_ns = core::mem::replace(&mut SLEPT_NS.get()[place as usize], now_ns);
        let is_habit = now_ns < before_ns + HABIT_NS;
        (!is_habit || posters::is_any_overdue(now_ns)) && affords(Budget::Walks, now_ns)
    }

    /// Returns true instead if it is the waker's stack that says what the thread waited for.
    fn report_sleep(thread: &mut WatchedThread) -> bool {
        let (now_ns, stack) = (thread.woken_ns, stack_of(thread));
        let asleep_ns = now_ns - thread.switched_ns;
        let may_cost_a_frame = stack.is_some() && COSTLY_SLEEP_NS.contains(&asleep_ns);
        if !may_cost_a_frame && !posters::is_any_overdue(now_ns) {
            return false;
        }
        let budget = match thread.is_followed(now_ns) {
            true => Budget::Followed,
            false => Budget::Bystanders,
        };
        if !waits_in_kernel(thread) {
            return sleeps::is_in_soft_interrupt() && affords(budget, now_ns);
        }
        if affords(budget, now_ns)
            && let Some(Workspace { scratch, own }) = value(KERNEL_SAMPLES.get_ptr_mut(0))
        {
            own.depth = 0;
            let body = &mut scratch.record.body;
            (body.moment, body.asleep_ns) = (moment::ASLEEP, asleep_ns);
            send(
                scratch,
                thread.task,
                thread.registers,
                stack.unwrap_or(own),
                now_ns,
            );
        }
        false
    }
);

/// For userspace, while the sleep goes on. Its stack is sent once.
#[inline(always)]
pub fn report_ongoing(thread: &WatchedThread, now_ns: u64) {
    if has_feature(feature::STACKS)
        && let Some(stack) = stack_of(thread)
        && posters::is_any_overdue(now_ns)
        && let Some(Workspace { scratch, .. }) = value(KERNEL_SAMPLES.get_ptr_mut(1))
    {
        let body = &mut scratch.record.body;
        (body.moment, body.asleep_ns) = (moment::ASLEEP, now_ns - thread.switched_ns);
        send(scratch, thread.task, thread.registers, stack, now_ns);
        stack.task = 0;
    }
}

/// At a tick that is sampled. One in user code is sent too, to say how much of the time is the kernel's.
#[inline(always)]
pub fn sample_running(context: *mut c_void, is_in_user_code: bool, now_ns: u64) {
    let Some(Workspace {
        scratch,
        own: stack,
    }) = value(KERNEL_SAMPLES.get_ptr_mut(0))
    else {
        return;
    };
    stack.depth = 0;
    if !is_in_user_code {
        stack.walk(context);
    }
    let body = &mut scratch.record.body;
    (body.moment, body.asleep_ns) = (moment::RUNNING, 0);
    let registers = Typed::current_task().saved_registers().address();
    send(scratch, current_task(), registers, stack, now_ns);
}

apart!(
    fn send(
        scratch: &mut StackScratch,
        task: Address,
        registers: Address,
        stack: &mut Stack,
        now_ns: u64,
    ) {
        // The rest of the ring is for frames.
        if ring::is_half_full() {
            return;
        }
        let body = &mut scratch.record.body;
        let argument = files::first_argument(registers);
        let (number, _) = sleeps::call_and_site(|offset| read_at(registers + offset));
        body.call = number | (u32::from(argument & CLONE_VM != 0) * call::FIRST_SHARES_MEMORY);
        if follow(task, Field::TaskMemory) == 0 {
            body.call = call::NUMBER;
        }
        (body.pid, body.disk, body.filesystem[0]) = (read(task, Field::TaskPid), 0, 0);
        body.process = read_at(follow(task, Field::TaskLeader) + offset(Field::TaskName));
        if call::is_on_file(body.call) {
            files::name_disk(task, argument as u32, body);
        }
        scratch.text_bytes = 0;
        let writer = &mut *scratch;
        repeat(stack.depth as u32, move |index| {
            let index = opaque(index.into()) as usize;
            index < DEPTH && writer.add_name(stack.addresses[index])
        });
        let text_bytes = opaque(scratch.text_bytes).min(scratch.text.len() as u64) as usize;
        scratch
            .record
            .send_with(now_ns, read(task, Field::TaskTid), text_bytes);
    }
);

impl StackScratch {
    /// Returns whether there is room for another.
    #[inline(always)]
    fn add_name(&mut self, address: Address) -> bool {
        let used = opaque(self.text_bytes) as usize % TEXT_BYTES;
        // A call may be the last instruction of its function.
        let mut arguments = [address - 1];
        // SAFETY: the format is a constant that takes the one argument given, and the text has that
        // much room beyond its limit.
        let length = unsafe {
            let (into, format) = ((&raw mut self.text[used]).cast(), c"%ps".as_ptr().cast());
            helpers::bpf_snprintf(into, NAME_BYTES as u32, format, arguments.as_mut_ptr(), 8)
        };
        // For code with no name the kernel writes the address, which is left to be overwritten.
        if self.text[used] != b'0' {
            self.text_bytes += (length.max(0) as u64).min(NAME_BYTES as u64);
        }
        self.text_bytes < TEXT_BYTES as u64
    }
}

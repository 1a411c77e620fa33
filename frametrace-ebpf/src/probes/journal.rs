//! Logs each long wait and each long run of every thread, with who ended the wait.
//!
//! The scheduler calls these hooks with interrupts off, so they never interrupt each other.

use aya_ebpf::Global;
use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::{Array, PerCpuArray};
use aya_ebpf::programs::RawTracePointContext;
use frametrace_ebpf::journal::{
    COMPAT_CALL, Field, LINES, LONG_RUN_NS, LONG_WAIT_NS, LOOKUPS, Line, Log, NAMES, Sleep,
    THROTTLED, line_kind,
};
use frametrace_ebpf::layout::{Field as Core, MISSING};

use crate::kernel::{
    Address, current_ids, current_task, follow, now_ns, offset, opaque, read, read_at, value,
};
use crate::stacks;

const PAIR_BITS: u32 = 12;
const TASK_DEAD: u32 = 0x80;
const TASK_WAKING: u32 = 0x200;
const MAX_ANCESTORS: u32 = 6;
/// Of the preempt count: serving a soft interrupt, and in a hard one by the old and the new layout.
const SOFT_INTERRUPT: u32 = 0x100;
const HARD_INTERRUPT: u32 = 0x00ff_0000;
const WIDE_HARD_INTERRUPT: u32 = 0x7f00_0000;

#[unsafe(no_mangle)]
static JOURNAL_LAYOUT: [Global<u32>; LOOKUPS.len()] =
    [const { Global::new(MISSING) }; LOOKUPS.len()];
/// From a CPU's run queue to its preempt count, in bytes.
#[unsafe(no_mangle)]
static PREEMPT_COUNT_DISTANCE: Global<i64> = Global::new(0);

#[repr(C)]
struct Thread {
    task: Address,
    /// Its saved user registers; 0 until it has been named.
    registers: Address,
    /// When it last got or left a CPU; 0 if that was not seen.
    switched_ns: u64,
    /// 0 while it sleeps.
    woken_ns: u64,
    short_since_ns: u64,
    short_asleep_ns: u32,
    short_queued_ns: u32,
    tid: u32,
    sleep: Sleep,
}

#[map]
static JOURNAL: Array<Log> = Array::with_max_entries(1, BPF_F_MMAPABLE);
/// By the hash of the task. With two places, a busy thread does not displace a sleeping one.
#[map]
static WATCHED: Array<[Thread; 2]> = Array::with_max_entries(1 << PAIR_BITS, 0);
#[map]
static PREEMPT_COUNTS: PerCpuArray<Address> = PerCpuArray::with_max_entries(1, 0);

#[inline(always)]
fn at(base: Address, field: Field) -> Address {
    base + u64::from(JOURNAL_LAYOUT[field as usize].load()) / 8
}

#[inline(always)]
fn watch(task: Address) -> Option<&'static mut Thread> {
    let hash = task.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - PAIR_BITS);
    let [first, second] = value(WATCHED.get_ptr_mut(hash as u32))?;
    if first.task == task {
        return Some(first);
    }
    if second.task == task {
        return Some(second);
    }
    let is_first_stale = first.switched_ns <= second.switched_ns;
    let thread = if is_first_stale { first } else { second };
    thread.begin(task);
    Some(thread)
}

#[raw_tracepoint]
fn thread_switched(context: RawTracePointContext) -> u32 {
    let (Some(log), now_ns) = (value(JOURNAL.get_ptr_mut(0)), now_ns()) else {
        return 0;
    };
    let was_preempted = context.arg::<u64>(0) as u8 != 0;
    if let Some(previous) = watch(context.arg(1)) {
        previous.leave(log, now_ns, was_preempted);
    }
    if let Some(next) = watch(context.arg(2)) {
        next.arrive(log, now_ns);
    }
    0
}

#[raw_tracepoint]
fn thread_waking(context: RawTracePointContext) -> u32 {
    let (Some(log), Some(thread)) = (value(JOURNAL.get_ptr_mut(0)), watch(context.arg(0))) else {
        return 0;
    };
    // It has not got as far as sleeping.
    if thread.woken_ns != 0 {
        return 0;
    }
    thread.woken_ns = now_ns();
    let tid = current_ids().1;
    if !is_in_interrupt(log) && tid != 0 {
        thread.sleep.waker = tid;
        if log.names[tid as usize % NAMES].tid != tid {
            name_current(log);
        }
    }
    if thread.woken_ns - thread.switched_ns >= LONG_WAIT_NS {
        thread.note_throttling();
        thread.sleep.flags = read_at(at(thread.task, Field::InIoWait));
        if thread.registers != 0 {
            (thread.sleep.call, thread.sleep.site) = call_and_site(thread.registers);
        }
        if thread.sleep.waker != 0 {
            stacks::note_long_wait(thread.task, thread.registers, thread.tid, thread.woken_ns);
        }
    }
    0
}

/// Also by exec, which may change its family.
#[raw_tracepoint]
fn thread_renamed(context: RawTracePointContext) -> u32 {
    let tid: u32 = read(context.arg(0), Core::TaskTid);
    if let Some(log) = value(JOURNAL.get_ptr_mut(0)) {
        log.names[tid as usize % NAMES].tid = 0;
    }
    0
}

impl Thread {
    #[inline(never)]
    fn begin(&mut self, task: Address) {
        (self.task, self.tid) = (task, read(task, Core::TaskTid));
        (self.registers, self.switched_ns, self.woken_ns) = (0, 0, 0);
        (self.short_asleep_ns, self.short_queued_ns) = (0, 0);
        self.fall_asleep(read(task, Core::TaskState));
    }

    #[inline(always)]
    fn fall_asleep(&mut self, state: u32) {
        self.sleep = Sleep {
            state,
            flags: 0,
            call: u32::MAX,
            site: 0,
            waker: 0,
        };
    }

    #[inline(never)]
    fn note_throttling(&mut self) {
        if JOURNAL_LAYOUT[Field::ThrottleCount as usize].load() != MISSING {
            let fair_queue = read_at(at(self.task, Field::FairQueue));
            if read_at::<u32>(at(fair_queue, Field::ThrottleCount)) != 0 {
                self.sleep.state |= THROTTLED;
            }
        }
    }

    /// It is still the current task.
    #[inline(always)]
    fn leave(&mut self, log: &mut Log, now_ns: u64, was_preempted: bool) {
        // The task that had this address may have ended unseen, or exec may have changed its id.
        if self.tid != current_ids().1 {
            self.begin(self.task);
        }
        if self.switched_ns != 0 && now_ns - self.switched_ns >= LONG_RUN_NS {
            self.log(log, line_kind::RUN, now_ns, self.switched_ns);
        }
        self.switched_ns = now_ns;
        if self.tid == 0 {
            return;
        }
        if self.registers == 0 || log.names[self.tid as usize % NAMES].tid != self.tid {
            self.registers = current_registers();
            name_current(log);
        }
        let state: u32 = match was_preempted {
            true => 0,
            false => read(self.task, Core::TaskState),
        };
        self.fall_asleep(state & !TASK_WAKING);
        self.woken_ns = 0;
        if self.sleep.state == 0 {
            self.woken_ns = now_ns;
            self.note_throttling();
        }
        if state & TASK_DEAD != 0 {
            (self.task, self.switched_ns) = (0, 0);
        } else if self.woken_ns == 0 {
            stacks::note_sleep(self.tid, now_ns);
        }
    }

    #[inline(always)]
    fn arrive(&mut self, log: &mut Log, now_ns: u64) {
        if self.tid != 0 {
            if self.woken_ns == 0 {
                self.woken_ns = now_ns;
            }
            self.end_wait(log, now_ns);
        }
        self.switched_ns = now_ns;
    }

    #[inline(always)]
    fn end_wait(&mut self, log: &mut Log, now_ns: u64) {
        let (kind, since_ns) = if self.switched_ns == 0 {
            (line_kind::WAIT_OF_UNKNOWN_START, self.woken_ns)
        } else if now_ns - self.switched_ns >= LONG_WAIT_NS {
            (line_kind::WAIT, self.switched_ns)
        } else {
            if self.short_asleep_ns + self.short_queued_ns == 0 {
                self.short_since_ns = self.switched_ns;
            }
            self.short_asleep_ns += (self.woken_ns - self.switched_ns) as u32;
            self.short_queued_ns += (now_ns - self.woken_ns) as u32;
            if u64::from(self.short_asleep_ns + self.short_queued_ns) < LONG_RUN_NS {
                return;
            }
            (line_kind::SHORT_WAITS, self.short_since_ns)
        };
        self.log(log, kind, now_ns, since_ns);
        (self.short_asleep_ns, self.short_queued_ns) = (0, 0);
    }

    #[inline(never)]
    fn log(&self, log: &mut Log, kind: u16, now_ns: u64, since_ns: u64) {
        let mut serial = 1u64;
        // SAFETY: an atomic addition to an aligned counter. `core` offers none for this target.
        unsafe {
            core::arch::asm!(
                "{1} = atomic_fetch_add((u64 *)({0} + 0), {1})",
                in(reg) &raw mut log.written,
                inout(reg) serial,
            );
        }
        serial += 1;
        let (asleep_ns, queued_ns) = match kind {
            line_kind::SHORT_WAITS => (self.short_asleep_ns.into(), self.short_queued_ns),
            _ => (self.woken_ns.wrapping_sub(since_ns), 0),
        };
        let line = &mut log.lines[opaque(serial) as usize % LINES];
        // SAFETY: the word is valid and aligned. The helper takes nothing and cannot fail.
        let cpu = unsafe {
            (&raw mut line.serial).write_volatile(0);
            helpers::bpf_get_smp_processor_id()
        };
        *line = Line {
            serial: 0,
            end_ns: now_ns,
            span_ns: now_ns - since_ns,
            asleep_ns,
            queued_ns,
            tid: self.tid,
            kind,
            cpu: cpu as u16,
            sleep: self.sleep,
        };
        // SAFETY: the word is valid and aligned. The exchange orders it after the rest of the line.
        unsafe {
            core::arch::asm!(
                "{1} = xchg_64({0} + 0, {1})",
                in(reg) &raw mut line.serial,
                inout(reg) serial => _,
            );
        }
    }
}

/// In an interrupt, the current task has woken nobody.
#[inline(always)]
fn is_in_interrupt(log: &mut Log) -> bool {
    let count: u32 = read_at(preempt_count_address());
    if count & WIDE_HARD_INTERRUPT != 0 {
        log.has_wide_count = 1;
        return true;
    }
    count & SOFT_INTERRUPT != 0 || (log.has_wide_count == 0 && count & HARD_INTERRUPT != 0)
}

#[inline(always)]
fn preempt_count_address() -> Address {
    if JOURNAL_LAYOUT[Field::PreemptCount as usize].load() != MISSING {
        return at(current_task(), Field::PreemptCount);
    }
    let Some(address) = value(PREEMPT_COUNTS.get_ptr_mut(0)) else {
        return 0;
    };
    if *address == 0 {
        let fair_queue = read_at(at(current_task(), Field::FairQueue));
        let run_queue: Address = read_at(at(fair_queue, Field::RunQueue));
        *address = run_queue.wrapping_add_signed(PREEMPT_COUNT_DISTANCE.load());
    }
    *address
}

#[inline(always)]
fn current_registers() -> Address {
    // SAFETY: the first helper gives what the second takes, and neither can fail.
    let registers = unsafe { helpers::bpf_task_pt_regs(helpers::bpf_get_current_task_btf()) };
    // The verifier allows no arithmetic on the pointer itself, only on a copy that it cannot trace.
    read_at((&raw const registers) as Address)
}

/// From the saved registers, whose layout is part of the kernel's fixed interface.
#[inline(always)]
fn call_and_site(registers: Address) -> (u32, u32) {
    const SITE_BITS: u64 = 0xf_ffff;
    let (call, stack, is_compat) = if cfg!(bpf_target_arch = "x86_64") {
        let [call, _, segment, _, stack]: [u64; 5] = read_at(registers + 120);
        (call, stack, segment as u16 == 0x23)
    } else {
        let [stack, _, state, _, call]: [u64; 5] = read_at(registers + 248);
        (call, stack, state & 0x10 != 0)
    };
    let compat = if is_compat { COMPAT_CALL } else { 0 };
    (call as u32 | compat, (stack & SITE_BITS) as u32)
}

#[inline(always)]
fn executable(task: Address) -> Address {
    let file = read_at(at(read_at(at(task, Field::Memory)), Field::Executable));
    read_at(at(file, Field::Inode))
}

#[inline(never)]
fn name_current(log: &mut Log) {
    const PF_KTHREAD: u32 = 0x0020_0000;
    let ((pid, tid), task) = (current_ids(), current_task());
    let name = &mut log.names[tid as usize % NAMES];
    (name.tid, name.pid, name.family) = (tid, pid, pid);
    name.thread = read(task, Core::TaskName);
    name.process = read_at(follow(task, Core::TaskLeader) + offset(Core::TaskName));
    if read::<u32>(task, Core::TaskFlags) & PF_KTHREAD != 0 {
        name.family = 0;
    }
    let (own, mut ancestor) = (executable(task), task);
    for _ in 0..MAX_ANCESTORS {
        ancestor = read_at(at(ancestor, Field::Parent));
        if own == 0 || executable(ancestor) != own {
            break;
        }
        name.family = read(ancestor, Core::TaskPid);
    }
}

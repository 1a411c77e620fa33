//! Logs what takes a thread's time behind the scheduler's back: interrupts, their absence, a hypervisor,
//! and the display's lock.

use core::ffi::c_void;

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{fentry, kprobe, map, raw_tracepoint};
use aya_ebpf::maps::{Array, PerCpuArray};
use aya_ebpf::programs::{FEntryContext, ProbeContext, RawTracePointContext};
use frametrace_ebpf::apart;
use frametrace_ebpf::control::{check, feature};
use frametrace_ebpf::journal::{LONG_RUN_NS, LONG_WAIT_NS};
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::ticks::{self, Beat};

use crate::kernel::{
    Address, argument, current_ids, has_feature, now_ns, offset, read, read_at, value,
};
use crate::watched::{self, LONGEST_TICK_NS};
use crate::{checks, clocks, displays, log, ring, sleeps, stacks};

/// The kinds of `Hindrance` in `threads.proto`.
const SOFT_INTERRUPT: u32 = 1;
const HARD_INTERRUPT: u32 = 2;
const DISPLAY_LOCK: u32 = 3;
const SILENCE_IN_KERNEL: u32 = 4;
const SILENCE_IN_USER_CODE: u32 = 5;
const STEAL: u32 = 6;
const UNTOLD_SILENCE: u32 = 7;
const UNTIMED_HANDLERS: u32 = 8;

const SILENCE_NS: u64 = LONGEST_TICK_NS * 3 / 2;
/// `LCB_F_MUTEX` or, on a real-time kernel, `LCB_F_RT`; and the flags in the low bits of a mutex's owner.
const IS_MUTEX: u32 = 1 << 5 | 1 << 3;
const OWNER_FLAGS: u64 = 7;
const CONTENDERS: u32 = 64;

#[repr(C)]
struct CpuInterrupts {
    tick_ns: u64,
    stolen_ns: u64,
    entered_ns: u64,
    /// The time in handlers that has not been logged, and since when it has been added up.
    handling_ns: u64,
    handling_since_ns: u64,
    /// The kernel's count, as of the last tick at which handlers were not timed.
    counted: u32,
}

#[repr(C)]
struct Contender {
    lock: Address,
    since_ns: u64,
    tid: u32,
    holder: u32,
}

#[map]
static INTERRUPTS: PerCpuArray<CpuInterrupts> = PerCpuArray::with_max_entries(1, 0);
/// By thread id.
#[map]
static CONTENDING: Array<Contender> = Array::with_max_entries(CONTENDERS, 0);

#[fentry]
fn tick(context: FEntryContext) -> u32 {
    note_tick(context.as_ptr(), context.arg::<u32>(0) != 0);
    0
}

#[kprobe]
fn tick_kprobe(context: ProbeContext) -> u32 {
    note_tick(context.as_ptr(), argument(&context, 0) as u32 != 0);
    0
}

#[inline(always)]
fn note_tick(context: *mut c_void, is_in_user_code: bool) {
    checks::note(check::TICK);
    let now_ns = now_ns();
    seek_hindrances(is_in_user_code, now_ns);
    let is_overdue = stacks::sample_if_overdue(context, is_in_user_code, now_ns);
    end_tick(is_overdue, now_ns);
}

apart!(
    fn end_tick(is_overdue: bool, now_ns: u64) {
        if has_feature(feature::JOURNAL) {
            watched::note_speed(clocks::speed(), !is_overdue);
        }
        ring::wake_before_overwriting(is_overdue, now_ns, log::main_lines_written);
    }

    fn seek_hindrances(is_in_user_code: bool, now_ns: u64) {
        let Some(cpu) = value(INTERRUPTS.get_ptr_mut(0)).filter(|_| has_feature(feature::JOURNAL))
        else {
            return;
        };
        let since_ns = core::mem::replace(&mut cpu.tick_ns, now_ns);
        let (stolen_ns, is_in_soft_interrupt) =
            (clocks::stolen_ns(), sleeps::is_in_soft_interrupt());
        // Soft interrupts are too many to time, so each tick that meets one stands for its time.
        if is_in_soft_interrupt {
            log::hindrance(
                SOFT_INTERRUPT,
                now_ns,
                (now_ns - since_ns).min(LONGEST_TICK_NS),
                0,
            );
        }
        let taken_ns = stolen_ns - core::mem::replace(&mut cpu.stolen_ns, stolen_ns);
        if taken_ns >= LONG_WAIT_NS && since_ns != 0 {
            log::hindrance(STEAL, since_ns, taken_ns, 0);
        }
        let (period_ns, mut beat) = (ring::watching_tick_ns(), Beat::Steady);
        if period_ns != 0 {
            let count = clocks::interrupts();
            let interrupts = count.wrapping_sub(core::mem::replace(&mut cpu.counted, count));
            beat = ticks::beat(period_ns, now_ns - since_ns, interrupts);
        }
        if beat == Beat::Disturbed {
            log::hindrance(UNTIMED_HANDLERS, now_ns, now_ns - since_ns, 0);
        }
        let (kind, least_ns) = if beat == Beat::Missed {
            (UNTOLD_SILENCE, ticks::longest_interval_ns(period_ns))
        } else if has_feature(feature::UNSEEN_STEAL) {
            (UNTOLD_SILENCE, SILENCE_NS)
        } else if is_in_user_code {
            (SILENCE_IN_USER_CODE, SILENCE_NS)
        } else {
            (SILENCE_IN_KERNEL, SILENCE_NS)
        };
        let is_silence =
            now_ns - since_ns >= least_ns && since_ns != 0 && has_feature(feature::STEADY_TICKS);
        watched::meet_at_tick(kind * u32::from(is_silence), least_ns, since_ns, now_ns);
    }
);

#[raw_tracepoint]
fn interrupt_entered(_: RawTracePointContext) -> u32 {
    if let Some(cpu) = value(INTERRUPTS.get_ptr_mut(0)) {
        cpu.entered_ns = now_ns();
    }
    0
}

/// Short handlers are added up, as long as they come thick and fast.
#[raw_tracepoint]
fn interrupt_handled(context: RawTracePointContext) -> u32 {
    let Some(cpu) = value(INTERRUPTS.get_ptr_mut(0)).filter(|cpu| cpu.entered_ns != 0) else {
        return 0;
    };
    let (now_ns, entered_ns) = (now_ns(), core::mem::take(&mut cpu.entered_ns));
    if entered_ns - cpu.handling_since_ns > LONGEST_TICK_NS {
        (cpu.handling_ns, cpu.handling_since_ns) = (0, entered_ns);
    }
    cpu.handling_ns += now_ns - entered_ns;
    if cpu.handling_ns >= LONG_RUN_NS {
        let irq = context.arg(0);
        log::hindrance(HARD_INTERRUPT, now_ns, cpu.handling_ns, irq);
        (cpu.handling_ns, cpu.handling_since_ns) = (0, now_ns);
    }
    0
}

/// It comes again whenever the wait changes between spinning and sleeping.
#[raw_tracepoint]
fn lock_contended(context: RawTracePointContext) -> u32 {
    let (lock, tid): (Address, _) = (context.arg(0), current_ids().1);
    if context.arg::<u32>(1) & IS_MUTEX != 0
        && let Some(contender) = value(CONTENDING.get_ptr_mut(tid % CONTENDERS))
        && (contender.lock, contender.tid) != (lock, tid)
        && is_of_a_display(lock)
    {
        let holder = read::<Address>(lock, Field::MutexOwner) & !OWNER_FLAGS;
        *contender = Contender {
            lock,
            since_ns: now_ns(),
            tid,
            holder: read(holder, Field::TaskTid),
        };
    }
    0
}

#[raw_tracepoint]
fn lock_taken(context: RawTracePointContext) -> u32 {
    let tid = current_ids().1;
    if let Some(contender) = value(CONTENDING.get_ptr_mut(tid % CONTENDERS))
        && (contender.lock, contender.tid) == (context.arg(0), tid)
    {
        contender.lock = 0;
        let now_ns = now_ns();
        let span_ns = now_ns - contender.since_ns;
        if span_ns >= LONG_WAIT_NS {
            log::hindrance(DISPLAY_LOCK, now_ns, span_ns, contender.holder);
        }
    }
    0
}

/// Whether it is the lock of a CRTC, of a plane or of the connectors of a device with a display.
/// The first two start with their device.
#[inline(always)]
fn is_of_a_display(lock: Address) -> bool {
    let around = |field| lock - offset(field);
    let devices: [Address; 4] = [
        read_at(around(Field::CrtcLock)),
        read_at(around(Field::PlaneLock)),
        around(Field::ConnectionLock),
        around(Field::ModeLock),
    ];
    let is_among = |device: Address| device != 0 && devices.contains(&device);
    displays::find(|display| is_among(display.device)).is_some()
}

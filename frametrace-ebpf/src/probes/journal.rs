//! Logs each long wait and each long run of every thread, with who ended the wait. [Naps](frametrace_ebpf::naps)
//! are turned away first.
//!
//! The scheduler calls these hooks with interrupts off, so they never interrupt each other. What
//! can be is read as a thread leaves its CPU, since the current task takes no helper to read.

use core::ffi::c_void;

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use frametrace_ebpf::apart;
use frametrace_ebpf::journal::{
    LONG_RUN_NS, LONG_WAIT_NS, Log, Sleep, THROTTLED, call, line_kind, name_places,
};
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::naps::{BYSTANDER_INTERVAL_US, WORKER_INTERVAL_US};

use crate::kernel::{
    Address, Typed, current_cpu, current_ids, current_task, follow, has_field, now_ns, offset,
    opaque, read, read_at, untyped,
};
use crate::names::{self, has_quotas};
use crate::sleeps::{self, IDLE_WORKER, INTERRUPTIBLE, call_and_site};
use crate::watched::{self, FOLLOW_NS, FOLLOW_STEP_NS, ON_CPU, WatchedThread, napping};
use crate::{copies, files, kernel_stacks, log, posters, stacks, tasks};

const TASK_DEAD: u32 = 0x80;
const TASK_WAKING: u32 = 0x200;
/// Twice the longest period that a quota can have.
const THROTTLING_NS: u64 = 2_000_000_000;

/// What a hook has left to do, since it takes the hook's context.
const WALK_STACK: u32 = 1;
const COPY_STACKS: u32 = 2;

#[raw_tracepoint]
fn thread_switched(context: RawTracePointContext) -> u32 {
    let (previous, next): (Address, Address) = (context.arg(1), context.arg(2));
    let was_preempted = context.arg::<u64>(0) as u8 != 0;
    let (mut is_unseen, mut has_napped) = (false, false);
    if let Some(thread) = watched::find(previous) {
        has_napped = thread.napping == napping::YES && naps_on(thread, was_preempted);
        is_unseen = has_napped || thread.tid == 0;
    }
    if is_unseen && watched::find(next).is_some_and(|it| it.tid == 0 || it.napping == napping::YES)
    {
        return 0;
    }
    let now_ns = now_ns();
    let rest = if has_napped {
        0
    } else {
        leave(previous, was_preempted, now_ns)
    };
    arrive(next, now_ns);
    if rest & WALK_STACK != 0 {
        kernel_stacks::keep_own(context.as_ptr(), now_ns);
    }
    if rest & COPY_STACKS != 0 {
        copies::make_all(&context);
    }
    0
}

/// Whether the current thread, which has been napping, goes back to its rest or to the queue.
#[inline(always)]
fn naps_on(thread: &mut WatchedThread, was_preempted: bool) -> bool {
    let task = Typed::current_task();
    let state: u32 = task.load(offset(Field::TaskState));
    let is_at_rest = || {
        state == thread.sleep.state
            && (thread.is_kernel != 0 || sleeps::is_at(task.saved_registers(), &thread.sleep))
    };
    (is_at_rest() || was_preempted || state == 0)
        && !posters::was_any_overdue()
        && thread.naps.add(watched::awake(task))
}

#[raw_tracepoint]
fn thread_waking(context: RawTracePointContext) -> u32 {
    let task: Address = context.arg(0);
    let is_unseen = |it: &mut WatchedThread| it.tid == 0 || it.napping == napping::YES;
    if let Some(thread) = watched::find(task)
        && thread.napping == napping::YES
        && !posters::was_any_overdue()
        && (thread.is_kernel != 0 || watched::find(current_task()).is_some_and(is_unseen))
    {
        return 0;
    }
    let rest = wake(task, untyped(context.as_ptr() as Address));
    if rest & WALK_STACK != 0 {
        kernel_stacks::report_waker(context.as_ptr(), task);
    }
    if rest & COPY_STACKS != 0 {
        copies::make_all(&context);
    }
    0
}

#[inline(always)]
fn go_off_cpu(thread: &mut WatchedThread, was_preempted: bool, now_ns: u64) -> u32 {
    let (Some(log), task) = (log::get(), Typed::current_task()) else {
        return 0;
    };
    let is_throttled = has_quotas() && {
        let fair_queue = task.follow(offset(Field::TaskFairQueue));
        fair_queue.load::<u32>(offset(Field::QueueThrottleCount)) != 0
    };
    if is_throttled {
        log.throttled_ns = now_ns + THROTTLING_NS;
    }
    let is_followed = thread.is_followed(now_ns);
    if thread.registers == 0 || !names::is_named(log, thread.tid, is_followed) {
        thread.registers = task.saved_registers().address();
        names::name_current(watched::place(thread.task), is_followed);
    }
    let state = task.load::<u32>(offset(Field::TaskState)) & !TASK_WAKING;
    if was_preempted || state == 0 {
        thread.fall_asleep(0);
        thread.woken_ns = now_ns;
        if is_throttled {
            note_quota(thread);
        }
    } else if state & TASK_DEAD != 0 {
        (thread.task, thread.switched_ns, thread.followed_until_ns) = (0, 0, 0);
    } else {
        return fall_asleep(thread, state, now_ns);
    }
    0
}

/// The current thread, `tid`, has woken it, unless an interrupt has.
#[inline(always)]
fn meet_waker(thread: &mut WatchedThread, tid: u32, context: Address) {
    let Some(log) = log::get().filter(|_| !sleeps::is_in_interrupt(context)) else {
        return;
    };
    thread.sleep.waker = tid;
    let (now_ns, task, mut is_followed) = (thread.woken_ns, current_task(), false);
    if let Some(waker) = watched::find(task) {
        thread.borrow_following(waker, now_ns);
        waker.borrow_following(thread, now_ns);
        is_followed = waker.is_followed(now_ns);
        // A chain may lead here.
        let is_link = waker.is_kernel == 0 || now_ns - thread.switched_ns >= LONG_WAIT_NS;
        if is_link {
            waker.stop_napping();
        }
    }
    if !names::is_named(log, tid, is_followed) {
        names::name_current(watched::place(task), is_followed);
    }
}

apart!(
    /// `address` is still the current task. Returns what is left to do.
    fn leave(address: Address, was_preempted: bool, now_ns: u64) -> u32 {
        let (Some(thread), task) = (watched::find_or_admit(address), Typed::current_task()) else {
            return 0;
        };
        // The task that had this address may have ended unseen, or exec may have changed its id.
        if thread.tid != task.load::<u32>(offset(Field::TaskTid)) {
            watched::begin(thread, address);
        } else if thread.napping != napping::NO {
            watched::end_naps(thread, now_ns);
        }
        if thread.switched_ns != 0 && now_ns - thread.switched_ns >= LONG_RUN_NS {
            watched::log_run(thread, current_cpu(), now_ns);
        }
        thread.switched_ns = now_ns;
        if thread.tid != 0 {
            return go_off_cpu(thread, was_preempted, now_ns);
        }
        watched::note_idler(address);
        0
    }

    fn fall_asleep(thread: &mut WatchedThread, state: u32, now_ns: u64) -> u32 {
        let (task, is_followed) = (Typed::current_task(), thread.is_followed(now_ns));
        let (mut call, mut site) = (call::NUMBER, 0);
        if thread.is_kernel == 0 {
            let registers = task.saved_registers();
            (call, site) = call_and_site(|offset| registers.load(offset));
            let is_poll = call::is_poll_of_one(call);
            if is_followed && (is_poll || (state & INTERRUPTIBLE != 0 && call::is_on_file(call))) {
                call |= files::awaited(thread.registers, is_poll);
            }
        }
        let (is_same_place, last_waker) = (site == thread.sleep.site, thread.sleep.waker);
        let rest = site ^ state << 20;
        let is_same_rest = core::mem::replace(&mut thread.last_rest, rest) == rest;
        thread.woken_ns = 0;
        thread.sleep = Sleep {
            state,
            flags: task.load(offset(Field::TaskInIoWait)),
            call,
            site,
            waker: 0,
        };
        if is_same_rest && (thread.is_kernel != 0 || !is_followed) {
            consider_naps(thread, now_ns);
        }
        let walks = is_followed && kernel_stacks::wants_sleep(thread);
        let copies = thread.is_kernel == 0
            && stacks::note_sleep(thread.tid, last_waker, is_same_place, now_ns);
        (u32::from(walks) * WALK_STACK) | (u32::from(copies) * COPY_STACKS)
    }

    /// The current thread is a bystander or the kernel's, and has gone to the rest that it came from.
    fn consider_naps(thread: &mut WatchedThread, now_ns: u64) {
        let state = thread.sleep.state;
        let interval_us = match thread.is_kernel != 0 {
            true => WORKER_INTERVAL_US,
            false => BYSTANDER_INTERVAL_US,
        };
        if has_field(Field::TaskRunqueue)
            && (state & INTERRUPTIBLE != 0 || state == IDLE_WORKER)
            && thread.naps.is_habit(interval_us, now_ns)
            && !posters::was_any_overdue()
            // A journal has all threads of a process that draws.
            && tasks::process(current_ids().0).is_none()
        {
            thread.naps.begin(watched::awake(Typed::current_task()));
            thread.napping = napping::YES;
        }
    }

    fn arrive(task: Address, now_ns: u64) {
        let Some(mut thread) = watched::find_or_admit(task) else {
            return;
        };
        // The CPU may go idle unseen after the nap.
        if thread.napping == napping::YES {
            let Some(idler) = watched::idler() else {
                return;
            };
            thread = idler;
        }
        thread.arrive(now_ns);
    }

    /// `context` is the tracepoint's. Returns what is left to do.
    fn wake(task: Address, context: Address) -> u32 {
        let Some(thread) = watched::find_or_admit(task) else {
            return 0;
        };
        // It has not got as far as sleeping.
        if thread.woken_ns != 0 {
            return 0;
        }
        thread.woken_ns = now_ns();
        thread.stop_napping();
        let tid = current_ids().1;
        if tid != 0 {
            meet_waker(thread, tid, context);
        }
        match thread.woken_ns - thread.switched_ns >= LONG_WAIT_NS {
            true => end_long_sleep(thread),
            false => 0,
        }
    }

    fn end_long_sleep(thread: &mut WatchedThread) -> u32 {
        let now_ns = thread.woken_ns;
        if has_quotas() && log::get().is_some_and(|log| now_ns < log.throttled_ns) {
            let fair_queue = read(thread.task, Field::TaskFairQueue);
            if read::<u32>(fair_queue, Field::QueueThrottleCount) != 0 {
                note_quota(thread);
            }
        }
        let walks = thread.switched_ns != 0 && kernel_stacks::note_waking(thread);
        let copies = thread.sleep.waker != 0 && stacks::note_long_wait(thread);
        (u32::from(walks) * WALK_STACK) | (u32::from(copies) * COPY_STACKS)
    }
);

#[inline(always)]
fn note_quota(thread: &mut WatchedThread) {
    thread.sleep.state |= THROTTLED;
    names::note_quota(thread.task, thread.tid);
}

/// The part of its wait that a thread spent in one CPU's queue is logged as it is moved to another's,
/// with the run that is still going on there. That CPU's queue is locked meanwhile.
#[raw_tracepoint]
fn thread_moved(context: RawTracePointContext) -> u32 {
    let is_queued = |it: &&mut WatchedThread| it.woken_ns != 0 && it.sleep.state & ON_CPU == 0;
    if let Some(thread) = watched::find(context.arg(0)).filter(is_queued) {
        move_queued(thread, now_ns());
    }
    0
}

apart!(
    fn move_queued(thread: &mut WatchedThread, now_ns: u64) {
        if now_ns < thread.woken_ns + LONG_WAIT_NS || !thread.is_followed(now_ns) {
            return;
        }
        let cpu = read(thread.task, Field::TaskCpuNumber);
        thread.end_wait(now_ns, || cpu);
        thread.fall_asleep(thread.sleep.state & THROTTLED);
        (thread.switched_ns, thread.woken_ns) = (now_ns, now_ns);
        let run_queue = follow(
            follow(thread.task, Field::TaskFairQueue),
            Field::QueueRunQueue,
        );
        if has_field(Field::TaskFairQueue)
            && has_field(Field::RunQueueCurrent)
            && let Some(rival) = watched::find(follow(run_queue, Field::RunQueueCurrent))
            && rival.napping == napping::NO
            && rival.switched_ns != 0
            && rival.switched_ns + LONG_RUN_NS <= now_ns
        {
            watched::log_run(rival, cpu, now_ns);
            rival.switched_ns = now_ns;
        }
    }
);

/// Also by exec, which may change its family.
#[raw_tracepoint]
fn thread_renamed(context: RawTracePointContext) -> u32 {
    names::for_each_name(read(context.arg(0), Field::TaskTid), |name| name.tid = 0);
    0
}

/// Run by userspace, with a thread id and the time since which threads are logged. Puts what the
/// thread is doing in [`Log::present`] and follows it. Returns 1 if it could, which aya's attribute would discard.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp")]
extern "C" fn look_at_thread(context: *mut c_void) -> u32 {
    let context = RawTracePointContext::new(context);
    let (tid, start_ns) = (context.arg::<u64>(0) as u32, context.arg::<u64>(1));
    let Some(thread) = log::get().and_then(|log| named(log, tid)) else {
        return 0;
    };
    describe_present(thread, start_ns);
    1
}

#[inline(always)]
fn named(log: &Log, tid: u32) -> Option<&'static mut WatchedThread> {
    let [common, followed] = name_places(tid).map(|place| &log.names[place]);
    let name = if followed.tid == tid {
        followed
    } else {
        common
    };
    let [first, second] = watched::pair(opaque(name.place.into()) as u32);
    let is_first = first.tid == tid && first.task != 0;
    Some(if is_first { first } else { second }).filter(|it| {
        it.tid == tid && it.registers != 0 && read::<u32>(it.task, Field::TaskTid) == tid
    })
}

apart!(
    fn describe_present(thread: &mut WatchedThread, start_ns: u64) {
        if thread.switched_ns < start_ns {
            catch_up(thread, start_ns);
        }
        let (Some(Log { present: line, .. }), now_ns) = (log::get(), now_ns()) else {
            return;
        };
        thread.followed_until_ns = thread
            .followed_until_ns
            .max(now_ns + FOLLOW_NS - FOLLOW_STEP_NS);
        thread.stop_napping();
        line.cpu = match has_field(Field::TaskCpuNumber) {
            true => read::<u32>(thread.task, Field::TaskCpuNumber) as u16,
            false => u16::MAX,
        };
        let woken_ns = if thread.woken_ns == 0 {
            now_ns
        } else {
            thread.woken_ns
        };
        (line.kind, line.tid, line.sleep) = (line_kind::WAIT, thread.tid, thread.sleep);
        (line.end_ns, line.span_ns) = (now_ns, now_ns.saturating_sub(thread.switched_ns));
        line.asleep_ns = woken_ns.saturating_sub(thread.switched_ns);
        if thread.sleep.state & ON_CPU != 0 {
            line.kind = line_kind::RUN;
            line.set_speeds([0; 2]);
        } else if thread.woken_ns == 0 {
            kernel_stacks::report_ongoing(thread, now_ns);
        }
    }

    /// It has not switched since `start_ns`, and what it did before went unlogged.
    fn catch_up(thread: &mut WatchedThread, start_ns: u64) {
        let state = read::<u32>(thread.task, Field::TaskState) & !TASK_WAKING;
        (thread.switched_ns, thread.woken_ns) = (start_ns, 0);
        if state == 0 {
            (thread.woken_ns, thread.napping) = (start_ns, napping::NO);
            return thread.fall_asleep(ON_CPU);
        }
        let (call, site) = call_and_site(|offset| read_at(thread.registers + offset));
        thread.sleep = Sleep {
            state,
            flags: read(thread.task, Field::TaskInIoWait),
            call,
            site,
            waker: 0,
        };
    }
);

//! Chooses the moments at which user stacks are copied: only around late frames.

use core::ffi::c_void;

use frametrace_ebpf::apart;
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::overdue::{Standing, UsualSleep};
use frametrace_ebpf::record::Task;
use frametrace_ebpf::stacks::flag;

use crate::copies::{self, RING_BYTES, has_user_stack, order, saved, withdraw};
use crate::kernel::{Address, Typed, current_ids, current_task, read};
use crate::posters::{self, watch};
use crate::watched::{self, WatchedThread};
use crate::{kernel_stacks, log, sleeps};

apart!(
    pub fn note_post(task: &mut Task, now_ns: u64) {
        let Task { pid, tid, .. } = *task;
        let Some(watch) = watch().filter(|_| pid != 0) else {
            return;
        };
        if watch.post(task, now_ns) {
            withdraw(tid, now_ns);
        }
        if let Some(reader) = watch.answer(pid, now_ns) {
            withdraw(reader, now_ns);
            withdraw(pid, now_ns);
        }
    }

    pub fn note_press(pid: u32, tid: u32, now_ns: u64) {
        if let Some(watch) = watch() {
            watch.expect_answer(pid, tid, now_ns);
        }
    }

    pub fn note_devices_press(now_ns: u64) {
        if let Some(watch) = watch() {
            watch.expect_delivery(now_ns);
        }
    }
);

#[inline(always)]
pub fn note_commit(task: &mut Task, now_ns: u64) {
    if let Some(watch) = watch() {
        watch.commit(task.pid);
    }
    note_post(task, now_ns);
}

/// At a tick. Returns whether anything is overdue.
#[inline(always)]
pub fn sample_if_overdue(context: *mut c_void, is_in_user_code: bool, now_ns: u64) -> bool {
    let Some(watch) = watch().filter(|it| !it.is_all_punctual(now_ns)) else {
        return false;
    };
    if let Some(room_bytes) = room_for_running(now_ns) {
        kernel_stacks::sample_running(context, is_in_user_code, now_ns);
        copy_running(room_bytes, now_ns);
    }
    !watch.is_all_punctual(now_ns)
}

const BYSTANDERS_ROOM_BYTES: u32 = RING_BYTES / 2;

apart!(
    /// If the running thread is to be sampled, how much of the ring it may fill. The end is kept for
    /// those that matter more.
    fn room_for_running(now_ns: u64) -> Option<u64> {
        let ((pid, tid), task) = (current_ids(), current_task());
        let ids = (pid * u32::from(has_user_stack(task)), tid);
        let is_followed = watched::is_followed(task, now_ns);
        let room_bytes =
            match watch()?.wants_running(ids, is_followed, now_ns, posters::own_cpu()?)? {
                Standing::Late => RING_BYTES,
                Standing::Near => RING_BYTES / 4 * 3,
                Standing::Bystander => BYSTANDERS_ROOM_BYTES,
            };
        Some(room_bytes.into())
    }

    fn order_running(room_bytes: u64, now_ns: u64) -> bool {
        let task = current_task();
        if !has_user_stack(task) {
            return false;
        }
        let flags = u64::from(room_bytes == BYSTANDERS_ROOM_BYTES.into()) * flag::IS_BYSTANDER;
        match u64::from(copies::held_bytes()) < room_bytes {
            true => order(task, own_registers(), now_ns, 0, flags),
            false => log::count_dropped_stack(),
        }
        true
    }

    /// The current thread is about to sleep, perhaps where it last did. Returns whether a copy is ordered.
    pub fn note_sleep(tid: u32, last_waker: u32, is_same_place: bool, now_ns: u64) -> bool {
        let Some(watch) = watch() else {
            return false;
        };
        let poster = watch
            .animating_for(tid)
            .or_else(|| watch.animating_for(last_waker));
        let hold_until_ns = poster.and_then(|poster| hold_sleep_in_frame(tid, poster, now_ns));
        let end_ns = || is_same_place.then(|| sleeps::timer_end_ns(now_ns));
        let Some(hold_until_ns) =
            hold_until_ns.or_else(|| watch.wants_debtors_sleep(tid, end_ns, now_ns))
        else {
            return false;
        };
        order(
            current_task(),
            own_registers(),
            now_ns,
            hold_until_ns,
            flag::WAITING,
        );
        true
    }

    /// If the current thread's sleep in a frame of `poster` is to be copied, until when that is held back.
    fn hold_sleep_in_frame(tid: u32, poster: u32, now_ns: u64) -> Option<u64> {
        let watch = watch()?;
        let [instruction, stack] = saved::place(Typed::current_task().saved_registers());
        let is_own = watch.animating_for(tid).is_some();
        let sleep = UsualSleep {
            site: instruction ^ stack << 20,
            end_ns: sleeps::timer_end_ns(now_ns),
            is_helpers: !is_own,
        };
        if !is_own || poster == tid {
            return watch.wants_sleep(poster, sleep, now_ns);
        }
        if watch.ends_main_threads_sleep(poster, now_ns) {
            withdraw(tid, now_ns);
        }
        watch.wants_main_threads_sleep(poster, sleep, now_ns)
    }
);

#[inline(always)]
fn copy_running(room_bytes: u64, now_ns: u64) {
    if order_running(room_bytes, now_ns) {
        copies::make_one();
    }
}

/// The current thread, and not an interrupt, is ending a long wait of `sleeper`. Returns whether a copy is ordered.
#[inline(always)]
pub fn note_long_wait(sleeper: &WatchedThread) -> bool {
    let now_ns = sleeper.woken_ns;
    let is_wanted = watch().is_some_and(|watch| watch.wants_waking(sleeper.tid, now_ns));
    if is_wanted {
        order(current_task(), own_registers(), now_ns, 0, 0);
        // Only the current process's memory can be read. This shows waits at a usual site too.
        if sleeper.registers != 0 && read::<u32>(sleeper.task, Field::TaskPid) == current_ids().0 {
            order(sleeper.task, sleeper.registers, now_ns, 0, flag::WAITING);
        }
    }
    is_wanted
}

#[inline(always)]
fn own_registers() -> Address {
    Typed::current_task().saved_registers().address()
}

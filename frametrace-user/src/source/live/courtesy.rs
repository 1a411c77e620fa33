//! Keeps frametrace's own work from making a frame late.

use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Pid;

/// The longest that work under [`in_short_turns`] keeps a CPU that another task wants.
const TURN_US: libc::suseconds_t = 200;

static IS_TAKING_TURNS: AtomicBool = AtomicBool::new(false);

/// `policy` is `SCHED_BATCH` or `SCHED_IDLE`, neither of which takes the CPU from an app on waking.
pub(super) fn give_way(pid: Pid, policy: i32) {
    let (pid, no_priority) = (pid.as_raw_pid(), 0i32);
    // SAFETY: the kernel only reads the priority. If it refuses, the work is the same.
    unsafe { libc::syscall(libc::SYS_sched_setscheduler, pid, policy, &no_priority) };
}

/// Filling a huge page takes the CPU for up to milliseconds, and rounds a heap of 2 MB up to 6.
/// Children inherit this, so start a user's command first.
pub(crate) fn use_small_pages() {
    // Where this is refused, the work is the same.
    let _ = rustix::thread::disable_transparent_huge_pages(true);
}

/// Even at idle priority, a task that gets the CPU keeps it until the scheduler's next tick, which
/// may be 10 ms away. This offers it back sooner. It is for a process with one thread, and takes
/// over its `SIGALRM`.
pub(super) fn in_short_turns<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the handler only makes two system calls, which cannot fail and so leave errno alone.
    // Calls that it interrupts are restarted.
    unsafe { libc::signal(libc::SIGALRM, end_turn as *const () as libc::sighandler_t) };
    IS_TAKING_TURNS.store(true, Ordering::SeqCst);
    set_alarm(TURN_US);
    let outcome = work();
    IS_TAKING_TURNS.store(false, Ordering::SeqCst);
    set_alarm(0);
    outcome
}

extern "C" fn end_turn(_signal: i32) {
    std::thread::yield_now();
    // A repeating alarm would use up the next turn while waiting for it.
    if IS_TAKING_TURNS.load(Ordering::SeqCst) {
        set_alarm(TURN_US);
    }
}

/// Zero cancels it.
fn set_alarm(delay_us: libc::suseconds_t) {
    let time = |tv_usec| libc::timeval { tv_sec: 0, tv_usec };
    let timer = libc::itimerval {
        it_interval: time(0),
        it_value: time(delay_us),
    };
    // SAFETY: the kernel only reads `timer`.
    unsafe { libc::setitimer(libc::ITIMER_REAL, &timer, std::ptr::null_mut()) };
}

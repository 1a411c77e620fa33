//! CLOCK_MONOTONIC, in nanoseconds.

use std::time::Duration;

use rustix::event::poll;
use rustix::time::{ClockId, clock_gettime};

pub fn now_ns() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

pub fn time_until(time_ns: u64) -> Duration {
    Duration::from_nanos(time_ns.saturating_sub(now_ns()))
}

pub fn sleep_until(time_ns: u64) {
    std::thread::sleep(time_until(time_ns));
}

/// Waits as an event loop does when it has only a timer.
pub fn rest_until(time_ns: u64) {
    while now_ns() < time_ns {
        let timeout = time_until(time_ns).try_into();
        // Only a signal can make it fail, and the wait then goes on.
        let _ = poll(&mut [], Some(&timeout.expect("a plan's times are short")));
    }
}

/// Keeps the CPU busy. A no-op takes a virtual nanosecond, yet costs the emulator almost nothing.
pub fn spin_until(time_ns: u64) {
    while now_ns() < time_ns {
        for _ in 0..50 {
            // SAFETY: no-ops touch neither registers nor memory.
            unsafe { std::arch::asm!(".rept 400", "nop", ".endr", options(nomem, nostack)) };
        }
    }
}

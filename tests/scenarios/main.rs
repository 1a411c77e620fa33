//! The lab's scenarios. Each boots a guest, and judges frametrace by a workload's own account.

mod agent {
    #[allow(dead_code, reason = "the host's tests use the rest")]
    mod device;
    mod fleet;
    mod hangs;
    mod live;
    mod promtool;
    #[allow(dead_code, reason = "the host's tests use the rest")]
    mod running;
    mod users;
    mod week;
}
mod attach;
mod bad_input;
mod booted;
mod docs;
mod ftrace;
mod games;
#[path = "support/guide.rs"]
mod guide;
mod hangs;
mod imitation;
mod input;
mod load;
mod machines;
mod packaging;
mod pages;
mod privacy;
mod savings;
mod scripts;
mod selftest;
mod stacks;
mod support;
mod top;
mod verdicts;

use booted as runs;

//! The figures that players compare, on the compositors' boots.

use xtask::lab::Kernel;

use super::compositors::Compositor::{KWin, Mutter, Sway, Weston};
use super::compositors::{Desktop, recording};
use crate::support::lows::assert_rates;
use crate::support::test_each;

test_each!(
    [
        weston_6_12 = (Weston, Kernel::V6_12),
        sway_6_12 = (Sway, Kernel::V6_12),
        mutter_newest = (Mutter, Kernel::Newest),
        kwin_newest = (KWin, Kernel::Newest),
    ]:
    rates_and_lows_are_those_of_the_workloads_log,
);

fn rates_and_lows_are_those_of_the_workloads_log(desktop: Desktop) {
    let figures = |capture, workload| {
        let recording = recording(desktop, capture);
        assert_rates(&recording, &recording.truth(workload))
    };
    let faulty = figures("faults", "faulty");
    assert!(faulty["low_0_1_percent_fps"].is_number());
    assert_eq!(faulty["present_mode"], "fifo");
    assert_eq!(faulty["limited_by"], "vsync");
    let free = figures("pacing", "free");
    assert_eq!(free["present_mode"], "mailbox");
    // It naps at random.
    assert!(free["limited_by"].is_null());
}

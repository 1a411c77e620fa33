//! What interrupts a desktop is no stutter, and frametrace still sees afterwards.

use xtask::lab::{Guest, Kernel};

use crate::support::lows::assert_slowest_frame_is_of_its_animation;
use crate::support::score::{Expectation, process};
use crate::support::{Recording, shared_run, test_each};

const SCRIPT: &str = r#"
mkdir -p /run/udev/rules.d
echo 'SUBSYSTEM=="drm", ENV{SYNTH_ARG_HOTPLUG}=="1", ENV{HOTPLUG}="1"' >/run/udev/rules.d/90-lab.rules
plug() {
    echo "$1" >/sys/class/drm/card0-Virtual-1/status
    echo 'change 00000000-0000-0000-0000-000000000000 HOTPLUG=1' >/sys/class/drm/card0/uevent
}
hotplug() { plug off; sleep 1; plug detect; }
switch() { busybox chvt 5; sleep 1; busybox chvt 1; }
suspend() { rtcwake --mode mem --seconds 2; }
restart() { stop_compositor; start_weston; }

start_weston
for disruption in hotplug switch restart suspend; do
    # Weston's shell draws anew after a disruption. On one CPU it could really delay a flip that
    # shows no client's frame, and so is in no client's log.
    protect_kernel_workers
    make_real_time "$COMPOSITOR_PID"
    start_capture $disruption
    chrt --fifo 10 client --truth $disruption-during.json frames=1000000 &
    during=$!
    sleep 1
    $disruption
    sleep 1
    kill $during 2>/dev/null || true
    wait $during || true
    client --truth $disruption-after.json frames=30 sleep=2 frames=10
    stop_capture
done
"#;

test_each!(
    [linux_6_12 = Kernel::V6_12, newest = Kernel::Newest]:
    a_hotplug_invents_no_miss,
    a_vt_switch_invents_no_miss,
    a_compositor_restart_invents_no_miss,
    a_suspend_invents_no_miss,
);

fn assert_only_the_later_fault(kernel: Kernel, name: &str, scenario: &str) {
    let run = shared_run(&Guest::new("disruptions", kernel).suspendable(), SCRIPT);
    let recording = Recording::new(run, kernel, name);
    let during = recording.truth(&format!("{name}-during"));
    let after = recording.truth(&format!("{name}-after"));
    let was_cut_off = during.frames.last().unwrap().post_ns + 900_000_000 < after.frames[0].post_ns;
    let was_held_up = during
        .late_frames()
        .iter()
        .any(|late| late.missed_vsyncs > 2);
    // The workload's clock stands still in a suspend.
    let slept = name == "suspend"
        && recording
            .run
            .text("dmesg.txt")
            .unwrap()
            .contains("Waking up");
    assert!(was_cut_off || was_held_up || slept, "nothing was disrupted");
    let comparison = Expectation::faults(&[&after]).score(scenario, &recording);
    comparison.assert_exact(1);
    let report = recording.report(&[]);
    assert_eq!(process(&report, during.pid).figures.missed_vsyncs, Some(0));
    assert!(report.stalls.is_empty(), "{:?}", report.stalls);
    assert_slowest_frame_is_of_its_animation(&recording, &during);
}

fn a_hotplug_invents_no_miss(kernel: Kernel) {
    assert_only_the_later_fault(kernel, "hotplug", "Weston: a hotplug, then a fault");
}

fn a_vt_switch_invents_no_miss(kernel: Kernel) {
    assert_only_the_later_fault(kernel, "switch", "Weston: a VT switch, then a fault");
}

fn a_compositor_restart_invents_no_miss(kernel: Kernel) {
    assert_only_the_later_fault(kernel, "restart", "Weston: a restart, then a fault");
}

fn a_suspend_invents_no_miss(kernel: Kernel) {
    assert_only_the_later_fault(kernel, "suspend", "Weston: a suspend, then a fault");
}

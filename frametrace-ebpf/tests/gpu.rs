//! When GPU work is summed, and how finely.

use frametrace_ebpf::gpu::{BUCKETS, LONGEST_NS, Tally, WINDOW_NS, bucket};

fn tally() -> Tally {
    // SAFETY: it holds only integers.
    unsafe { std::mem::zeroed() }
}

/// How many of a second's events, from `start_ns` on, are summed.
fn summed(tally: &mut Tally, pid: u32, start_ns: u64, per_second: u64) -> usize {
    let times_ns = (0..per_second).map(|index| start_ns + index * 1_000_000_000 / per_second);
    times_ns.filter(|&ns| tally.admit(pid, 1, ns)).count()
}

#[test]
fn only_a_flood_is_summed() {
    let tally = &mut tally();
    assert_eq!(summed(tally, 7, WINDOW_NS, 2000), 0);
    assert_eq!(summed(tally, 7, 20 * WINDOW_NS, 20_000), 20_000 - 200);
    assert_eq!(summed(tally, 7, 40 * WINDOW_NS, 2000), 0);
}

#[test]
fn sums_are_never_handed_to_another_process_unread() {
    let tally = &mut tally();
    tally.written = summed(tally, 7, WINDOW_NS, 20_000) as u64;
    assert_eq!(summed(tally, 39, 20 * WINDOW_NS, 20_000), 0);
    tally.read = tally.written;
    assert_eq!(summed(tally, 39, 40 * WINDOW_NS, 20_000), 20_000 - 200);
}

#[test]
fn times_that_differ_by_a_fifteenth_never_share_a_bucket() {
    let mut time_ns = 1024;
    while time_ns * 16 / 15 < LONGEST_NS {
        assert!(bucket(time_ns) < bucket(time_ns * 16 / 15), "{time_ns}");
        time_ns += time_ns / 100;
    }
    assert_eq!([bucket(0), bucket(LONGEST_NS - 1)], [0, BUCKETS - 1]);
}

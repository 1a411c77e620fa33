//! An app that runs into the limits of its cgroup, or a slow disk.

use frametrace_tests::truth::RootKind;
use xtask::lab::{Guest, Kernel};
use xtask::scorecard::Score;

use super::report::Findings;
use crate::runs::record_score;
use crate::support::{Recording, TOLERANCE_NS, shared_run, test_each};

/// Under the quota a bystander takes the idle CPU, and must not be called a hog. With a fixed
/// threshold, malloc gives the memory back each time.
const SCRIPT: &str = r#"
cd /sys/fs/cgroup
echo +cpu +memory >cgroup.subtree_control
mkdir quota memory disk
cd -
play() {
    local name=$1
    shift
    start_capture "$name"
    (echo $BASHPID >"/sys/fs/cgroup/$name/cgroup.procs"; exec flipper --truth "$name.json" "$@")
    stop_capture
}

echo 60000 300000 >/sys/fs/cgroup/quota/cpu.max
chrt --idle 0 builder 7000 &
play quota frames=30 work=5 frames=200
kill $! || true

echo 8M >/sys/fs/cgroup/memory/memory.high
export MALLOC_MMAP_THRESHOLD_=65536
play memory $(for _ in $(seq 12); do echo frames=20 grow=8192; done) frames=20

modprobe -a brd dm-delay
dmsetup create slow --noudevsync --table '0 2048 delay /dev/ram0 0 90'
dmsetup mknodes
play disk $(for _ in $(seq 12); do echo frames=20 disk=5; done) frames=20
"#;

/// Three refreshes and a half, at 60 Hz.
const LEAST_GAP_NS: u64 = 58_000_000;

test_each!(
    [linux_6_1 = Kernel::V6_1, linux_6_12 = Kernel::V6_12, newest = Kernel::Newest]:
    a_quota_is_named_and_its_bystander_is_not,
    a_memory_limit_is_named,
    a_slow_disk_is_named,
);

fn a_quota_is_named_and_its_bystander_is_not(kernel: Kernel) {
    let row = "KMS: out of `cpu.max`, beside a busy bystander";
    assert_roots(kernel, "quota", RootKind::Quota, row);
}

fn a_memory_limit_is_named(kernel: Kernel) {
    let row = "KMS: past `memory.high`";
    assert_roots(kernel, "memory", RootKind::Memory, row);
}

fn a_slow_disk_is_named(kernel: Kernel) {
    assert_roots(kernel, "disk", RootKind::Disk, "KMS: a slow disk");
}

/// Every long gap in the app's own account is due to the one limit that it runs under.
fn assert_roots(kernel: Kernel, name: &str, kind: RootKind, row: &str) {
    let run = shared_run(&Guest::new("limits", kernel), SCRIPT);
    let recording = Recording::new(run, kernel, name);
    let (truth, findings) = (recording.truth(name), Findings::of(&recording));
    let shown = truth.frames.iter().filter_map(|frame| frame.shown);
    let presents_ns: Vec<u64> = shown.map(|shown| shown.present_ns).collect();
    let (mut faults, mut rooted) = (0, 0);
    for pair_ns in presents_ns
        .windows(2)
        .filter(|it| it[1] - it[0] > LEAST_GAP_NS)
    {
        let mut hitches = findings.hitches.iter();
        let hitch = hitches.find(|it| it.report.present_ns.abs_diff(pair_ns[1]) <= TOLERANCE_NS);
        faults += 1;
        if hitch.is_some_and(|hitch| hitch.has_root(kind, truth.pid, &["flipper".into()])) {
            rooted += 1;
        } else {
            println!("at {}: {:?}", pair_ns[1], hitch.map(|it| it.describe()));
        }
    }
    record_score(row, kernel, Score::Roots { faults, rooted });
    assert!(
        faults >= 10 && rooted * 100 >= faults * 95,
        "{rooted} of {faults}"
    );
}

//! The arm64 binary that is shipped, on an app that drives the display itself.

use xtask::dist;
use xtask::lab::{Arch, Guest, Kernel, Output};

use super::kms::assert_flips_match;
use crate::runs;
use crate::support::score::Expectation;
use crate::support::{Recording, assert_says, shared_run, test_once};

/// Fence chains are left out: they need the lab's own module, which is built for x86-64 only.
const SCRIPT: &str = r#"
modprobe vgem
tar -xf /lab/frametrace.tar.gz -C /tmp
ln -s /tmp/frametrace-*-linux/bin/frametrace /usr/bin/
# Waiting for this guest's disk would cost frames, so everything is read once beforehand.
flipper frames=5 faults=4:spin,sleep,starve,implicit frames=5
play() {
    local name=$1
    shift
    start_capture "$name" ${FLAGS:-}
    flipper --truth "$name.json" "$@" frames=20
    stop_capture
}

frametrace doctor --hooks >hooks.txt
play faults frames=20 faults=200:spin,sleep,starve,implicit
play fences --seed 2 frames=20 faults=24:own-fence,explicit,array
play idle frames=120 pause=1500 frames=60 pause=1500

# Without the kernel's own BTF there is no fentry.
cp -r /sys/kernel/btf /tmp/btf
mount -t tmpfs none /sys/kernel/btf
frametrace doctor --hooks --btf /tmp/btf >kprobe-hooks.txt
FLAGS='--btf /tmp/btf' play kprobes --seed 3 frames=20 faults=20:spin,sleep,starve,implicit
"#;

fn run() -> Output {
    let guest = Guest::new("arm64", Kernel::Newest).arch(Arch::Arm64);
    let boot = || {
        let packages = dist::package(Arch::Arm64)?;
        let workloads = ["flipper", "accomplice"]
            .map(|name| dist::static_binary(Arch::Arm64, "frametrace-tests", name));
        let guest = guest.clone().file("frametrace.tar.gz", packages.tarball);
        let workloads = workloads.into_iter().collect::<Result<_, _>>()?;
        guest.binaries(workloads).run(SCRIPT)
    };
    if runs::are_fresh() {
        runs::run(guest.name(), boot)
    } else {
        shared_run(&guest, SCRIPT)
    }
}

/// The host judges the guest's recording, so this also shows that recordings travel.
fn assert_exact(name: &str, scenario: &str, faults: u32) {
    let recording = Recording::new(run(), Kernel::Newest, name);
    let truth = recording.truth(name);
    let comparison = Expectation::faults(&[&truth]).score(scenario, &recording);
    comparison.assert_exact(faults);
    assert_flips_match(&recording, &truth, "card0/");
    if runs::are_fresh() {
        let live = run().text(&format!("{name}.live.json")).unwrap();
        let is_same = live == recording.text(&["--format", "json"]);
        assert!(is_same, "the guest's report is not the host's");
    }
}

test_once!(
    every_fault_is_found_exactly,
    idle_pauses_are_no_hitch,
    kprobes_stand_in_for_fentry,
);

fn every_fault_is_found_exactly() {
    let scenario = "arm64: spin, sleep, hog, another process's fence";
    assert_exact("faults", scenario, 200);
    assert_exact("fences", "arm64: own and explicit fences, arrays", 24);
}

fn idle_pauses_are_no_hitch() {
    assert_exact("idle", "arm64: 1.5 s idle pauses", 0);
}

fn kprobes_stand_in_for_fentry() {
    assert_says(&run().text("hooks.txt").unwrap(), "unix_stream_read_actor");
    let hooks = run().text("kprobe-hooks.txt").unwrap();
    assert_says(&hooks, "kprobe unix_stream_read_actor");
    assert_says(&hooks, "kprobe input_event");
    assert_exact("kprobes", "arm64: faults, with no fentry", 20);
}

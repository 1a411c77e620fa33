//! On a kernel with no BTF, the manual's steps give each app's frames.

use xtask::lab::{self, Guest, Kernel};

use crate::support::score::Expectation;
use crate::support::{Recording, assert_says, shared_run, test_each};

/// The guest has no network, so unpacking the headers stands for installing them.
const SCRIPT: &str = r#"
mount -t tmpfs tmpfs /sys/kernel/btf
modprobe vgem
start_weston
frametrace doctor --duration 0.1 >before.txt
! frametrace btf 2>no-headers.txt
tar -xf /lab/headers.tar -C /
frametrace btf 2>made.txt
start_capture app
client --truth app.json frames=30 faults=30:spin,sleep frames=20
stop_capture
stop_compositor
start_capture fences
flipper --truth fences.json frames=30 faults=12:implicit,explicit,array frames=20
stop_capture
"#;

test_each!([v6_12 = Kernel::V6_12, newest = Kernel::Newest]: btf_from_headers_gives_each_apps_frames);

fn btf_from_headers_gives_each_apps_frames(kernel: Kernel) {
    let guest = Guest::new("headers", kernel).file("headers.tar", lab::headers(kernel).unwrap());
    let run = shared_run(&guest, SCRIPT);
    for file in ["before.txt", "no-headers.txt"] {
        assert_says(&run.text(file).unwrap(), "sudo apt install linux-headers-");
    }
    assert!(!run.text("made.txt").unwrap().contains("warning"));
    for (name, row, faults) in [
        ("app", "Weston: no BTF but that made from the headers", 30),
        (
            "fences",
            "KMS: late fences, with BTF made from the headers",
            12,
        ),
    ] {
        let recording = Recording::new(run.clone(), kernel, name);
        let truth = recording.truth(name);
        Expectation::faults(&[&truth])
            .score(row, &recording)
            .assert_exact(faults);
        let warnings = recording.report(&[]).warnings;
        assert_eq!(warnings.len(), 1, "{warnings:?}");
        assert_says(&warnings[0], "no root causes");
    }
}

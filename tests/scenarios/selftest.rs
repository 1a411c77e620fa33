//! `frametrace selftest` passes where all is seen, fails where it is not, and leaves the display alone.

use xtask::lab::{Guest, Kernel, Output};

use crate::support::{assert_says, selftest, shared_run};

const PRELUDE: &str = r#"
try() {
    frametrace selftest --output "$1.ftr" "${@:2}" >"$1.txt" 2>&1 && status=0 || status=$?
    echo "exit code $status" >>"$1.txt"
}
state() { cat /sys/kernel/debug/dri/0/state >"state-$1.txt"; }
state before
try console
state after
frametrace selftest --output interrupted.ftr 2>interrupted.txt &
wait_until grep -q showing interrupted.txt
sleep 0.5
state during
kill -TERM $!
wait $! || true
state interrupted
"#;

const DESKTOP: &str = r#"
flipper frames=1000000 &
sleep 0.3
try held
kill $!
wait $!
start_sway
try sway
try no-clients --no-clients
stop_compositor
try stale
"#;

fn run(kernel: Kernel) -> Output {
    let rest = if kernel == Kernel::V6_12 { DESKTOP } else { "" };
    shared_run(&Guest::new("selftest", kernel), &[PRELUDE, rest].concat())
}

fn assert_passes(run: &Output, name: &str) {
    let text = run.text(&format!("{name}.txt")).unwrap();
    assert_says(&text, "Passed: 12 of 12 faults found, and 0 false.");
    assert_says(&text, "commits seen");
    assert_says(&text, "exit code 0");
    selftest::compare(&run.path(&format!("{name}.ftr"))).assert_exact(12);
}

#[test]
fn it_passes_on_vkms_on_bochs_and_under_sway() {
    assert_passes(&run(Kernel::V6_12), "console");
    assert_passes(&run(Kernel::Newest), "console");
    assert_passes(&run(Kernel::V6_12), "sway");
}

#[test]
fn it_fails_when_a_probe_is_left_off() {
    let text = run(Kernel::V6_12).text("no-clients.txt").unwrap();
    for phrase in ["MISSED", "Failed", "--no-clients is set", "exit code 3"] {
        assert_says(&text, phrase);
    }
}

#[test]
fn it_leaves_the_display_as_it_was_even_when_interrupted() {
    for run in [Kernel::V6_12, Kernel::Newest].map(run) {
        let shown = |when| {
            let state = run.text(&format!("state-{when}.txt")).unwrap();
            let is_lasting = |line: &&str| {
                ["fb=", "active=", "mode:"]
                    .iter()
                    .any(|it| line.contains(it))
            };
            Vec::from_iter(state.lines().filter(is_lasting).map(String::from))
        };
        assert_ne!(shown("during"), shown("before"));
        assert_eq!(
            [shown("after"), shown("interrupted")],
            [shown("before"), shown("before")]
        );
        assert_says(&run.text("interrupted.txt").unwrap(), "nothing was saved");
        assert!(!run.path("interrupted.ftr").exists());
    }
}

#[test]
fn it_says_when_there_is_no_display_to_use() {
    for (name, reason) in [
        ("held", "another program holds card0"),
        ("stale", "no compositor answers"),
    ] {
        let text = run(Kernel::V6_12).text(&format!("{name}.txt")).unwrap();
        for phrase in ["there is no display to use", reason, "exit code 1"] {
            assert_says(&text, phrase);
        }
    }
}

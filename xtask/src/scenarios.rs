//! The tests that boot guests.

use std::process::Command;

use crate::host;

/// Most of these wait, for one of the two guests that may run or for a boot that they share.
const SCENARIO_THREADS: &str = "--test-threads=256";

/// The test targets that boot guests. The second takes too long for every run, so the scorecard has it.
pub const GUEST_TARGETS: [&str; 2] = ["lab", "programs"];

/// The command that runs a target's scenarios.
pub fn command(target: &str) -> Command {
    let mut cargo = host::cargo();
    cargo.args(["test", "--workspace", "--test", target, "--"]);
    cargo.arg(SCENARIO_THREADS);
    cargo
}

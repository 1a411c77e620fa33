//! A recording gives the report that its capture gave.

use xtask::lab::Kernel;

use super::kms::recording;
use crate::support::{assert_says, test_each};

test_each!(
    [linux_6_1 = Kernel::V6_1, linux_6_12 = Kernel::V6_12, newest = Kernel::Newest]:
    a_replay_equals_the_live_report,
);

fn a_replay_equals_the_live_report(kernel: Kernel) {
    let run = recording(kernel, "clean").run;
    for (live, replay) in [
        ("clean.live.txt", "clean.replay.txt"),
        ("faults.live.json", "faults.replay.json"),
    ] {
        let text = run.text(live).unwrap();
        assert_says(&text, "flipper");
        assert!(text == run.text(replay).unwrap(), "{live} is not {replay}");
    }
}

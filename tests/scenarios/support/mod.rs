//! What scenarios share: boots, replays of their recordings, and scoring.

mod recording;
pub mod score;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

pub use recording::{FrameLine, Recording};
use xtask::lab::{Guest, Output};

/// Page-flip events carry whole microseconds.
pub const TOLERANCE_NS: u64 = 1000;

/// Boots the guest once, however many tests ask for it by its name.
pub fn shared_run(guest: &Guest, script: &str) -> Output {
    type Run = Arc<OnceLock<Result<Output, String>>>;
    static RUNS: Mutex<BTreeMap<String, Run>> = Mutex::new(BTreeMap::new());

    let name = guest.name().to_owned();
    let run = RUNS.lock().unwrap().entry(name).or_default().clone();
    let outcome = run.get_or_init(|| guest.run(script).map_err(|error| format!("{error:#}")));
    outcome.clone().unwrap_or_else(|error| panic!("{error}"))
}

/// Makes a test of each check for each named argument: `CHECK::NAME`.
macro_rules! test_each {
    ($arguments:tt: $($check:ident),+ $(,)?) => {
        $(mod $check {
            $crate::support::test_each!(@tests $check $arguments);
        })+
    };
    (@tests $check:ident [$($name:ident = $argument:expr),+ $(,)?]) => {
        use super::*;
        $(#[test]
        fn $name() {
            $check($argument);
        })+
    };
}
pub(crate) use test_each;

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    let is_near = (actual - expected).abs() <= tolerance;
    assert!(is_near, "{actual} is not {expected} ± {tolerance}");
}

#[track_caller]
pub fn assert_says(text: &str, phrase: &str) {
    // Reports wrap their lines.
    let flowing = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(flowing.contains(phrase), "no `{phrase}` in:\n{text}");
}

//! Runs that come from the lab. `kept.rs` offers the same from the corpus.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use xtask::lab::{Kernel, Output};
use xtask::scorecard::{self, Score};

/// Boots once, however many tests ask for a run by its name.
pub fn run(name: &str, boot: impl FnOnce() -> anyhow::Result<Output>) -> Output {
    type Run = Arc<OnceLock<Result<Output, String>>>;
    static RUNS: Mutex<BTreeMap<String, Run>> = Mutex::new(BTreeMap::new());

    let run = RUNS.lock().unwrap().entry(name.into()).or_default().clone();
    let outcome = run.get_or_init(|| boot().map_err(|error| format!("{error:#}")));
    outcome.clone().unwrap_or_else(|error| panic!("{error}"))
}

/// Whether this build made the runs, so that a guest's reports must equal the host's.
pub fn are_fresh() -> bool {
    std::env::var_os("FRAMETRACE_LAB_RESCORE").is_none()
}

pub fn record_score(scenario: &str, kernel: Kernel, score: Score) {
    scorecard::record(scenario, kernel, score).unwrap();
}

/// Makes a test of each check for each named argument: `CHECK::NAME`.
macro_rules! test_each {
    ($arguments:tt: $($check:ident),+ $(,)?) => {
        $(mod $check {
            $crate::runs::test_each!(@tests $check $arguments);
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

/// Makes a test of each check that takes no argument. Unlike `#[test]`, it serves the corpus too.
macro_rules! test_once {
    ($($check:ident),+ $(,)?) => {
        mod once {
            $(#[test]
            fn $check() {
                super::$check();
            })+
        }
    };
}
pub(crate) use test_once;

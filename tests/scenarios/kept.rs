//! Runs that come from the corpus. `booted.rs` offers the same from the lab.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;

use xtask::corpus;
use xtask::lab::{Kernel, Output};
use xtask::scorecard::Score;

thread_local! {
    /// The set that this thread's check is judging.
    static SET: RefCell<PathBuf> = RefCell::default();
}

/// Unwinds a check that needs a run which the set lacks.
struct NotKept;

pub fn run(name: &str, _boot: impl FnOnce() -> anyhow::Result<Output>) -> Output {
    let folder = SET.with_borrow(|set| set.join(name));
    if !folder.exists() {
        resume_unwind(Box::new(NotKept));
    }
    Output::kept(folder)
}

pub fn are_fresh() -> bool {
    false
}

/// The scorecard is the lab's, so these are only shown.
pub fn record_score(scenario: &str, kernel: Kernel, score: Score) {
    println!("{scenario}, on {kernel}: {score:?}");
}

pub fn sets() -> Vec<PathBuf> {
    let entries = std::fs::read_dir(corpus::folder()).unwrap();
    let mut sets: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    sets.sort();
    sets
}

/// Runs each named variant of a check on every set that holds its runs. Fails if none does.
pub fn judge(variants: &[(&str, fn())]) {
    let (mut passed, mut failed) = (0, Vec::new());
    for set in sets() {
        SET.set(set.clone());
        for (name, check) in variants {
            match catch_unwind(AssertUnwindSafe(check)) {
                Ok(()) => passed += 1,
                Err(reason) if reason.is::<NotKept>() => {}
                Err(_) => {
                    let label = format!("{name} in {}", set.file_name().unwrap().display());
                    println!("That was {label}.");
                    failed.push(label);
                }
            }
        }
    }
    assert!(failed.is_empty(), "failed: {}", failed.join(", "));
    assert!(
        passed > 0,
        "no run for this check is kept: add one with `cargo xtask corpus`"
    );
}

macro_rules! test_each {
    ($arguments:tt: $($check:ident),+ $(,)?) => {
        $(mod $check {
            $crate::runs::test_each!(@test $check $arguments);
        })+
    };
    (@test $check:ident [$($name:ident = $argument:expr),+ $(,)?]) => {
        use super::*;
        #[test]
        fn kept() {
            $crate::runs::judge(&[$((stringify!($name), || $check($argument))),+]);
        }
    };
}
pub(crate) use test_each;

macro_rules! test_once {
    ($($check:ident),+ $(,)?) => {
        mod once {
            $(#[test]
            fn $check() {
                $crate::runs::judge(&[(stringify!($check), super::$check)]);
            })+
        }
    };
}
pub(crate) use test_once;

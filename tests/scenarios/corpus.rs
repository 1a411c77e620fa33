//! The lab's scenarios, judged on the runs kept in `tests/corpus`. Nothing boots.

mod input;
mod kept;
mod support;
mod verdicts {
    mod arm64;
    mod clients;
    mod compositors;
    mod disruptions;
    mod hard_cases;
    mod kms;
    mod situations;
}

use kept as runs;
use xtask::corpus;

#[test]
fn the_corpus_is_small() {
    let bytes = corpus::size_bytes(&corpus::folder()).unwrap();
    assert!(bytes < corpus::LIMIT_BYTES, "{bytes} bytes");
}

/// A check that runs under every compositor would still pass if one of them were left out.
#[test]
fn the_first_releases_runs_cover_every_compositor() {
    let runs = std::fs::read_dir(corpus::folder().join("772fdef")).unwrap();
    let runs: Vec<_> = runs.map(|run| run.unwrap().file_name()).collect();
    for compositor in ["weston-", "sway-", "mutter-", "kwin-"] {
        let mut names = runs.iter().map(|run| run.to_string_lossy());
        assert!(names.any(|run| run.starts_with(compositor)), "{compositor}");
    }
}

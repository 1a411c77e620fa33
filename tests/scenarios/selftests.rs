//! The files of `frametrace selftest` in the corpus, as their machines saved them.

use std::process::Command;

use xtask::{corpus, host, lab};

use crate::support::{assert_says, selftest};

#[test]
fn every_kept_selftest_passes() {
    let folder = std::fs::read_dir(corpus::folder().join("selftests")).unwrap();
    let paths = Vec::from_iter(folder.map(|entry| entry.unwrap().path()));
    assert!(!paths.is_empty());
    for path in paths {
        println!("{}", path.display());
        selftest::compare(&path).assert_found(10, 100);
        let mut frametrace = Command::new(lab::binary("frametrace").unwrap());
        let score = host::output(frametrace.args(["selftest", "--check"]).arg(path));
        assert_says(&score.unwrap(), "Passed");
    }
}

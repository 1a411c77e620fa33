//! Replays the fuzz targets' seeds, and every input with which they have found a fault.

#[path = "../../../tests/fuzz/checks.rs"]
mod checks;

use std::fs;
use std::path::Path;

macro_rules! replay {
    ($($target:ident),*) => {$(
        #[test]
        fn $target() {
            replay_cases(stringify!($target), checks::$target);
        }
    )*};
}

replay!(
    btf,
    budget,
    engine,
    ftrace,
    period_spec,
    recording,
    wayland,
    x11
);

fn replay_cases(target: &str, check: fn(&[u8])) {
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fuzz/cases");
    let entries = fs::read_dir(cases.join(target)).unwrap();
    let paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        println!("{}", path.display());
        check(&fs::read(path).unwrap());
    }
}

//! What the tests of traces and of views both need.

use std::io::Write;
use std::path::{Path, PathBuf};

/// A file of outside test data. Where it is absent the test is skipped aloud, or fails under CI.
pub fn shared(name: &str) -> Option<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let path = root.join("../../shared").join(name);
    if !path.exists() {
        assert!(std::env::var_os("CI").is_none(), "{path:?} is missing");
        // Written directly, since the test harness hides what a passing test prints.
        let notice = format!("SKIPPED: {path:?} is missing\n");
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
        return None;
    }
    Some(path)
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

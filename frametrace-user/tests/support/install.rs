//! Outside tools, installed under `target` on first use.

use std::path::{Path, PathBuf};

/// Installs into a folder of its own, unless an earlier run finished doing so.
pub fn installed(name: &str, packages: &[&str], install: impl FnOnce(&Path)) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::create_dir_all(&folder).unwrap();
    let lock = std::fs::File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let (receipt, wanted) = (
        folder.join("installed"),
        format!("{packages:?} in {folder:?}"),
    );
    if std::fs::read_to_string(&receipt).ok().as_ref() != Some(&wanted) {
        install(&folder);
        std::fs::write(receipt, wanted).unwrap();
    }
    folder
}

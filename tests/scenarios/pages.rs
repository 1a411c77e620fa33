//! The manual's pages.

use std::path::PathBuf;

use xtask::host::workspace;

pub fn pages() -> Vec<(PathBuf, String)> {
    let folders = ["", "docs", "docs/guides"].map(|folder| workspace().join(folder));
    let docs = folders.iter().flat_map(|it| std::fs::read_dir(it).unwrap());
    let mut paths: Vec<_> = docs.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.sort();
    paths
        .into_iter()
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

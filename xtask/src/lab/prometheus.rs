//! Debian's Prometheus, for tests that run it on the host.

use std::path::PathBuf;

use anyhow::Result;

use super::Arch;
use super::archive::Archive;
use super::cache::{Cache, remove_tree};
use crate::host;

/// The folder that holds `prometheus` and `promtool`. Installing them would start a service.
pub fn binaries() -> Result<PathBuf> {
    let (cache, name) = (Cache::open()?, "prometheus");
    let tree = cache.entry(name, &["trixie"], 1, |folder| {
        host::install_packages(&["debian-archive-keyring"])?;
        let downloads = cache.downloads(name)?;
        let archive = Archive::open(&downloads, "trixie", Arch::Amd64)?;
        archive.unpack("prometheus", folder)?;
        archive.unpack("promtool", folder)?;
        remove_tree(&downloads)
    })?;
    Ok(tree.join("usr/bin"))
}

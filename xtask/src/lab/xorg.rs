//! Debian's Xorg, which few guests need and no root holds.

use std::path::PathBuf;

use anyhow::Result;

use super::Arch;
use super::archive::Archive;
use super::cache::{Cache, remove_tree};
use crate::host;

/// The roots have all else that it depends on, for Xwayland.
const PACKAGES: [&str; 2] = ["xserver-xorg-core", "libunwind8"];

/// The folder that `start_xorg` expects at `/lab/xorg`.
pub fn files() -> Result<PathBuf> {
    let (cache, name) = (Cache::open()?, "xorg");
    let tree = cache.entry(name, &PACKAGES, 1, |folder| {
        host::install_packages(&["debian-archive-keyring"])?;
        let downloads = cache.downloads(name)?;
        let archive = Archive::open(&downloads, "trixie", Arch::Amd64)?;
        for package in PACKAGES {
            archive.unpack(package, folder)?;
        }
        remove_tree(&downloads)
    })?;
    Ok(tree.join("usr/lib"))
}

//! What a guest leaves behind.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::host;

/// Where every run's files are kept, until the next run of the same name.
pub fn runs_dir() -> PathBuf {
    host::target_dir().join("lab")
}

/// A finished run: the guest's `/out`, with `console.txt` and `dmesg.txt`.
#[derive(Clone, Debug)]
pub struct Output {
    pub(super) folder: PathBuf,
}

impl Output {
    /// An earlier run, in which any file but a recording may be compressed as `FILE.zst`.
    pub fn kept(folder: PathBuf) -> Output {
        Output { folder }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.join(file)
    }

    pub fn bytes(&self, file: &str) -> Result<Vec<u8>> {
        let path = self.path(file);
        let bytes = match File::open(path.with_added_extension("zst")) {
            Ok(compressed) => zstd::decode_all(compressed),
            Err(_) => fs::read(&path),
        };
        bytes.with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn text(&self, file: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(file)?).into_owned())
    }

    pub fn json<T: serde::de::DeserializeOwned>(&self, file: &str) -> Result<T> {
        serde_json::from_slice(&self.bytes(file)?)
            .with_context(|| format!("cannot parse {}", self.path(file).display()))
    }
}

//! What a guest leaves behind.

use std::fs;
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
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.join(file)
    }

    pub fn bytes(&self, file: &str) -> Result<Vec<u8>> {
        let path = self.path(file);
        fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn text(&self, file: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(file)?).into_owned())
    }

    pub fn json<T: serde::de::DeserializeOwned>(&self, file: &str) -> Result<T> {
        serde_json::from_slice(&self.bytes(file)?)
            .with_context(|| format!("cannot parse {}", self.path(file).display()))
    }
}

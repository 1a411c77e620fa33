//! Build results kept outside the checkout, each in a folder named by a hash of its recipe.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::host;

pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    /// `$FRAMETRACE_LAB_DIR`, or `frametrace` in the user's cache folder.
    pub fn open() -> Result<Cache> {
        let under = |variable, tail| Some(Path::new(&env::var_os(variable)?).join(tail));
        let folder = under("FRAMETRACE_LAB_DIR", "")
            .or_else(|| under("XDG_CACHE_HOME", "frametrace"))
            .or_else(|| under("HOME", ".cache/frametrace"))
            .context("set FRAMETRACE_LAB_DIR to a folder for the lab's images")?;
        Cache::at(&folder)
    }

    fn at(folder: &Path) -> Result<Cache> {
        fs::create_dir_all(folder).with_context(|| {
            let folder = folder.display();
            format!("cannot create {folder}: set FRAMETRACE_LAB_DIR to a writable folder")
        })?;
        let folder = folder.canonicalize()?;
        Ok(Cache { folder })
    }

    /// A folder that outlives a failed build, so that the next one carries on from its downloads.
    pub fn downloads(&self, name: &str) -> Result<PathBuf> {
        let folder = self.folder.join("downloads").join(name);
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    /// The folder that `build` fills from `recipe`. It is built once, however many processes ask,
    /// and is never seen half made.
    pub fn entry(
        &self,
        name: &str,
        recipe: &[&str],
        gigabytes: u64,
        build: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let digest = Sha256::digest(recipe.join("\0"));
        let finished = self.folder.join(format!("{name}-{digest:.12x}"));
        if finished.exists() {
            return Ok(finished);
        }
        let lock = File::create(self.folder.join(format!("{name}.lock")))?;
        if lock.try_lock().is_err() {
            eprintln!("Waiting for another build of the lab's {name}");
            lock.lock()?;
        }
        if finished.exists() {
            return Ok(finished);
        }
        let partial = self.folder.join(format!("{name}.partial"));
        remove_tree(&partial)?;
        host::require_space(&self.folder, gigabytes)
            .context("too little disk for the lab; FRAMETRACE_LAB_DIR moves it elsewhere")?;
        eprintln!("Building the lab's {name} in {}", self.folder.display());
        fs::create_dir(&partial)?;
        build(&partial).with_context(|| {
            format!("cannot build the lab's {name}; running the command again carries on")
        })?;
        fs::rename(&partial, &finished)?;
        Ok(finished)
    }
}

/// Removes a tree that may hold root's files, or mounts that an interrupted bootstrap left.
pub(super) fn remove_tree(folder: &Path) -> Result<()> {
    if folder.exists() {
        let options = ["-rf", "--one-file-system"];
        let as_user = std::process::Command::new("rm")
            .args(options)
            .arg(folder)
            .output()?;
        if !as_user.status.success() {
            host::output(host::as_root("rm").args(options).arg(folder))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[test]
    fn a_failed_build_leaves_no_entry_and_the_next_starts_clean() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(folder.path()).unwrap();
        let failed = cache.entry("part", &["a"], 0, |folder| {
            fs::write(folder.join("half"), "")?;
            anyhow::bail!("interrupted")
        });
        assert!(failed.unwrap_err().to_string().contains("carries on"));
        let built = cache.entry("part", &["a"], 0, |folder| {
            Ok(fs::write(folder.join("whole"), "")?)
        });
        let built = built.unwrap();
        assert!(built.join("whole").exists() && !built.join("half").exists());
    }

    #[test]
    fn each_recipe_is_built_once_under_concurrent_use() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(folder.path()).unwrap();
        let builds = AtomicU32::new(0);
        let build = |_: &Path| {
            builds.fetch_add(1, Ordering::Relaxed);
            Ok(())
        };
        std::thread::scope(|scope| {
            for recipe in ["a", "b", "a", "b", "a", "b"] {
                let cache = &cache;
                scope.spawn(move || cache.entry("part", &[recipe], 0, build).unwrap());
            }
        });
        assert_eq!(builds.into_inner(), 2);
    }
}

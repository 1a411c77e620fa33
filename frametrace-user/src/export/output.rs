//! Creates output files without losing what was there.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

/// A file that is opened early, so that a bad path fails before any tracing does. Until the first
/// write or flush it is undone on drop: a new file is removed, and an old one keeps its contents.
#[derive(Debug)]
pub struct OutputFile {
    file: File,
    path: PathBuf,
    state: State,
}

#[derive(Debug, PartialEq)]
enum State {
    Created,
    ToBeReplaced,
    InUse,
}

impl OutputFile {
    /// Refuses an existing file unless `force` is set. Devices and pipes need no force.
    pub fn create(path: &Path, force: bool) -> anyhow::Result<Self> {
        let cannot_write = || format!("cannot write {}", path.display());
        let (file, state) = match File::create_new(path) {
            Ok(file) => (file, State::Created),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                let is_file = path.metadata().with_context(cannot_write)?.is_file();
                if is_file && !force {
                    bail!("{} exists; add --force to overwrite it", path.display());
                }
                let file = OpenOptions::new().write(true).open(path);
                let state = if is_file {
                    State::ToBeReplaced
                } else {
                    State::InUse
                };
                (file.with_context(cannot_write)?, state)
            }
            Err(error) => return Err(error).with_context(cannot_write),
        };
        let path = path.to_owned();
        Ok(Self { file, path, state })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    fn begin(&mut self) -> io::Result<()> {
        if self.state == State::ToBeReplaced {
            self.file.set_len(0)?;
        }
        self.state = State::InUse;
        Ok(())
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.begin()?;
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.begin()
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        if self.state == State::Created {
            // At worst an empty file stays behind.
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

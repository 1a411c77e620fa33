//! Files that are appended to, and set aside when they are full.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy)]
pub struct Rotation {
    pub max_file_bytes: u64,
    /// How many full files are kept, as `NAME.1` (the newest) to `NAME.N`.
    pub keep_files: u32,
}

impl Rotation {
    /// Appends a whole record or nothing. A record is never split between files.
    pub fn append(self, path: &Path, record: &[u8]) -> io::Result<()> {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        let mut file = open(path)?;
        let mut length = file.metadata()?.len();
        if length > 0 && length + record.len() as u64 > self.max_file_bytes {
            self.set_aside(path)?;
            (file, length) = (open(path)?, 0);
        }
        file.write_all(record).inspect_err(|_| {
            // Half a record would spoil the next. The write's own error is the one to report.
            let _ = file.set_len(length);
        })
    }

    fn set_aside(self, path: &Path) -> io::Result<()> {
        let numbered = |number: u32| -> PathBuf {
            match number {
                0 => path.to_owned(),
                _ => path.with_added_extension(number.to_string()),
            }
        };
        if self.keep_files == 0 {
            return fs::remove_file(path);
        }
        for number in (0..self.keep_files).rev() {
            match fs::rename(numbered(number), numbered(number + 1)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}

fn open(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.create(true).append(true).mode(0o640).open(path)
}

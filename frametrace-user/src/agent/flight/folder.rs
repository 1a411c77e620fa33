//! The folder of saved recordings, kept within its quota.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::ensure;

const PREFIX: &str = "flight-";
const SUFFIX: &str = ".ftr";
const PARTIAL_PREFIX: &str = ".flight-partial-";

/// Saves a recording under a new name, and deletes the oldest to make room for it.
pub fn save(
    folder: &Path,
    trigger: &str,
    recording: &[u8],
    quota_bytes: u64,
) -> anyhow::Result<PathBuf> {
    let bytes = recording.len() as u64;
    ensure!(
        bytes <= quota_bytes,
        "it takes {bytes} bytes, and `max_disk_bytes` is {quota_bytes}"
    );
    fs::create_dir_all(folder)?;
    make_room(folder, quota_bytes - bytes)?;

    // Only a whole recording gets a name that users and uploaders look for.
    let mut file = tempfile::Builder::new()
        .prefix(PARTIAL_PREFIX)
        .tempfile_in(folder)?;
    file.as_file_mut().write_all(recording)?;
    file.as_file().sync_all()?;
    let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
    let time = time.replace(['-', ':'], "");
    let path = folder.join(format!("{PREFIX}{time}-{trigger}{SUFFIX}"));
    file.persist_noclobber(&path)?;
    Ok(path)
}

/// Touches no file but the flight recorder's own.
fn make_room(folder: &Path, allowed_bytes: u64) -> anyhow::Result<()> {
    let mut recordings = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (name, path) = (entry.file_name(), entry.path());
        let name = name.to_string_lossy();
        if name.starts_with(PARTIAL_PREFIX) {
            fs::remove_file(path)?;
        } else if is_saved_recording(&name)
            && let Ok(metadata) = entry.metadata()
        {
            recordings.push((path, metadata.len()));
        }
    }
    recordings.sort();
    let mut used_bytes: u64 = recordings.iter().map(|(_, bytes)| bytes).sum();
    for (oldest, bytes) in recordings {
        if used_bytes <= allowed_bytes {
            break;
        }
        fs::remove_file(oldest)?;
        used_bytes -= bytes;
    }
    Ok(())
}

fn is_saved_recording(name: &str) -> bool {
    let stem = name.strip_prefix(PREFIX);
    let stem = stem.and_then(|rest| rest.strip_suffix(SUFFIX));
    let time = stem.and_then(|stem| stem.split_once("Z-"));
    time.is_some_and(|(time, _)| time.starts_with(|first: char| first.is_ascii_digit()))
}

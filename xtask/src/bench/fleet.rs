//! How `frametrace report` on a folder grows with the number of recordings in it.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::Bound::AtMost;
use super::Row;
use super::replay::{self, MOST_GROWTH};
use crate::host;

const MOST_FILES: usize = 10_000;
/// Small ones, so that the cost of each file shows. The hangs have stacks.
const RECORDINGS: [&str; 4] = [
    "tests/recordings/kms-faults.ftr",
    "tests/corpus/772fdef/situations-6.12/polling.ftr",
    "tests/corpus/current/hangs-frozen-app-6.12/sleep.ftr",
    "tests/corpus/current/hangs-frozen-compositor-6.12/stop.ftr",
];

fn make_fleet(folder: &Path, files: usize) -> Result<()> {
    fs::create_dir(folder)?;
    let path = |index: usize| folder.join(format!("{index}.ftr"));
    for index in 0..files {
        match RECORDINGS.get(index) {
            Some(recording) => _ = fs::copy(host::workspace().join(recording), path(index))?,
            None => fs::hard_link(path(index % RECORDINGS.len()), path(index))?,
        }
    }
    Ok(())
}

/// In the report that was left beside the folder.
fn ensure_all_ranked(folder: &Path, files: usize) -> Result<()> {
    let report: Value = serde_json::from_slice(&fs::read(folder.with_extension("json"))?)?;
    let mut causes = report["root_causes"].as_array().into_iter().flatten();
    let sleep = causes.find(|cause| cause["function"] == "injected_sleep");
    ensure!(
        report["files"] == files && sleep.is_some_and(|it| it["files"] == files / RECORDINGS.len()),
        "not all of the {files} recordings were ranked"
    );
    Ok(())
}

fn compare(frametrace: &Path, most_files: usize) -> Result<[Row; 2]> {
    let scratch = tempfile::tempdir_in(host::target_dir())?;
    let (few, many) = (scratch.path().join("few"), scratch.path().join("many"));
    make_fleet(&few, most_files / 10)?;
    make_fleet(&many, most_files)?;
    let (of_few, of_many) = replay::at_both_lengths(frametrace, [&few, &many], "json")?;
    ensure_all_ranked(&few, most_files / 10)?;
    ensure_all_ranked(&many, most_files)?;
    let costs = [of_many, of_few];
    let seconds = costs.each_ref().map(|cost| cost.cpu_seconds);
    let megabytes = costs.each_ref().map(|cost| cost.peak_megabytes);
    Ok([
        Row::ratio(
            "Time to rank 10,000 recordings, against 1,000",
            seconds,
            "s",
            AtMost(MOST_GROWTH),
        ),
        Row::ratio("Memory to rank them", megabytes, "MB", AtMost(1.1)),
    ])
}

pub fn measure(frametrace: &Path) -> Result<[Row; 2]> {
    compare(frametrace, MOST_FILES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_of_a_small_fleet_is_ranked_and_timed() {
        let [time, _] = compare(crate::lab::binary("frametrace").unwrap(), 80).unwrap();
        assert!(time.value > 1.0, "{}", time.detail);
    }
}

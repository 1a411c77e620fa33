//! `cargo xtask release`: nothing that a release offered has gone or changed.
//!
//! Each release has frozen lists in `tests/releases/NAME/`. All that they hold must still be true,
//! so additions do not disturb them.

mod api;
mod signature;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::host;

/// `cargo test` holds these to what the binary really does.
/// Each of a release's lists, and the snapshot that has today's.
const SNAPSHOTS: [(&str, &str); 4] = [
    (
        "flags.txt",
        "frametrace-user/tests/views/snapshots/views__interface__flags.snap",
    ),
    (
        "fields.txt",
        "frametrace-user/tests/views/snapshots/views__interface__fields.snap",
    ),
    (
        "config-keys.txt",
        "frametrace-user/src/agent/snapshots/frametrace__agent__config__tests__keys.snap",
    ),
    (
        "metric-names.txt",
        "tests/scenarios/agent/snapshots/host__agent__metrics__names.snap",
    ),
];
const SEPARATOR: &str = " | ";

#[derive(Default, clap::Args)]
pub struct Args {
    /// Write the lists of a new release from this checkout
    #[arg(long, value_name = "NAME")]
    freeze: Option<String>,
}

/// Names, each with what is promised of it.
type Promises = BTreeMap<String, BTreeSet<String>>;

pub fn run(args: &Args) -> Result<()> {
    let releases = host::workspace().join("tests/releases");
    if let Some(name) = &args.freeze {
        return freeze(name, &releases.join(name));
    }
    let lists = lists()?;
    let mut broken = Vec::new();
    for release in fs::read_dir(releases)? {
        let release = release?;
        let name = release.file_name().to_string_lossy().into_owned();
        let recordings = ("recordings.txt", recordings(&name)?);
        for (file, today) in lists.iter().chain([&recordings]) {
            let promised = parse(&read(&release.path().join(file))?);
            let breaks = breaks(&promised, today).into_iter();
            broken.extend(breaks.map(|text| format!("{name}/{file}: {text}")));
        }
    }
    ensure!(
        broken.is_empty(),
        "a release's promises are broken; restore these, and put what is new beside them:\n{}",
        broken.join("\n")
    );
    eprintln!("Every release's promises are kept");
    Ok(())
}

fn freeze(name: &str, folder: &Path) -> Result<()> {
    ensure!(!folder.exists(), "release {name} is already frozen");
    let recordings = ("recordings.txt", recordings(name)?);
    let lists = lists()?;
    fs::create_dir_all(folder)?;
    for (file, promises) in lists.iter().chain([&recordings]) {
        let lines = promises.iter().map(|(name, facts)| {
            let parts = [name].into_iter().chain(facts).map(String::as_str);
            Vec::from_iter(parts).join(SEPARATOR) + "\n"
        });
        fs::write(folder.join(file), String::from_iter(lines))?;
    }
    Ok(())
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

fn lists() -> Result<Vec<(&'static str, Promises)>> {
    let mut lists = vec![("api.txt", api::today()?)];
    for (list, path) in SNAPSHOTS {
        let snapshot = read(&host::workspace().join(path))?;
        let (_, text) = snapshot
            .split_once("\n---\n")
            .with_context(|| format!("{path} has no header"))?;
        // Each of a metric's labels is a promise of its own.
        let text = text.replace(" {}", "").replace('}', "");
        let text = text.replace(" {", SEPARATOR).replace(',', SEPARATOR);
        lists.push((list, parse(&text)));
    }
    Ok(lists)
}

/// `cargo test` reads and scores these files. Their hashes show that they are still the release's.
fn recordings(release: &str) -> Result<Promises> {
    let mut unread: Vec<PathBuf> = vec!["tests/recordings".into()];
    unread.push(Path::new("tests/corpus").join(release));
    let mut hashes = Promises::new();
    while let Some(name) = unread.pop() {
        let path = host::workspace().join(&name);
        if path.is_dir() {
            for entry in fs::read_dir(path)? {
                unread.push(name.join(entry?.file_name()));
            }
        } else if path.extension().is_some_and(|extension| extension == "ftr") {
            let hash = format!("sha256 {:.16x}", Sha256::digest(fs::read(path)?));
            hashes.insert(name.display().to_string(), [hash].into());
        }
    }
    Ok(hashes)
}

fn parse(text: &str) -> Promises {
    let lines = text.lines().filter_map(|line| {
        let mut parts = line.split(SEPARATOR).map(str::to_owned);
        Some((parts.next()?, parts.collect()))
    });
    lines.collect()
}

fn breaks(promised: &Promises, today: &Promises) -> Vec<String> {
    let broken = promised.iter().filter_map(|(name, facts)| {
        let Some(now) = today.get(name) else {
            return Some(format!("{name} is gone"));
        };
        let lost = Vec::from_iter(facts.difference(now));
        let new = Vec::from_iter(now.difference(facts));
        (!lost.is_empty()).then(|| format!("{name} lost {lost:?}, and gained {new:?}"))
    });
    broken.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_promised_and_is_no_longer_true_is_a_break() {
        let promised = parse("a\nb | x | y\nc | x");
        assert!(breaks(&promised, &parse("a | x\nb | x | y | z\nc | x\nd")).is_empty());
        assert_eq!(
            breaks(&promised, &parse("b | x | z\nc | x")),
            ["a is gone", r#"b lost ["y"], and gained ["z"]"#]
        );
    }
}

//! A hash of everything that the probes are built from.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

const PACKAGE: &str = "frametrace-ebpf";
/// Only build scripts use it, and through it they would drag in half of the lockfile.
const BUILD_HELPER: &str = "aya-build";

pub fn of_file(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(format!("{:x}", Sha256::digest(bytes)))
}

pub fn of_inputs(workspace: &Path, flags: &[&str]) -> Result<String> {
    let package = workspace.join(PACKAGE);
    let mut files = BTreeSet::from([package.join("Cargo.toml")]);
    list_files(&package.join("src"), &mut files)?;
    let mut inputs = flags.join("\n");
    for file in files {
        inputs += &format!(
            "\n{} {}",
            file.strip_prefix(&package)?.display(),
            of_file(&file)?
        );
    }
    for entry in locked_dependencies(&fs::read_to_string(workspace.join("Cargo.lock"))?) {
        inputs += &format!("\n{entry}");
    }
    Ok(format!("{:x}", Sha256::digest(inputs)))
}

fn list_files(folder: &Path, files: &mut BTreeSet<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            list_files(&path, files)?;
        } else {
            files.insert(path);
        }
    }
    Ok(())
}

/// The name, version and checksum of each package that the probes depend on.
fn locked_dependencies(lockfile: &str) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let mut unvisited = vec![PACKAGE];
    while let Some(dependency) = unvisited.pop() {
        // A dependency is a name and, where several are locked, a version.
        let mut words = dependency.split(' ');
        let (name, version) = (words.next(), words.next());
        for entry in lockfile.split("[[package]]") {
            let [own_name, own_version, checksum] = ["name", "version", "checksum"].map(|key| {
                let value = |line| {
                    str::strip_prefix(line, key)?
                        .strip_prefix(" = \"")?
                        .strip_suffix('"')
                };
                entry.lines().find_map(value).unwrap_or_default()
            });
            let is_wanted = name == Some(own_name) && version.is_none_or(|it| it == own_version);
            if is_wanted
                && own_name != BUILD_HELPER
                && found.insert(format!("{own_name} {own_version} {checksum}"))
            {
                let listed = |line| str::strip_prefix(line, " \"")?.strip_suffix("\",");
                unvisited.extend(entry.lines().filter_map(listed));
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lockfile(used: &str, unused: &str) -> String {
        let entry = |name, version, rest| {
            format!("[[package]]\nname = \"{name}\"\nversion = \"{version}\"\n{rest}\n")
        };
        entry(PACKAGE, "0.1.0", "dependencies = [\n \"direct\",\n]".into())
            + &entry(
                "direct",
                "1.0.0",
                "dependencies = [\n \"twice 2.0.0\",\n]".into(),
            )
            + &entry("twice", "1.0.0", format!("checksum = \"{unused}\""))
            + &entry("twice", "2.0.0", format!("checksum = \"{used}\""))
    }

    #[test]
    fn follows_sources_flags_and_the_dependencies_in_use() {
        let workspace = tempfile::tempdir().unwrap();
        let package = workspace.path().join(PACKAGE);
        fs::create_dir_all(package.join("src/nested")).unwrap();
        fs::write(package.join("Cargo.toml"), "").unwrap();
        let hash = |source, flag, used, unused| {
            fs::write(package.join("src/nested/probe.rs"), source).unwrap();
            fs::write(workspace.path().join("Cargo.lock"), lockfile(used, unused)).unwrap();
            of_inputs(workspace.path(), &[flag]).unwrap()
        };
        let original = hash("a", "a", "a", "a");
        assert_ne!(hash("b", "a", "a", "a"), original);
        assert_ne!(hash("a", "b", "a", "a"), original);
        assert_ne!(hash("a", "a", "b", "a"), original);
        assert_eq!(hash("a", "a", "a", "b"), original);
    }
}

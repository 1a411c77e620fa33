//! Packages from one Debian suite, fetched without touching the host's own apt state.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::Arch;
use crate::host;

pub const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// `$FRAMETRACE_LAB_MIRROR`, or the Debian mirror that the host's apt uses.
pub fn mirror() -> Result<String> {
    if let Ok(mirror) = std::env::var("FRAMETRACE_LAB_MIRROR") {
        return Ok(mirror);
    }
    let find = || -> Result<Option<String>> {
        let query = ["indextargets", "--format", "$(REPO_URI)", "Label: Debian"];
        let mirrors = host::output(Command::new("apt-get").args(query))?;
        Ok(mirrors.lines().next().map(str::to_owned))
    };
    if let Some(mirror) = find()? {
        return Ok(mirror);
    }
    eprintln!("Updating apt's lists, as root, to learn its mirror");
    host::as_root("apt-get").args(["-qq", "update"]).status()?;
    find()?.context("apt knows no Debian mirror: set FRAMETRACE_LAB_MIRROR to one")
}

pub struct Archive {
    folder: PathBuf,
    arch: Arch,
}

impl Archive {
    /// Reads the suite's package list into `folder`, where downloads are kept too.
    pub fn open(folder: &Path, suite: &str, arch: Arch) -> Result<Archive> {
        for part in ["lists/partial", "archives/partial", "empty"] {
            fs::create_dir_all(folder.join(part))?;
        }
        let source = format!("deb [signed-by={KEYRING}] {} {suite} main\n", mirror()?);
        fs::write(folder.join("sources.list"), source)?;
        fs::write(folder.join("status"), "")?;
        let folder = folder.to_owned();
        let archive = Archive { folder, arch };
        host::output(archive.apt("apt-get").args(["update", "--error-on=any"]))?;
        Ok(archive)
    }

    fn apt(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env("LC_ALL", "C");
        for (option, part) in [
            ("Dir::Etc::SourceList", "sources.list"),
            ("Dir::Etc::SourceParts", "empty"),
            ("Dir::Etc::PreferencesParts", "empty"),
            ("Dir::State::Lists", "lists"),
            ("Dir::State::Status", "status"),
            ("Dir::Cache", ""),
        ] {
            command.arg(format!("-o{option}={}", self.folder.join(part).display()));
        }
        command
            .arg(format!("-oAPT::Architecture={}", self.arch.debian_name()))
            .arg(format!("-oAPT::Architectures={}", self.arch.debian_name()))
            .args(["-oAcquire::Retries=3", "-oAcquire::Languages=none"])
            .arg("-oAPT::Sandbox::User=root");
        command
    }

    /// The packages that `package` depends on; of alternatives, the first.
    pub fn dependencies(&self, package: &str) -> Result<Vec<String>> {
        let query = ["show", "--no-all-versions", package];
        let record = host::output(self.apt("apt-cache").args(query))?;
        let depends = record
            .lines()
            .find_map(|line| line.strip_prefix("Depends:"));
        let entries = depends.unwrap_or_default().split(',');
        let names = entries.filter_map(|entry| entry.split_whitespace().next());
        Ok(names.map(str::to_owned).collect())
    }

    /// Unpacks a package into `tree`. apt checks what is already downloaded and fetches the rest.
    pub fn unpack(&self, package: &str, tree: &Path) -> Result<()> {
        let folder = self.folder.join("debs").join(package);
        fs::create_dir_all(&folder)?;
        let mut download = self.apt("apt-get");
        host::output(download.args(["download", package]).current_dir(&folder))?;
        let mut files = fs::read_dir(&folder)?.collect::<Result<Vec<_>, _>>()?;
        files.sort_by_key(|file| file.metadata().and_then(|data| data.modified()).ok());
        let deb = files.last().context("apt downloaded nothing")?.path();
        host::output(Command::new("dpkg-deb").arg("-x").arg(deb).arg(tree))?;
        Ok(())
    }
}

//! Turns an installation's files into a Debian package.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{VERSION, tree};
use crate::host;
use crate::lab::Arch;

const DESCRIPTION: &str = "eBPF frame tracer: did the screen stutter, when, who did it, and why
 frametrace follows every frame from the app to the screen, in the kernel, for
 any compositor and any app, unmodified. It reports each missed refresh with its
 cause and culprit, and its agent serves the same as Prometheus metrics.";

pub fn write(root: &Path, arch: Arch, package: &Path) -> Result<()> {
    let usage = host::output(
        Command::new("du")
            .args(["-sk", "--apparent-size"])
            .arg(root),
    )?;
    let kibibytes = usage.split('\t').next().context("du gave no size")?;
    let list = "find usr -type f -print0 | sort -z | xargs -0 md5sum";
    let checksums = host::output(Command::new("sh").args(["-c", list]).current_dir(root))?;

    let control = root.join("DEBIAN");
    let scripts = host::workspace().join("frametrace-user/deploy/debian");
    host::output(Command::new("cp").arg("-rT").arg(scripts).arg(&control))?;
    host::output(Command::new("chmod").args(["-R", "755"]).arg(&control))?;
    fs::write(control.join("md5sums"), checksums)?;
    fs::write(control.join("conffiles"), format!("/{}\n", tree::CONFIG))?;
    let fields = [
        ("Package", "frametrace"),
        ("Version", VERSION),
        ("Architecture", arch.debian_name()),
        ("Maintainer", "The frametrace project"),
        ("Installed-Size", kibibytes),
        ("Depends", "init-system-helpers"),
        ("Suggests", "prometheus"),
        ("Section", "admin"),
        ("Priority", "optional"),
        ("Description", DESCRIPTION),
    ];
    let fields = fields.map(|(name, value)| format!("{name}: {value}\n"));
    fs::write(control.join("control"), fields.concat())?;

    // xz, since older releases of dpkg cannot read zstd.
    let options = ["--root-owner-group", "-Zxz", "--build"];
    host::output(Command::new("dpkg-deb").args(options).args([root, package]))?;
    Ok(())
}

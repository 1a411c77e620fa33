//! Makes BTF for a kernel that has none, by compiling a stub against its headers.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use frametrace_ebpf::layout::Need;

use super::layout::Layout;
use super::preflight::kernel_release;

const STUB: &str = include_str!("stub_btf.c");
/// The last two undo the options with which a kernel may keep its debug information small.
const MAKEFILE: &str = "obj-m := types.o
ccflags-y := -g -fno-eliminate-unused-debug-types -gno-split-dwarf \
    $(call cc-option,-femit-struct-debug-detailed=any)
";
const SHOWN_ERROR_LINES: usize = 12;

/// Where every command looks for it. Another release has other types.
pub fn usual_path() -> PathBuf {
    format!("/var/cache/frametrace/{}.btf", kernel_release()).into()
}

pub fn usual_headers() -> PathBuf {
    format!("/lib/modules/{}/build", kernel_release()).into()
}

/// The packages have these names in Debian, Raspberry Pi OS and Ubuntu.
pub fn install_command() -> String {
    let release = kernel_release();
    format!("sudo apt install linux-headers-{release} gcc make pahole")
}

pub fn make(headers: &Path) -> Result<Vec<u8>> {
    ensure!(
        headers.join("Makefile").exists(),
        "{} holds no kernel headers: run `{}`, or give their folder with --headers",
        headers.display(),
        install_command()
    );
    let folder = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
    let path = |name| folder.path().join(name);
    fs::write(path("types.c"), STUB)?;
    fs::write(path("Makefile"), MAKEFILE)?;
    let module = format!("M={}", folder.path().display());
    run(Command::new("make")
        .arg("-C")
        .arg(headers)
        .args([&module, "types.o"]))?;
    let mut pahole = Command::new("pahole");
    run(pahole
        .arg("--btf_encode_detached")
        .args(["types.btf", "types.o"].map(path)))?;
    let layout = Layout::read(&path("types.btf"))?;
    for need in [Need::Core, Need::Commits, Need::Clients, Need::Input] {
        if let Some(field) = layout.lacks(need) {
            ensure!(need != Need::Core, "these headers do not describe {field}");
            log::warn!(
                "these headers do not describe {field}; `frametrace doctor` says what that costs"
            );
        }
    }
    Ok(fs::read(path("types.btf"))?)
}

fn run(command: &mut Command) -> Result<()> {
    let name = command.get_program().display().to_string();
    let output = command.output().map_err(|error| match error.kind() {
        ErrorKind::NotFound => anyhow!("{name} is not installed: run `{}`", install_command()),
        _ => anyhow!("cannot run {name}: {error}"),
    })?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{name} failed. It needs the compiler that built the kernel: run `{}`. It said:\n{}",
        install_command(),
        Vec::from_iter(errors.lines().take(SHOWN_ERROR_LINES)).join("\n")
    );
    Ok(())
}

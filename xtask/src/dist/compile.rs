//! Static release builds, for this machine's architecture or the other.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::lab::Arch;
use crate::{host, probes};

/// The target folder of release builds that are to be shipped.
pub fn build_dir() -> PathBuf {
    host::target_dir().join("dist-build")
}

pub(super) fn triple(arch: Arch) -> String {
    format!("{}-unknown-linux-gnu", arch.cpu_name())
}

/// Builds one binary of one package, and returns its path.
pub fn static_binary(arch: Arch, package: &str, name: &str) -> Result<PathBuf> {
    let mut cargo = host::cargo();
    let mut folder = build_dir();
    cargo.args([
        "rustc",
        "--release",
        "--locked",
        "-p",
        package,
        "--bin",
        name,
    ]);
    if arch.cpu_name() == std::env::consts::ARCH {
        cargo.env("CARGO_TARGET_DIR", &folder);
        // Only the last step differs from `cargo install`, so the two can share all the others.
        cargo.args(["--", "-Ctarget-feature=+crt-static"]);
    } else {
        cross_compile(&mut cargo, arch)?;
        // Build scripts watch `RUSTC_BOOTSTRAP`, so in one folder each build would undo the other.
        folder.push("cross");
        cargo.env("CARGO_TARGET_DIR", &folder);
        folder.push(triple(arch));
    }
    eprintln!("Building {name} for {}", arch.debian_name());
    host::run(&mut cargo)?;
    // Cargo reuses the first path for every kind of build.
    let kept = build_dir().join(arch.debian_name());
    fs::create_dir_all(&kept)?;
    fs::copy(folder.join("release").join(name), kept.join(name))?;
    Ok(kept.join(name))
}

fn cross_compile(cargo: &mut Command, arch: Arch) -> Result<()> {
    let (triple, cpu) = (triple(arch), arch.cpu_name());
    host::install_packages(&[
        &format!("gcc-{}-linux-gnu", cpu.replace('_', "-")),
        &format!("libc6-dev-{}-cross", arch.debian_name()),
    ])?;
    let setting = |name| format!("CARGO_TARGET_{triple}_{name}").replace('-', "_");
    cargo
        .args(["--target", &triple])
        .env(
            setting("LINKER").to_uppercase(),
            format!("{cpu}-linux-gnu-gcc"),
        )
        .env(
            setting("RUSTFLAGS").to_uppercase(),
            "-Ctarget-feature=+crt-static",
        );

    let query = ["--print", "target-libdir", "--target", &triple];
    let standard_library = host::output(Command::new("rustc").args(query))?;
    if !fs::exists(standard_library.trim_end())? {
        cargo
            .arg("-Zbuild-std")
            .env("RUSTC_BOOTSTRAP", "1")
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", probes::library_source()?);
    }
    Ok(())
}

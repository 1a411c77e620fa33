//! Finds or installs what building the probes needs beyond stable Rust.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::host;
use crate::lab::cache::Cache;

/// The last version that borrows rustc's own LLVM.
pub const LINKER_VERSION: &str = "0.10.3";
const LIBRARY: &str = "lib/rustlib/src/rust/library";

pub struct Tools {
    pub linker: Option<PathBuf>,
    /// The source of `core`.
    pub library: PathBuf,
    /// Where cargo unpacks crates.
    pub registries: Vec<PathBuf>,
}

impl Tools {
    pub fn install() -> Result<Tools> {
        Ok(Tools {
            linker: Some(linker()?),
            ..Tools::without_linker()?
        })
    }

    /// Enough to check the probes.
    pub fn without_linker() -> Result<Tools> {
        Ok(Tools {
            linker: None,
            library: library()?,
            registries: registries(),
        })
    }
}

fn linker() -> Result<PathBuf> {
    let version = host::output(Command::new("bpf-linker").arg("--version")).unwrap_or_default();
    if version.split_whitespace().nth(1) == Some(LINKER_VERSION) {
        return Ok("bpf-linker".into());
    }
    let folder = Cache::open()?.entry("bpf-linker", &[LINKER_VERSION], 1, |folder| {
        eprintln!("Installing bpf-linker {LINKER_VERSION} with cargo");
        let install = [
            "install",
            "bpf-linker",
            "--locked",
            "--version",
            LINKER_VERSION,
            "--root",
        ];
        host::run(host::cargo().args(install).arg(folder))
    })?;
    Ok(folder.join("bin/bpf-linker"))
}

/// The source of the standard library, installed if need be.
pub fn library() -> Result<PathBuf> {
    let rustc = |arguments: &[&str]| host::output(Command::new("rustc").args(arguments));
    let in_toolchain = Path::new(rustc(&["--print", "sysroot"])?.trim()).join(LIBRARY);
    if in_toolchain.exists() {
        return Ok(in_toolchain);
    }
    let version = rustc(&["--version"])?;
    let version = version.split(' ').nth(1).context("rustc gave no version")?;
    let folder = Cache::open()?.entry("rust-src", &[version], 1, |folder| {
        eprintln!("Installing the rust-src component with rustup");
        let rustup = host::output(Command::new("rustup").args(["component", "add", "rust-src"]));
        if rustup.is_ok() && in_toolchain.exists() {
            return Ok(());
        }
        eprintln!("rustup cannot; installing rust-src {version} from conda-forge with micromamba");
        let mut micromamba = Command::new("micromamba");
        micromamba.args(["create", "--yes", "--no-deps", "--channel", "conda-forge"]);
        micromamba
            .arg(format!("rust-src={version}"))
            .arg("--prefix")
            .arg(folder.join("conda"));
        host::output(&mut micromamba)
            .context("the probes need Rust's source: run `rustup component add rust-src`")?;
        Ok(())
    })?;
    Ok(if in_toolchain.exists() {
        in_toolchain
    } else {
        folder.join("conda").join(LIBRARY)
    })
}

fn registries() -> Vec<PathBuf> {
    let default_home = || Some(env::home_dir()?.join(".cargo"));
    let home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(default_home);
    let entries = home.and_then(|home| fs::read_dir(home.join("registry/src")).ok());
    entries
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect()
}

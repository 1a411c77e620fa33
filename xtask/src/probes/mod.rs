//! `cargo xtask probes`: builds the eBPF objects that are committed, so that installing frametrace
//! needs no BPF tools.

mod fingerprint;
mod tools;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use object::build::elf::{Builder, SectionData};

use crate::host;
use tools::Tools;
pub use tools::library as library_source;

const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];
const CARGO_FLAGS: &str = "--package frametrace-ebpf --features probes --bin probes --release \
    --target bpfel-unknown-none -Z build-std=core --config profile.release.strip=false";
/// BTF is made from the debug information. Version 3 of the instruction set dates from Linux 5.1.
/// Copying in order would also turn every clearing of a struct into a loop over its bytes.
const RUSTC_FLAGS: &str = "-Cdebuginfo=2 -Clink-arg=--btf -Ctarget-cpu=v3 \
    -Clink-arg=--disable-expand-memcpy-in-order";

#[derive(clap::Args)]
pub struct ProbesArgs {
    /// Build nothing; fail if the committed objects are stale
    #[arg(long)]
    check: bool,

    /// Build nothing; run clippy on the probes
    #[arg(long, conflicts_with = "check")]
    clippy: bool,
}

pub fn run(args: &ProbesArgs) -> Result<()> {
    match (args.check, args.clippy) {
        (true, _) => check(),
        (_, true) => clippy(),
        _ => build(),
    }
}

fn objects_dir() -> PathBuf {
    host::workspace().join("frametrace-ebpf/objects")
}

/// The hash of what the objects are built from, then the hash of each.
fn stamp() -> Result<String> {
    let flags = [CARGO_FLAGS, RUSTC_FLAGS, tools::LINKER_VERSION];
    let mut stamp = format!(
        "{}  inputs\n",
        fingerprint::of_inputs(host::workspace(), &flags)?
    );
    for architecture in ARCHITECTURES {
        let name = format!("{architecture}.o");
        stamp += &format!(
            "{}  {name}\n",
            fingerprint::of_file(&objects_dir().join(&name))?
        );
    }
    Ok(stamp)
}

/// Fails unless the committed objects were built from the present sources.
pub fn check() -> Result<()> {
    let committed = fs::read_to_string(objects_dir().join("hashes")).unwrap_or_default();
    ensure!(
        stamp().is_ok_and(|stamp| stamp == committed),
        "the objects in frametrace-ebpf/objects are stale: run `cargo xtask probes` and commit them"
    );
    Ok(())
}

/// The host's clippy run does not reach code that builds only for BPF.
pub fn clippy() -> Result<()> {
    let mut command = cargo("clippy", ARCHITECTURES[0], &Tools::without_linker()?);
    host::run(command.args(["--", "--deny", "warnings"]))
}

fn build() -> Result<()> {
    let tools = Tools::install()?;
    fs::create_dir_all(objects_dir())?;
    for architecture in ARCHITECTURES {
        host::run(&mut cargo("build", architecture, &tools))?;
        let built = target_dir(architecture).join("bpfel-unknown-none/release/probes");
        let object = without_lines(&built).context("cannot strip the probes")?;
        fs::write(objects_dir().join(format!("{architecture}.o")), object)?;
    }
    Ok(fs::write(objects_dir().join("hashes"), stamp()?)?)
}

fn target_dir(architecture: &str) -> PathBuf {
    host::target_dir().join("probes").join(architecture)
}

fn cargo(subcommand: &str, architecture: &str, tools: &Tools) -> Command {
    let mut flags: Vec<String> = RUSTC_FLAGS.split(' ').map(String::from).collect();
    flags.push(format!("--cfg=bpf_target_arch=\"{architecture}\""));
    flags.extend(
        tools
            .linker
            .iter()
            .map(|path| format!("-Clinker={}", path.display())),
    );
    // BTF names every source file, and the objects must not depend on where they were built.
    let folders = [(host::workspace(), ""), (&tools.library, "library")].into_iter();
    let registries = tools
        .registries
        .iter()
        .map(|path| (path.as_path(), "crates"));
    for (folder, name) in folders.chain(registries) {
        flags.push(format!("--remap-path-prefix={}={name}", folder.display()));
    }
    let mut command = host::cargo();
    command.arg(subcommand).args(CARGO_FLAGS.split_whitespace());
    command.arg("--target-dir").arg(target_dir(architecture));
    // Building `core`, and aya's inline assembly, are unstable.
    command
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", &tools.library);
    command.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    command
}

/// The source line of each instruction is a megabyte of the agent's memory. The header has where the lines
/// start, from its own end, then their length, and then the same of relocations, of which there are none.
fn drop_lines(extension: &mut Vec<u8>) -> Option<()> {
    let word = |at: usize| Some(u32::from_le_bytes(*extension.get(at..)?.first_chunk()?) as usize);
    let lines_start = word(4)? + word(16)?;
    extension.get_mut(20..32)?.fill(0);
    extension.truncate(lines_start);
    Some(())
}

fn without_lines(path: &Path) -> Result<Vec<u8>> {
    let bytes = fs::read(path)?;
    let mut builder = Builder::read(bytes.as_slice())?;
    for section in &mut builder.sections {
        let name = section.name.strip_prefix(b".rel").unwrap_or(&section.name);
        // aya reads no relocation of BTF's.
        section.delete = name.starts_with(b".debug_") || &*section.name == b".rel.BTF.ext";
        if let (b".BTF.ext", SectionData::Data(data)) = (&*section.name, &mut section.data) {
            drop_lines(data.to_mut()).context("its BTF is cut short")?;
        }
    }
    builder.delete_orphans();
    // LLVM keeps the names of sections with those of symbols, and this writer cannot.
    let names = builder.sections.add();
    (names.name, names.sh_type) = (".shstrtab".into(), object::elf::SHT_STRTAB);
    names.data = SectionData::SectionString;
    let mut stripped = Vec::new();
    builder.write(&mut stripped)?;
    Ok(stripped)
}

//! `cargo xtask test`: every check that the project has.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::{host, lab, probes, scorecard};

/// What the tests run on the host. The lab and the probe build install their own tools.
const HOST_PACKAGES: &[&str] = &[
    "chromium",
    "cppcheck",
    "fonts-dejavu-core",
    "protobuf-compiler",
    "python3-venv",
    "shellcheck",
    "tmux",
];
/// Most of these wait, for one of the two guests that may run or for a boot that they share.
const SCENARIO_THREADS: &str = "--test-threads=256";

type Check = fn() -> Result<()>;

pub fn run() -> Result<()> {
    ensure!(
        std::env::var_os("FRAMETRACE_LAB_RESCORE").is_none(),
        "FRAMETRACE_LAB_RESCORE would keep the lab from running: unset it"
    );
    install_tools()?;
    // Building the images mostly waits, so it goes on meanwhile. The lab's own check then picks up
    // where this has got to, and reports any failure.
    let images = std::thread::spawn(lab::prepare);
    let checks: [(&str, Check); 7] = [
        ("format", format),
        ("clippy", clippy),
        ("shell scripts", shell_scripts),
        ("kernel module", kernel_module),
        ("probes", probes),
        ("unit tests", unit_tests),
        ("lab", lab_scenarios),
    ];
    let mut failed = Vec::new();
    for (name, check) in checks {
        eprintln!("== {name}");
        let started = Instant::now();
        if let Err(error) = check() {
            eprintln!("error: {error:#}");
            failed.push(name);
        }
        eprintln!("== {name} took {} s", started.elapsed().as_secs());
    }
    let _ = images.join();
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    eprintln!("Every check passed");
    Ok(())
}

fn install_tools() -> Result<()> {
    host::install_packages(HOST_PACKAGES)?;
    // Node.js often comes from outside Debian, and Debian's npm would then conflict with it.
    if host::output(Command::new("npm").arg("--version")).is_err() {
        host::install_packages(&["nodejs", "npm"])?;
    }
    for (command, component) in [("fmt", "rustfmt"), ("clippy", "clippy")] {
        if host::output(host::cargo().args([command, "--version"])).is_err() {
            eprintln!("Installing with rustup: {component}");
            host::run(Command::new("rustup").args(["component", "add", component]))?;
        }
    }
    Ok(())
}

fn format() -> Result<()> {
    host::run(host::cargo().args(["fmt", "--all", "--check"]))
}

fn clippy() -> Result<()> {
    let everything = ["clippy", "--workspace", "--all-targets", "--locked"];
    host::run(
        host::cargo()
            .args(everything)
            .args(["--", "-D", "warnings"]),
    )
}

fn shell_scripts() -> Result<()> {
    let check = "shellcheck .ci/run xtask/guest/*.sh";
    let mut shell = Command::new("sh");
    host::run(shell.args(["-c", check]).current_dir(host::workspace()))
}

/// The compiler checks it too, with warnings denied, against each kernel's headers.
fn kernel_module() -> Result<()> {
    host::run(
        Command::new("cppcheck")
            .args(["--quiet", "--error-exitcode=1", "--library=gnu"])
            .arg("--enable=warning,style,performance,portability")
            .args(["-DKERNEL_VERSION(a,b,c)=0", "-DLINUX_VERSION_CODE=1"])
            .arg("-Dcontainer_of(pointer,type,member)=((type*)(pointer))")
            .arg(host::workspace().join("xtask/guest/labgpu.c")),
    )
}

fn probes() -> Result<()> {
    probes::check()?;
    probes::clippy()
}

/// Leaves out the lab by target. Leaving out its package would change the features of shared
/// dependencies, and so build everything a second time.
fn unit_tests() -> Result<()> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }
    #[derive(Deserialize)]
    struct Package {
        targets: Vec<Target>,
    }
    #[derive(Deserialize)]
    struct Target {
        name: String,
        kind: Vec<String>,
    }

    let query = ["metadata", "--no-deps", "--format-version=1"];
    let metadata: Metadata = serde_json::from_str(&host::output(host::cargo().args(query))?)?;
    let mut cargo = host::cargo();
    cargo.args(["test", "--workspace", "--no-fail-fast", "--lib", "--bins"]);
    for target in metadata
        .packages
        .iter()
        .flat_map(|package| &package.targets)
    {
        if target.kind == ["test"] && target.name != "lab" {
            cargo.args(["--test", &target.name]);
        }
    }
    host::run(&mut cargo)?;
    host::run(host::cargo().args(["test", "--workspace", "--doc"]))
}

fn lab_scenarios() -> Result<()> {
    lab::prepare()?;
    scorecard::forget_scores()?;
    host::run(&mut scenarios(""))
}

/// The command that runs the lab scenarios whose names contain `filter`.
pub(crate) fn scenarios(filter: &str) -> Command {
    let mut cargo = host::cargo();
    cargo.args(["test", "--workspace", "--test", "lab", "--"]);
    cargo.args([filter, SCENARIO_THREADS]);
    cargo
}

//! `cargo xtask test`: every check that the project has.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::{host, lab, probes, release, scenarios, scorecard};

/// What the tests run on the host. The lab and the probe build install their own tools.
const HOST_PACKAGES: &[&str] = &[
    "chromium",
    "cppcheck",
    "fonts-dejavu-core",
    "protobuf-compiler",
    "python3-venv",
    "qml6-module-qtqml",
    "qml6-module-qtqml-workerscript",
    "qml6-module-qtquick",
    "qt6-declarative-dev-tools",
    "shellcheck",
    "tmux",
];
/// Scenarios that only the scorecard boots. The corpus has their runs, or another kernel has them.
const LEFT_TO_THE_SCORECARD: [&str; 10] = [
    "::kwin",
    "::mutter",
    "::sway_6_12",
    "::sway_newest",
    "::weston_newest",
    "_invents_no_miss::newest",
    "a_real_toolkit_app",
    "verdicts::situations::",
    // These make release builds, which take half an hour.
    "packaging::shipped::",
    "verdicts::arm64::",
];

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
    let checks: [(&str, Check); 10] = [
        ("format", format),
        ("clippy", clippy),
        ("shell scripts", shell_scripts),
        ("QML", qml),
        ("kernel module", kernel_module),
        ("probes", probes),
        (
            "releases",
            || release::run(&release::ReleaseArgs::default()),
        ),
        ("cargo test", plain_tests),
        ("tests with outside tools", tests_with_tools),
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

pub(crate) fn install_tools() -> Result<()> {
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
    let mut cargo = host::cargo();
    cargo.args(["clippy", "--workspace", "--locked"]);
    cargo.args(["--lib", "--bins", "--examples", "--test=*"]);
    host::run(cargo.args(["--", "-D", "warnings"]))?;
    // That has not seen the unit tests.
    let rest = ["clippy", "--workspace", "--all-targets", "--locked"];
    host::run(host::cargo().args(rest).args(["--", "-D", "warnings"]))
}

fn shell_scripts() -> Result<()> {
    let check = "shellcheck .ci/run xtask/guest/*.sh tests/programs/*.sh \
        tests/scenarios/*/*.sh";
    let mut shell = Command::new("sh");
    host::run(shell.args(["-c", check]).current_dir(host::workspace()))
}

fn qml() -> Result<()> {
    let scenes = ["scene", "still", "named/stalls"]
        .map(|name| host::workspace().join(format!("tests/programs/{name}.qml")));
    let mut qmllint = Command::new("/usr/lib/qt6/bin/qmllint");
    // Debian 12 lacks a file of built-in types, and the linter warns that it uses its own copy.
    host::run(qmllint.args(["--import", "info"]).args(scenes))
}

/// The compiler checks it too, with warnings denied, against each kernel's headers.
fn kernel_module() -> Result<()> {
    host::run(
        Command::new("cppcheck")
            .args(["--quiet", "--error-exitcode=1", "--library=gnu"])
            .arg("--enable=warning,style,performance,portability")
            // These structs mirror the kernel's, unused members and all.
            .arg("--suppress=unusedStructMember")
            .args(["-DKERNEL_VERSION(a,b,c)=0", "-DLINUX_VERSION_CODE=1"])
            .arg("-Dcontainer_of(pointer,type,member)=((type*)(pointer))")
            .arg(host::workspace().join("xtask/guest/labgpu.c"))
            .arg(host::workspace().join("xtask/guest/labfaults.c"))
            .arg(host::workspace().join("tests/scenarios/programs/faults.c"))
            .arg(host::workspace().join("tests/scenarios/programs/below/app.c"))
            .arg(host::workspace().join("tests/scenarios/programs/below/overlay.c"))
            .arg(host::workspace().join("xtask/guest/labdisplay.c"))
            .arg(host::workspace().join("frametrace-user/src/source/live/stub_btf.c"))
            .arg(host::workspace().join("tests/programs/injector.c"))
            .arg(host::workspace().join("tests/programs/named/jit.c"))
            .arg(host::workspace().join("tests/programs/named/windows.c"))
            .arg(host::workspace().join("tests/scenarios/spins.c")),
    )
}

fn probes() -> Result<()> {
    probes::check()?;
    probes::clippy()
}

fn plain_tests() -> Result<()> {
    host::run(host::cargo().args(["test", "--workspace", "--no-fail-fast"]))
}

fn tests_with_tools() -> Result<()> {
    let mut targets = targets_left_out()?;
    targets.retain(|name| !scenarios::GUEST_TARGETS.contains(&name.as_str()));
    let mut cargo = host::cargo();
    // Naming a package instead would change the features of shared dependencies, and so build
    // everything a second time.
    cargo.args(["test", "--workspace", "--no-fail-fast"]);
    host::run(cargo.args(targets.iter().map(|name| format!("--test={name}"))))
}

/// The test targets with `test = false`, which plain `cargo test` and `--all-targets` leave out.
fn targets_left_out() -> Result<Vec<String>> {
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
        test: bool,
    }

    let query = ["metadata", "--no-deps", "--format-version=1"];
    let metadata: Metadata = serde_json::from_str(&host::output(host::cargo().args(query))?)?;
    let targets = metadata.packages.into_iter().flat_map(|it| it.targets);
    let left_out = targets.filter(|target| target.kind == ["test"] && !target.test);
    Ok(left_out.map(|target| target.name).collect())
}

fn lab_scenarios() -> Result<()> {
    lab::prepare()?;
    scorecard::forget_scores()?;
    let skips = LEFT_TO_THE_SCORECARD.map(|name| format!("--skip={name}"));
    host::run(scenarios::command("lab").args(skips))
}

//! The outside tools that read the exports, installed under `target` on first use.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::{package, stdout_of};

/// Later versions of Perfetto's package lack the FrameTimeline messages.
const PYTHON_PACKAGES: &[&str] = &["perfetto==0.16.0", "protobuf==6.33.0", "ruff==0.14.0"];
const NODE_PACKAGES: &[&str] = &[
    "playwright-core@1.56.1",
    "typescript@5.9.3",
    "@biomejs/biome@2.3.8",
];

/// Installs into a folder of its own, unless an earlier run finished doing so.
fn installed(name: &str, packages: &[&str], install: impl FnOnce(&Path)) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::create_dir_all(&folder).unwrap();
    let lock = std::fs::File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let (receipt, wanted) = (
        folder.join("installed"),
        format!("{packages:?} in {folder:?}"),
    );
    if std::fs::read_to_string(&receipt).ok().as_ref() != Some(&wanted) {
        install(&folder);
        std::fs::write(receipt, wanted).unwrap();
    }
    folder
}

static VENV: LazyLock<PathBuf> = LazyLock::new(|| {
    installed("venv", PYTHON_PACKAGES, |folder| {
        stdout_of(
            Command::new("python3")
                .args(["-m", "venv", "--clear"])
                .arg(folder),
        );
        stdout_of(
            Command::new(folder.join("bin/pip"))
                .arg("install")
                .args(PYTHON_PACKAGES),
        );
    })
});

static NODE_MODULES: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = installed("node", NODE_PACKAGES, |folder| {
        let install = [
            "install",
            "--no-audit",
            "--no-fund",
            "--ignore-scripts",
            "--prefix",
        ];
        stdout_of(
            Command::new("npm")
                .args(install)
                .arg(folder)
                .args(NODE_PACKAGES),
        );
    });
    folder.join("node_modules")
});

fn script(name: &str) -> PathBuf {
    package().join("tests/views/tools").join(name)
}

pub fn python(name: &str) -> Command {
    let mut python = Command::new(VENV.join("bin/python"));
    python.arg(script(name));
    python
}

pub fn node(name: &str) -> Command {
    let mut node = Command::new("node");
    node.arg(script(name)).env("NODE_PATH", &*NODE_MODULES);
    node
}

#[test]
fn javascript_and_css_pass_their_linter_and_type_checker() {
    let run = |tool: &str, arguments: &[&str]| {
        let mut command = Command::new(NODE_MODULES.join(".bin").join(tool));
        stdout_of(command.args(arguments).current_dir(package()))
    };
    run("biome", &["ci", "--colors=off", "--error-on-warnings", "."]);
    run("tsc", &["--project", "src/export/html/jsconfig.json"]);
}

#[test]
fn python_passes_its_linter() {
    for arguments in [
        &["check", "--select", "E,F,I,ANN,B,UP"][..],
        &["format", "--check"],
    ] {
        let mut ruff = Command::new(VENV.join("bin/ruff"));
        stdout_of(ruff.args(arguments).arg("--no-cache").arg(script("")));
    }
}

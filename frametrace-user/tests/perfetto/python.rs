//! Python, with Perfetto's own schema.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::install::installed;
use crate::{package, stdout_of};

/// Later versions of Perfetto's package lack the FrameTimeline messages.
const PYTHON_PACKAGES: &[&str] = &[
    "mypy==1.18.2",
    "perfetto==0.16.0",
    "protobuf==6.33.0",
    "ruff==0.14.0",
];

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

fn folder() -> PathBuf {
    package().join("tests/perfetto")
}

pub fn script(name: &str) -> Command {
    let mut python = Command::new(VENV.join("bin/python"));
    python.arg(folder().join(name));
    python
}

#[test]
fn python_passes_its_linter() {
    for arguments in [
        &["check", "--select", "E,F,I,ANN,B,UP"][..],
        &["format", "--check"],
    ] {
        let mut ruff = Command::new(VENV.join("bin/ruff"));
        let folders = [
            folder(),
            package().join("../tests/programs"),
            package().join("../docs/guides"),
        ];
        stdout_of(ruff.args(arguments).arg("--no-cache").args(folders));
    }
}

#[test]
fn the_guides_game_passes_its_type_checker() {
    let mut mypy = Command::new(VENV.join("bin/mypy"));
    mypy.args([
        "--strict",
        "--ignore-missing-imports",
        "--cache-dir=/dev/null",
    ]);
    stdout_of(mypy.arg(package().join("../docs/guides/orbit.py")));
}

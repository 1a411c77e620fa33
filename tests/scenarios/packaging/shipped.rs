//! The release builds, as users get them: the packages, and `cargo install`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use xtask::lab::Arch;
use xtask::lab::cache::Cache;
use xtask::{dist, host};

use super::{CAPTURE, assert_captured, assert_scraped, clean_guest};

const SCRIPT: &str = "
dpkg --install /lab/frametrace.deb
use_package
dpkg --purge frametrace
tar -xf /lab/frametrace.tar.gz -C /tmp
capture tarball /tmp/frametrace-*-linux/bin/frametrace
capture cargo /lab/from-cargo
";

/// Installs the checkout's files as they are now, from a git repository and into a folder that are
/// both outside it.
fn install_with_cargo() -> anyhow::Result<PathBuf> {
    let folder = Cache::open()?.downloads("cargo-install")?;
    let repository = folder.join("repository.git");
    if repository.exists() {
        fs::remove_dir_all(&repository)?;
    }
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.current_dir(host::workspace());
        git.env("GIT_DIR", &repository).env("GIT_WORK_TREE", ".");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null");
        // The same files then give the same commit, which cargo need not build again.
        for role in ["AUTHOR", "COMMITTER"] {
            git.env(format!("GIT_{role}_NAME"), "lab");
            git.env(format!("GIT_{role}_EMAIL"), "lab@localhost");
            git.env(format!("GIT_{role}_DATE"), "2000-01-01T00:00:00Z");
        }
        host::output(git.args(arguments))
    };
    git(&["init"])?;
    git(&["add", "--all"])?;
    git(&["commit", "--message", "Snapshot"])?;

    let url = format!("file://{}", repository.display());
    let mut cargo = host::cargo();
    cargo.args([
        "install",
        "--force",
        "--locked",
        "--git",
        &url,
        "frametrace",
    ]);
    cargo.arg("--root").arg(&folder).current_dir(&folder);
    host::output(cargo.env("CARGO_TARGET_DIR", dist::build_dir()))?;
    Ok(folder.join("bin/frametrace"))
}

#[test]
fn the_package_the_tarball_and_cargo_install_each_find_the_faults_and_a_function() {
    let packages = dist::package(Arch::Amd64).unwrap();
    let guest = clean_guest("shipped")
        .file("frametrace.deb", packages.debian)
        .file("frametrace.tar.gz", packages.tarball)
        .file("from-cargo", install_with_cargo().unwrap());
    let run = guest.run(&format!("{CAPTURE}{SCRIPT}")).unwrap();
    for name in ["package", "tarball", "cargo"] {
        assert_captured(&run, name);
    }
    assert_scraped(&run);
}

//! Shows a running agent the folders in which users install programs, and nothing else of their homes.
//!
//! This runs as root, beside the agent and for a moment. It reads no file: it only mounts folders, read-only,
//! where nobody but the agent sees them. The resolver then finds a binary there as it does a container's.

use std::ffi::CString;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

/// The unit gives the agent an empty file system of its own here.
const SHELF: &str = "/run/frametrace-games";
/// From a home. Saved games, settings and Steam's logins are in none of them.
const FOLDERS: [&str; 7] = [
    ".local/share/Steam/steamapps/common",
    ".local/share/Steam/compatibilitytools.d",
    ".steam/debian-installation/steamapps/common",
    ".var/app/com.valvesoftware.Steam/.local/share/Steam/steamapps/common",
    "snap/steam/common/.local/share/Steam/steamapps/common",
    ".local/share/flatpak/app",
    ".local/share/flatpak/runtime",
];
const PEOPLE_UIDS: std::ops::RangeInclusive<u32> = 1000..=60_000;
/// Further ones are passed over.
const MAX_FOLDERS: usize = 256;

/// Mounts those that the agent with this pid does not have yet.
pub fn lend(agent_pid: u32) -> Result<()> {
    ensure!(
        rustix::process::geteuid().is_root(),
        "this needs root; `sudo systemctl reload frametrace` runs it"
    );
    let namespace = File::open(format!("/proc/{agent_pid}/ns/mnt"))
        .with_context(|| format!("cannot find the agent, which should have pid {agent_pid}"))?;
    ensure!(
        namespace.metadata()?.ino() != fs::metadata("/proc/self/ns/mnt")?.ino(),
        "process {agent_pid} has no mounts of its own, so every user would see these folders; \
         run the agent from its systemd unit"
    );
    let mut copies = Vec::new();
    for (place, folder) in folders().take(MAX_FOLDERS) {
        let copy = detached_copy(&folder);
        let copy = copy.with_context(|| format!("cannot mount {}", place.display()))?;
        copies.push((place, copy));
    }
    move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Mount))
        .context("cannot enter the agent's mounts")?;
    ensure!(
        Path::new(SHELF).is_dir(),
        "the agent has no {SHELF}; its unit needs TemporaryFileSystem={SHELF}:mode=755"
    );
    rustix::process::umask(Mode::empty());
    for (place, copy) in copies {
        attach(&copy, &place).with_context(|| format!("cannot mount {}", place.display()))?;
    }
    Ok(())
}

/// Each folder that exists, after its place on the shelf. Only local users count: listing all of them
/// through the C library would ask a company's directory for every account.
fn folders() -> impl Iterator<Item = (PathBuf, File)> {
    let passwd = fs::read("/etc/passwd").unwrap_or_default();
    let passwd = String::from_utf8_lossy(&passwd);
    let people = Vec::from_iter(passwd.lines().filter_map(|line| {
        let mut fields = line.split(':');
        let (uid, home) = (fields.nth(2)?.parse().ok()?, fields.nth(2)?);
        (PEOPLE_UIDS.contains(&uid)).then(|| (uid, PathBuf::from(home)))
    }));
    people.into_iter().flat_map(|(uid, home)| {
        FOLDERS.into_iter().filter_map(move |name| {
            let place = Path::new(SHELF).join(uid.to_string()).join(name);
            Some((place, open_own(uid, &home, name)?))
        })
    })
}

/// A link could lead anywhere. And a home that is a mount, as an encrypted one is, must be free to be
/// closed when its user leaves.
fn open_own(uid: u32, home: &Path, name: &str) -> Option<File> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let homes = rustix::fs::open(home.parent()?, flags, Mode::empty()).ok()?;
    let rules = ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV | ResolveFlags::BENEATH;
    let path = Path::new(home.file_name()?).join(name);
    let folder = File::from(openat2(homes, path, flags, Mode::empty(), rules).ok()?);
    (folder.metadata().ok()?.uid() == uid).then_some(folder)
}

/// It leaves out whatever is mounted below the folder, now or later.
fn detached_copy(folder: &File) -> io::Result<File> {
    let settings = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY
            | libc::MOUNT_ATTR_NOSUID
            | libc::MOUNT_ATTR_NODEV
            | libc::MOUNT_ATTR_NOEXEC,
        attr_clr: 0,
        propagation: libc::MS_PRIVATE,
        userns_fd: 0,
    };
    let (itself, here) = (c"".as_ptr(), libc::AT_EMPTY_PATH);
    let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | here.cast_unsigned();
    // SAFETY: both calls only read their arguments, and the first returns a descriptor that nothing
    // else owns.
    unsafe {
        let copy = libc::syscall(libc::SYS_open_tree, folder.as_raw_fd(), itself, flags);
        let copy = OwnedFd::from_raw_fd(checked(copy)?);
        checked(libc::syscall(
            libc::SYS_mount_setattr,
            copy.as_raw_fd(),
            itself,
            here,
            &raw const settings,
            size_of_val(&settings),
        ))?;
        Ok(copy.into())
    }
}

fn attach(copy: &File, place: &Path) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o755)
        .create(place)?;
    let [wanted, present] = [copy.metadata()?, place.metadata()?].map(|it| (it.dev(), it.ino()));
    if wanted == present {
        return Ok(());
    }
    let place = CString::new(place.as_os_str().as_bytes())?;
    // SAFETY: it only reads its arguments, whose strings outlive it.
    let outcome = unsafe {
        libc::syscall(
            libc::SYS_move_mount,
            copy.as_raw_fd(),
            c"".as_ptr(),
            libc::AT_FDCWD,
            place.as_ptr(),
            libc::MOVE_MOUNT_F_EMPTY_PATH,
        )
    };
    checked(outcome).map(drop)
}

fn checked(outcome: libc::c_long) -> io::Result<i32> {
    match outcome {
        ..0 => Err(io::Error::last_os_error()),
        _ => Ok(outcome as i32),
    }
}

//! The command that a capture runs.

use std::ffi::OsString;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal};

use crate::source::live::privileges::Invoker;

/// How long a command that has been asked to end is waited for.
const GRACE: Duration = Duration::from_secs(2);

pub struct Workload {
    child: Child,
    name: String,
}

impl Workload {
    /// `None` if there is no command. Its output is kept out of a report on standard output.
    pub fn start(
        words: &[OsString],
        invoker: Option<&Invoker>,
        is_stdout_taken: bool,
    ) -> Result<Option<Self>> {
        let Some((program, arguments)) = words.split_first() else {
            return Ok(None);
        };
        let mut command = Command::new(program);
        command.args(arguments);
        if is_stdout_taken {
            command.stdout(io::stderr());
        }
        if let Some(invoker) = invoker {
            restore_environment(&mut command, invoker);
        }
        let name = program.display().to_string();
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {name}"))?;
        Ok(Some(Self { child, name }))
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn has_ended(&mut self) -> bool {
        let Ok(Some(status)) = self.child.try_wait() else {
            return false;
        };
        if !status.success() {
            log::warn!("{} ended with {status}", self.name);
        }
        true
    }

    /// Asks the command to end, as the capture has.
    pub fn stop(mut self) {
        if !matches!(self.child.try_wait(), Ok(None)) {
            return;
        }
        let started = Instant::now();
        let pid = Pid::from_child(&self.child);
        // It has not been reaped, so the id is still its own. If this fails, the warning follows.
        let _ = rustix::process::kill_process(pid, Signal::TERM);
        while matches!(self.child.try_wait(), Ok(None)) {
            if started.elapsed() > GRACE {
                return log::warn!("{} ({}) is still running", self.name, self.child.id());
            }
            thread::sleep(Duration::from_millis(20));
        }
    }
}

/// sudo has replaced or removed what an app needs to find its user's files and desktop.
fn restore_environment(command: &mut Command, invoker: &Invoker) {
    if let Some((name, home)) = &invoker.account {
        command
            .env("HOME", home)
            .env("USER", name)
            .env("LOGNAME", name);
    }
    for name in ["SUDO_COMMAND", "SUDO_USER", "SUDO_UID", "SUDO_GID"] {
        command.env_remove(name);
    }
    let runtime = runtime_folder(invoker.uid);
    if !runtime.is_dir() {
        return;
    }
    if env::var_os("WAYLAND_DISPLAY").is_none()
        && let Some(socket) = first_wayland_socket(&runtime)
    {
        command.env("WAYLAND_DISPLAY", socket);
    }
    command.env("XDG_RUNTIME_DIR", runtime);
}

pub fn runtime_folder(uid: u32) -> PathBuf {
    let usual = || PathBuf::from(format!("/run/user/{uid}"));
    env::var_os("XDG_RUNTIME_DIR").map_or_else(usual, PathBuf::from)
}

pub fn first_wayland_socket(runtime: &Path) -> Option<OsString> {
    let entries = fs::read_dir(runtime).ok()?.flatten();
    let sockets = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_socket()));
    sockets
        .map(|entry| entry.file_name())
        .filter(|name| name.as_encoded_bytes().starts_with(b"wayland-"))
        .min()
}

//! From the command line to a running service: open, attach, stop being root, and only then serve.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, lchown};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};

use super::access::TokenFile;
use super::config::Config;
use super::feed::{Feed, Replay};
use super::http;
use super::service::{Service, Signals};
use crate::source::file::FileSource;
use crate::source::live::{Live, privileges};

const STATE_FOLDER: &str = "/var/lib/frametrace";
const DEFAULT_USERS: [&str; 2] = ["frametrace", "nobody"];
/// For a system whose `/etc/passwd` names neither.
const OVERFLOW_ACCOUNT: UserAccount = UserAccount {
    uid: 65534,
    gid: 65534,
};

#[derive(Clone, Copy)]
struct UserAccount {
    uid: u32,
    gid: u32,
}

enum Source {
    Live(Box<Live>),
    File(Replay, Option<FileSource>),
}

/// Runs the agent until it is told to stop. `load` gives the settings, now and at each reload.
pub fn run(
    load: &dyn Fn() -> anyhow::Result<Config>,
    replay: Option<Replay>,
) -> anyhow::Result<ExitCode> {
    let is_live = replay.is_none();
    let is_root = rustix::process::geteuid().is_root();
    let state_folder = state_folder(is_live && is_root);
    let load = || {
        let mut config = load()?;
        let folder = &mut config.flight_recorder.directory;
        *folder = folder.take().or(state_folder.clone());
        Ok(config)
    };
    let config = load()?;
    let token_file = config
        .token_file
        .as_deref()
        .map(TokenFile::open)
        .transpose()?;
    let replayer = (!is_live).then(|| rustix::process::geteuid().as_raw());
    let needs_account = is_root && (is_live || config.user.is_some());
    let account = needs_account.then(|| find_account(config.user.as_deref()));
    let account = account.transpose()?;
    let listener = http::bind(config.listen)?;

    // A file is there in full before the first request is read; a pipe or a paced replay is not.
    let reads_ahead = (replay.as_ref()).is_some_and(|it| it.speed.is_none() && it.path.is_file());
    let mut source = match replay {
        Some(replay) => {
            let is_pipe =
                replay.path == Path::new("-") || replay.path.exists() && !replay.path.is_file();
            let opened = (!is_pipe).then(|| FileSource::open(&replay.path));
            Source::File(replay, opened.transpose()?)
        }
        None => Source::Live(Box::new(Live::attach_what_exists(
            &config.probes,
            config.analysis.hang_ns,
        )?)),
    };
    match account {
        Some(account) => {
            create_output_folders(&config, account);
            privileges::drop_to(account.uid, account.gid)?;
        }
        None if is_live => {
            privileges::empty_bounding_set();
            privileges::drop_capabilities()?;
        }
        None => {}
    }

    rustix::thread::set_no_new_privs(true).context("cannot give up gaining privileges")?;
    if let Source::Live(live) = &mut source {
        live.leave_on();
        live.start_resolving_stacks();
    }
    let token = token_file.map(TokenFile::read).transpose()?;

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let signals = Signals::new()?;
        let feed = match source {
            Source::Live(live) => Feed::live(*live)?,
            Source::File(replay, opened) => Feed::replay(replay, opened)?,
        };
        let service = Service::new(config, token, replayer, feed, &load);
        service.run(listener, signals, reads_ahead).await
    })
}

/// Where recordings go unless the settings say otherwise.
fn state_folder(is_system_agent: bool) -> Option<PathBuf> {
    let from_systemd = std::env::var_os("STATE_DIRECTORY");
    let first = from_systemd.and_then(|folders| std::env::split_paths(&folders).next());
    first.or_else(|| is_system_agent.then(|| STATE_FOLDER.into()))
}

fn find_account(user: Option<&str>) -> anyhow::Result<UserAccount> {
    let find = |user: &str| {
        let found = privileges::find_user(user)?;
        let (uid, gid) = (found.uid(), found.primary_group_id());
        Some(UserAccount { uid, gid })
    };
    let Some(user) = user else {
        let account = DEFAULT_USERS.into_iter().find_map(find);
        return Ok(account.unwrap_or(OVERFLOW_ACCOUNT));
    };
    let numeric = || user.parse().ok().map(|uid| UserAccount { uid, gid: uid });
    let account = find(user).or_else(numeric).with_context(|| {
        format!("there is no user {user:?} in /etc/passwd; create it, or give a numeric uid")
    })?;
    ensure!(
        account.uid != 0,
        "the agent does not stay root; name another user"
    );
    Ok(account)
}

/// Folders that exist keep their owner: only new ones are given to the account.
fn create_output_folders(config: &Config, account: UserAccount) {
    let folders = [
        config.flight_recorder.directory.as_deref(),
        config.reporter.timestats_directory.as_deref(),
        config.reporter.file.as_deref().and_then(Path::parent),
    ];
    let create = |folder: &Path| {
        fs::create_dir_all(folder.parent().unwrap_or(folder))?;
        DirBuilder::new().mode(0o750).create(folder)?;
        lchown(folder, Some(account.uid), Some(account.gid))
    };
    for folder in folders.into_iter().flatten() {
        if !folder.as_os_str().is_empty()
            && let Err(error) = create(folder)
            && error.kind() != ErrorKind::AlreadyExists
        {
            log::warn!("cannot create {}: {error}", folder.display());
        }
    }
}

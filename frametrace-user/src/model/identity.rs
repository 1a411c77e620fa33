//! Who and what a finding is about.

use serde::{Deserialize, Serialize};

/// The kernel cuts a process's name to this many bytes.
pub(crate) const PROCESS_NAME_BYTES: usize = 15;
/// How an interpreter's name starts, and how the names of its programs end.
const INTERPRETERS: [(&str, &str); 16] = [
    ("python", ".py"),
    ("python", ".pyw"),
    ("python", ".pyz"),
    ("pypy", ".py"),
    ("wine", ".exe"),
    ("mono", ".exe"),
    ("dotnet", ".dll"),
    ("java", ".jar"),
    ("node", ".js"),
    ("gjs", ".js"),
    ("electron", ".asar"),
    ("qml", ".qml"),
    ("love", ".love"),
    ("lua", ".lua"),
    ("ruby", ".rb"),
    ("perl", ".pl"),
];

/// A version or a variant may follow, as in `python3.13` or `wine64-preloader`.
fn endings_of(process: &str) -> impl Iterator<Item = &'static str> {
    let stem = process.split(|it: char| !it.is_ascii_alphabetic()).next();
    let stem = stem.map(|stem| stem.strip_suffix("jit").unwrap_or(stem));
    let known = INTERPRETERS.into_iter();
    known.filter_map(move |(name, ending)| (stem == Some(name)).then_some(ending))
}

pub(crate) fn is_interpreter(process: &str) -> bool {
    endings_of(process).next().is_some()
}

/// Whether a process of this name runs such a file, and so is known by the file's name.
pub(crate) fn interprets(process: &str, file: &str) -> bool {
    endings_of(process).any(|ending| file.to_lowercase().ends_with(ending))
}

/// One CRTC of one device, as it was at the time of a finding.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Display {
    /// Stays the same when the name or the mode changes.
    pub id: u32,
    /// `card0/DP-1`, or `card0/crtc0` or `crtc0` where less is known.
    pub name: String,
    pub driver: Option<String>,
    /// The refresh period, measured if the mode is unknown; under variable refresh, the shortest.
    pub period_ns: Option<u64>,
    pub active: bool,
    pub variable_refresh: bool,
    /// False if the driver has no vblank: its frames have intervals, but no misses.
    pub has_vblank: bool,
}

/// A thread group. Its strings come from the traced system and may hold any character.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Process {
    /// Unique within a trace, even when a pid is reused. A process keeps it when it is renamed.
    pub key: u64,
    pub pid: u32,
    pub name: String,
    pub uid: Option<u32>,
    pub unit: Option<String>,
    pub app: Option<String>,
    pub container: Option<String>,
}

impl Process {
    /// Whether a word from the command line means this process: its name, interpreter, pid, app or unit.
    pub(crate) fn is_called(&self, wanted: &str) -> bool {
        let cut = wanted.get(..PROCESS_NAME_BYTES).unwrap_or(wanted);
        let aliases = [&self.app, &self.unit];
        let mut names = aliases.into_iter().flatten().chain([&self.name]);
        names.any(|name| name.eq_ignore_ascii_case(wanted))
            || self.name.eq_ignore_ascii_case(cut)
            || (self.name.get(..PROCESS_NAME_BYTES))
                .is_some_and(|own| own.eq_ignore_ascii_case(cut))
            || interprets(wanted, &self.name)
            || wanted.parse() == Ok(self.pid)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    App,
    /// Commits to KMS on behalf of clients.
    Compositor,
}

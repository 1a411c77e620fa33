//! Every view of a trace, through the binary, and read back by the tools that people use.

mod bad_input;
mod budget;
mod csv;
mod desk;
mod diff;
mod html;
mod interface;
mod limits;
mod perfetto;
mod report;
#[path = "../support/mod.rs"]
mod support;
mod timestats;
mod tools;
mod top;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use support::shared;

const FRAMETRACE: &str = env!("CARGO_BIN_EXE_frametrace");

fn package() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A folder of its own that holds `trace.ftr`.
struct Trace(tempfile::TempDir);

impl Trace {
    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs frametrace in the folder, with arguments separated by spaces.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(FRAMETRACE);
        command
            .args(arguments.split_whitespace())
            .current_dir(&self.0);
        command
    }

    fn try_report(&self, flags: &str) -> Output {
        self.command(&format!("report trace.ftr {flags}"))
            .output()
            .unwrap()
    }

    #[track_caller]
    fn report(&self, flags: &str) -> String {
        stdout_of(&mut self.command(&format!("report trace.ftr {flags}")))
    }

    #[track_caller]
    fn json(&self, flags: &str) -> Value {
        serde_json::from_str(&self.report(&format!("--format json {flags}"))).unwrap()
    }

    fn frames(&self, flags: &str) -> Vec<Value> {
        let lines = self.report(&format!("--format frames {flags}"));
        lines
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

#[track_caller]
fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| {
        panic!("cannot start {command:?}: {error}; `cargo xtask test` installs the tools")
    });
    let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
    assert!(
        output.status.success(),
        "{command:?}: {}\n{stdout}{stderr}",
        output.status
    );
    stdout
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec()).unwrap()
}

/// The items of a JSON array; none if it is absent.
fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
fn process(report: &Value, pid: u32) -> &Value {
    let mut processes = items(&report["processes"]).iter();
    processes.find(|process| process["pid"] == pid).unwrap()
}

#[track_caller]
fn assert_has(text: &str, phrase: &str) {
    assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
}

/// The recordings that the project keeps from its lab.
fn lab_recordings() -> Vec<Trace> {
    let entries = std::fs::read_dir(package().join("../tests/recordings")).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    let recordings = paths.filter(|path| path.extension().is_some_and(|it| it == "ftr"));
    let traces = recordings.map(|path| {
        let trace = Trace(tempfile::tempdir().unwrap());
        std::fs::copy(path, trace.path("trace.ftr")).unwrap();
        trace
    });
    let traces: Vec<Trace> = traces.collect();
    assert!(!traces.is_empty());
    traces
}

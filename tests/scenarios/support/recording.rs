//! A recording from a guest, reported on by the host's build of frametrace.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

use frametrace::model::{FrameKind, Link};
use frametrace::stats::Report;
use frametrace_tests::truth::Truth;
use serde::Deserialize;
use xtask::lab::{Kernel, Output};
use xtask::{host, lab};

/// One line of `--format frames`.
#[derive(Debug, Deserialize)]
pub struct FrameLine {
    pub kind: FrameKind,
    pub display: String,
    pub pid: Option<u32>,
    pub sequence: Option<u64>,
    pub post_ns: Option<u64>,
    pub present_ns: Option<u64>,
    pub link: Option<Link>,
}

pub struct Recording {
    pub run: Output,
    pub kernel: Kernel,
    name: String,
}

impl Recording {
    /// What `start_capture NAME` left.
    pub fn new(run: Output, kernel: Kernel, name: &str) -> Recording {
        let name = name.into();
        Recording { run, kernel, name }
    }

    pub fn path(&self) -> PathBuf {
        self.run.path(&format!("{}.ftr", self.name))
    }

    /// What a workload wrote to `NAME.json`.
    pub fn truth(&self, name: &str) -> Truth {
        self.run.json(&format!("{name}.json")).unwrap()
    }

    /// Each report is made once, however many tests read it.
    pub fn text(&self, flags: &[&str]) -> String {
        static REPORTS: Mutex<BTreeMap<String, Arc<OnceLock<String>>>> =
            Mutex::new(BTreeMap::new());

        let mut frametrace = Command::new(lab::binary("frametrace").unwrap());
        frametrace.arg("report").arg(self.path()).args(flags);
        let key = format!("{frametrace:?}");
        let report = REPORTS.lock().unwrap().entry(key).or_default().clone();
        report
            .get_or_init(|| host::output(&mut frametrace).unwrap())
            .clone()
    }

    pub fn report(&self, flags: &[&str]) -> Report {
        let json = self.text(&[&["--format", "json"], flags].concat());
        serde_json::from_str(&json).unwrap()
    }

    /// One process's frames, in the order in which it posted them.
    pub fn frames(&self, pid: u32, flags: &[&str]) -> Vec<FrameLine> {
        let lines = self.text(&[&["--format", "frames"], flags].concat());
        let frames = lines
            .lines()
            .map(|line| serde_json::from_str(line).unwrap());
        let mut frames: Vec<FrameLine> = frames.collect();
        frames.retain(|frame| frame.pid == Some(pid));
        frames.sort_by_key(|frame| frame.post_ns);
        frames
    }
}

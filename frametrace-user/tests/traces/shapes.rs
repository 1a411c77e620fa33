//! Builds traces in the kernel's layout, and asks the binary for its report on them.

use std::io::Write;
use std::process::{Command, Output};

use serde_json::Value;

const START_NS: u64 = 500_000_000_000;
pub const MS: u64 = 1_000_000;

/// A display, and the refreshes at which it shows a new picture.
pub struct Animation {
    pub hz: u64,
    pub flips: Vec<u64>,
}

impl Animation {
    /// Flips at every refresh up to `last`, but for those in `missed`.
    pub fn missing(hz: u64, last: u64, missed: &[u64]) -> Self {
        let flips = (1..=last).filter(|refresh| !missed.contains(refresh));
        let flips = flips.collect();
        Self { hz, flips }
    }

    /// 414 frames with hitches of 1, 3 and 2 missed vsyncs.
    pub fn with_three_hitches(hz: u64) -> Self {
        Self::missing(hz, 420, &[90, 200, 201, 202, 330, 331])
    }

    pub fn time_ns(&self, refresh: u64) -> u64 {
        START_NS + refresh * 1_000_000_000 / self.hz
    }

    pub fn vblanks(&self, crtc: u32) -> Lines {
        let mut lines = Lines::default();
        for refresh in 0..=self.flips[self.flips.len() - 1] {
            let (time_ns, sequence) = (self.time_ns(refresh), 7000 + refresh);
            let fields = format!("crtc={crtc}, seq={sequence}, time={time_ns}, high-prec=true");
            lines.interrupt(time_ns + 9000, &format!("drm_vblank_event: {fields}"));
        }
        lines
    }

    pub fn deliver(&self, lines: &mut Lines, refresh: u64, file: &str) {
        let fields = format!("file={file}, crtc=0, seq={}", 7000 + refresh);
        let event = format!("drm_vblank_event_delivered: {fields}");
        lines.interrupt(self.time_ns(refresh) + 4000, &event);
    }

    pub fn delivered(&self, file: &str) -> Lines {
        let mut lines = self.vblanks(0);
        for &refresh in &self.flips {
            self.deliver(&mut lines, refresh, file);
        }
        lines
    }
}

/// Time, CPU, task and event.
#[derive(Default)]
pub struct Lines(pub Vec<(u64, u32, String, String)>);

impl Lines {
    pub fn add(&mut self, time_ns: u64, cpu: u32, task: &str, event: &str) {
        self.0.push((time_ns, cpu, task.into(), event.into()));
    }

    pub fn interrupt(&mut self, time_ns: u64, event: &str) {
        self.add(time_ns, 0, "<idle>-0", event);
    }

    /// As trace-cmd prints them, with nothing to say whether events were lost.
    pub fn bare(mut self) -> String {
        self.0.sort_by_key(|line| line.0);
        let lines = self.0.iter();
        let lines = lines.map(|(ns, cpu, task, event)| crate::line(task, *cpu, ns / 1000, event));
        lines.collect()
    }

    pub fn text(self) -> String {
        "# tracer: nop\n# entries-in-buffer/entries-written: 9/9   #P:4\n".to_owned() + &self.bare()
    }
}

pub fn run(trace: impl AsRef<[u8]>, flags: &[&str]) -> Output {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(trace.as_ref()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_frametrace"));
    command.arg("report").arg(file.path()).args(flags);
    command.output().unwrap()
}

/// The report, and the exit code under a budget that any hitch breaks.
pub fn judged(trace: impl AsRef<[u8]>) -> (Value, i32) {
    let budget = "hitches<1,freezes<1,max<100ms";
    let output = run(trace, &["--format", "json", "--budget", budget]);
    let report = serde_json::from_slice(&output.stdout);
    let report = report.unwrap_or_else(|_| panic!("{output:?}"));
    (report, output.status.code().unwrap())
}

/// Frames, hitches and missed vsyncs.
pub fn counts(display: &Value) -> [u64; 3] {
    ["frames", "hitches", "missed_vsyncs"].map(|key| display[key].as_u64().unwrap_or(u64::MAX))
}

#[track_caller]
pub fn named<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut processes = report["processes"].as_array().unwrap().iter();
    let found = processes.find(|process| process["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {}", report["processes"]))
}

/// Count, median and maximum.
pub fn spread(summary: &Value) -> [f64; 3] {
    ["count", "p50", "max"].map(|key| summary[key].as_f64().unwrap_or(f64::NAN))
}

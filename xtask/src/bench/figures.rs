//! Runs a benchmark's script in a guest, and reads its figures.

use std::path::Path;

use anyhow::{Context, Result};

use crate::lab::{self, Guest, Output};

const PRELUDE: &str = include_str!("../../guest/figures.sh");

pub struct Figures {
    pub run: Output,
    lines: String,
}

impl Figures {
    pub fn measure(guest: Guest, frametrace: &Path, script: &str) -> Result<Figures> {
        let mut binaries = vec![frametrace.into()];
        for workload in ["accomplice", "client", "meter", "storm"] {
            binaries.push(lab::binary(workload)?.into());
        }
        let run = guest.binaries(binaries).run(&[PRELUDE, script].concat())?;
        let lines = run.text("figures")?;
        Ok(Figures { run, lines })
    }

    pub fn get(&self, name: &str, index: usize) -> Result<f64> {
        let mut lines = self.lines.lines();
        let numbers = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        let number = numbers.and_then(|numbers| numbers.split(' ').nth(index)?.parse().ok());
        number.with_context(|| format!("the guest did not measure {name}"))
    }

    /// The instructions a second that a tool adds.
    pub fn extra(&self, tool: &str) -> Result<f64> {
        Ok(self.get(&format!("{tool}-busy"), 0)? - self.get("untraced-busy", 0)?)
    }
}

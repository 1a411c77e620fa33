//! The cost of tracing, beside trace-cmd and bpftrace in one guest.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Bound::AtMost;
use super::{Row, rounded};
use crate::lab::{self, Guest, Kernel};

const SCRIPT: &str = include_str!("../../guest/bench.sh");
const MAX_DRIFT_PER_SECOND: f64 = 100_000.0;

/// The rows, and a recording of Sway with one client.
pub fn measure(frametrace: &Path) -> Result<(Vec<Row>, PathBuf)> {
    let binaries = vec![
        frametrace.into(),
        lab::binary("client")?.into(),
        lab::binary("meter")?.into(),
    ];
    // Later kernels do not list their idle time.
    let run = Guest::new("bench", Kernel::V6_12)
        .binaries(binaries)
        .echo()
        .run(SCRIPT)?;
    let figures = run.text("figures")?;
    let figure = |name: &str, index: usize| -> Result<f64> {
        let numbers = figures
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        let number = numbers.and_then(|numbers| numbers.split(' ').nth(index)?.parse().ok());
        number.with_context(|| format!("the guest did not measure {name}"))
    };
    let (untraced, again) = (
        figure("untraced-busy", 0)?,
        figure("untraced-again-busy", 0)?,
    );
    ensure!(
        (untraced - again).abs() < MAX_DRIFT_PER_SECOND,
        "the guest's own work went from {untraced} to {again} instructions a second, which would \
         falsify every cost"
    );
    let extra = |tool| Ok::<_, anyhow::Error>(figure(&format!("{tool}-busy"), 0)? - untraced);
    // The compositor and its client go on running while a tool starts.
    let start = |name| Ok::<_, anyhow::Error>(figure(name, 0)? - untraced * figure(name, 1)? / 1e9);
    let ratio = |name, own: f64, other: f64, limit, scale: f64, unit| Row {
        name,
        value: own / other,
        unit: "×",
        target: AtMost(limit),
        detail: format!(
            "{} against {} {unit}",
            rounded(own / scale),
            rounded(other / scale)
        ),
    };
    let socket = |name, index, limit| -> Result<Row> {
        let before = figure("untraced-socket", index)?;
        let value = figure("agent-socket", index)? - before;
        Ok(Row {
            name,
            value,
            unit: "instructions",
            target: AtMost(limit),
            detail: format!("on top of {before}"),
        })
    };
    let plain = |name, value, unit, limit| Row {
        name,
        value,
        unit,
        target: AtMost(limit),
        detail: String::new(),
    };
    let resident_kib = figure("agent-resident", 0)? - figure("agent-ring", 0)? / 2.0;
    let stutter_kib = figure("stutter-resident", 0)? - figure("stutter-ring", 0)? / 2.0
        + figure("stutter-helpers", 0)?;
    let (agent, per_second) = (extra("agent")?, "M instructions a second");
    let (probes, capture) = (extra("probes")? / 1e6, extra("capture")? / 1e6);
    let (probes, capture) = (rounded(probes), rounded(capture));
    println!("\nM instructions a second: the probes alone {probes}, a recorded capture {capture}");
    let rows = vec![
        ratio(
            "Agent's cost, against trace-cmd",
            agent,
            extra("trace-cmd")?,
            2.0,
            1e6,
            per_second,
        ),
        ratio(
            "Agent's cost, against bpftrace",
            agent,
            extra("bpftrace")?,
            0.25,
            1e6,
            per_second,
        ),
        ratio(
            "Agent's cost, against `--no-stacks`",
            agent,
            extra("stackless")?,
            1.02,
            1e6,
            per_second,
        ),
        plain(
            "Wake-ups, display idle",
            figure("idle-growth", 0)? / 1e3,
            "a second",
            2.0,
        ),
        socket("Added to an unrelated socket write", 0, 600.0)?,
        socket("Added to an unrelated socket read", 1, 350.0)?,
        plain(
            "Agent's resident memory",
            resident_kib * 1024.0 / 1e6,
            "MB",
            16.0,
        ),
        plain(
            "The same with its resolver, after a minute of stutter",
            stutter_kib * 1024.0 / 1e6,
            "MB",
            24.0,
        ),
        Row {
            detail: format!("in {} hitches", figure("stutter-hitches", 0)?),
            ..plain(
                "Lost in that minute",
                figure("stutter-lost", 0)?,
                "events",
                0.0,
            )
        },
        plain(
            "Kernel memory in maps",
            figure("agent-maps", 0)? / 1e6,
            "MB",
            8.0,
        ),
        ratio(
            "Start-up, against bpftrace",
            start("frametrace-start")?,
            start("bpftrace-start")?,
            1.0 / 3.0,
            1e6,
            "M instructions",
        ),
        ratio(
            "Recording growth, against trace-cmd",
            figure("capture-growth", 0)?,
            figure("trace-cmd-growth", 0)?,
            0.2,
            1e6,
            "kB a second",
        ),
        ratio(
            "The same, once trace-cmd has compressed its file",
            figure("capture-growth", 0)?,
            figure("trace-cmd-finished", 0)?,
            0.2,
            1e6,
            "kB a second",
        ),
    ];
    Ok((rows, run.path("steady.ftr")))
}

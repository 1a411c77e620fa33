//! The cost of tracing a desktop, beside trace-cmd, bpftrace and perf in one guest.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Bound::{AtMost, Held, None as Reported};
use super::figures::Figures;
use super::{Row, rounded};
use crate::lab::{Guest, Kernel};

const SCRIPT: &str = include_str!("../../guest/bench.sh");
const MAX_DRIFT_PER_SECOND: f64 = 100_000.0;
const FRAMES_PER_SECOND: f64 = 60.0;

/// The rows, and a recording of Sway with one client.
pub fn measure(frametrace: &Path) -> Result<(Vec<Row>, PathBuf)> {
    // Later kernels do not list their idle time.
    let figures = Figures::measure(Guest::new("bench", Kernel::V6_12), frametrace, SCRIPT)?;
    let figure = |name: &str| figures.get(name, 0);
    let (untraced, again) = (figure("untraced-busy")?, figure("untraced-again-busy")?);
    ensure!(
        (untraced - again).abs() < MAX_DRIFT_PER_SECOND,
        "the guest's own work went from {untraced} to {again} instructions a second, which would \
         falsify every cost"
    );
    let per_frame = |tool| anyhow::Ok(figures.extra(tool)? / FRAMES_PER_SECOND);
    let against = |name, peer, target| {
        let both = [figures.extra("agent")? / 1e6, figures.extra(peer)? / 1e6];
        anyhow::Ok(Row::ratio(name, both, "M instructions a second", target))
    };
    // The compositor and its client go on running while a tool starts.
    let start = |name| anyhow::Ok((figure(name)? - untraced * figures.get(name, 1)? / 1e9) / 1e6);
    let socket = |name, index, limit| {
        let before = figures.get("untraced-socket", index)?;
        let added = figures.get("agent-socket", index)? - before;
        anyhow::Ok(Row {
            detail: format!("on top of {before}"),
            ..Row::plain(name, added, "instructions", AtMost(limit))
        })
    };
    let resident_kib = figure("agent-resident")? - figure("agent-ring")? / 2.0;
    let with_resolver = |load: &str| {
        let part = |name| figure(&format!("{load}-{name}"));
        anyhow::Ok((part("resident")? - part("ring")? / 2.0 + part("helpers")?) * 1024.0)
    };
    let memory = |name, bytes: f64, limit| Row::plain(name, bytes / 1e6, "MB", AtMost(limit));
    let growth = |name| anyhow::Ok(figure(name)? / 1e6);
    let recorded = growth("capture-growth")?;
    let rows = vec![
        Row {
            detail: format!("the probes alone {}", rounded(per_frame("probes")?)),
            ..Row::plain(
                "Desktop",
                per_frame("agent")?,
                "instructions a frame",
                Held(45_000.0, 66_000.0),
            )
        },
        against("Desktop, against trace-cmd", "trace-cmd", Reported)?,
        against("Desktop, against bpftrace", "bpftrace", Reported)?,
        against("Desktop, against `perf record -g`", "perf", Reported)?,
        against(
            "Desktop, against `--no-stacks`",
            "stackless",
            Held(1.02, 1.05),
        )?,
        Row::plain(
            "Wake-ups, display idle",
            figure("idle-growth")? / 1e3,
            "a second",
            AtMost(2.0),
        ),
        socket("Added to an unrelated socket write", 0, 600.0)?,
        socket("Added to an unrelated socket read", 1, 350.0)?,
        memory("Agent's resident memory", resident_kib * 1024.0, 16.0),
        memory(
            "The same with its resolver, after a minute of stutter",
            with_resolver("stutter")?,
            32.0,
        ),
        Row::plain(
            "The same, just after 5,000 short windows more",
            with_resolver("burst")? / 1e6,
            "MB",
            Reported,
        ),
        Row::plain(
            "The same, 40 s later, with a hitch every 5 s",
            with_resolver("windows")? / 1e6,
            "MB",
            Held(32.0, 33.0),
        ),
        Row::plain(
            "`why --since 1h`, after that minute",
            figure("why-us")? / 1e3,
            "ms",
            AtMost(1000.0),
        ),
        Row {
            detail: format!("in {} hitches", figure("stutter-hitches")?),
            ..Row::plain(
                "Lost in that minute",
                figure("stutter-lost")?,
                "events",
                AtMost(0.0),
            )
        },
        memory("Kernel memory in maps", figure("agent-maps")?, 8.0),
        Row::plain(
            "Start-up",
            start("frametrace-start")?,
            "M instructions",
            Held(600.0, 970.0),
        ),
        Row::ratio(
            "Start-up, against bpftrace",
            [start("frametrace-start")?, start("bpftrace-start")?],
            "M instructions",
            Reported,
        ),
        Row::plain(
            "Recording of the desktop",
            recorded,
            "kB a second",
            AtMost(2.0),
        ),
        Row::ratio(
            "The same, against trace-cmd",
            [recorded, growth("trace-cmd-growth")?],
            "kB a second",
            AtMost(0.2),
        ),
        Row::ratio(
            "The same, once trace-cmd has compressed its file",
            [recorded, growth("trace-cmd-finished")?],
            "kB a second",
            Reported,
        ),
    ];
    Ok((rows, figures.run.path("steady.ftr")))
}

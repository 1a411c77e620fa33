//! The cost of tracing under a game, beside a crowd of threads, and on a busy server whose screen is still.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::Bound::{AtMost, Held, None as Reported};
use super::figures::Figures;
use super::{Row, rounded};
use crate::lab::{Guest, Kernel};

const SCRIPT: &str = include_str!("../../guest/bench-loads.sh");

#[derive(Deserialize)]
struct Log {
    frames: Vec<Frame>,
}

#[derive(Deserialize)]
struct Frame {
    post_ns: u64,
}

/// From the game's own log, in milliseconds.
fn p99_frame_time(figures: &Figures, tool: &str) -> Result<f64> {
    let log: Log = figures.run.json(&format!("{tool}.json"))?;
    let pairs = log.frames.windows(2);
    let mut times_ns = Vec::from_iter(pairs.map(|pair| pair[1].post_ns - pair[0].post_ns));
    times_ns.sort_unstable();
    let p99_ns = times_ns.get(times_ns.len() * 99 / 100);
    Ok(*p99_ns.context("the game drew nothing")? as f64 / 1e6)
}

pub fn measure(frametrace: &Path) -> Result<Vec<Row>> {
    let guest = Guest::new("bench-loads", Kernel::V6_12).gpu();
    let figures = Figures::measure(guest.memory_megabytes(2048), frametrace, SCRIPT)?;
    let figure = |name: &str| figures.get(name, 0);
    for (load, least) in [
        ("untraced", 20_000.0),
        ("desk-untraced", 10_000.0),
        ("server-untraced", 99_000.0),
    ] {
        let switches = figure(&format!("{load}-switches"))?;
        ensure!(
            switches >= least,
            "{load} made only {switches} context switches a second"
        );
    }
    let against = |name, tools: [&str; 2], target| {
        let (own, other) = (figures.extra(tools[0])?, figures.extra(tools[1])?);
        anyhow::Ok(Row::ratio(
            name,
            [own / 1e6, other / 1e6],
            "M instructions a second",
            target,
        ))
    };
    let frame_times = [
        p99_frame_time(&figures, "agent")?,
        p99_frame_time(&figures, "untraced")?,
    ];
    let beside_crowd = |tool: &str| {
        let extra = figure(&format!("desk-{tool}-busy"))? - figure("desk-untraced-busy")?;
        anyhow::Ok(extra / 1e6)
    };
    let server = figure("server-untraced-busy")?;
    let server_extra = figure("server-agent-busy")? - server;
    Ok(vec![
        against(
            "Game, against trace-cmd",
            ["agent", "trace-cmd"],
            AtMost(0.25),
        )?,
        against(
            "Game, against `perf record -g`",
            ["agent", "perf"],
            AtMost(0.75),
        )?,
        against(
            "The same after a late frame",
            ["agent-after-hitch", "perf"],
            AtMost(1.0),
        )?,
        against("Game, against bpftrace", ["agent", "bpftrace"], Reported)?,
        Row {
            detail: format!("in {} frames", figure("game-frames")?),
            ..Row::plain(
                "Lost in the game",
                figure("game-lost")?,
                "events",
                AtMost(0.0),
            )
        },
        Row::ratio(
            "The game's p99 frame time, against untraced",
            frame_times,
            "ms",
            Held(1.01, 1.016),
        ),
        Row::ratio(
            "Desktop beside 10,000 switches a second, against trace-cmd",
            [beside_crowd("agent")?, beside_crowd("trace-cmd")?],
            "M instructions a second",
            Held(0.35, 0.73),
        ),
        Row {
            detail: format!(
                "{} on top of {} M a second",
                rounded(server_extra / 1e6),
                rounded(server / 1e6)
            ),
            ..Row::plain(
                "Busy server, still screen",
                100.0 * server_extra / server,
                "% more instructions",
                AtMost(1.0),
            )
        },
    ])
}

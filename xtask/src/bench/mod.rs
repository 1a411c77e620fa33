//! `cargo xtask bench`: what tracing costs in a guest, and what analysis costs on this machine.

mod figures;
mod fleet;
mod loads;
mod page;
mod replay;
mod tracing;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::dist;
use crate::lab::Arch;

#[derive(clap::Args)]
pub struct BenchArgs {
    /// Measure this `frametrace` instead of a new build of the one that is packaged
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

#[derive(Clone, Copy)]
enum Bound {
    AtMost(f64),
    AtLeast(f64),
    /// The first is a target that is out of reach, for a reason that performance.md gives. The second is what
    /// has been reached, with a little room, and is held.
    Held(f64, f64),
    None,
}

struct Row {
    name: &'static str,
    value: f64,
    unit: &'static str,
    target: Bound,
    /// The figures behind the value.
    detail: String,
}

impl Row {
    fn plain(name: &'static str, value: f64, unit: &'static str, target: Bound) -> Row {
        let detail = String::new();
        Row {
            name,
            value,
            unit,
            target,
            detail,
        }
    }

    fn ratio(name: &'static str, [own, other]: [f64; 2], unit: &str, target: Bound) -> Row {
        Row {
            detail: format!("{} against {} {unit}", rounded(own), rounded(other)),
            ..Row::plain(name, own / other, "×", target)
        }
    }

    fn is_met(&self) -> bool {
        match self.target {
            Bound::AtMost(limit) | Bound::Held(_, limit) => self.value <= limit,
            Bound::AtLeast(limit) => self.value >= limit,
            Bound::None => true,
        }
    }
}

/// Three significant digits.
fn rounded(value: f64) -> String {
    if value == 0.0 {
        return "0".into();
    }
    let decimals = (2.0 - value.abs().max(0.01).log10().floor()).max(0.0);
    format!("{value:.*}", decimals as usize)
}

pub fn run(args: &BenchArgs) -> Result<()> {
    let binary = match &args.binary {
        Some(binary) => binary.clone(),
        None => dist::static_binary(Arch::Amd64, "frametrace", "frametrace")?,
    };
    let (desktop, loads) = std::thread::scope(|scope| {
        let loads = scope.spawn(|| loads::measure(&binary));
        (
            tracing::measure(&binary),
            loads.join().expect("a benchmark panicked"),
        )
    });
    let (mut rows, recording) = desktop?;
    rows.extend(loads?);
    rows.extend(replay::measure(&binary, &recording)?);
    rows.extend(fleet::measure(&binary)?);
    rows.push(page::measure(&binary)?);

    println!("\n| Figure | Measured | Target | Met | Behind it |\n|---|---|---|---|---|");
    for row in &rows {
        let target = match row.target {
            Bound::AtMost(limit) => format!("≤ {}", (limit * 100.0).round() / 100.0),
            Bound::AtLeast(limit) => format!("≥ {limit}"),
            Bound::Held(target, limit) => format!("≤ {target}; held at {limit}"),
            Bound::None => String::new(),
        };
        let met = match row.target {
            Bound::None => "",
            Bound::Held(target, _) if row.is_met() && row.value > target => "**held**",
            _ if row.is_met() => "yes",
            _ => "**no**",
        };
        let Row {
            name, unit, detail, ..
        } = row;
        println!(
            "| {name} | {} {unit} | {target} | {met} | {detail} |",
            rounded(row.value)
        );
    }
    let missed = rows.iter().filter(|row| !row.is_met()).count();
    ensure!(missed == 0, "{missed} of the targets were missed");
    Ok(())
}

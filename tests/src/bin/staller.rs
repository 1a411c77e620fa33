//! Stalls another process at seeded times, and writes down when.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use frametrace_tests::accomplice::become_real_time;
use frametrace_tests::clock::{now_ns, sleep_until, spin_until};
use frametrace_tests::truth::{self, Stall, Stalls};
use rustix::process::{Pid, Signal, kill_process};

const MILLISECOND_NS: u64 = 1_000_000;

#[derive(Parser)]
struct StallerArgs {
    pid: u32,
    /// How often to stop it with SIGSTOP
    #[arg(long, default_value_t = 0)]
    stops: u32,
    /// How often to starve it, and everything else that is not real-time
    #[arg(long, default_value_t = 0)]
    starvations: u32,
    /// Further stops, one of each of these lengths, with time to recover before each
    #[arg(long, value_name = "MS,..", value_delimiter = ',')]
    lengths: Vec<u64>,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, value_name = "FILE")]
    truth: PathBuf,
}

fn main() -> Result<()> {
    let args = StallerArgs::parse();
    let victim = Pid::from_raw(args.pid.try_into()?).context("no such process")?;
    let mut random = fastrand::Rng::with_seed(args.seed);
    let mut stalls = Vec::new();
    become_real_time()?;
    let seeded = (0..args.stops + args.starvations).map(|index| (index >= args.stops, None));
    let listed = args
        .lengths
        .iter()
        .map(|length| (false, Some(length * MILLISECOND_NS)));
    for (starved, length_ns) in seeded.chain(listed) {
        let recovery_ns = length_ns.map_or(0, |_| 400 * MILLISECOND_NS);
        sleep_until(
            now_ns() + recovery_ns + random.u64(200 * MILLISECOND_NS..300 * MILLISECOND_NS),
        );
        let start_ns = now_ns();
        // Under Sway, a stall of up to three refreshes may cost no frame.
        let end_ns = start_ns
            + length_ns.unwrap_or_else(|| random.u64(55 * MILLISECOND_NS..100 * MILLISECOND_NS));
        if starved {
            spin_until(end_ns);
        } else {
            kill_process(victim, Signal::STOP)?;
            sleep_until(end_ns);
            kill_process(victim, Signal::CONT)?;
        }
        stalls.push(Stall {
            start_ns,
            end_ns,
            starved,
        });
    }
    sleep_until(now_ns() + 300 * MILLISECOND_NS);
    let pid = args.pid;
    truth::write(&args.truth, &Stalls { pid, stalls })
}

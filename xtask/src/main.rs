//! `cargo xtask`: builds the probes, runs the lab and packages frametrace.

use std::process::ExitCode;

use clap::Parser;
use xtask::{bench, dist, lab, probes};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run a shell script in a lab guest
    Lab(lab::cli::Args),
    /// Build the eBPF probes, or check that the committed ones are fresh
    Probes(probes::Args),
    /// Measure what tracing and replay cost
    Bench(bench::Args),
    /// Build the tarballs and Debian packages
    Dist(dist::Args),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Lab(args) => lab::cli::run(&args),
        Task::Probes(args) => probes::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::Dist(args) => dist::run(&args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

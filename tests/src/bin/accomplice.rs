//! Makes a workload late on its request. Its standard input is a socket to that workload.

use std::os::fd::AsFd;

use clap::Parser;
use frametrace_tests::accomplice::{Job, serve, set_process_name};

#[derive(Parser)]
struct AccompliceArgs {
    job: Job,
}

fn main() -> anyhow::Result<()> {
    let job = AccompliceArgs::parse().job;
    set_process_name(job.name())?;
    serve(job, std::io::stdin().as_fd().try_clone_to_owned()?.into())
}

//! Stands for a compiler: keeps the CPU busy at little cost to the emulator, then prints a line.

use clap::Parser;
use frametrace_tests::clock::{now_ns, spin_until};

#[derive(Parser)]
struct BuilderArgs {
    milliseconds: u64,
}

fn main() {
    let milliseconds = BuilderArgs::parse().milliseconds;
    spin_until(now_ns() + milliseconds * 1_000_000);
    println!("built in {milliseconds} ms");
}

//! Animates a Wayland window to a plan.

use clap::Parser;
use frametrace_tests::player::{PlayerArgs, play};
use frametrace_tests::wayland::{Window, WindowArgs};

#[derive(Parser)]
struct Args {
    #[command(flatten)]
    window: WindowArgs,
    #[command(flatten)]
    player: PlayerArgs,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    play(&args.player, |stop| Window::open(&args.window, stop))
}

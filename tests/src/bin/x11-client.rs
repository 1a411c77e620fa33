//! Animates an X11 window to a plan, and prints the code of each key that is pressed in it.

use clap::Parser;
use frametrace_tests::player::{PlayerArgs, play};
use frametrace_tests::x11::{Window, WindowArgs};

#[derive(Parser)]
struct Args {
    #[command(flatten)]
    window: WindowArgs,
    #[command(flatten)]
    player: PlayerArgs,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    play(&args.player, |_| Window::open(&args.window))
}

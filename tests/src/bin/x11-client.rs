//! Animates an X11 window to a plan, and prints the code of each key that is pressed in it.

use clap::Parser;
use frametrace_tests::player::{PlayerArgs, play};
use frametrace_tests::x11::{X11Window, X11WindowArgs};

#[derive(Parser)]
struct X11ClientArgs {
    #[command(flatten)]
    window: X11WindowArgs,
    #[command(flatten)]
    player: PlayerArgs,
}

fn main() -> anyhow::Result<()> {
    let args = X11ClientArgs::parse();
    play(&args.player, |_| X11Window::open(&args.window))
}

//! Animates a Wayland window to a plan.

use clap::Parser;
use frametrace_tests::player::{PlayerArgs, play};
use frametrace_tests::wayland::{Connection, RawWindow, Window, WindowArgs};

#[derive(Parser)]
struct ClientArgs {
    /// Cut every message into several writes
    #[arg(long, conflicts_with = "WindowArgs")]
    split_writes: bool,
    #[command(flatten)]
    window: WindowArgs,
    #[command(flatten)]
    player: PlayerArgs,
}

fn main() -> anyhow::Result<()> {
    let args = ClientArgs::parse();
    if args.split_writes {
        let mut connection = Connection::open()?;
        connection.split_writes();
        return play(&args.player, |_| RawWindow::open(connection));
    }
    play(&args.player, |stop| Window::open(&args.window, stop))
}

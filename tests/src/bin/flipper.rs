//! Flips a display's pages to a plan, as a game or a kiosk with no compositor does.

use clap::Parser;
use frametrace_tests::kms::Crtc;
use frametrace_tests::player::{PlayerArgs, play};

#[derive(Parser)]
struct FlipperArgs {
    #[arg(long, default_value_t = 0)]
    card: u32,
    #[arg(long, default_value_t = 60.0)]
    refresh_hz: f64,
    /// Use the page-flip call instead of atomic commits
    #[arg(long)]
    legacy: bool,
    /// Switch variable refresh on
    #[arg(long)]
    vrr: bool,
    /// Flip without waiting for a vblank
    #[arg(long)]
    tear: bool,
    #[command(flatten)]
    player: PlayerArgs,
}

fn main() -> anyhow::Result<()> {
    let args = FlipperArgs::parse();
    play(&args.player, |_| {
        let mut crtc = Crtc::open(args.card, args.refresh_hz, args.legacy)?;
        if args.vrr {
            crtc.vary_refresh()?;
        }
        if args.tear {
            crtc.tear();
        }
        Ok(crtc)
    })
}

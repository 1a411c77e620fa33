//! A Wayland client that scrolls, flings and stalls on demand, and gives its own account of it.
//!
//! Prints one JSON object per presented frame, with the time that the compositor reported.

mod motion;
mod window;

use std::str::FromStr;

use anyhow::bail;
use clap::Parser;

/// A frame that is held up before its commit.
#[derive(Clone, Copy)]
struct ScrollStall {
    gesture: u32,
    in_fling: bool,
    /// Counted from 0 within the drag or the fling.
    frame: u32,
    milliseconds: u64,
}

impl FromStr for ScrollStall {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let parts: Vec<&str> = text.split(':').collect();
        let [gesture, phase @ ("drag" | "fling"), frame, milliseconds] = parts[..] else {
            bail!("expected GESTURE:drag|fling:FRAME:MILLISECONDS");
        };
        Ok(Self {
            gesture: gesture.parse()?,
            in_fling: phase == "fling",
            frame: frame.parse()?,
            milliseconds: milliseconds.parse()?,
        })
    }
}

#[derive(Parser)]
struct ScrollerArgs {
    /// Sleep in one frame; scrolls are numbered from 1
    #[arg(long, value_name = "GESTURE:drag|fling:FRAME:MILLISECONDS")]
    stall: Vec<ScrollStall>,
}

fn main() -> anyhow::Result<()> {
    window::run(ScrollerArgs::parse().stall)
}

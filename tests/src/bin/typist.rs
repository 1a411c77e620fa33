//! Plugs in a keyboard and a mouse, and prints what it then does with them.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use evdev::{KeyCode, KeyEvent, RelativeAxisCode as Rel, RelativeAxisEvent};
use frametrace_tests::clock::{now_ns, sleep_until};
use frametrace_tests::uinput::Layout;

#[derive(Parser)]
struct TypistArgs {
    /// Key codes to press and release in turn
    #[arg(long, num_args = 1..)]
    keys: Vec<u16>,
    /// Key codes to hold down together while the command runs
    #[arg(long, num_args = 1..)]
    hold: Vec<u16>,
    /// How many reports the mouse sends, 8,000 a second; prints the time before the first
    #[arg(long, default_value_t = 0)]
    motions: u64,
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

fn main() -> Result<()> {
    let args = TypistArgs::parse();
    let every_key: Vec<KeyCode> = (1..128).map(KeyCode).collect();
    let mut keyboard = Layout {
        name: "Lab keyboard",
        keys: &every_key,
        ..Layout::default()
    }
    .plug_in()?;
    let mut mouse = Layout {
        name: "Lab mouse",
        keys: &[KeyCode::BTN_LEFT],
        relative_axes: &[Rel::REL_X, Rel::REL_Y],
        ..Layout::default()
    }
    .plug_in()?;
    sleep(Duration::from_millis(1500));
    let mut press = |key, state| {
        sleep(Duration::from_millis(20));
        keyboard.emit(&[*KeyEvent::new(KeyCode(key), state)])
    };
    for &key in &args.keys {
        press(key, 1)?;
        press(key, 0)?;
    }
    args.hold.iter().try_for_each(|&key| press(key, 1))?;
    let status = std::process::Command::new(&args.command[0])
        .args(&args.command[1..])
        .status()?;
    anyhow::ensure!(status.success(), "the command failed");
    args.hold.iter().try_for_each(|&key| press(key, 0))?;
    let start_ns = now_ns();
    for index in 0..args.motions {
        sleep_until(start_ns + index * 125_000);
        mouse.emit(&[*RelativeAxisEvent::new(
            Rel::REL_X,
            if index % 2 == 0 { 1 } else { -1 },
        )])?;
    }
    println!("{start_ns}");
    Ok(())
}

//! Wayland clients. `Window` is an ordinary one. The rest write the wire format themselves, so
//! that they can also split and corrupt it.

mod events;
mod raw_window;
mod timelines;
mod window;
mod wire;

use std::fs::File;
use std::io::Write;

use rustix::fs::{MemfdFlags, memfd_create};

pub use raw_window::RawWindow;
pub use window::{Window, WindowArgs};
pub use wire::{Connection, Message, request};

const DEFAULT_SIDE: u32 = 64;
const BUFFERS: usize = 6;
const DEFAULT_PERIOD_NS: u64 = 16_666_667;
const SETTLE_NS: u64 = 300_000_000;

/// Square images, one after the other. They have alpha, so no window can hide another.
fn pixels(side: u32, count: usize) -> anyhow::Result<File> {
    let mut memory = File::from(memfd_create("pixels", MemfdFlags::CLOEXEC)?);
    for index in 0..count {
        memory.write_all(&vec![0x80 + 0x10 * index as u8; (side * side * 4) as usize])?;
    }
    Ok(memory)
}

//! A Wayland client that writes the wire format itself, so that it can also split and corrupt it.

mod window;
mod wire;

pub use window::{Window, WindowArgs};
pub use wire::{Connection, Message, request};

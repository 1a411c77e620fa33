//! What the probes and userspace share: the records in the ring buffer, the kernel's layout, and
//! the Wayland parser, which runs in the kernel and is tested outside it.
#![no_std]

pub mod control;
#[doc(hidden)]
pub mod journal;
pub mod layout;
pub mod record;
pub mod wayland;

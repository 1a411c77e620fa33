//! What the probes and userspace share: the records in the ring buffer, the kernel's layout, and
//! the Wayland and X11 parsers, which run in the kernel and are tested outside it.
#![no_std]
#![cfg_attr(target_arch = "bpf", feature(asm_experimental_arch))]

pub mod control;
#[doc(hidden)]
pub mod drivers;
#[doc(hidden)]
pub mod gpu;
#[doc(hidden)]
pub mod journal;
pub mod layout;
#[doc(hidden)]
pub mod overdue;
pub mod record;
#[doc(hidden)]
pub mod stacks;
#[doc(hidden)]
pub mod sync;
#[doc(hidden)]
pub mod verifier;
pub mod wayland;
#[doc(hidden)]
pub mod x11;

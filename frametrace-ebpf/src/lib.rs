//! What the probes and userspace share: the records in the ring buffer, the kernel's layout, and
//! the Wayland and X11 parsers, which run in the kernel and are tested outside it.
#![no_std]
#![cfg_attr(target_arch = "bpf", feature(asm_experimental_arch))]

pub mod control;
pub mod drivers;
pub mod gpu;
pub mod journal;
pub mod layout;
pub mod naps;
pub mod overdue;
pub mod record;
pub mod scripts;
pub mod speed;
pub mod stacks;
pub mod sync;
pub mod ticks;
pub mod verifier;
pub mod wayland;
pub mod x11;

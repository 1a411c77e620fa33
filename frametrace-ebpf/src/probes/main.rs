//! The eBPF programs of frametrace, one file for each family of hooks.
//!
//! Kernel pointers are plain numbers here, read through the kernel's checked helpers. Only the
//! current task and the arguments of fentry are read with plain loads, which the verifier checks.
//! What a `bpf_loop` callback changes lives in a map or static, where the verifier assumes no value.
#![no_std]
#![no_main]
#![feature(asm_experimental_arch)]

mod admission;
mod checks;
mod clocks;
mod commits;
mod composers;
mod connections;
mod copies;
mod cursor;
mod displays;
mod fence_search;
mod fences;
mod files;
mod flips;
mod gpu_faults;
mod hindrances;
mod input;
mod journal;
mod kernel;
mod kernel_stacks;
mod log;
mod mappings;
mod names;
mod posters;
mod power;
mod ring;
mod scheduler;
mod shared;
mod signals;
mod sleeps;
mod sockets;
mod stacks;
mod sums;
mod syncobj;
mod table;
mod tasks;
mod watched;
mod x11;

#[unsafe(no_mangle)]
#[unsafe(link_section = "license")]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

/// The verifier refuses a program that can get here.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

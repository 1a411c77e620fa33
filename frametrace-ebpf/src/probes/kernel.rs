//! Safe wrappers for the kernel's helpers, and the settings that userspace fixed at load time.

use core::ffi::c_void;
use core::mem::MaybeUninit;

use aya_ebpf::Global;
use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::ProbeContext;
use frametrace_ebpf::layout::{FIELD_COUNT, Field, MISSING};
pub use frametrace_ebpf::verifier::{opaque, repeat};
use zerocopy::FromBytes;

#[unsafe(no_mangle)]
static LAYOUT: [Global<u32>; FIELD_COUNT] = [const { Global::new(MISSING) }; FIELD_COUNT];
#[unsafe(no_mangle)]
static FEATURES: Global<u32> = Global::new(0);
#[unsafe(no_mangle)]
static POSSIBLE_CPUS: Global<u32> = Global::new(1);

/// The address of something in the kernel, or 0.
pub type Address = u64;

#[inline(always)]
pub fn has_feature(feature: u32) -> bool {
    FEATURES.load() & feature != 0
}

/// What BTF said of a field.
#[inline(always)]
pub fn layout(field: Field) -> u64 {
    u64::from(LAYOUT[field as usize].load())
}

#[inline(always)]
pub fn has_field(field: Field) -> bool {
    layout(field) != u64::from(MISSING)
}

/// In bytes.
#[inline(always)]
pub fn offset(field: Field) -> u64 {
    layout(field) / 8
}

/// Gives zeros if the memory cannot be read.
#[inline(always)]
pub fn read_at<T: FromBytes>(address: Address) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the helper checks the source and fills all of `value`, with zeros if it fails. Any
    // bytes are a valid `T`.
    unsafe {
        let size = size_of::<T>() as u32;
        helpers::bpf_probe_read_kernel(value.as_mut_ptr().cast(), size, address as *const c_void);
        value.assume_init()
    }
}

#[inline(always)]
pub fn read<T: FromBytes>(base: Address, field: Field) -> T {
    read_at(base + offset(field))
}

#[inline(always)]
pub fn follow(base: Address, field: Field) -> Address {
    read(base, field)
}

/// Reads a `bool`, whether or not it is a bit field.
#[inline(always)]
pub fn read_flag(base: Address, field: Field) -> bool {
    read::<u8>(base, field) >> (layout(field) % 8) & 1 != 0
}

/// Leaves an empty text if the memory cannot be read.
#[inline(always)]
pub fn read_text<const N: usize>(address: Address, into: &mut [u8; N]) {
    // SAFETY: the helper checks the source and writes at most `N` bytes.
    unsafe {
        helpers::bpf_probe_read_kernel_str(into.as_mut_ptr().cast(), N as u32, address as *const _);
    }
}

/// Copies up to `N` bytes from the current process.
#[inline(always)]
pub fn read_user<const N: usize>(address: u64, count: u64, into: &mut [u8; N]) -> bool {
    let count = opaque(count).min(N as u64) as u32;
    // SAFETY: the helper checks the source and writes `count` bytes, which is at most `N`.
    unsafe {
        helpers::bpf_probe_read_user(into.as_mut_ptr().cast(), count, address as *const _) == 0
    }
}

/// The first 16 bytes of a kernel function's name.
#[inline(always)]
pub fn symbol_prefix(function: Address) -> u128 {
    let mut name = [0u64; 3];
    // SAFETY: the format is a constant that takes the one argument given, and the helper writes at
    // most the size of `name`.
    unsafe {
        let (format, size) = (c"%ps".as_ptr().cast(), size_of_val(&name) as u32);
        let mut arguments = [function];
        helpers::bpf_snprintf(
            name.as_mut_ptr().cast(),
            size,
            format,
            arguments.as_mut_ptr(),
            8,
        );
    }
    u128::from(name[1]) << 64 | u128::from(name[0])
}

#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: the helper takes nothing and cannot fail.
    unsafe { helpers::bpf_ktime_get_ns() }
}

#[inline(always)]
pub fn current_task() -> Address {
    // SAFETY: the helper takes nothing and cannot fail.
    unsafe { helpers::bpf_get_current_task() }
}

/// The current process and thread.
#[inline(always)]
pub fn current_ids() -> (u32, u32) {
    let ids = aya_ebpf::helpers::bpf_get_current_pid_tgid();
    ((ids >> 32) as u32, ids as u32)
}

#[inline(always)]
pub fn argument(context: &ProbeContext, index: usize) -> u64 {
    context.arg(index).unwrap_or(0)
}

/// The value that a map lookup found.
#[inline(always)]
pub fn value<T>(found: Option<*mut T>) -> Option<&'static mut T> {
    // SAFETY: map values stay allocated while a program runs, and hold only integers. Each field
    // has one writer at a time, or tolerates a stale value; the verifier checks every access.
    found.map(|pointer| unsafe { &mut *pointer })
}

/// Programs can interrupt each other, so each use has its own counter.
#[derive(Clone, Copy)]
pub enum Serial {
    NewFence,
    OlderFence,
    Connection,
    GpuRing,
}

#[map]
static SERIALS: PerCpuArray<u64> = PerCpuArray::with_max_entries(4, 0);

/// A small number, never 0, that no CPU has given out before for this use.
#[inline(always)]
pub fn next_serial(serial: Serial) -> u64 {
    let Some(count) = value(SERIALS.get_ptr_mut(serial as u32)) else {
        return 0;
    };
    // SAFETY: the helper takes nothing and cannot fail.
    let cpu = unsafe { helpers::bpf_get_smp_processor_id() };
    *count += 1;
    (*count - 1) * u64::from(POSSIBLE_CPUS.load()) + u64::from(cpu) + 1
}

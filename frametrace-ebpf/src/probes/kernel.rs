//! Safe wrappers for the kernel's helpers, and the settings that userspace fixed at load time.

use core::ffi::c_void;
use core::mem::MaybeUninit;

use aya_ebpf::Global;
use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::{FEntryContext, ProbeContext};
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

/// Of a task's flags.
pub const PF_KTHREAD: u32 = 0x0020_0000;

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

#[inline(always)]
pub fn current_cpu() -> u32 {
    // SAFETY: the helper takes nothing and cannot fail.
    unsafe { helpers::bpf_get_smp_processor_id() }
}

/// A pointer whose type the verifier knows, which takes the kernel's own BTF. A load through it
/// costs a twentieth of [`read`].
#[derive(Clone, Copy)]
pub struct Typed(*const u8);

impl Typed {
    #[inline(always)]
    pub fn current_task() -> Typed {
        // SAFETY: the helper takes nothing and cannot fail.
        Typed(unsafe { helpers::bpf_get_current_task_btf() }.cast())
    }

    #[inline(always)]
    pub fn argument(context: &FEntryContext, index: usize) -> Typed {
        Typed(context.arg(index))
    }

    /// Where this task's user registers were saved when it entered the kernel.
    #[inline(always)]
    pub fn saved_registers(self) -> Typed {
        // SAFETY: the verifier checks that this is a task, and the helper cannot fail.
        Typed(unsafe { helpers::bpf_task_pt_regs(self.0.cast_mut().cast()) } as *const u8)
    }

    /// `offset` must be known when the program is loaded.
    #[inline(always)]
    pub fn load<T: FromBytes>(self, offset: u64) -> T {
        // SAFETY: the verifier checks the offset against the type, and the kernel catches a fault.
        unsafe { self.0.add(offset as usize).cast::<T>().read_volatile() }
    }

    #[inline(always)]
    pub fn follow(self, offset: u64) -> Typed {
        // SAFETY: as for `load`.
        Typed(unsafe {
            self.0
                .add(offset as usize)
                .cast::<*const u8>()
                .read_volatile()
        })
    }

    #[inline(always)]
    pub fn address(self) -> Address {
        untyped(self.0 as Address)
    }
}

/// Makes a plain number of a pointer whose type the verifier knows, to allow arithmetic on it.
#[inline(always)]
pub fn untyped(mut pointer: Address) -> Address {
    // SAFETY: on a little-endian machine, the instruction changes nothing.
    unsafe { core::arch::asm!("{0} = le64 {0}", inout(reg) pointer, options(nomem, nostack)) };
    pointer
}

/// A copy of `WORDS` words of a struct. One helper call then serves several fields.
pub struct Excerpt<const WORDS: usize> {
    base: Address,
    first_offset: u64,
    words: [u64; WORDS],
}

impl<const WORDS: usize> Excerpt<WORDS> {
    #[inline(always)]
    pub fn of(base: Address, first_offset: u64) -> Self {
        let first_offset = first_offset & !7;
        let words = read_at(base + first_offset);
        Self {
            base,
            first_offset,
            words,
        }
    }

    /// A field that this kernel keeps further away is read by itself. The verifier knows which
    /// those are, and drops the test.
    #[inline(always)]
    pub fn read<T: FromBytes>(&self, field: Field) -> T {
        self.read_at(offset(field))
    }

    #[inline(always)]
    pub fn read_flag(&self, field: Field) -> bool {
        self.read::<u8>(field) >> (layout(field) % 8) & 1 != 0
    }

    #[inline(always)]
    pub fn read_at<T: FromBytes>(&self, offset: u64) -> T {
        let within = opaque(offset.wrapping_sub(self.first_offset));
        if within > (size_of_val(&self.words) - size_of::<T>()) as u64 {
            return read_at(self.base + offset);
        }
        let start = self.words.as_ptr().cast::<u8>();
        // SAFETY: it lies within the words, and is as aligned as it is in the struct.
        unsafe { start.add(within as usize).cast::<T>().read_volatile() }
    }
}

#[inline(always)]
pub fn atomic_add(counter: *mut u64, amount: u64) {
    // SAFETY: the verifier checks that the word is valid. `core` offers no atomics for this target.
    unsafe { core::arch::asm!("lock *(u64 *)({0} + 0) += {1}", in(reg) counter, in(reg) amount) };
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
    EndedFence,
    Connection,
    GpuRing,
}

#[map]
static SERIALS: PerCpuArray<u64> = PerCpuArray::with_max_entries(5, 0);

/// A small number, never 0, that no CPU has given out before for this use.
#[inline(always)]
pub fn next_serial(serial: Serial) -> u64 {
    let Some(count) = value(SERIALS.get_ptr_mut(serial as u32)) else {
        return 0;
    };
    *count += 1;
    (*count - 1) * u64::from(POSSIBLE_CPUS.load()) + u64::from(current_cpu()) + 1
}

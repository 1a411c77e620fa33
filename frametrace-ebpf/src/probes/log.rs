//! The two circles of lines that the probes overwrite, and that userspace maps.

use aya_ebpf::Global;
use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use frametrace_ebpf::apart;
use frametrace_ebpf::journal::{BYSTANDER_LINES, BYSTANDERS, Line, Log, MAIN, line_kind};

use crate::kernel::{atomic_add, current_cpu, current_ids, value};

/// A power of two, which grows with the CPUs.
#[unsafe(no_mangle)]
static MAIN_LINES: Global<u32> = Global::new(1);

/// Userspace sets the size.
#[map]
static LINES: Array<Line> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static JOURNAL: Array<Log> = Array::with_max_entries(1, BPF_F_MMAPABLE);

#[inline(always)]
pub fn get() -> Option<&'static mut Log> {
    value(JOURNAL.get_ptr_mut(0))
}

#[inline(always)]
pub fn main_lines_written() -> u64 {
    get().map_or(0, |log| log.written[MAIN][0])
}

#[inline(always)]
pub fn count_dropped_stack() {
    if let Some(log) = get() {
        atomic_add(&raw mut log.dropped_stacks, 1);
    }
}

apart!(
    /// Something took `span_ns` of the current thread's time. `threads.proto` defines `kind` and `source`.
    pub fn hindrance(kind: u32, end_ns: u64, span_ns: u64, source: u32) {
        if let Some(log) = get() {
            append(log, true, |line| {
                (line.kind, line.cpu) = (line_kind::HINDRANCES + kind as u16, current_cpu() as u16);
                (line.tid, line.sleep.waker) = (current_ids().1, source);
                (line.end_ns, line.span_ns) = (end_ns, span_ns);
            });
        }
    }
);

#[inline(always)]
pub fn append(log: &mut Log, is_main: bool, fill: impl FnOnce(&mut Line)) {
    let (written, first, count) = match is_main {
        true => (
            &raw mut log.written[MAIN][0],
            BYSTANDER_LINES as u32,
            MAIN_LINES.load(),
        ),
        false => (
            &raw mut log.written[BYSTANDERS][0],
            0,
            BYSTANDER_LINES as u32,
        ),
    };
    let mut serial = 1u64;
    // SAFETY: an atomic addition to an aligned counter. `core` offers none for this target.
    unsafe {
        core::arch::asm!(
            "{1} = atomic_fetch_add((u64 *)({0} + 0), {1})",
            in(reg) written,
            inout(reg) serial,
        );
    }
    serial += 1;
    let Some(line) = value(LINES.get_ptr_mut(first + (serial as u32 & (count - 1)))) else {
        return;
    };
    // SAFETY: the word is valid and aligned.
    unsafe { (&raw mut line.serial).write_volatile(0) };
    fill(line);
    // SAFETY: the word is valid and aligned. The exchange orders it after the rest of the line.
    unsafe {
        core::arch::asm!(
            "{1} = xchg_64({0} + 0, {1})",
            in(reg) &raw mut line.serial,
            inout(reg) serial => _,
        );
    }
}

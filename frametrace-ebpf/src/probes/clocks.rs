//! What the kernel's tick has measured of the current CPU: its speed, its interrupts and the time stolen from it.

use aya_ebpf::Global;
use frametrace_ebpf::layout::Field;

use crate::kernel::{Typed, has_field, offset, read_at};

/// From a CPU's run queue to where its speed is kept, in bytes; 0 if it is not.
#[unsafe(no_mangle)]
static SPEED_DISTANCE: Global<i64> = Global::new(0);
/// The same to its count of interrupts.
#[unsafe(no_mangle)]
static INTERRUPTS_DISTANCE: Global<i64> = Global::new(0);

#[inline(always)]
pub fn run_queue() -> Typed {
    let fair_queue = Typed::current_task().follow(offset(Field::TaskFairQueue));
    fair_queue.follow(offset(Field::QueueRunQueue))
}

/// Over the last tick, where 1,024 is x86's base clock or arm64's top one. 0 if it is not known.
#[inline(always)]
pub fn speed() -> u32 {
    if SPEED_DISTANCE.load() == 0 {
        return 0;
    }
    let place = run_queue()
        .address()
        .wrapping_add_signed(SPEED_DISTANCE.load());
    if cfg!(bpf_target_arch = "x86_64") {
        let [actual_cycles, base_cycles] = read_at::<[u64; 2]>(place);
        (actual_cycles * 1024 / (base_cycles | 1)) as u32
    } else {
        read_at(place)
    }
}

/// Since boot, wrapping. Userspace lets the hooks on them rest only where this can be read.
#[inline(always)]
pub fn interrupts() -> u32 {
    match INTERRUPTS_DISTANCE.load() {
        0 => 0,
        distance => read_at(run_queue().address().wrapping_add_signed(distance)),
    }
}

/// Since boot, as of the tick before.
#[inline(always)]
pub fn stolen_ns() -> u64 {
    let is_counted = has_field(Field::TaskFairQueue)
        && has_field(Field::QueueRunQueue)
        && has_field(Field::RunQueueStolen);
    match is_counted {
        true => run_queue().load(offset(Field::RunQueueStolen)),
        false => 0,
    }
}

//! Sums the fences and GPU jobs of a process that makes thousands a second.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use frametrace_ebpf::gpu::{COUNT_SHIFT, LONGEST_NS, Measure, TALLIES, Tally, bucket};

use crate::kernel::{atomic_add, value};

#[map]
static GPU_TALLIES: Array<Tally> = Array::with_max_entries(TALLIES as u32, BPF_F_MMAPABLE);

/// Where to sum work that took `time_ns`, unless it is to be reported by itself.
#[inline(always)]
pub fn tally(pid: u32, now_ns: u64, time_ns: u64) -> Option<&'static mut Tally> {
    let tally = value(GPU_TALLIES.get_ptr_mut(pid % TALLIES as u32))?;
    (time_ns < LONGEST_NS && tally.admit(pid, now_ns)).then_some(tally)
}

#[inline(always)]
pub fn add(tally: &mut Tally, measure: Measure, time_ns: u64) {
    let bucket = &mut tally.buckets[measure as usize][bucket(time_ns)];
    atomic_add(bucket, 1 << COUNT_SHIFT | time_ns);
    atomic_add(&raw mut tally.written, 1);
}

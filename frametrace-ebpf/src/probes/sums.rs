//! Sums the fences and GPU jobs of a process that makes thousands a second.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use frametrace_ebpf::apart;
use frametrace_ebpf::gpu::{COUNT_SHIFT, LONGEST_NS, Measure, TALLIES, Tally, bucket};

use crate::kernel::{atomic_add, value};

#[map]
static GPU_TALLIES: Array<Tally> = Array::with_max_entries(TALLIES as u32, BPF_F_MMAPABLE);

/// Counts `pieces` of work. Gives where to sum them, unless they are to be reported by themselves.
#[inline(always)]
pub fn tally(pid: u32, pieces: u64, now_ns: u64, longest_ns: u64) -> Option<&'static mut Tally> {
    let tally = value(GPU_TALLIES.get_ptr_mut(pid % TALLIES as u32))?;
    (longest_ns < LONGEST_NS && tally.admit(pid, pieces, now_ns)).then_some(tally)
}

/// The sums of a few jobs' times. Each counts with their mean.
#[repr(C)]
#[derive(Default)]
pub struct JobGroup {
    pub jobs: u64,
    pub job_ns: u64,
    pub run_ns: u64,
}

#[inline(always)]
fn add(tally: &mut Tally, measure: Measure, count: u64, sum_ns: u64) {
    let bucket = bucket((sum_ns / count.max(1)).min(LONGEST_NS - 1));
    atomic_add(
        &mut tally.buckets[measure as usize][bucket],
        count << COUNT_SHIFT | sum_ns,
    );
}

#[inline(always)]
pub fn add_fence(tally: &mut Tally, time_ns: u64) {
    add(tally, Measure::Fence, 1, time_ns);
    atomic_add(&raw mut tally.written, 1);
}

/// Their fences, their times from being queued, and their runs.
#[inline(always)]
pub fn add_jobs(tally: &mut Tally, count: u64, [fence_ns, job_ns, run_ns]: [u64; 3]) {
    add(tally, Measure::Fence, count, fence_ns);
    add(tally, Measure::Job, count, job_ns);
    add(tally, Measure::Run, count, run_ns);
    atomic_add(&raw mut tally.written, 1);
}

apart!(
    /// Empties it. The process's last job before these was summed, so it has its tally.
    pub fn add_group(pid: u32, group: &mut JobGroup) {
        let JobGroup {
            jobs,
            job_ns,
            run_ns,
        } = core::mem::take(group);
        if let Some(tally) = value(GPU_TALLIES.get_ptr_mut(pid % TALLIES as u32)) {
            tally.count(2 * jobs);
            add_jobs(tally, jobs, [job_ns, job_ns, run_ns]);
        }
    }
);

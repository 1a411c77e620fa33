//! Jobs on the DRM GPU scheduler, each known by the fence that marks its end.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::RawTracePointContext;
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::record::GpuJob;

use crate::fences::{self, Fence};
use crate::kernel::{Address, Serial, follow, next_serial, now_ns, offset, value};
use crate::ring;

/// Some drivers make a scheduler for every queue of every process.
#[map]
static GPU_RINGS: LruHashMap<Address, u32> = LruHashMap::with_max_entries(1024, 0);

#[inline(always)]
fn finished(job_fences: Address) -> Option<&'static mut Fence> {
    fences::find(job_fences + offset(Field::JobFenceFinished))
}

#[raw_tracepoint]
fn job_queued(context: RawTracePointContext) -> u32 {
    let job: Address = context.arg(0);
    let job_fences = follow(job, Field::JobFences);
    if let Some(scheduled) = fences::find(job_fences + offset(Field::JobFenceScheduled)) {
        scheduled.auxiliary = 1;
    }
    let Some(fence) = finished(job_fences) else {
        return 0;
    };
    let scheduler = follow(job, Field::JobScheduler);
    if GPU_RINGS.get_ptr(scheduler).is_none() {
        // Another CPU may have been first.
        let _ = GPU_RINGS.insert(
            scheduler,
            next_serial(Serial::GpuRing) as u32,
            BPF_NOEXIST.into(),
        );
    }
    fence.ring = value(GPU_RINGS.get_ptr_mut(scheduler)).map_or(0, |ring| *ring);
    fence.queued_ns = now_ns();
    0
}

#[raw_tracepoint]
fn job_started(context: RawTracePointContext) -> u32 {
    if let Some(fence) = finished(follow(context.arg(0), Field::JobFences)) {
        fence.run_ns = now_ns();
    }
    0
}

#[raw_tracepoint]
fn job_done(context: RawTracePointContext) -> u32 {
    if let Some(fence) = finished(context.arg(0)) {
        let job = GpuJob {
            fence: fence.id,
            ring: fence.ring.into(),
            queued_ns: fence.queued_ns,
            run_ns: fence.run_ns,
        };
        ring::send(now_ns(), fence.pid, job);
    }
    0
}

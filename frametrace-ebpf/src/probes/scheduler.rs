//! Jobs on the DRM GPU scheduler, each known by the fence that marks its end.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::{Array, LruHashMap};
use aya_ebpf::programs::RawTracePointContext;
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::record::GpuJob;
use frametrace_ebpf::sync::{Field as SyncField, RING_BITS};

use crate::fences::{self, Fence};
use crate::kernel::{Address, Serial, follow, next_serial, now_ns, offset, read_at, value};
use crate::{ring, syncobj};

/// Some drivers make a scheduler for every queue of every process.
#[map]
static GPU_RINGS: LruHashMap<Address, u32> = LruHashMap::with_max_entries(1024, 0);
/// In the order in which they were first seen.
#[map]
static GPU_DEVICES: Array<[Address; 8]> = Array::with_max_entries(1, 0);

/// Its number says which device it belongs to, since the rings of one may keep each other waiting.
#[inline(always)]
fn new_ring(scheduler: Address) -> u32 {
    let ring = next_serial(Serial::GpuRing) as u32 % (1 << RING_BITS);
    let device: Address = read_at(syncobj::at(scheduler, SyncField::SchedulerDevice));
    let is_known = syncobj::has(SyncField::SchedulerDevice) && device != 0;
    let Some(devices) = value(GPU_DEVICES.get_ptr_mut(0)).filter(|_| is_known) else {
        return ring;
    };
    for (known, number) in devices.iter_mut().zip(1..) {
        if *known == 0 || *known == device {
            *known = device;
            return number << RING_BITS | ring;
        }
    }
    ring
}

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
        let _ = GPU_RINGS.insert(scheduler, new_ring(scheduler), BPF_NOEXIST.into());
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

//! The end of a fence: its signal, or its destruction without one.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use frametrace_ebpf::apart;
use frametrace_ebpf::control::feature;
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::record;

use crate::fences::{FENCES, Fence};
use crate::kernel::{Address, Serial, has_feature, now_ns, read};
use crate::{ring, scheduler, sums};

#[raw_tracepoint]
fn fence_signalled(context: RawTracePointContext) -> u32 {
    let address: Address = context.arg(0);
    if let Some(entry) = FENCES.find_quickly(address) {
        let fence = &mut *entry.value;
        if fence.scheduler != 0 {
            let now_ns = now_ns();
            if scheduler::group_if_brisk(fence, now_ns).is_none() {
                finish_job(fence, address, now_ns);
            }
        } else if fence.awaited != 0 || fence.auxiliary == 0 {
            report_lone(fence, has_failed(address));
        }
        entry.remove();
    }
    0
}

#[raw_tracepoint]
fn fence_destroyed(context: RawTracePointContext) -> u32 {
    if let Some(entry) = FENCES.find_quickly(context.arg(0)) {
        if entry.value.awaited != 0 {
            report_lone(entry.value, true);
        }
        entry.remove();
    }
    0
}

#[inline(always)]
fn has_failed(fence: Address) -> bool {
    has_feature(feature::LAYOUT) && read::<i32>(fence, Field::FenceError) < 0
}

apart!(
    fn finish_job(fence: &mut Fence, address: Address, now_ns: u64) {
        let has_failed = has_failed(address);
        // An instant earlier, so that it is sorted before its fence.
        if !scheduler::finish_job(fence, address, has_failed, now_ns - 1) {
            report(fence, has_failed, now_ns);
        }
    }

    /// It has no job that ends with it.
    fn report_lone(fence: &mut Fence, has_failed: bool) {
        let now_ns = now_ns();
        if fence.awaited != 0 && fence.auxiliary == 0 {
            ring::note_lone_fence(now_ns);
        }
        report(fence, has_failed, now_ns);
    }

    fn report(fence: &mut Fence, has_failed: bool, now_ns: u64) {
        let latency_ns = now_ns.wrapping_sub(fence.created_ns);
        if fence.awaited == 0
            && !has_failed
            && let Some(tally) = sums::tally(fence.pid, 1, now_ns, latency_ns)
        {
            return sums::add_fence(tally, latency_ns);
        }
        let record = record::Fence {
            fence: fence.number(Serial::EndedFence),
            created_ns: fence.created_ns,
            failed: has_failed.into(),
            auxiliary: fence.auxiliary.into(),
        };
        ring::send(now_ns, fence.pid, record);
    }
);

//! Who owes a frame or an answer, and whether that is overdue.

use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::RawTracePointContext;
use frametrace_ebpf::apart;
use frametrace_ebpf::control::feature;
use frametrace_ebpf::overdue::{Cpu, Watch};

use crate::kernel::{has_feature, value};
use crate::shared::Shared;

static WATCH: Shared<Watch> = Shared::new();
#[map]
static TICKS: PerCpuArray<Cpu> = PerCpuArray::with_max_entries(1, 0);

#[inline(always)]
pub fn watch() -> Option<&'static mut Watch> {
    has_feature(feature::STACKS).then(|| WATCH.get())
}

#[inline(always)]
pub fn own_cpu() -> Option<&'static mut Cpu> {
    value(TICKS.get_ptr_mut(0))
}

/// As of the last tick. It takes no clock.
#[inline(always)]
pub fn was_any_overdue() -> bool {
    watch().is_some_and(|watch| !watch.is_all_punctual(0))
}

apart!(
    pub fn note_exit(tid: u32) {
        if let Some(watch) = watch() {
            watch.forget(tid);
        }
    }

    pub fn is_any_overdue(now_ns: u64) -> bool {
        watch()
            .zip(own_cpu())
            .is_some_and(|(watch, cpu)| watch.is_any_overdue(now_ns, cpu))
    }
);

/// Run by userspace, with the arguments of [`Watch::follow_hang`].
#[raw_tracepoint]
fn follow_hang(context: RawTracePointContext) -> u32 {
    let ids = (context.arg::<u64>(0) as u32, context.arg::<u64>(1) as u32);
    if let Some(watch) = watch() {
        watch.follow_hang(ids, context.arg(2), context.arg(3));
    }
    0
}

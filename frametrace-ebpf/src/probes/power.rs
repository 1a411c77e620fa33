//! Suspend and resume.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use frametrace_ebpf::record::SuspendStep;

use crate::{kernel, ring};

#[raw_tracepoint]
fn suspend_step(_: RawTracePointContext) -> u32 {
    ring::send(kernel::now_ns(), 0, SuspendStep {});
    0
}

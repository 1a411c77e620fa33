//! The fences that have not signalled: who made each, and of what kind it is.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use frametrace_ebpf::control::feature;
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::sync::FenceKind as Kind;

use crate::kernel::{
    Address, Excerpt, Serial, follow, has_feature, has_field, layout, next_serial, now_ns, offset,
    read, symbol_prefix,
};
use crate::shared::Shared;
use crate::table::Table;
use crate::tasks::{self, Caller};

/// A fence that has not signalled.
#[repr(C)]
#[derive(Default)]
pub struct Fence {
    /// 0 until it is [needed](Fence::number), if its creation was not seen.
    pub id: u64,
    pub created_ns: u64,
    /// These two are set if it is the end of a GPU scheduler job.
    pub queued_ns: u64,
    pub scheduler: Address,
    pub pid: u32,
    pub auxiliary: u16,
    /// If not 0, a frame has listed it, so its end must be reported.
    pub awaited: u16,
}

pub static FENCES: Table<Fence, 4096> = Table::new();
static LATEST: Shared<[Address; 4096]> = Shared::new();
/// By the address of a fence's operations.
static FENCE_KINDS: Table<Kind, 64> = Table::new();

/// The one that a process made last, unless the fence at that address has another's pid.
#[inline(always)]
pub fn latest(pid: u32) -> &'static mut Address {
    &mut LATEST.get()[pid as usize % LATEST.get().len()]
}

#[inline(never)]
pub fn kind_of(fence: Address) -> Kind {
    let fence = Excerpt::<6>::of(fence, 0);
    let kind = kind_of_operations(fence.read(Field::FenceOps));
    // No queue of work has context 0. i915 uses it for bindings and cache flushes.
    let has_no_context =
        || has_field(Field::FenceContext) && fence.read_at::<u64>(offset(Field::FenceContext)) == 0;
    if kind == Kind::Work && has_no_context() {
        return Kind::Auxiliary;
    }
    kind
}

/// The addresses of the kernel's own operations are not readable everywhere, but the names of
/// their functions are.
#[inline(always)]
fn kind_of_operations(operations: Address) -> Kind {
    if let Some(kind) = FENCE_KINDS.find(operations) {
        return *kind;
    }
    let kind = Kind::of_symbol(symbol_prefix(follow(operations, Field::FenceOpsDriverName)));
    FENCE_KINDS.insert(operations, kind);
    kind
}

#[inline(always)]
pub fn has_signalled(fence: Address) -> bool {
    read::<u64>(fence, Field::FenceFlags) >> (layout(Field::FenceSignalledBit) % 64) & 1 != 0
}

/// For one of the fences' three uses.
#[inline(always)]
pub fn new_id(serial: Serial) -> u64 {
    next_serial(serial) * 3 + serial as u64
}

/// The task that creates a fence is the one that submits the work.
#[raw_tracepoint]
fn fence_created(context: RawTracePointContext) -> u32 {
    let fence: Address = context.arg(0);
    if has_feature(feature::LAYOUT) && kind_of(fence) != Kind::Work {
        return 0;
    }
    let created_ns = now_ns();
    let pid = tasks::current_pid(Caller::Fence, created_ns);
    if pid != 0 {
        let mut new = Fence::latest_of(pid, fence, created_ns);
        new.number(Serial::NewFence);
        FENCES.insert(fence, new);
    }
    0
}

impl Fence {
    #[inline(always)]
    pub fn number(&mut self, serial: Serial) -> u64 {
        if self.id == 0 {
            self.id = new_id(serial);
        }
        self.id
    }

    /// Becomes the process's latest.
    #[inline(always)]
    pub fn latest_of(pid: u32, address: Address, created_ns: u64) -> Fence {
        *latest(pid) = address;
        Fence {
            created_ns,
            pid,
            ..Fence::default()
        }
    }
}

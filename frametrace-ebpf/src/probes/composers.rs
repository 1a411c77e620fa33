//! Compositors that draw on their main thread and leave the commit to another, refreshes later.
//!
//! The end of drawing shows as the main thread's making the framebuffer, as Mutter does, or trying
//! it in a test commit, as KWin does.

use aya_ebpf::macros::{kprobe, map};
use aya_ebpf::maps::{Array, LruHashMap};
use aya_ebpf::programs::ProbeContext;
use frametrace_ebpf::record::{Commit, Task};

use crate::kernel::{Address, argument, current_ids, now_ns, value};
use crate::tasks::{self, Caller};

#[repr(C)]
struct Composition {
    time_ns: u64,
    task: Task,
}

/// By framebuffer.
#[map]
static COMPOSITIONS: LruHashMap<Address, Composition> = LruHashMap::with_max_entries(1024, 0);
#[map]
static LAST_COMMITTER: Array<u32> = Array::with_max_entries(1, 0);

#[kprobe]
fn framebuffer_handled(context: ProbeContext) -> u32 {
    note_handling(argument(&context, 1));
    0
}

#[inline(always)]
fn note_handling(framebuffer: Address) {
    let (pid, tid) = current_ids();
    if pid != tid || framebuffer == 0 || LAST_COMMITTER.get(0) == Some(&tid) {
        return;
    }
    let time_ns = now_ns();
    let composition = Composition {
        time_ns,
        task: tasks::current(Caller::Kms, time_ns),
    };
    // Without it, the frame only counts as composed when it was committed.
    let _ = COMPOSITIONS.insert(framebuffer, &composition, 0);
}

#[inline(always)]
pub fn note_committer(tid: u32) {
    if let Some(last) = value(LAST_COMMITTER.get_ptr_mut(0)) {
        *last = tid;
    }
}

/// Names the composer of a framebuffer that `commit` newly shows, unless it has a later one.
#[inline(always)]
pub fn claim(framebuffer: Address, commit: &mut Commit) {
    if commit.task.pid == commit.task.tid {
        return;
    }
    let Some(composition) = value(COMPOSITIONS.get_ptr_mut(framebuffer)) else {
        return;
    };
    if composition.task.pid == commit.task.pid && composition.time_ns > commit.composed_ns {
        (commit.composed_ns, commit.composer) = (composition.time_ns, composition.task);
    }
    // It was there a moment ago.
    let _ = COMPOSITIONS.remove(framebuffer);
}

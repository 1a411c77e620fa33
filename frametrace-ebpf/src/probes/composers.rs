//! Compositors that draw on one thread and leave the commit to another, refreshes later.
//!
//! The end of drawing shows as a thread's making the framebuffer, as Mutter does, or trying it in a
//! test commit, as KWin does. KWin tries it again at each move of the cursor, so the first handling
//! since the framebuffer left its plane is the one that counts.
//!
//! Both commit only once the frame's GPU work is done, so its fences are listed here.

use aya_ebpf::macros::{kprobe, map};
use aya_ebpf::maps::{LruHashMap, PerCpuArray};
use aya_ebpf::programs::ProbeContext;
use frametrace_ebpf::apart;
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::record::{Commit, Task};
use frametrace_ebpf::sync::Rendering;

use crate::fence_search::WithFences;
use crate::kernel::{Address, argument, current_ids, follow, now_ns, value};
use crate::shared::Shared;
use crate::tasks::{self, Caller};

#[repr(C)]
#[derive(Clone, Copy)]
struct Handling {
    time_ns: u64,
    task: Task,
}

#[repr(C)]
struct Composition {
    first: Handling,
    /// By the same thread.
    last: Handling,
}

/// By framebuffer.
#[map]
static COMPOSITIONS: LruHashMap<Address, Composition> = LruHashMap::with_max_entries(1024, 0);
static LAST_COMMITTER: Shared<u32> = Shared::new();
#[map]
static RENDERING_SCRATCH: PerCpuArray<WithFences<Rendering>> = PerCpuArray::with_max_entries(1, 0);

#[kprobe]
fn framebuffer_handled(context: ProbeContext) -> u32 {
    note_handling(argument(&context, 1));
    0
}

#[inline(always)]
fn note_handling(framebuffer: Address) {
    let tid = current_ids().1;
    if framebuffer == 0 || *LAST_COMMITTER.get() == tid {
        return;
    }
    let time_ns = now_ns();
    let mut handling = Handling {
        time_ns,
        task: tasks::current(Caller::Kms, time_ns),
    };
    list_fences(framebuffer, &mut handling);
    if let Some(known) = value(COMPOSITIONS.get_ptr_mut(framebuffer))
        && known.first.task.pid == handling.task.pid
    {
        if known.first.task.tid == tid {
            known.last = handling;
        }
        return;
    }
    let composition = Composition {
        first: handling,
        last: handling,
    };
    // Without it, the frame only counts as composed when it was committed.
    let _ = COMPOSITIONS.insert(framebuffer, &composition, 0);
}

apart!(
    /// Those of the framebuffer or, where the driver keeps none there, the process's latest.
    fn list_fences(framebuffer: Address, handling: &mut Handling) {
        let Some(scratch) = value(RENDERING_SCRATCH.get_ptr_mut(0)) else {
            return;
        };
        let (fences, rendering) = (&mut scratch.fences, &mut scratch.record.body);
        let object = follow(framebuffer, Field::FramebufferObjects);
        fences.clear();
        fences.add_reservation(follow(object, Field::ObjectReservation));
        fences.run();
        (rendering.task, rendering.fences_inferred) = (handling.task, 0);
        if fences.count() == 0 {
            fences.add_latest(handling.task.pid, 0);
            fences.run();
            rendering.fences_inferred = 1;
        }
        if fences.count() != 0 {
            scratch.send(handling.time_ns, 0, false);
        }
    }
);

#[inline(always)]
pub fn note_committer(tid: u32) {
    *LAST_COMMITTER.get() = tid;
}

apart!(
    /// Names the composer of a framebuffer that `commit` shows in place of `replaced`, unless it has a
    /// later one. Either may be 0.
    pub fn claim(framebuffer: Address, replaced: Address, commit: &mut Commit) {
        if commit.task.pid == commit.task.tid {
            return;
        }
        let previous_ns =
            value(COMPOSITIONS.get_ptr_mut(replaced)).map_or(0, |it| it.first.time_ns);
        // It is not there if the committer drew it.
        let _ = COMPOSITIONS.remove(replaced);
        let Some(composition) = value(COMPOSITIONS.get_ptr_mut(framebuffer)) else {
            return;
        };
        // Frames are drawn in order, so an earlier handling was for a frame that was never committed.
        if composition.first.time_ns < previous_ns {
            composition.first = composition.last;
        }
        let Handling { time_ns, task } = &composition.first;
        if task.pid == commit.task.pid
            && task.tid != commit.task.tid
            && *time_ns > commit.composed_ns
        {
            (commit.composed_ns, commit.composer) = (*time_ns, *task);
        }
    }
);

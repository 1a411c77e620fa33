//! KMS commits, from their submission until the hardware has them.
//!
//! These are kprobes, which the kernel skips inside another kprobe. All of them run in a task,
//! where that cannot happen.

use aya_ebpf::macros::{kprobe, kretprobe, map, raw_tracepoint};
use aya_ebpf::maps::{Array, PerCpuArray};
use aya_ebpf::programs::{ProbeContext, RawTracePointContext, RetProbeContext};
use aya_log_ebpf::debug;
use frametrace_ebpf::apart;
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::record::{self, commit_flag};

use crate::displays::{self, Display, MAX_DISPLAYS, MAX_MODE_OBJECTS, Pending};
use crate::fence_search::WithFences;
use crate::kernel::{
    Address, Excerpt, argument, current_ids, follow, layout, now_ns, offset, read, read_at,
    read_flag, repeat, value,
};
use crate::ring;
use crate::tasks::{self, Caller};
use crate::{admission, composers, sockets, stacks};

const SUBMITTERS: u32 = 64;
const PLANE_TYPE_CURSOR: u32 = 2;
/// Of `struct drm_event_vblank`, which is part of the kernel's fixed interface.
const EVENT_FLIP_COMPLETE: u32 = 2;
const EVENT_CRTC_ID_OFFSET: u64 = 28;

/// A thread's latest request to commit.
#[repr(C)]
struct Submission {
    /// 0 once it has been swapped in, since the next commit may get the same address.
    state: Address,
    /// 0 if the request went unseen, as when the kernel's compiler has inlined it.
    time_ns: u64,
    tid: u32,
    blocking: u32,
    /// If not 0, its `Commit` records have been sent.
    sent: u32,
}

#[repr(C)]
struct CommitScratch {
    commit: WithFences<record::Commit>,
    now_ns: u64,
    state: Address,
    crtcs: Address,
    planes: Address,
    unvisited_planes: u32,
    has_cursor: u32,
    has_content: u32,
    blocking: u32,
}

/// By thread id. A thread that loses its place to another is timed from acceptance.
#[map]
static SUBMISSIONS: Array<Submission> = Array::with_max_entries(SUBMITTERS, 0);
#[map]
static COMMIT_SCRATCH: PerCpuArray<CommitScratch> = PerCpuArray::with_max_entries(1, 0);

#[inline(always)]
fn submit(state: Address, blocking: bool, time_ns: u64) {
    let tid = current_ids().1;
    if let Some(submission) = value(SUBMISSIONS.get_ptr_mut(tid % SUBMITTERS)) {
        *submission = Submission {
            state,
            time_ns,
            tid,
            blocking: blocking.into(),
            sent: 0,
        };
    }
}

#[kprobe]
fn submit_blocking(context: ProbeContext) -> u32 {
    submit(argument(&context, 0), true, now_ns());
    0
}

#[kprobe]
fn submit_nonblocking(context: ProbeContext) -> u32 {
    submit(argument(&context, 0), false, now_ns());
    0
}

/// A signal can end a blocking commit's wait for its fences or for the previous commit.
#[kretprobe]
fn blocking_returned(context: RetProbeContext) -> u32 {
    if context.ret::<i32>() != 0 {
        let tid = current_ids().1;
        displays::for_each_pending(move |display, pending| {
            if pending.tid == tid && pending.flags & commit_flag::BLOCKING != 0 {
                pending.abort(display, now_ns());
            }
        });
    }
    0
}

/// On `swap_state(state, stall)`, and on `wait_for_fences(device, state, pre_swap)`: a blocking
/// commit waits for its fences, and forgets them, before the swap. One program serves both, since
/// verifying it is slow.
#[kprobe]
fn accepted(context: ProbeContext) -> u32 {
    let second = argument(&context, 1);
    // Kernel addresses have the top bit set, and `stall` does not.
    let is_wait = second.cast_signed() < 0;
    if !is_wait || argument(&context, 2) as u8 != 0 {
        let state = if is_wait {
            second
        } else {
            argument(&context, 0)
        };
        accept(&context, state, is_wait);
    }
    0
}

#[inline(always)]
fn accept(context: &ProbeContext, state: Address, is_wait: bool) -> Option<()> {
    let tid = current_ids().1;
    let submission = value(SUBMISSIONS.get_ptr_mut(tid % SUBMITTERS))?;
    // A commit waits once at most, so one that was sent before a wait has failed since.
    let is_stale = is_wait && submission.sent != 0;
    if submission.state != state || submission.tid != tid || is_stale {
        debug!(
            context,
            "thread {} commits without having been seen to submit", tid
        );
        // Taken for blocking, it displaces no commit that is in flight.
        submit(state, true, 0);
    }
    if !is_wait {
        submission.state = 0;
    }
    if core::mem::replace(&mut submission.sent, 1) != 0 {
        return None;
    }
    let scratch = value(COMMIT_SCRATCH.get_ptr_mut(0))?;
    scratch.begin(submission.time_ns);
    scratch.blocking = submission.blocking;
    (scratch.state, scratch.has_content) = (state, 0);
    let head = Excerpt::<5>::of(state, 0);
    scratch.crtcs = head.read(Field::StateCrtcs);
    scratch.planes = head.read(Field::StatePlanes);
    let crtc_count: u32 = read(head.read(Field::StateDevice), Field::DeviceCrtcCount);
    let visitor = &mut *scratch;
    repeat(crtc_count.min(MAX_MODE_OBJECTS), move |index| {
        visitor.visit_crtc(visitor.crtcs + u64::from(index) * layout(Field::CrtcEntrySize));
        true
    });
    if scratch.has_content != 0 {
        stacks::note_commit(&mut scratch.commit.record.body.task, scratch.now_ns);
    }
    Some(())
}

impl CommitScratch {
    #[inline(always)]
    fn forget_planes(&mut self) {
        self.commit.fences.clear();
        let commit = &mut self.commit.record.body;
        (commit.scanout_pid, commit.composed_ns) = (0, 0);
    }

    #[inline(always)]
    fn visit_planes(&mut self, old: Address) {
        self.forget_planes();
        (self.has_cursor, self.has_content) = (0, 0);
        self.unvisited_planes |= read::<u32>(old, Field::CrtcStatePlaneMask);
        repeat(MAX_MODE_OBJECTS, move |index| {
            if self.unvisited_planes & 1 != 0 {
                self.visit_plane(self.planes + u64::from(index) * layout(Field::PlaneEntrySize));
            }
            self.unvisited_planes >>= 1;
            self.unvisited_planes != 0
        });
    }
}

apart!(
    /// The parts of one commit's visit.
    impl CommitScratch {
        fn begin(&mut self, submit_ns: u64) {
            self.now_ns = now_ns();
            // Read this late, the clocks also show what held the thread up inside its call.
            let task = tasks::current(Caller::Kms, self.now_ns);
            composers::note_committer(task.tid);
            (
                self.commit.record.body.task,
                self.commit.record.body.submit_ns,
            ) = (task, submit_ns);
            if let Some(process) = tasks::process(task.pid)
                && process.commits_to_kms == 0
            {
                process.commits_to_kms = 1;
                admission::reconsider_all();
            }
        }

        fn visit_crtc(&mut self, entry: Address) {
            let entry = Excerpt::<4>::of(entry, 0);
            let (new, old) = (
                entry.read(Field::CrtcEntryNew),
                entry.read(Field::CrtcEntryOld),
            );
            if new == 0 {
                return;
            }
            let Some(display) = displays::of_crtc(entry.read(Field::CrtcEntryCrtc)) else {
                return ring::count_loss();
            };
            let state = Excerpt::<6>::of(new, 0);
            let mut is_switched = state.read_flag(Field::CrtcStateActiveChanged);
            let mut flags = 0;
            if is_switched {
                // The kernel's helper enters self-refresh by a commit that shows nothing new.
                if displays::is_self_refreshing(new) {
                    return;
                }
                is_switched = !displays::is_self_refreshing(old);
                flags = u32::from(!is_switched) * commit_flag::ENDS_SELF_REFRESH;
            }
            let is_modeset = is_switched
                | state.read_flag(Field::CrtcStateModeChanged)
                | state.read_flag(Field::CrtcStateConnectorsChanged)
                | (!display.has_timing_of(&state) & (display.described != 0));
            self.unvisited_planes = state.read(Field::CrtcStatePlaneMask);
            self.commit.record.body.flags = flags | (u32::from(is_modeset) * commit_flag::MODESET);
            let variable_refresh = u32::from(read_flag(new, Field::CrtcStateVariableRefresh));
            if is_modeset || display.described == 0 || display.variable_refresh != variable_refresh
            {
                display.describe(new, self.now_ns);
            }
            // Legacy cursor updates have no event, and nothing says when they are shown.
            let event = follow(new, Field::CrtcStateEvent);
            if event == 0 {
                return;
            }
            self.visit_planes(old);
            self.commit.fences.run();
            let flags = &mut self.commit.record.body.flags;
            *flags |= self.blocking * commit_flag::BLOCKING;
            *flags |= u32::from(read_flag(new, Field::CrtcStateTearing)) * commit_flag::TEARING;
            if self.has_cursor > self.has_content && *flags & commit_flag::MODESET == 0 {
                *flags |= commit_flag::CURSOR_ONLY;
            }
            self.send(display, event, follow(event, Field::EventFile));
        }

        fn visit_plane(&mut self, entry: Address) {
            let entry = Excerpt::<4>::of(entry, 0);
            let [new, old, plane] = [
                entry.read(Field::PlaneEntryNew),
                entry.read(Field::PlaneEntryOld),
                entry.read(Field::PlaneEntryPlane),
            ];
            if new == 0 {
                return;
            }
            self.commit.fences.add(follow(new, Field::PlaneStateFence));
            if read::<u32>(plane, Field::PlaneType) == PLANE_TYPE_CURSOR {
                self.has_cursor = 1;
                return;
            }
            let framebuffer = follow(new, Field::PlaneStateFramebuffer);
            let replaced = follow(old, Field::PlaneStateFramebuffer);
            if framebuffer == replaced {
                // Both coordinates at once.
                let position = |state| read::<u64>(state, Field::PlaneStatePosition);
                self.has_content |= u32::from(position(old) != position(new));
                return;
            }
            self.has_content = 1;
            composers::claim(framebuffer, replaced, &mut self.commit.record.body);
            if framebuffer != 0 {
                let object = follow(framebuffer, Field::FramebufferObjects);
                let owner = sockets::owner_of_dma_buf(follow(object, Field::ObjectReservation));
                if owner != 0 && owner != self.commit.record.body.task.pid {
                    self.commit.record.body.scanout_pid = owner;
                }
            }
        }

        fn send(&mut self, display: &mut Display, event: Address, file: Address) {
            let commit = &mut self.commit.record.body;
            display.latest_commit += u64::from(MAX_DISPLAYS);
            commit.commit = display.latest_commit;
            let place = (commit.commit / u64::from(MAX_DISPLAYS)) as usize % 2;
            for (index, pending) in display.pending.iter_mut().enumerate() {
                // KMS refuses a nonblocking commit while another is in flight, so that one has failed.
                let has_failed = self.blocking == 0 || index == place || pending.event == event;
                if pending.event != 0 && has_failed {
                    pending.abort(display.id, self.now_ns);
                }
            }
            display.pending[place] = Pending {
                event,
                file,
                state: self.state,
                commit: commit.commit,
                slow_from_ns: self.now_ns + display.period_ns,
                fences_ready_ns: 0,
                programmed_ns: 0,
                worker_tid: 0,
                tid: commit.task.tid,
                flags: commit.flags,
            };
            let is_from_process = commit.task.pid != 0;
            self.commit.send(self.now_ns, display.id, is_from_process);
        }
    }
);

#[kprobe]
fn fences_ready(context: ProbeContext) -> u32 {
    let state = argument(&context, 0);
    displays::for_each_pending(move |_, pending| {
        if pending.state == state {
            (pending.fences_ready_ns, pending.worker_tid) = (now_ns(), current_ids().1.into());
        }
    });
    0
}

#[kprobe]
fn programmed(context: ProbeContext) -> u32 {
    let state = argument(&context, 0);
    displays::for_each_pending(move |_, pending| {
        if pending.state == state && pending.programmed_ns == 0 {
            pending.programmed_ns = now_ns();
        }
    });
    0
}

/// i915 and xe call the helper above only after the flip. An `intel_crtc` starts with its CRTC.
#[raw_tracepoint]
fn intel_programmed(context: RawTracePointContext) -> u32 {
    let crtc: Address = context.arg(0);
    if let Some(display) = displays::find(|display| display.crtc == crtc) {
        for pending in &mut display.pending {
            if pending.fences_ready_ns != 0 && pending.programmed_ns == 0 {
                pending.programmed_ns = now_ns();
            }
        }
    }
    0
}

/// From Linux 6.13 they hand most flips to the display state buffer instead. Colour tables go the
/// same way first, so the last call counts.
#[kprobe]
fn intel_buffer_started(_: ProbeContext) -> u32 {
    let tid = u64::from(current_ids().1);
    displays::for_each_pending(move |_, pending| {
        if pending.worker_tid == tid {
            pending.programmed_ns = now_ns();
        }
    });
    0
}

/// A driver without atomic modesetting flips by itself, once the ioctl has reserved the event.
#[kprobe]
fn legacy_flip(context: ProbeContext) -> u32 {
    accept_legacy_flip(&context);
    0
}

#[inline(always)]
fn accept_legacy_flip(context: &ProbeContext) -> Option<()> {
    let (device, payload) = (argument(context, 0), argument(context, 3));
    let functions = follow(device, Field::DeviceModeFunctions);
    let is_atomic = follow(functions, Field::ModeFunctionsAtomicCommit) != 0;
    if is_atomic || read_at::<u32>(payload) != EVENT_FLIP_COMPLETE {
        return None;
    }
    let crtc = displays::crtc_with(
        device,
        offset(Field::CrtcId),
        read_at(payload + EVENT_CRTC_ID_OFFSET),
    );
    let display = displays::of_crtc(Some(crtc).filter(|crtc| *crtc != 0)?)?;
    let scratch = value(COMMIT_SCRATCH.get_ptr_mut(0))?;
    scratch.begin(now_ns());
    // Nothing tells when such a driver changes its mode.
    display.describe(0, scratch.now_ns);
    scratch.forget_planes();
    scratch.commit.record.body.flags = 0;
    // The driver may yet refuse this flip because the last is in flight, so that one stays.
    (scratch.state, scratch.blocking) = (0, 1);
    scratch.send(display, argument(context, 2), argument(context, 1));
    stacks::note_commit(&mut scratch.commit.record.body.task, scratch.now_ns);
    Some(())
}

/// The ioctl that reserved an event has failed.
#[kprobe]
fn event_cancelled(context: ProbeContext) -> u32 {
    let event = argument(&context, 1);
    displays::for_each_pending(move |display, pending| {
        if pending.event == event {
            pending.abort(display, now_ns());
        }
    });
    0
}

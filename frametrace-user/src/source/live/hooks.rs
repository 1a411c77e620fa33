//! Where each program is attached.
//!
//! In every group, the hook that ends something comes before the one that starts it.

use frametrace_ebpf::control::check;
use frametrace_ebpf::layout::Need;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mechanism {
    Tracepoint,
    Kprobe,
    /// fentry where the kernel has it, else a kprobe: the program of the same name plus `_kprobe`.
    Entry,
    /// It runs when it is read.
    Iterator,
}

/// When a hook is detached. One that only returns early still pays for its dispatch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Respite {
    /// It fires whether or not anything is drawn.
    Stillness,
    /// It fires three times for each GPU job, and tells nothing that the job's own hook does not.
    JobFlood,
    /// It fires for each GPU job too. So it rests as in a stillness and, in the agent, in a flood whose frames are punctual.
    PunctualFlood,
}

#[derive(Debug)]
pub struct Hook {
    pub program: &'static str,
    pub mechanism: Mechanism,
    /// The first that exists is used.
    pub targets: &'static [&'static str],
    /// The kernel can skip it while it is already running on that CPU, and so lose an event.
    pub can_be_skipped: bool,
    pub rests: Option<Respite>,
    /// Its number in [`check`], if it can be made to fire with no effect on any screen.
    pub check: Option<usize>,
}

/// Hooks that are of use only together.
#[derive(Debug)]
pub struct Group {
    /// What they show, to follow "cannot see".
    pub shows: &'static str,
    pub need: Option<Need>,
    pub hooks: &'static [Hook],
}

const fn hook(
    mechanism: Mechanism,
    program: &'static str,
    targets: &'static [&'static str],
) -> Hook {
    Hook {
        program,
        mechanism,
        targets,
        can_be_skipped: false,
        rests: None,
        check: None,
    }
}

const fn skippable(hook: Hook) -> Hook {
    Hook {
        can_be_skipped: true,
        ..hook
    }
}

const fn checked(which: usize, hook: Hook) -> Hook {
    Hook {
        check: Some(which),
        ..hook
    }
}

const fn resting(
    respite: Respite,
    program: &'static str,
    targets: &'static [&'static str],
) -> Hook {
    Hook {
        rests: Some(respite),
        ..hook(Tracepoint, program, targets)
    }
}

use Mechanism::{Entry, Kprobe, Tracepoint};
use Respite::{JobFlood, PunctualFlood, Stillness};

pub const PROCESSES: Group = Group {
    shows: "processes end",
    need: None,
    hooks: &[hook(Tracepoint, "task_exit", &["sched_process_exit"])],
};

pub const SUSPEND: Group = Group {
    shows: "the steps of a suspend",
    need: None,
    hooks: &[hook(Tracepoint, "suspend_step", &["suspend_resume"])],
};

pub const FENCES: Group = Group {
    shows: "fences",
    need: None,
    hooks: &[
        resting(JobFlood, "fence_destroyed", &["dma_fence_destroy"]),
        skippable(hook(Tracepoint, "fence_signalled", &["dma_fence_signaled"])),
        skippable(resting(JobFlood, "fence_created", &["dma_fence_init"])),
    ],
};

pub const PLAIN_VBLANKS: Group = Group {
    shows: "vblanks",
    need: None,
    hooks: &[
        hook(Tracepoint, "plain_vblank", &["drm_vblank_event"]),
        hook(
            Tracepoint,
            "plain_delivery",
            &["drm_vblank_event_delivered"],
        ),
    ],
};

pub const COMMITS: Group = Group {
    shows: "commits, so no devices, deadlines or causes",
    need: Some(Need::Commits),
    hooks: &[
        hook(Tracepoint, "vblank", &["drm_vblank_event"]),
        hook(Tracepoint, "delivery", &["drm_vblank_event_delivered"]),
        hook(Kprobe, "untimed_delivery", &["drm_send_event_locked"]),
        hook(Kprobe, "event_cancelled", &["drm_event_cancel_free"]),
        hook(Kprobe, "programmed", &["drm_atomic_helper_commit_hw_done"]),
        hook(
            Kprobe,
            "fences_ready",
            &["drm_atomic_helper_wait_for_dependencies"],
        ),
        hook(Kprobe, "blocking_returned", &["drm_atomic_commit"]),
        hook(Kprobe, "submit_blocking", &["drm_atomic_commit"]),
        hook(
            Kprobe,
            "submit_nonblocking",
            &["drm_atomic_nonblocking_commit"],
        ),
        hook(Kprobe, "accepted", &["drm_atomic_helper_swap_state"]),
        hook(Kprobe, "accepted", &["drm_atomic_helper_wait_for_fences"]),
    ],
};

pub const COMPOSERS: Group = Group {
    shows: "when Mutter or KWin has drawn a frame",
    need: Some(Need::Commits),
    hooks: &[
        hook(Kprobe, "framebuffer_handled", &["drm_framebuffer_init"]),
        hook(
            Kprobe,
            "framebuffer_handled",
            &["drm_atomic_set_fb_for_plane"],
        ),
    ],
};

pub const INTEL_DRIVERS: &[&str] = &["i915", "xe"];
pub const INTEL: Group = Group {
    shows: "when an Intel display is programmed",
    need: Some(Need::Commits),
    hooks: &[hook(
        Tracepoint,
        "intel_programmed",
        &["intel_pipe_update_end"],
    )],
};

/// Absent from some builds, and ambiguous while both drivers are loaded.
pub const INTEL_STATE_BUFFER: Group = Group {
    shows: "when an Intel display is programmed through its state buffer",
    need: Some(Need::Commits),
    hooks: &[hook(Kprobe, "intel_buffer_started", &["intel_dsb_commit"])],
};

/// Those that can run without atomic modesetting.
pub const LEGACY_DRIVERS: &[&str] = &["radeon", "amdgpu", "nouveau", "gma500_gfx", "armada"];
pub const LEGACY_FLIPS: Group = Group {
    shows: "the flips of drivers without atomic modesetting",
    need: Some(Need::Commits),
    hooks: &[hook(Kprobe, "legacy_flip", &["drm_event_reserve_init"])],
};

pub const SCHEDULER_MODULE: &str = "gpu_sched";
pub const SCHEDULER: Group = Group {
    shows: "GPU jobs",
    need: Some(Need::Scheduler),
    hooks: &[skippable(hook(
        Tracepoint,
        "job_queued",
        &["drm_sched_job_queue", "drm_sched_job"],
    ))],
};

pub const TIMEOUTS: Group = Group {
    shows: "GPU jobs that time out",
    need: Some(Need::Scheduler),
    hooks: &[hook(Kprobe, "job_timed_out", &["drm_sched_job_timedout"])],
};

pub const EVICTIONS: Group = Group {
    shows: "buffers leave a GPU's memory",
    need: Some(Need::Commits),
    hooks: &[hook(Kprobe, "buffer_moved", &["ttm_bo_move_accel_cleanup"])],
};

pub const CLIENTS: Group = Group {
    shows: "the frames of Wayland and X11 apps",
    need: Some(Need::Clients),
    hooks: &[
        checked(
            check::SOCKET_FREED,
            skippable(hook(Entry, "socket_freed", &["unix_sock_destructor"])),
        ),
        checked(
            check::SOCKET_READ,
            skippable(hook(Entry, "socket_read", &["unix_stream_read_actor"])),
        ),
        checked(
            check::SOCKET_WRITE,
            hook(Kprobe, "socket_write", &["skb_copy_datagram_from_iter"]),
        ),
    ],
};

pub const TIMELINES: Group = Group {
    shows: "explicit sync's fences that are submitted after their commit",
    need: Some(Need::Clients),
    hooks: &[hook(Kprobe, "point_added", &["drm_syncobj_add_point"])],
};

pub const OLDER_TIMELINES: Group = Group {
    shows: "explicit sync's timelines that are older than the trace",
    need: Some(Need::Clients),
    hooks: &[hook(
        Kprobe,
        "point_awaited",
        &["drm_syncobj_eventfd_ioctl"],
    )],
};

pub const THREADS: Group = Group {
    shows: "what threads wait for, so no root causes or functions, and more pauses",
    need: Some(Need::Core),
    hooks: &[
        hook(Tracepoint, "thread_renamed", &["task_rename"]),
        resting(Stillness, "thread_waking", &["sched_waking"]),
        resting(Stillness, "thread_switched", &["sched_switch"]),
    ],
};

pub const MIGRATIONS: Group = Group {
    shows: "threads move between CPUs, so a hog is sought only where the wait ended",
    need: Some(Need::Core),
    hooks: &[resting(Stillness, "thread_moved", &["sched_migrate_task"])],
};

pub const TICKS: Group = Group {
    shows: "ticks, so no stacks, and time in soft interrupts counts as a thread's own",
    need: Some(Need::Core),
    hooks: &[checked(
        check::TICK,
        hook(Entry, "tick", &["update_process_times"]),
    )],
};

pub const DISPLAY_LOCKS: Group = Group {
    shows: "who holds the display's lock",
    need: Some(Need::Commits),
    hooks: &[
        resting(Stillness, "lock_taken", &["contention_end"]),
        resting(Stillness, "lock_contended", &["contention_begin"]),
    ],
};

pub const INTERRUPTS: Group = Group {
    shows: "interrupt handlers, so their time counts as a thread's own",
    need: Some(Need::Core),
    hooks: &[
        resting(PunctualFlood, "interrupt_handled", &["irq_handler_exit"]),
        resting(PunctualFlood, "interrupt_entered", &["irq_handler_entry"]),
    ],
};

pub const STACKS: Group = Group {
    shows: "stacks, so no functions",
    need: Some(Need::Core),
    hooks: &[hook(
        Mechanism::Iterator,
        "list_mappings",
        &["bpf_iter_task_vma"],
    )],
};

pub const INPUT: Group = Group {
    shows: "input devices",
    need: Some(Need::Input),
    hooks: &[skippable(hook(Entry, "input_event", &["input_event"]))],
};

/// The functions that are hooked with fentry where the kernel has it, or stand for an iterator.
pub fn entry_targets() -> Vec<&'static str> {
    let hooks = [CLIENTS, INPUT, TICKS, STACKS]
        .into_iter()
        .flat_map(|group| group.hooks);
    let entries = hooks.filter(|hook| matches!(hook.mechanism, Entry | Mechanism::Iterator));
    entries.map(|hook| hook.targets[0]).collect()
}

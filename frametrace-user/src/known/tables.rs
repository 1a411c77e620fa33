//! The names. Recordings hold only names, so a row that is added here applies to old files too.

use super::Sign;
use crate::model::RootKind::{
    self, Clock, Cpu, Disk, Driver, Firmware, Gpu, Kernel, Lock, Memory, Network, Timer,
};
use crate::model::Topic::{
    self, Compaction, ConnectorProbe, Eviction, Gc, IdleInjection, MajorFault, Reclaim, Reset,
    Shader, SplitLock, SwapIn,
};

type Names = &'static [&'static str];

const fn sign(kind: RootKind, topic: Option<Topic>) -> Sign {
    Sign {
        kind,
        topic,
        is_of_sleep: false,
    }
}

const fn asleep(kind: RootKind) -> Sign {
    Sign {
        kind,
        topic: None,
        is_of_sleep: true,
    }
}

/// The purpose comes before its means: swapping in may reclaim, and both may wait for a disk.
pub const KERNEL_FUNCTIONS: &[(Sign, Names)] = &[
    (
        sign(Driver, Some(ConnectorProbe)),
        &[
            "drm_helper_probe_single_connector_modes",
            "drm_mode_getconnector",
        ],
    ),
    (
        sign(Firmware, None),
        &[
            "acpi_evaluate_object",
            "acpi_ns_evaluate",
            "acpi_ec_transaction*",
            "efi_call_*",
            "__efi_call",
            "virt_efi_*",
            "i8k_smm*",
            "dell_smm_*",
            "dcdbas_smi_request",
            "arm_smccc_*",
            "__arm_smccc_*",
        ],
    ),
    (
        sign(Kernel, Some(SplitLock)),
        &[
            "split_lock_warn",
            "handle_user_split_lock",
            "handle_bus_lock",
        ],
    ),
    (
        sign(Gpu, Some(Reset)),
        &[
            "amdgpu_device_gpu_recover",
            "intel_gt_reset",
            "drm_sched_job_timedout",
        ],
    ),
    (
        sign(Gpu, Some(Eviction)),
        &["ttm_bo_evict*", "ttm_mem_evict_first", "i915_gem_evict_*"],
    ),
    (
        sign(Memory, Some(SwapIn)),
        &["do_swap_page", "swapin_readahead", "shmem_swapin*"],
    ),
    (sign(Memory, Some(MajorFault)), &["filemap_fault"]),
    (
        sign(Memory, Some(Compaction)),
        &["try_to_compact_pages", "compact_zone"],
    ),
    (
        sign(Memory, Some(Reclaim)),
        &[
            "try_to_free_pages",
            "try_to_free_mem_cgroup_pages",
            "shrink_node",
            "*mem_cgroup_handle_over_high",
        ],
    ),
    (sign(Clock, Some(IdleInjection)), &["play_idle_precise"]),
    (
        asleep(Disk),
        &[
            "jbd2_log_wait_commit",
            "wait_transaction_*",
            "balance_dirty_pages*",
            "folio_wait_writeback",
            "xlog_wait*",
            "btrfs_commit_transaction",
            "wb_wait_for_completion",
        ],
    ),
    (
        asleep(Network),
        &[
            "net_rx_action",
            "inet_recvmsg",
            "inet6_recvmsg",
            "sk_stream_wait_*",
            "*inet_stream_connect",
            "rpc_wait_bit_killable",
        ],
    ),
    (asleep(Timer), &["timerfd_read*", "hrtimer_nanosleep"]),
    // Another program ends these, and the kernel's code has no part in when.
    (
        asleep(Lock),
        &[
            "*pipe_read",
            "*pipe_write",
            "unix_stream_*",
            "unix_dgram_*",
            "eventfd_read",
            "do_wait",
            "wait_for_vfork_done",
            "kernel_clone",
            "futex_wait*",
            "*_lock_inode_wait",
            "fcntl_setlk",
            "do_semtimedop",
            "n_tty_*",
        ],
    ),
];

pub const KERNEL_PLUMBING: Names = &[
    "*schedule*",
    "*msleep*",
    "usleep_range*",
    "*wait_for_completion*",
    "wait_for_common",
    "__wait_for_common",
    "*mutex_lock*",
    "rwsem_down*",
    "down",
    "down_*",
    "__down*",
    "wait_woken",
    "*wait_on_bit*",
    "bit_wait*",
    "folio_wait_bit*",
    "delay_*",
    "__delay",
    "*udelay",
    "_raw_*",
    "*memcpy*",
    "*memset*",
    "*memmove*",
    "rep_*",
    "entry_SYSCALL*",
    "do_syscall_*",
    "x64_sys_call",
    "__x64_sys_*",
    "__arm64_sys_*",
    "__do_sys_*",
    "invoke_syscall*",
    "el0*",
    "do_el0*",
    "asm_*",
    "ret_from_fork*",
    "kthread",
    "worker_thread",
    "process_one_work",
    "process_scheduled_works",
];

/// From an interrupt of user code, through the scheduler, back to that code.
pub const RESUMPTION: Names = &[
    "asm_sysvec_*",
    "asm_common_interrupt",
    "el0t_64_irq*",
    "__el0_irq_handler_common",
    "el0_interrupt",
    "irqentry_exit",
    "*exit_to_user_mode*",
    "do_notify_resume",
    "schedule",
    "__schedule",
    "finish_task_switch",
];

pub const THREADS: &[(Sign, Names)] = &[
    (
        sign(Clock, Some(IdleInjection)),
        &["idle_inject/#", "kidle_inj/#", "acpi_pad/#"],
    ),
    (sign(Memory, Some(Reclaim)), &["kswapd#"]),
    (sign(Memory, Some(Compaction)), &["kcompactd#"]),
    (
        asleep(Disk),
        &["jbd2/*", "btrfs-transacti*", "xfsaild/*", "f2fs_ckpt-*"],
    ),
    (
        sign(Cpu, Some(Shader)),
        &[
            "*:sh#",
            "*:shlo#",
            "*:sh_opt#",
            "*:zcq#",
            "*:zcfq#",
            "dxvk-shader*",
            "dxvk-pcompiler",
        ],
    ),
    (
        sign(Cpu, Some(Gc)),
        &["GC Thread##", "SGen worker", ".NET Server GC", ".NET BGC"],
    ),
];

pub const BUSES: Names = &["dbus-daemon", "dbus-broker", "xdg-dbus-proxy"];

/// Each with its modules, and its functions.
pub const WORK: &[(Topic, Names, Names)] = &[
    (
        Shader,
        &[
            "libLLVM*",
            "libnvidia-gpucomp*",
            "libnvidia-glvkspirv*",
            "libshaderc*",
            "libglslang*",
            "libvkd3d-shader*",
            "d3dcompiler_*",
        ],
        &[
            "glCompileShader",
            "glLinkProgram",
            "_mesa_glsl_compile_shader",
            "link_program",
            "spirv_to_nir",
            "nir_*",
            "aco::*",
            "brw_compile_*",
            "vkCreateGraphicsPipelines",
            "vkCreateComputePipelines",
        ],
    ),
    (
        Gc,
        &[],
        &[
            "JS_GC",
            "JS_MaybeGC",
            "JS::NonIncrementalGC",
            "JS::IncrementalGCSlice",
            "js::gc::GCRuntime::collect",
            "js::Nursery::collect",
            "v8::internal::Heap::CollectGarbage",
            "JSC::Heap::collect*",
            "QV4::MemoryManager::runGC",
            "PyGC_Collect",
            "_PyGC_Collect*",
            "gc_collect_main",
            "lua_gc",
            "luaC_step",
            "luaC_fullgc",
            "lj_gc_*",
            "GC_collect_or_expand",
            "GC_try_to_collect*",
            "GC_gcollect",
            "sgen_perform_collection",
            "mono_gc_collect",
            "*::gc_heap::garbage_collect",
        ],
    ),
];

/// Overlays and layers, which no program links with.
pub const LAYERS: Names = &[
    "gameoverlayrenderer.so",
    "steamoverlayvulkanlayer.so",
    "libMangoHud*",
    "libVkLayer_*",
    "libvkbasalt*",
    "libobs_glcapture*",
    "librenderdoc*",
    "libstrangle*",
];

/// Where a call belongs, and the calls that preloaded libraries like to take over.
pub const INTERCEPTED: &[(Names, Names)] = &[
    (
        &["libc.so*", "libc-*", "libpthread*", "ld-musl*"],
        &[
            "ioctl", "open", "open64", "openat", "close", "read", "write", "poll", "sendmsg",
            "recvmsg", "connect", "mmap", "dlopen", "dlsym",
        ],
    ),
    (
        &["libGL*", "libEGL*", "libnvidia-*", "libgallium*"],
        &["glXSwapBuffers", "eglSwapBuffers*"],
    ),
    (
        &["libvulkan*", "winevulkan*"],
        &[
            "vkQueuePresentKHR",
            "vkQueueSubmit",
            "vkAcquireNextImageKHR",
        ],
    ),
    (&["libX11*"], &["XNextEvent", "XPending", "XCheckIfEvent"]),
    (
        &["libwayland-client*"],
        &["wl_display_flush", "wl_display_dispatch*"],
    ),
];

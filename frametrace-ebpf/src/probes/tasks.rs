//! Who a thread is, and what it has been doing.

use core::ffi::c_void;

use aya_ebpf::helpers::{bpf_get_current_comm, bpf_get_current_uid_gid};
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::RawTracePointContext;
use frametrace_ebpf::apart;
use frametrace_ebpf::control::feature;
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::record::{self, Task};
use zerocopy::FromZeros;

use crate::kernel::{
    Address, PF_KTHREAD, Typed, current_ids, current_task, follow, has_feature, has_field, now_ns,
    offset, read, read_text, value,
};
use crate::ring::{self, Framed};
use crate::table::Table;
use crate::{posters, watched};

const PF_EXITING: u32 = 4;
/// A process in use is described again this often, since its name and cgroup can change.
const DESCRIBE_INTERVAL_NS: u64 = 2_000_000_000;

#[repr(C)]
struct KnownThread {
    task: Address,
    described_ns: u64,
    /// 0 for a kernel thread.
    pid: u64,
}

#[repr(C)]
pub struct Process {
    pub commits_to_kms: u32,
    pub connections: u32,
    pub serves_clients: u64,
}

impl Process {
    #[inline(always)]
    pub fn is_compositor(&self) -> bool {
        self.commits_to_kms != 0 || self.serves_clients != 0
    }
}

static THREADS: Table<KnownThread, 1024> = Table::new();
static PROCESSES: Table<Process, 1024> = Table::new();
/// One for each [`Caller`].
#[map]
static DESCRIPTIONS: PerCpuArray<Framed<record::Process>> = PerCpuArray::with_max_entries(5, 0);

/// Programs that can interrupt each other on one CPU, and so must not share scratch space.
#[derive(Clone, Copy)]
pub enum Caller {
    Kms,
    Fence,
    Job,
    SocketWrite,
    SocketRead,
}

/// What is kept about a process that userspace has been told of.
#[inline(always)]
pub fn process(pid: u32) -> Option<&'static mut Process> {
    PROCESSES.find(pid.into())
}

/// The current process, which userspace knows from here on; 0 for a kernel thread.
#[inline(always)]
pub fn current_pid(caller: Caller, now_ns: u64) -> u32 {
    current_pid_for(caller as u32, now_ns)
}

/// The same with no call, for a hook that fires by the thousand.
#[inline(always)]
pub fn current_pid_quickly(caller: Caller, now_ns: u64) -> u32 {
    pid_of_current(caller as u32, current_ids().1, now_ns)
}

apart!(
    fn current_pid_for(caller: u32, now_ns: u64) -> u32 {
        pid_of_current(caller, current_ids().1, now_ns)
    }
);

/// The current thread with its scheduler clocks.
#[inline(always)]
pub fn current(caller: Caller, now_ns: u64) -> Task {
    let mut task = Task::new_zeroed();
    read_current(&mut task, caller as u32, now_ns);
    task
}

#[inline(always)]
fn pid_of_current(caller: u32, tid: u32, now_ns: u64) -> u32 {
    match THREADS.find_quickly(tid.into()).map(|it| it.value) {
        Some(it) if now_ns.wrapping_sub(it.described_ns) < DESCRIBE_INTERVAL_NS => it.pid as u32,
        _ => introduce_current(caller, now_ns),
    }
}

apart!(
    fn introduce_current(caller: u32, now_ns: u64) -> u32 {
        let ((pid, tid), task) = (current_ids(), current_task());
        let has_layout = has_feature(feature::LAYOUT);
        let flags: u32 = if has_layout {
            read(task, Field::TaskFlags)
        } else {
            0
        };
        // What is done in tidying up after a process, such as restoring the console, is the kernel's.
        if flags & PF_EXITING != 0 {
            return 0;
        }
        let is_kernel = pid == 0 || flags & PF_KTHREAD != 0;
        let pid = if is_kernel { 0 } else { pid };
        if is_kernel || describe(caller, now_ns, pid, task) {
            let thread = KnownThread {
                task,
                described_ns: now_ns,
                pid: pid.into(),
            };
            THREADS.insert(tid.into(), thread);
        }
        pid
    }

    fn read_current(into: &mut Task, caller: u32, now_ns: u64) {
        let tid = current_ids().1;
        let pid = pid_of_current(caller, tid, now_ns);
        if !has_feature(feature::JOURNAL) {
            return *into = with_clocks(current_task(), pid, tid);
        }
        let task = Typed::current_task();
        let runqueue_ns =
            has_field(Field::TaskRunqueue).then(|| task.load(offset(Field::TaskRunqueue)));
        *into = Task {
            pid,
            tid,
            cpu_ns: task.load(offset(Field::TaskCpu)),
            runqueue_ns: runqueue_ns.unwrap_or(record::NO_RUNQUEUE_CLOCK),
        };
        watched::follow_for_good(task.address());
    }
);

#[inline(always)]
fn with_clocks(task: Address, pid: u32, tid: u32) -> Task {
    let has_runqueue = has_field(Field::TaskRunqueue);
    let runqueue_ns = if has_runqueue {
        read(task, Field::TaskRunqueue)
    } else {
        record::NO_RUNQUEUE_CLOCK
    };
    Task {
        pid,
        tid,
        cpu_ns: read(task, Field::TaskCpu),
        runqueue_ns,
    }
}

apart!(
    /// Tells userspace about the process of `task`, for a [`Caller`]. Without a layout, `task` must be the current one.
    pub fn describe(caller: u32, now_ns: u64, pid: u32, task: Address) -> bool {
        let Some(record) = value(DESCRIPTIONS.get_ptr_mut(caller)) else {
            return false;
        };
        let description = &mut record.body;
        if has_feature(feature::LAYOUT) {
            let leader = follow(task, Field::TaskLeader);
            let credentials = follow(task, Field::TaskCredentials);
            description.start_ns = read(leader, Field::TaskStart);
            description.uid = read::<u32>(credentials, Field::CredentialsUid).into();
            read_text(leader + offset(Field::TaskName), &mut description.name);
            if has_field(Field::TaskCgroups) {
                let cgroup = follow(follow(task, Field::TaskCgroups), Field::CgroupsUnified);
                let mut node = follow(cgroup, Field::CgroupNode);
                for name in &mut description.cgroups {
                    read_text(follow(node, Field::NodeName), name);
                    node = follow(node, Field::NodeParent);
                }
            }
        } else {
            description.uid = bpf_get_current_uid_gid() & u64::from(u32::MAX);
            description.name = bpf_get_current_comm().unwrap_or_default();
        }
        if process(pid).is_none() {
            let new = Process {
                commits_to_kms: 0,
                connections: 0,
                serves_clients: 0,
            };
            PROCESSES.insert(pid.into(), new);
        }
        record.send(now_ns, pid)
    }
);

#[raw_tracepoint]
fn task_exit(_: RawTracePointContext) -> u32 {
    let (pid, tid) = current_ids();
    if THREADS.remove(tid.into()) {
        posters::note_exit(tid);
    }
    if process(pid).is_none() {
        return 0;
    }
    let is_last = if has_feature(feature::LAYOUT) {
        read::<u32>(
            follow(current_task(), Field::TaskSignal),
            Field::SignalLiveThreads,
        ) == 0
    } else {
        pid == tid
    };
    if is_last && PROCESSES.remove(pid.into()) {
        ring::send(now_ns(), pid, record::ProcessExit {});
    }
    0
}

/// Run by userspace, with a thread id. Returns 1 if the thread still exists.
/// aya's attribute would discard that, so this and the next are declared by hand.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp")]
extern "C" fn sample_thread(context: *mut c_void) -> u32 {
    let tid = RawTracePointContext::new(context).arg::<u64>(0) as u32;
    let Some(thread) = THREADS.find(tid.into()) else {
        return 0;
    };
    if read::<u32>(thread.task, Field::TaskTid) != tid {
        return 0;
    }
    let sample = record::ThreadSample {
        task: with_clocks(thread.task, thread.pid as u32, tid),
        state: read::<u32>(thread.task, Field::TaskState).into(),
    };
    ring::send(now_ns(), 0, sample);
    1
}

/// Run by userspace. Returns 1 if the layout is that of the running kernel.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp")]
extern "C" fn check_layout(_: *mut c_void) -> u32 {
    let task = current_task();
    let name: [u64; 2] = read(task, Field::TaskName);
    let true_name: [u64; 2] = zerocopy::transmute!(bpf_get_current_comm().unwrap_or_default());
    let ids = (read(task, Field::TaskPid), read(task, Field::TaskTid));
    u32::from(ids == current_ids() && name[0] == true_name[0])
}

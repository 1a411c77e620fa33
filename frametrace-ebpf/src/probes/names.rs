//! What the log says of a thread besides its lines: its names, its family, its priority and its quota.

use frametrace_ebpf::apart;
use frametrace_ebpf::journal::{Log, Name, QUOTAS, name_places};
use frametrace_ebpf::layout::Field;

use crate::kernel::{
    Address, PF_KTHREAD, current_ids, current_task, follow, has_field, layout, offset, read,
    read_at, read_text,
};
use crate::log;

/// The static priority of a thread whose nice value is 0.
const DEFAULT_PRIORITY: i16 = 120;
const MAX_ANCESTORS: u32 = 6;
const MAX_CGROUP_DEPTH: u32 = 8;

#[inline(always)]
pub fn is_named(log: &Log, tid: u32, is_followed: bool) -> bool {
    let [common, followed] = name_places(tid);
    log.names[if is_followed { followed } else { common }].tid == tid
}

#[inline(always)]
pub fn for_each_name(tid: u32, mut change: impl FnMut(&mut Name)) {
    let Some(log) = log::get() else {
        return;
    };
    for place in name_places(tid) {
        if log.names[place].tid == tid {
            change(&mut log.names[place]);
        }
    }
}

#[inline(always)]
fn priority(task: Address) -> (u16, i16) {
    let nice = read::<i32>(task, Field::TaskStaticPriority) as i16 - DEFAULT_PRIORITY;
    (read::<u32>(task, Field::TaskPolicy) as u16, nice)
}

#[inline(always)]
fn executable(task: Address) -> Address {
    let file = read(read(task, Field::TaskMemory), Field::MemoryExecutable);
    read(file, Field::FileInode)
}

#[inline(always)]
pub fn has_quotas() -> bool {
    has_field(Field::TaskFairQueue) && has_field(Field::QueueThrottleCount)
}

apart!(
    /// `place` is where the probes keep its state.
    pub fn name_current(place: u32, is_followed: bool) {
        let ((pid, tid), task) = (current_ids(), current_task());
        let (Some(log), [common, followed]) = (log::get(), name_places(tid)) else {
            return;
        };
        let name = &mut log.names[common];
        (name.tid, name.pid, name.family, name.place) = (tid, pid, pid, place);
        (name.policy, name.nice) = priority(task);
        name.thread = read(task, Field::TaskName);
        name.process = read_at(follow(task, Field::TaskLeader) + offset(Field::TaskName));
        if read::<u32>(task, Field::TaskFlags) & PF_KTHREAD != 0 {
            name.family = 0;
        }
        let (own, mut ancestor) = (executable(task), task);
        for _ in 0..MAX_ANCESTORS {
            ancestor = read(ancestor, Field::TaskParent);
            if own == 0 || executable(ancestor) != own {
                break;
            }
            name.family = read(ancestor, Field::TaskPid);
        }
        if is_followed || log.names[followed].tid == tid {
            log.names[followed] = log.names[common];
        }
    }

    /// It may change at any time, and matters only where threads contend for a CPU.
    pub fn note_priority(task: Address, tid: u32) {
        let priority = priority(task);
        for_each_name(tid, |name| (name.policy, name.nice) = priority);
    }

    /// Its queue is throttled, for its own cgroup's quota or for an ancestor's.
    pub fn note_quota(task: Address, tid: u32) {
        let is_known = has_field(Field::QueueThrottled)
            && has_field(Field::GroupCgroup)
            && has_field(Field::NodeName);
        let Some(log) = log::get().filter(|_| is_known) else {
            return;
        };
        let throttled_bit = layout(Field::QueueThrottled) % 8;
        let mut queue = read(task, Field::TaskFairQueue);
        let mut parent: Address = read(task, Field::TaskParentEntity);
        for _ in 0..MAX_CGROUP_DEPTH {
            if read::<u8>(queue, Field::QueueThrottled) >> throttled_bit & 1 != 0 {
                let cgroup = follow(follow(queue, Field::QueueGroup), Field::GroupCgroup);
                let quota = &mut log.quotas[tid as usize % QUOTAS];
                quota.tid = tid;
                let name = follow(follow(cgroup, Field::CgroupNode), Field::NodeName);
                return read_text(name, &mut quota.cgroup);
            }
            queue = read(parent, Field::EntityQueue);
            parent = read(parent, Field::EntityParent);
        }
    }
);

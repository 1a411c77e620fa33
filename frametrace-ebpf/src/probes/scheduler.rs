//! Jobs on the DRM GPU scheduler, each known by the fence that marks its end.

use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::RawTracePointContext;
use frametrace_ebpf::apart;
use frametrace_ebpf::gpu::GpuRun;
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::record::GpuJob;
use frametrace_ebpf::sync::RING_BITS;

use crate::fences::{FENCES, Fence};
use crate::kernel::{
    Address, Serial, follow, has_field, layout, next_serial, now_ns, offset, read, value,
};
use crate::ring;
use crate::sums::{self, JobGroup};
use crate::table::Table;
use crate::tasks::{self, Caller};

/// No ring has over a thousand such jobs a second, so each is reported.
const LONG_JOB_NS: u64 = 1_000_000;
/// A job that ends this soon after the one before cannot have waited long for anything else.
const BRISK_JOB_NS: u64 = 250_000;
const JOBS_PER_GROUP: u64 = 16;
/// Summed jobs are merged into runs of this length, which tell who kept another's job waiting.
const RUN_NS: u64 = 4_000_000;
/// A job is queued within this time of its fences' creation. An older fence at that address was freed unseen.
const ARMING_NS: u64 = 100_000_000;

#[repr(C)]
#[derive(Default)]
struct Ring {
    number: u32,
    /// Of the run that has yet to be reported, which there is unless `busy_ns` is 0.
    pid: u32,
    run_start_ns: u64,
    busy_ns: u64,
    /// When its last job ended.
    free_ns: u64,
    /// The latest of that run's jobs, which are yet to be summed.
    group: JobGroup,
}

/// By scheduler. Some drivers make one for every queue of every process.
static GPU_RINGS: Table<Ring, 512> = Table::new();
/// In the order in which they were first seen.
#[map]
static GPU_DEVICES: Array<[Address; 8]> = Array::with_max_entries(1, 0);

/// Its number says which device it belongs to, since the rings of one may keep each other waiting.
#[inline(always)]
fn new_ring(scheduler: Address) -> u32 {
    let ring = next_serial(Serial::GpuRing) as u32 % (1 << RING_BITS);
    let device: Address = read(scheduler, Field::SchedulerDevice);
    let is_known = has_field(Field::SchedulerDevice) && device != 0;
    let Some(devices) = value(GPU_DEVICES.get_ptr_mut(0)).filter(|_| is_known) else {
        return ring;
    };
    for (known, number) in devices.iter_mut().zip(1..) {
        if *known == 0 || *known == device {
            *known = device;
            return number << RING_BITS | ring;
        }
    }
    ring
}

/// A job's fences need not have been seen to be created: in a flood of jobs, that hook is detached.
#[raw_tracepoint]
fn job_queued(context: RawTracePointContext) -> u32 {
    let now_ns = now_ns();
    let pid = tasks::current_pid_quickly(Caller::Job, now_ns);
    if pid == 0 {
        return 0;
    }
    let job: Address = context.arg(0);
    // Most kernels keep them side by side.
    let [scheduler, job_fences] = match layout(Field::JobFences) - layout(Field::JobScheduler) {
        64 => read(job, Field::JobScheduler),
        _ => [
            follow(job, Field::JobScheduler),
            follow(job, Field::JobFences),
        ],
    };
    let finished = job_fences + offset(Field::JobFenceFinished);
    if FENCES.find_quickly(finished).is_none()
        || !is_tied_to_job(job_fences, scheduler, pid, now_ns)
    {
        let mut fence = Fence::latest_of(pid, finished, now_ns);
        (fence.queued_ns, fence.scheduler) = (now_ns, scheduler);
        FENCES.add_quickly(finished, fence);
    }
    0
}

/// Adds a job that ends now to its ring's group, if it is one more of a run that is being summed. That reads
/// nothing of the kernel's: the job is taken to have started as soon as it could, and not to have failed.
/// Jobs that a reset cancels follow one that hung or failed, and so are in no such run.
#[inline(always)]
pub fn group_if_brisk(fence: &Fence, now_ns: u64) -> Option<()> {
    // Its creation was not seen only while that hook rests.
    (fence.id == 0).then_some(())?;
    let ring = GPU_RINGS.find_quickly(fence.scheduler)?.value;
    let run_ns = now_ns.wrapping_sub(fence.queued_ns.max(ring.free_ns));
    let is_brisk = ring.busy_ns != 0
        && ring.pid == fence.pid
        && run_ns < BRISK_JOB_NS
        && now_ns - ring.run_start_ns <= RUN_NS;
    is_brisk.then_some(())?;
    (ring.busy_ns, ring.free_ns) = (ring.busy_ns + run_ns, now_ns);
    let group = &mut ring.group;
    (group.job_ns, group.run_ns) = (
        group.job_ns + (now_ns - fence.queued_ns),
        group.run_ns + run_ns,
    );
    group.jobs += 1;
    if group.jobs >= JOBS_PER_GROUP {
        sums::add_group(ring.pid, group);
    }
    Some(())
}

apart!(
    /// If the job's fences were seen to be created, notes what they belong to. Otherwise forgets what is at their address.
    fn is_tied_to_job(job_fences: Address, scheduler: Address, pid: u32, now_ns: u64) -> bool {
        if let Some(scheduled) = FENCES.find(job_fences + offset(Field::JobFenceScheduled)) {
            scheduled.auxiliary = 1;
        }
        let finished = job_fences + offset(Field::JobFenceFinished);
        let is_this_jobs = |it: &&mut Fence| it.awaited != 0 || now_ns - it.created_ns < ARMING_NS;
        let Some(fence) = FENCES.find(finished).filter(is_this_jobs) else {
            FENCES.remove(finished);
            return false;
        };
        (fence.pid, fence.queued_ns, fence.scheduler) = (pid, now_ns, scheduler);
        true
    }

    fn admit_ring(scheduler: Address) {
        let new = Ring {
            number: new_ring(scheduler),
            ..Ring::default()
        };
        GPU_RINGS.insert(scheduler, new);
    }

    /// The fence at `finished` has signalled. The one beside it did as the job was handed to the hardware.
    /// Returns whether the job has been summed, and its fence with it.
    pub fn finish_job(fence: &mut Fence, finished: Address, has_failed: bool, now_ns: u64) -> bool {
        if !has_field(Field::FenceTimestamp) {
            return false;
        }
        let scheduled =
            finished - offset(Field::JobFenceFinished) + offset(Field::JobFenceScheduled);
        let handed_ns = read::<u64>(scheduled, Field::FenceTimestamp).min(now_ns);
        let ring = GPU_RINGS.find_quickly(fence.scheduler).or_else(|| {
            admit_ring(fence.scheduler);
            GPU_RINGS.find_quickly(fence.scheduler)
        });
        ring.is_some_and(|ring| ring.value.end_job(fence, handed_ns, now_ns, has_failed))
    }
);

apart!(
    /// The ends of jobs.
    impl Ring {
        fn end_job(
            &mut self,
            fence: &mut Fence,
            handed_ns: u64,
            now_ns: u64,
            has_failed: bool,
        ) -> bool {
            // The scheduler hands the hardware several jobs at once, and they still run in turn.
            let start_ns = handed_ns.max(fence.queued_ns).max(self.free_ns);
            let (run_ns, job_ns) = (now_ns.wrapping_sub(start_ns), now_ns - fence.queued_ns);
            let fence_ns = now_ns - fence.created_ns;
            let is_plain = fence.awaited == 0 && run_ns < LONG_JOB_NS && !has_failed;
            let tally = is_plain
                .then(|| sums::tally(fence.pid, 2, now_ns, fence_ns.max(job_ns)))
                .flatten();
            let Some(tally) = tally else {
                self.report_job(fence, handed_ns, now_ns);
                return false;
            };
            sums::add_jobs(tally, 1, [fence_ns, job_ns, run_ns]);
            if self.busy_ns == 0 || self.pid != fence.pid || now_ns - self.run_start_ns > RUN_NS {
                self.end_run(now_ns);
                (self.pid, self.run_start_ns) = (fence.pid, start_ns);
            }
            (self.busy_ns, self.free_ns) = (self.busy_ns + run_ns, now_ns);
            true
        }

        fn report_job(&mut self, fence: &mut Fence, handed_ns: u64, now_ns: u64) {
            self.end_run(now_ns);
            self.free_ns = now_ns;
            let job = GpuJob {
                fence: fence.number(Serial::EndedFence),
                ring: self.number.into(),
                queued_ns: fence.queued_ns,
                run_ns: handed_ns,
            };
            ring::send(now_ns, fence.pid, job);
        }

        fn end_run(&mut self, now_ns: u64) {
            if self.group.jobs != 0 {
                sums::add_group(self.pid, &mut self.group);
            }
            let run = GpuRun {
                ring: self.number.into(),
                end_ns: self.free_ns,
                busy_ns: core::mem::take(&mut self.busy_ns),
            };
            if run.busy_ns != 0 {
                // An instant earlier, so that it is sorted before the job that follows it.
                ring::send(now_ns - 1, self.pid, run);
            }
        }
    }
);

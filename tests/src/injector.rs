//! Makes one frame late, in one of the ways that real frames are.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::thread;

use anyhow::{Context, Result};
use drm::control::Device as _;
use rustix::event::{PollFd, PollFlags, poll};

use crate::accomplice::{Accomplice, Job};
use crate::clock::{now_ns, select_until, sleep_until, spin_until};
use crate::device::{Device, SharedBuffer, export_fence, merge_fences};
use crate::helper::{Helper, LOCK_HOLDER, WORKER};
use crate::plan::{FaultKind, Step};
use crate::truth::{Root, RootKind};

const PUNCTUAL_FENCE_NS: u64 = 2_000_000;
const RELAY_THREADS: u32 = 12;
const HEAD_START_NS: u64 = 200_000;
const SHORT_JOB_NS: u64 = 500_000;
const DRIVER_DELAY: &str = "/sys/module/labdisplay/parameters/delay_us";

/// Holds whatever a plan's faults need, so that no frame waits for it to start.
#[derive(Default)]
pub struct Injector {
    hog: Option<Accomplice>,
    worker: Option<Helper>,
    lock_holder: Option<Helper>,
    service: Option<Accomplice>,
    gpu_hog: Option<Accomplice>,
    fence_holder: Option<Accomplice>,
    own_fences: Option<Accomplice>,
    gpu: Option<Device>,
    /// Never shown: they carry the fences that are passed explicitly.
    carriers: Vec<SharedBuffer>,
}

pub struct Outcome {
    pub culprit_pid: u32,
    pub in_fence: Option<OwnedFd>,
}

impl Injector {
    pub fn prepare(steps: &[Step]) -> Result<Injector> {
        use FaultKind::{Array, Chain, Contention, Explicit, Implicit, OwnFence, Starve};
        let has = |kinds: &[FaultKind]| {
            let of_kind = |step| matches!(step, &Step::Fault(fault) if kinds.contains(&fault.kind));
            steps.iter().any(of_kind)
        };
        let mut injector = Injector::default();
        if has(&[Starve]) {
            injector.hog = Some(Accomplice::spawn(Job::Hog)?);
        }
        if has(&[FaultKind::Worker]) {
            injector.worker = Some(Helper::spawn(WORKER, spin_until)?);
        }
        if has(&[FaultKind::Lock]) {
            injector.lock_holder = Some(Helper::spawn(LOCK_HOLDER, sleep_until)?);
        }
        if has(&[FaultKind::Service]) {
            injector.service = Some(Accomplice::spawn(Job::Service)?);
        }
        if has(&[Contention]) {
            injector.gpu_hog = Some(Accomplice::spawn(Job::GpuHog)?);
        }
        if has(&[Implicit, Explicit, Array, Chain]) {
            injector.fence_holder = Some(Accomplice::spawn(Job::FenceHolder)?);
        }
        if has(&[OwnFence, Array, Chain]) || steps.iter().any(|s| matches!(s, Step::Fence(_))) {
            injector.own_fences = Some(Accomplice::thread()?);
        }
        let runs_jobs = steps.iter().any(|step| matches!(step, Step::Job(_)));
        if has(&[
            Chain,
            FaultKind::Job,
            Contention,
            FaultKind::SyncFile,
            FaultKind::SyncObject,
        ]) || runs_jobs
        {
            injector.gpu = Some(Device::render_node("labgpu")?);
        }
        if has(&[Explicit, Array, Chain]) {
            let card = Device::card(0)?;
            injector.carriers = vec![card.shared_buffer((64, 64))?, card.shared_buffer((64, 64))?];
        }
        Ok(injector)
    }

    /// Keeps the frame in `buffer` from being ready before `end_ns`.
    pub fn inject(
        &mut self,
        kind: FaultKind,
        end_ns: u64,
        buffer: Option<BorrowedFd>,
    ) -> Result<Outcome> {
        let mut outcome = Outcome {
            culprit_pid: std::process::id(),
            in_fence: None,
        };
        match kind {
            FaultKind::Spin => spin_until(end_ns),
            FaultKind::Sleep => sleep_until(end_ns),
            FaultKind::Select => select_until(end_ns)?,
            FaultKind::Relay => relay(RELAY_THREADS, end_ns)?,
            FaultKind::SyncFile | FaultKind::SyncObject => self.await_job(kind, end_ns)?,
            FaultKind::Worker => ready(&mut self.worker)?.wait_until(end_ns)?,
            FaultKind::Lock => ready(&mut self.lock_holder)?.wait_until(end_ns)?,
            FaultKind::Service => ready(&mut self.service)?.work_until(end_ns, None)?,
            FaultKind::Starve => ready(&mut self.hog)?.work_until(end_ns, None)?,
            FaultKind::Disk => File::open("/dev/mapper/slow")?.read_exact(&mut [0; 512])?,
            FaultKind::Driver => {
                let delay_us = end_ns.saturating_sub(now_ns()) / 1000;
                std::fs::write(DRIVER_DELAY, delay_us.to_string()).context(DRIVER_DELAY)?;
                outcome.culprit_pid = 0;
            }
            FaultKind::OwnFence => self.own_fence(end_ns, buffer)?,
            FaultKind::Job => self.job(end_ns.saturating_sub(now_ns()), buffer)?,
            FaultKind::Contention => {
                let rival = ready(&mut self.gpu_hog)?;
                rival.work_until(end_ns, None)?;
                outcome.culprit_pid = rival.pid();
                // Where each process has a scheduler of its own, the rival's must reach the GPU first.
                sleep_until(now_ns() + HEAD_START_NS);
                self.job(SHORT_JOB_NS, buffer)?;
            }
            FaultKind::Implicit => {
                let holder = ready(&mut self.fence_holder)?;
                holder.work_until(end_ns, Some(dma_buf(buffer)?))?;
                outcome.culprit_pid = holder.pid();
            }
            FaultKind::Explicit | FaultKind::Array | FaultKind::Chain => {
                outcome.in_fence = Some(self.explicit_fence(kind, end_ns)?);
                outcome.culprit_pid = ready(&mut self.fence_holder)?.pid();
            }
        }
        Ok(outcome)
    }

    /// Where each kind of fault that has been prepared begins, but for those of the GPU and disk.
    pub fn roots(&self) -> Result<Vec<(FaultKind, Root)>> {
        let own = |kind, thread: &str| Root {
            kind,
            pid: std::process::id(),
            thread: thread.into(),
        };
        let name = rustix::thread::name()?.into_string()?;
        let mut roots = vec![
            (FaultKind::Spin, own(RootKind::Cpu, &name)),
            (FaultKind::Sleep, own(RootKind::Timer, &name)),
            (FaultKind::Select, own(RootKind::Timer, &name)),
            (FaultKind::Relay, own(RootKind::Timer, "relay-1")),
            (FaultKind::SyncFile, own(RootKind::Gpu, &name)),
            (FaultKind::SyncObject, own(RootKind::Gpu, &name)),
            (FaultKind::Worker, own(RootKind::Cpu, WORKER)),
            (FaultKind::Lock, own(RootKind::Timer, LOCK_HOLDER)),
        ];
        for (fault, kind, job, process) in [
            (
                FaultKind::Service,
                RootKind::Cpu,
                Job::Service,
                &self.service,
            ),
            (FaultKind::Starve, RootKind::Hog, Job::Hog, &self.hog),
        ] {
            if let Some(process) = process {
                let (pid, thread) = (process.pid(), job.name().into());
                roots.push((fault, Root { kind, pid, thread }));
            }
        }
        Ok(roots)
    }

    pub fn own_fence(&mut self, end_ns: u64, buffer: Option<BorrowedFd>) -> Result<()> {
        ready(&mut self.own_fences)?.work_until(end_ns, Some(dma_buf(buffer)?))
    }

    pub fn job(&mut self, duration_ns: u64, buffer: Option<BorrowedFd>) -> Result<()> {
        ready(&mut self.gpu)?.submit_job(duration_ns, buffer)?;
        Ok(())
    }

    fn await_job(&mut self, kind: FaultKind, end_ns: u64) -> Result<()> {
        let gpu = ready(&mut self.gpu)?;
        let fence = gpu.submit_job(end_ns.saturating_sub(now_ns()), None)?;
        if kind == FaultKind::SyncFile {
            poll(&mut [PollFd::new(&fence, PollFlags::IN)], None)?;
            return Ok(());
        }
        let timeline = gpu.create_syncobj(false)?;
        gpu.add_point(timeline, 1, &fence)?;
        gpu.syncobj_timeline_wait(&[timeline], &[1], i64::MAX, true, false, false)?;
        Ok(gpu.destroy_syncobj(timeline)?)
    }

    fn explicit_fence(&mut self, kind: FaultKind, end_ns: u64) -> Result<OwnedFd> {
        let [late, punctual] = [0, 1].map(|index| self.carriers[index].fd.as_fd());
        ready(&mut self.fence_holder)?.work_until(end_ns, Some(late))?;
        let late = export_fence(late)?;
        if kind == FaultKind::Explicit {
            return Ok(late);
        }
        // The newer fence is innocent, so blaming the container or its last member is wrong.
        ready(&mut self.own_fences)?.work_until(now_ns() + PUNCTUAL_FENCE_NS, Some(punctual))?;
        let punctual = export_fence(punctual)?;
        match kind {
            FaultKind::Chain => ready(&mut self.gpu)?.chain(&[late, punctual]),
            _ => merge_fences(&late, &punctual),
        }
    }
}

fn relay(threads_left: u32, end_ns: u64) -> Result<()> {
    if threads_left == 0 {
        sleep_until(end_ns);
        return Ok(());
    }
    let next = thread::Builder::new().name(format!("relay-{threads_left}"));
    let next = next.spawn(move || relay(threads_left - 1, end_ns))?;
    next.join().expect("a relay cannot panic")
}

fn ready<T>(tool: &mut Option<T>) -> Result<&mut T> {
    tool.as_mut()
        .context("the plan did not announce this fault")
}

fn dma_buf(buffer: Option<BorrowedFd>) -> Result<BorrowedFd> {
    buffer.context("fences need --dmabuf")
}

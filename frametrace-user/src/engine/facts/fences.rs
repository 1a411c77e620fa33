//! The fences that frames wait for, and the GPU jobs behind them.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::processes::Processes;
use super::records::{Job, LastFence, Work, known_ns, unsigned_ns};
use crate::event::{GpuJob, PendingFence};
use crate::model::{GpuWork, Process};

/// Fences that frames have named; the oldest is forgotten.
const MAX_AWAITED: usize = 4096;
const MAX_FENCES_PER_FRAME: usize = 32;
/// Signals kept because another CPU may report one just before the commit that names it.
const MAX_RECENT_SIGNALS: usize = 32;
const MAX_RINGS: usize = 64;
const MAX_JOBS_PER_RING: usize = 256;

struct Awaited {
    signalled_ns: Option<i64>,
    source: LastFence,
}

struct Run {
    process: Option<Arc<Process>>,
    start_ns: i64,
    end_ns: i64,
}

#[derive(Default)]
pub struct Fences {
    awaited: FxHashMap<u64, Awaited>,
    awaited_order: VecDeque<u64>,
    recent_signals: VecDeque<(u64, i64)>,
    rings: FxHashMap<u32, VecDeque<Run>>,
}

impl Fences {
    /// Starts watching a frame's fences, and returns their identifiers. `is_guess` says that they
    /// are only the latest of its process.
    pub fn watch(
        &mut self,
        fences: &[PendingFence],
        is_guess: bool,
        processes: &mut Processes,
    ) -> Vec<u64> {
        let fences = &fences[..fences.len().min(MAX_FENCES_PER_FRAME)];
        for pending in fences {
            if let Some(known) = self.awaited.get_mut(&pending.fence) {
                known.source.is_guess &= is_guess;
                continue;
            }
            if self.awaited_order.len() >= MAX_AWAITED
                && let Some(oldest) = self.awaited_order.pop_front()
            {
                self.awaited.remove(&oldest);
            }
            let raced = self
                .recent_signals
                .iter()
                .find(|(fence, _)| *fence == pending.fence);
            let awaited = Awaited {
                signalled_ns: raced.map(|&(_, time_ns)| time_ns),
                source: LastFence {
                    owner: processes.get(pending.pid),
                    created_ns: known_ns(pending.created_ns),
                    job: None,
                    is_guess,
                },
            };
            self.awaited.insert(pending.fence, awaited);
            self.awaited_order.push_back(pending.fence);
        }
        fences.iter().map(|pending| pending.fence).collect()
    }

    pub fn signal(&mut self, fence: u64, time_ns: i64) {
        if let Some(awaited) = self.awaited.get_mut(&fence) {
            awaited.signalled_ns.get_or_insert(time_ns);
            return;
        }
        if self.recent_signals.len() >= MAX_RECENT_SIGNALS {
            self.recent_signals.pop_front();
        }
        self.recent_signals.push_back((fence, time_ns));
    }

    /// The first of these fences that has not been seen to signal.
    pub fn pending(&self, fences: &[u64]) -> Option<&LastFence> {
        let mut awaited = fences.iter().filter_map(|fence| self.awaited.get(fence));
        awaited
            .find(|awaited| awaited.signalled_ns.is_none())
            .map(|awaited| &awaited.source)
    }

    /// When the last of these fences signalled, if all have.
    pub fn ready_ns(&self, fences: &[u64]) -> Option<i64> {
        let mut awaited = fences.iter().filter_map(|fence| self.awaited.get(fence));
        awaited.try_fold(0, |latest_ns: i64, awaited| {
            Some(latest_ns.max(awaited.signalled_ns?))
        })
    }

    /// Tells `work` which fence it waited for last. One never seen to signal did by `latest_ns`.
    pub fn resolve(&self, fences: &[u64], latest_ns: i64, work: &mut Work) {
        for awaited in fences.iter().filter_map(|fence| self.awaited.get(fence)) {
            let signalled_ns = awaited
                .signalled_ns
                .map_or(latest_ns, |ns| ns.min(latest_ns));
            if signalled_ns > work.ready_ns {
                work.ready_ns = signalled_ns;
                work.fence = Some(awaited.source.clone());
            }
        }
    }

    pub fn finish_job(&mut self, end_ns: i64, job: &GpuJob, processes: &mut Processes) -> GpuWork {
        if self.rings.len() >= MAX_RINGS && !self.rings.contains_key(&job.ring) {
            self.rings.clear();
        }
        let runs = self.rings.entry(job.ring).or_default();
        let process = processes.get(job.pid);
        let run_ns = known_ns(job.run_ns)
            .or(known_ns(job.queued_ns))
            .unwrap_or(end_ns);
        let queued_ns = known_ns(job.queued_ns).unwrap_or(run_ns).min(end_ns);
        // The scheduler hands the hardware several jobs at once, and they still run in turn.
        let ring_free_ns = runs.back().map_or(0, |run| run.end_ns);
        let start_ns = run_ns.max(ring_free_ns).clamp(queued_ns, end_ns);
        if let Some(awaited) = self.awaited.get_mut(&job.fence) {
            let blocker = longest_blocker(runs, job.pid, queued_ns);
            awaited.source.job = Some(Job { start_ns, blocker });
        }
        if runs.len() >= MAX_JOBS_PER_RING {
            runs.pop_front();
        }
        runs.push_back(Run {
            process: process.clone(),
            start_ns,
            end_ns,
        });
        GpuWork {
            process,
            ring: job.ring,
            queued_ns: unsigned_ns(queued_ns),
            start_ns: unsigned_ns(start_ns),
            end_ns: unsigned_ns(end_ns),
        }
    }
}

/// The process other than `own_pid` that has had the ring for longest since `queued_ns`.
fn longest_blocker(
    runs: &VecDeque<Run>,
    own_pid: u32,
    queued_ns: i64,
) -> Option<(Arc<Process>, i64)> {
    let mut blockers: Vec<(&Arc<Process>, i64)> = Vec::new();
    for run in runs.iter().rev().take_while(|run| run.end_ns > queued_ns) {
        let Some(process) = run
            .process
            .as_ref()
            .filter(|process| process.pid != own_pid)
        else {
            continue;
        };
        let overlap_ns = run.end_ns - run.start_ns.max(queued_ns);
        match blockers
            .iter_mut()
            .find(|(blocker, _)| blocker.key == process.key)
        {
            Some((_, total_ns)) => *total_ns = total_ns.saturating_add(overlap_ns),
            None => blockers.push((process, overlap_ns)),
        }
    }
    let longest = blockers.into_iter().max_by_key(|&(_, total_ns)| total_ns);
    longest.map(|(process, total_ns)| (process.clone(), total_ns))
}

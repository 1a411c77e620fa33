//! KMS commits that are on their way to a display, and those that hang.

use std::sync::Arc;

use super::fences::Fences;
use super::records::{KmsCommit, unsigned_ns};
use crate::model::{Blame, Cause, Display, Evidence, Finding, Role, Stage, Stall};

/// KMS takes one commit per display at a time, with a few blocking ones queued behind it.
const MAX_IN_FLIGHT: usize = 8;
const STALL_NS: i64 = 500_000_000;
/// Training a link or waking a panel takes seconds on healthy hardware.
const MODESET_STALL_NS: i64 = 5_000_000_000;

pub struct InFlight {
    pub id: u64,
    pub commit: Box<KmsCommit>,
    pub fences: Vec<u64>,
    pub modeset: bool,
    /// No verdict can be trusted: the flip may be lost, or the machine may have slept.
    pub void: bool,
    pub stall: Option<Stall>,
}

impl InFlight {
    fn end_stall(&mut self, time_ns: i64, sink: &mut dyn FnMut(&Finding)) {
        if let Some(stall) = self.stall.take() {
            sink(&Finding::Stall(Stall {
                end_ns: Some(unsigned_ns(time_ns)),
                ..stall
            }));
        }
    }
}

/// The commits of one display, oldest first.
#[derive(Default)]
pub struct Commits {
    in_flight: Vec<InFlight>,
}

impl Commits {
    pub fn submit(&mut self, commit: InFlight, sink: &mut dyn FnMut(&Finding)) {
        if self.in_flight.len() >= MAX_IN_FLIGHT {
            self.in_flight
                .remove(0)
                .end_stall(commit.commit.accepted_ns, sink);
        }
        self.in_flight.push(commit);
    }

    /// Takes a commit out. Commits complete in order, so any older one never will.
    pub fn complete(
        &mut self,
        id: u64,
        time_ns: i64,
        sink: &mut dyn FnMut(&Finding),
    ) -> Option<InFlight> {
        let position = self.in_flight.iter().position(|commit| commit.id == id)?;
        for commit in &mut self.in_flight[..=position] {
            commit.end_stall(time_ns, sink);
        }
        self.in_flight.drain(..=position).next_back()
    }

    pub fn abort(&mut self, id: u64, time_ns: i64, sink: &mut dyn FnMut(&Finding)) {
        if let Some(position) = self.in_flight.iter().position(|commit| commit.id == id) {
            self.in_flight.remove(position).end_stall(time_ns, sink);
        }
    }

    pub fn get_mut(&mut self, id: u64) -> Option<&mut KmsCommit> {
        let in_flight = self.in_flight.iter_mut().find(|commit| commit.id == id)?;
        Some(&mut in_flight.commit)
    }

    pub fn is_empty(&self) -> bool {
        self.in_flight.is_empty()
    }

    pub fn void(&mut self) {
        self.in_flight
            .iter_mut()
            .for_each(|commit| commit.void = true);
    }

    /// Reports the oldest commit once it has hung for long enough. Those behind it only wait.
    pub fn check_stall(
        &mut self,
        now_ns: i64,
        display: &Arc<Display>,
        fences: &Fences,
        sink: &mut dyn FnMut(&Finding),
    ) {
        let Some(oldest) = self.in_flight.iter_mut().find(|commit| !commit.void) else {
            return;
        };
        let work = &oldest.commit.work;
        let limit_ns = if oldest.modeset {
            MODESET_STALL_NS
        } else {
            STALL_NS
        };
        if oldest.stall.is_some() || !display.active || now_ns - work.post_ns < limit_ns {
            return;
        }
        let role = oldest.commit.role;
        let (stage, cause, culprit) = match fences.pending(&oldest.fences) {
            Some(fence) if role == Role::App => (Stage::AppGpu, Cause::Gpu, fence.owner.clone()),
            Some(fence) => (Stage::CompositorGpu, Cause::Gpu, fence.owner.clone()),
            None => (Stage::Display, Cause::Display, None),
        };
        let culprit_role = if culprit.is_some() && culprit == work.process {
            role
        } else {
            Role::App
        };
        let stall = Stall {
            display: display.clone(),
            process: work.process.clone(),
            start_ns: unsigned_ns(work.post_ns),
            end_ns: None,
            blame: Blame {
                stage,
                cause,
                culprit,
                culprit_role,
                evidence: Evidence::Measured,
            },
        };
        sink(&Finding::Stall(oldest.stall.insert(stall).clone()));
    }
}

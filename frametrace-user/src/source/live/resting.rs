//! Detaches hooks while they cost and are of no use, and brings them back.

use std::io::ErrorKind;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::programs::raw_trace_point::RawTracePointLinkId;
use aya::programs::{ProgramError, RawTracePoint};

use super::hooks::{Hook, Respite};
use crate::event::Warning;

pub struct RestingHook {
    pub program: &'static str,
    target: &'static str,
    respite: Option<Respite>,
    /// `None` while it rests.
    link: Option<RawTracePointLinkId>,
}

impl RestingHook {
    pub fn new(hook: &Hook, link: RawTracePointLinkId) -> Self {
        Self {
            program: hook.program,
            target: hook.targets[0],
            respite: hook.rests,
            link: Some(link),
        }
    }

    fn program<'a>(&self, probes: &'a mut Ebpf) -> Result<&'a mut RawTracePoint> {
        let program = probes.program_mut(self.program).context("no such probe")?;
        Ok(program.try_into()?)
    }

    /// A loaded program can be attached with no privilege, unless a policy forbids it. A second link
    /// tells: older kernels refuse it only for being a duplicate.
    fn can_come_back(&self, probes: &mut Ebpf) -> bool {
        let Ok(program) = self.program(probes) else {
            return false;
        };
        match program.attach(self.target) {
            Ok(link) => program.detach(link).is_ok(),
            Err(ProgramError::SyscallError(it)) => it.io_error.kind() == ErrorKind::AlreadyExists,
            Err(_) => false,
        }
    }
}

pub struct RestingHooks {
    hooks: Vec<RestingHook>,
    /// As [`Group::shows`](super::hooks::Group::shows).
    shows: &'static str,
    pub is_resting: bool,
}

impl RestingHooks {
    /// Takes those of `all` that have this respite.
    pub fn take(all: &mut Vec<RestingHook>, respite: Respite, shows: &'static str) -> Self {
        let hooks = all
            .extract_if(.., |it| it.respite == Some(respite))
            .collect();
        Self {
            hooks,
            shows,
            is_resting: false,
        }
    }

    /// Rests or resumes, unless it has already. Hooks that fail to come back are given up.
    pub fn set_resting(&mut self, rests: bool, probes: &mut Ebpf) -> Result<(), Warning> {
        if rests && !self.is_resting {
            self.rest(probes);
        } else if !rests
            && self.is_resting
            && let Err(error) = self.resume(probes)
        {
            self.hooks.clear();
            let text = format!("cannot see {}: {error:#}; restart", self.shows);
            return Err(Warning { text });
        }
        Ok(())
    }

    /// Hooks that could not come back stay, for good.
    fn rest(&mut self, probes: &mut Ebpf) {
        if !self
            .hooks
            .first()
            .is_some_and(|it| it.can_come_back(probes))
        {
            return self.hooks.clear();
        }
        for hook in self.hooks.iter_mut().rev() {
            if let (Ok(program), Some(link)) = (hook.program(probes), hook.link.take()) {
                // It fails only for a link that is not this program's.
                let _ = program.detach(link);
            }
        }
        self.is_resting = true;
    }

    fn resume(&mut self, probes: &mut Ebpf) -> Result<()> {
        self.is_resting = false;
        for hook in &mut self.hooks {
            hook.link = Some(hook.program(probes)?.attach(hook.target)?);
        }
        Ok(())
    }
}

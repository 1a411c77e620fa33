//! Notices that commits are accepted which the probes never saw being asked for.

use crate::event::{Kind, Warning};

/// Now and then two threads share a place in the probes' table, but not this often in a row.
const COMMITS_TO_WARN: u32 = 16;
const WARNING: &str = "cannot see when commits are asked for, so time inside the call counts as \
    drawing: this kernel has inlined drm_atomic_nonblocking_commit, as Clang's LTO can";

#[derive(Default)]
pub struct Unsubmitted {
    in_a_row: u32,
}

impl Unsubmitted {
    /// Returns a warning, once for each run of such commits.
    pub fn observe(&mut self, submit_ns: u64) -> Option<Kind> {
        self.in_a_row = match submit_ns {
            0 => self.in_a_row.saturating_add(1),
            _ => 0,
        };
        let text = (self.in_a_row == COMMITS_TO_WARN)
            .then_some(WARNING)?
            .into();
        Some(Kind::Warning(Warning { text }))
    }
}

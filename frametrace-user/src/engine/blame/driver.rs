//! What kept a commit that was ready from the hardware: its worker's wait for a CPU, or the driver.

use super::app::App;
use super::{Case, root};
use crate::engine::facts::records::unsigned_ns;
use crate::engine::path::clocks::Spent;
use crate::engine::path::{Segment, walk};
use crate::engine::tuning::PROMPT_START_NS;
use crate::model::{Activity, Explanation, RootCause, RootKind};

impl Case<'_> {
    /// The time from ready to programmed, if that was clearly longer than usual.
    pub fn slow_programming(&self) -> Option<Segment> {
        // Every frame comes this way, and finding what is usual takes long.
        let span = (self.path.programming()).filter(|it| it.duration_ns() >= PROMPT_START_NS)?;
        let usual_ns = self.usual.programming.high().unwrap_or(0);
        (span.duration_ns() >= usual_ns + PROMPT_START_NS).then_some(span)
    }
}

/// `None` where the hardware itself was late, or nothing shows why the worker was. `passed` counts
/// the vsyncs that went by after a time.
pub fn explain(case: &Case, passed: impl Fn(i64) -> u32) -> Option<Explanation> {
    let span = case.slow_programming()?;
    // The latch point allows for the usual time.
    let as_if_ready_ns = span.to_ns - case.usual.programming.median().unwrap_or(0);
    if passed(as_if_ready_ns) * 2 > passed(span.from_ns) {
        return None;
    }
    let of_worker = by_journal(case, span);
    let is_starved =
        |it: &Explanation| it.chain.first().map(|link| link.activity) == Some(Activity::Runnable);
    if of_worker.as_ref().is_some_and(is_starved) {
        return of_worker;
    }
    // Before it starts, the worker may be waiting for a fence that the driver keeps to itself.
    let driver_ns = span.to_ns - case.path.commit.started_ns?.max(span.from_ns);
    (driver_ns * 2 > span.duration_ns()).then(|| {
        let mut explanation = of_worker.unwrap_or_default();
        // Any of the kernel's workers would have done the same.
        explanation.chain.truncate(1);
        explanation.root = RootCause {
            kind: RootKind::Driver,
            duration_ns: unsigned_ns(driver_ns),
            ..RootCause::default()
        };
        explanation
    })
}

fn by_journal(case: &Case, span: Segment) -> Option<Explanation> {
    let tid = case.path.commit.worker_tid?;
    let journal = case.journals.up_to(tid, span.to_ns)?;
    let worker = App::alone(journal, tid, span.from_ns);
    let pieces = walk::pieces(journal, tid, span);
    let finding = root::find(&worker, &pieces, Spent::default(), case.period_ns)?;
    Some(finding.explanation)
}

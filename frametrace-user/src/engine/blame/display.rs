//! What kept a commit that was ready from the screen: its worker's wait for a CPU, or the driver.

use crate::engine::facts::records::unsigned_ns;
use crate::engine::path::span::Scanout;
use crate::model::{Activity, Explanation, RootCause, RootKind, Topic};

/// `None` where the hardware itself was late, or nothing shows why the kernel's worker was.
pub fn explain(
    scanout: &Scanout,
    late_ns: i64,
    of_worker: Option<Explanation>,
) -> Option<Explanation> {
    let mut explanation = of_programming(scanout, of_worker);
    if scanout.ends_self_refresh
        && explanation
            .as_ref()
            .is_none_or(|it| it.root.kind == RootKind::Driver)
    {
        let root = &mut explanation.get_or_insert_default().root;
        (root.kind, root.particulars.topic) = (RootKind::Driver, Some(Topic::SelfRefresh));
        root.duration_ns = unsigned_ns(late_ns);
    }
    explanation
}

fn of_programming(scanout: &Scanout, of_worker: Option<Explanation>) -> Option<Explanation> {
    let span = scanout.programming?;
    let is_starved =
        |it: &Explanation| it.chain.first().map(|link| link.activity) == Some(Activity::Runnable);
    if of_worker.as_ref().is_some_and(is_starved) {
        return of_worker;
    }
    // Before it starts, the worker may be waiting for a fence that the driver keeps to itself.
    let driver_ns = span.to_ns - scanout.started_ns?.max(span.from_ns);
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

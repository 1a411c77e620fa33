//! What the page and the Perfetto trace both say of a link in a chain of waits.

use crate::model::Activity;
use crate::stats::report::ExplanationReport;

pub(super) fn activity_name(activity: Activity) -> &'static str {
    match activity {
        Activity::Running => "running",
        Activity::Runnable => "runnable",
        Activity::Waiting => "waiting",
        Activity::Stopped => "stopped",
    }
}

/// A link's own stack or, for the last if it has none, that of the root cause.
pub(super) fn stack_of_link(explanation: &ExplanationReport, index: usize) -> &[String] {
    match &explanation.chain[index..] {
        [root] if root.stack.is_empty() => &explanation.root_cause.stack,
        links => links.first().map_or(&[], |link| &link.stack),
    }
}

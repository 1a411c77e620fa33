//! Compares a report with a real program's account. `docs/scorecard.md` gives the rules.

use xtask::scorecard::Session;

use super::account::{Account, LateRun, PERIOD_NS, Span, overlap_ns};
use super::report::{Findings, Hitch};

/// A frame is shown some refreshes after it is posted.
const PIPELINE_NS: u64 = 100_000_000;
/// The truth has the times of posts, and each is shown up to two refreshes later.
const LENGTH_TOLERANCE_NS: u64 = 2 * PERIOD_NS;

fn follows(hitch: &Hitch, span: &Span) -> bool {
    (*span.start()..=span.end() + PIPELINE_NS).contains(&hitch.report.present_ns)
}

fn has_length(hitch: &Hitch, run: &LateRun) -> bool {
    let lost_ns = u64::from(hitch.report.missed_vsyncs) * PERIOD_NS;
    lost_ns + LENGTH_TOLERANCE_NS >= run.worst_ns && lost_ns <= run.total_ns + LENGTH_TOLERANCE_NS
}

/// The score, and a line for each error.
pub fn judge(account: &Account, compositor: u32, findings: &Findings) -> (Session, Vec<String>) {
    let (about, captured) = (&account.about, &account.captured);
    let hitches = findings.hitches.iter();
    let hitches = Vec::from_iter(hitches.filter(|it| captured.contains(&it.report.present_ns)));
    let pauses = findings.pauses.iter();
    let mut score = Session {
        seconds: ((captured.end() - captured.start()) / 1_000_000_000) as u32,
        pauses: pauses
            .filter(|it| captured.contains(&it.present_ns))
            .count() as u32,
        ..Session::default()
    };
    let mut errors = Vec::new();

    let mut unexplained = Vec::from_iter(account.late.iter().filter(|run| run.cost_a_refresh()));
    for stall in &account.stalls {
        let overlaps = unexplained
            .iter()
            .map(|run| overlap_ns(&run.span, &stall.span));
        let Some((index, 1..)) = overlaps.enumerate().max_by_key(|(_, time_ns)| *time_ns) else {
            score.absorbed += 1;
            continue;
        };
        let run = unexplained.remove(index);
        score.stalls += 1;
        let near = Vec::from_iter(hitches.iter().filter(|hitch| follows(hitch, &run.span)));
        let right = Vec::from_iter(near.iter().filter(|hitch| {
            let is_program = [Some(about.pid), Some(about.root_pid)].contains(&hitch.culprit());
            is_program && has_length(hitch, run)
        }));
        let is_rooted =
            (right.iter()).any(|it| it.has_root(stall.kind, about.root_pid, &about.root_threads));
        score.found += u32::from(!right.is_empty());
        score.rooted += u32::from(is_rooted);
        if !is_rooted {
            let what = if right.is_empty() {
                "not found"
            } else {
                "wrong root"
            };
            let near = String::from_iter(near.iter().map(|it| format!("\n    {}", it.describe())));
            errors.push(format!(
                "{what}: {stall:?} in {}, {run:?}{near}",
                about.root_pid
            ));
        }
    }

    for run in unexplained {
        let is_found = hitches
            .iter()
            .any(|it| follows(it, &run.span) && has_length(it, run));
        score.other_late += 1;
        score.other_found += u32::from(is_found);
        if !is_found {
            errors.push(format!("late by itself, and not found: {run:?}"));
        }
    }

    for hitch in hitches {
        let witnessed = account.witness_late.iter().any(|span| follows(hitch, span));
        let was_late = account.late.iter().any(|run| follows(hitch, &run.span));
        if hitch.culprit() == Some(compositor) && !witnessed {
            score.wrongly_on_compositor += 1;
            errors.push(format!("on a punctual compositor: {}", hitch.describe()));
        }
        if !witnessed && !was_late {
            score.false_alarms += 1;
            errors.push(format!("false: {}", hitch.describe()));
        }
    }
    (score, errors)
}

//! Holds a report to a budget. Every display and process must keep each limit by itself.

use super::metric::{LEAST_FRAMES, Reading, Subject, Unit};
use super::{Budget, BudgetCheck, BudgetReport, Limit, Outcome};
use crate::stats::report::{HitchReport, Report, Sight};
use crate::stats::{percent, rounded};

/// With more of the time lost than this, a budget can be exceeded but not met.
const MOST_LOST_SHARE: f64 = 0.1;

impl Budget {
    /// With `processes_only`, the displays' own figures are not judged.
    pub fn judge(&self, report: &Report, processes_only: bool) -> BudgetReport {
        let subjects = subjects(report, processes_only);
        let checks = self
            .limits
            .iter()
            .map(|limit| limit.check(report, &subjects));
        let checks: Vec<BudgetCheck> = checks.collect();
        let worst = checks.iter().map(|check| check.outcome).max();
        BudgetReport {
            outcome: worst.unwrap_or(Outcome::Met),
            checks,
        }
    }
}

fn subjects(report: &Report, processes_only: bool) -> Vec<Subject<'_>> {
    let freezes = |is_its: &dyn Fn(&HitchReport) -> bool| {
        let hitches = report.hitches.iter();
        hitches
            .filter(|hitch| hitch.freeze && is_its(hitch))
            .count() as u64
    };
    let stalls = |is_its: &dyn Fn(&str) -> bool| {
        let stalls = report.stalls.iter();
        stalls.filter(|stall| is_its(&stall.display)).count() as u64
    };
    let sees_commits = report.coverage.commits == Sight::Seen;
    let processes = report.processes.iter().map(|process| Subject {
        name: process.label().to_string(),
        figures: &process.figures,
        process: Some(process),
        hitches: process.suffered_hitches,
        freezes: (process.suffered_hitches)
            .map(|_| freezes(&|hitch| hitch.victims.contains(&process.pid))),
        stalls: sees_commits
            .then(|| stalls(&|name| process.displays.iter().any(|on| on.name == name))),
    });
    let displays = report.displays.iter().filter(|_| !processes_only);
    let displays = displays.map(|display| Subject {
        name: display.name.clone(),
        figures: &display.figures,
        process: None,
        hitches: display.hitches,
        freezes: display
            .hitches
            .map(|_| freezes(&|hitch| hitch.display == display.name)),
        stalls: sees_commits.then(|| stalls(&|name| name == display.name)),
    });
    displays.chain(processes).collect()
}

impl Limit {
    fn allows(&self, value: f64) -> bool {
        match self.metric.is_minimum {
            _ if value == self.bound => self.inclusive,
            true => value > self.bound,
            false => value < self.bound,
        }
    }

    /// The subject's figure in this limit's unit, if enough of it was seen.
    fn value(&self, subject: &Subject) -> Option<f64> {
        let (value, samples) = match ((self.metric.read)(subject)?, self.unit) {
            (Reading::Value(value, samples), _) => (value, samples),
            (Reading::Count(count, of), Unit::Percent) => (percent(count, of)?, of),
            (Reading::Count(count, of), Unit::PerMinute) => {
                let active_seconds = subject.figures.active_seconds.filter(|&time| time > 0.0)?;
                (rounded(count as f64 * 60.0 / active_seconds), of)
            }
            // More frames could not bring a count back down.
            (Reading::Count(count, _), _) if !self.allows(count as f64) => (count as f64, u64::MAX),
            (Reading::Count(count, of), _) => (count as f64, of),
        };
        (samples >= self.metric.least_samples).then_some(value)
    }

    fn check(&self, report: &Report, subjects: &[Subject]) -> BudgetCheck {
        let badness = |value: f64| {
            if self.metric.is_minimum {
                -value
            } else {
                value
            }
        };
        let values = subjects.iter().filter_map(|it| Some((it, self.value(it)?)));
        let worst = values.max_by(|left, right| badness(left.1).total_cmp(&badness(right.1)));
        let unit = match self.unit {
            Unit::Plain => "",
            Unit::Percent => "%",
            Unit::PerMinute => "/min",
            Unit::Milliseconds => " ms",
        };
        let figure = worst.map(|(subject, value)| format!("{value}{unit} for {}", subject.name));
        let hanging = report.stalls.iter().find(|stall| stall.end_ns.is_none());
        let (outcome, summary) = match (worst, figure, hanging) {
            (Some((_, value)), Some(figure), _) if !self.allows(value) => {
                (Outcome::Exceeded, figure)
            }
            // A screen that never moves again has no late frame to count.
            (_, _, Some(stall)) if self.metric.is_about_jank => {
                let summary = format!("on {}, {}", stall.display, stall.summary());
                (Outcome::Exceeded, summary)
            }
            (_, figure, _) => match (self.doubt(report, subjects), figure) {
                (Some(doubt), _) => (Outcome::Unknown, doubt),
                (None, Some(figure)) => (Outcome::Met, format!("at worst {figure}")),
                (None, None) => {
                    let needed = self.metric.least_samples;
                    let summary = format!("nothing has the {needed} samples that it takes");
                    (Outcome::Unknown, summary)
                }
            },
        };
        BudgetCheck {
            limit: self.text.clone(),
            outcome,
            subject: worst.map(|(subject, _)| subject.name.clone()),
            value: worst.map(|(_, value)| value),
            summary,
        }
    }

    /// Why good figures would not be an all-clear.
    fn doubt(&self, report: &Report, subjects: &[Subject]) -> Option<String> {
        if report.lost_seconds > report.duration_seconds * MOST_LOST_SHARE {
            return Some(format!("events were lost for {:.1} s", report.lost_seconds));
        }
        let is_blind = |subject: &&Subject| {
            subject
                .figures
                .frames
                .is_some_and(|frames| frames >= LEAST_FRAMES)
                && (self.metric.read)(subject).is_none()
        };
        let blind = subjects
            .iter()
            .find(is_blind)
            .filter(|_| self.metric.is_about_jank);
        blind.map(|subject| format!("cannot see this for {}", subject.name))
    }
}

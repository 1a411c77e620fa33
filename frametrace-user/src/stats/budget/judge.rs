//! Holds a report to a budget. Every display and process must keep each limit by itself.

use super::metric::{LEAST_FRAMES, Reading, Subject, Unit};
use super::{Budget, BudgetCheck, BudgetReport, Limit, Outcome};
use crate::stats::report::{FrameFigures, FullReport, HitchReport, Report, Sight};
use crate::stats::{percent, rounded};

impl Budget {
    /// The same as [`Budget::judge_full`], but blind to pauses.
    pub fn judge(&self, report: &Report, processes_only: bool) -> BudgetReport {
        self.judge_full(&report.clone().into(), processes_only)
    }

    /// With `processes_only`, the displays' own figures are not judged.
    pub fn judge_full(&self, report: &FullReport, processes_only: bool) -> BudgetReport {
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

fn subjects(report: &FullReport, processes_only: bool) -> Vec<Subject<'_>> {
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
    let [display_pauses, process_pauses] = &report.if_stalls;
    let processes = report
        .throughputs()
        .enumerate()
        .map(|(index, (process, throughput))| Subject {
            name: process.label().to_string(),
            figures: &process.figures,
            process: Some(process),
            throughput: Some(throughput),
            hitches: process.suffered_hitches,
            freezes: (process.suffered_hitches)
                .map(|_| freezes(&|hitch| hitch.victims.contains(&process.pid))),
            stalls: sees_commits
                .then(|| stalls(&|name| process.displays.iter().any(|on| on.name == name))),
            if_stalls: process_pauses.get(index).and_then(Option::as_ref),
        });
    let displays = report.displays.iter().filter(|_| !processes_only);
    let displays = displays.enumerate().map(|(index, display)| Subject {
        name: display.name.clone(),
        figures: &display.figures,
        process: None,
        throughput: None,
        hitches: display.hitches,
        freezes: display
            .hitches
            .map(|_| freezes(&|hitch| hitch.display == display.name)),
        stalls: sees_commits.then(|| stalls(&|name| name == display.name)),
        if_stalls: display_pauses.get(index).and_then(Option::as_ref),
    });
    displays.chain(processes).collect()
}

/// The active time less that of missed vsyncs, so that a longer stall cannot dilute a rate.
fn smooth_seconds(figures: &FrameFigures) -> Option<f64> {
    let vsyncs = figures
        .missed_vsyncs
        .zip(figures.active_vsyncs.filter(|&active| active > 0));
    let lost_share = vsyncs.map_or(0.0, |(missed, active)| missed as f64 / active as f64);
    Some(figures.active_seconds? * (1.0 - lost_share)).filter(|&seconds| seconds > 0.0)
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
            (Reading::Count(count, of), Unit::PerMinute) => (
                rounded(count as f64 * 60.0 / smooth_seconds(subject.figures)?),
                of,
            ),
            // More frames could not bring a count back down.
            (Reading::Count(count, _), _) if !self.allows(count as f64) => (count as f64, u64::MAX),
            (Reading::Count(count, of), _) => (count as f64, of),
        };
        (samples >= self.metric.least_samples).then_some(value)
    }

    fn check(&self, report: &FullReport, subjects: &[Subject]) -> BudgetCheck {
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

    fn pauses_could_break(&self, subject: &Subject) -> bool {
        subject.if_stalls.is_some_and(|stalls| {
            let worst_case = Subject {
                name: String::new(),
                figures: &stalls.figures(subject.figures),
                throughput: subject.throughput.and_then(|it| it.if_stalls.as_deref()),
                hitches: subject.hitches.map(|hitches| hitches + stalls.pauses),
                freezes: subject.freezes.map(|freezes| freezes + stalls.freezes),
                ..*subject
            };
            self.value(&worst_case)
                .is_some_and(|value| !self.allows(value))
        })
    }

    /// Why good figures would not be an all-clear.
    fn doubt(&self, report: &FullReport, subjects: &[Subject]) -> Option<String> {
        if let Some(complaint) = report.unmatched.first() {
            return Some(complaint.clone());
        }
        if report.has_lost_much() {
            return Some(format!("events were lost for {:.1} s", report.lost_seconds));
        }
        if let Some(process) = report.partly_followed().next() {
            return Some(format!(
                "many messages of {} were not followed",
                process.label()
            ));
        }
        if let Some(stall) = report.stalls.iter().find(|stall| stall.end_ns.is_none()) {
            return Some(format!("on {}, {}", stall.display, stall.summary()));
        }
        if let Some(paused) = subjects.iter().find(|it| self.pauses_could_break(it)) {
            return Some(format!(
                "the pauses of {} would break it if they were stalls; add --pauses-idle if they \
                 were rests",
                paused.name
            ));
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

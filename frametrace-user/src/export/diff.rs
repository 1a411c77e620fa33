//! The difference between two runs, as text.

use std::io::{self, Write};

use super::table::Table;
use super::{printable, words};
use crate::stats::diff::{Change, Diff, Subject, Verdict};

const MOST_NAMES: usize = 10;

pub(crate) fn write_diff(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    let mut changes = diff.subjects.iter().flat_map(|subject| &subject.figures);
    let figures = |count: usize| words::count(count as u64, "figure", "figures");
    let answer = match (diff.better, diff.worse) {
        _ if changes.all(|change| change.verdict == Verdict::Unknown) => {
            "The runs have too little in common to compare.".to_owned()
        }
        (0, 0) => "No change exceeds the noise.".to_owned(),
        (better, 0) => format!(
            "Better: {} improved by more than the noise.",
            figures(better)
        ),
        (0, worse) => format!("Worse: {} declined by more than the noise.", figures(worse)),
        (better, worse) => format!(
            "Mixed: {} worse and {better} better, by more than the noise.",
            figures(worse)
        ),
    };
    writeln!(out, "{answer}")?;
    for subject in diff
        .subjects
        .iter()
        .filter(|subject| !subject.figures.is_empty())
    {
        write_subject(subject, out)?;
    }
    let lists = [
        ("only before", &diff.only_before),
        ("only after", &diff.only_after),
    ];
    if !diff.warnings.is_empty() || lists.iter().any(|list| !list.1.is_empty()) {
        writeln!(out)?;
    }
    for (heading, names) in lists.into_iter().filter(|list| !list.1.is_empty()) {
        let more = if names.len() > MOST_NAMES {
            " and others"
        } else {
            ""
        };
        let names = names[..names.len().min(MOST_NAMES)].join(", ");
        writeln!(out, "{heading}: {}{more}", printable(&names))?;
    }
    let mut warnings = diff.warnings.iter();
    warnings.try_for_each(|warning| writeln!(out, "warning: {}", printable(warning)))
}

fn write_subject(subject: &Subject, out: &mut dyn Write) -> io::Result<()> {
    let active = match subject.active_seconds {
        [Some(before), Some(after)] => format!(", active for {before:.1} s and {after:.1} s"),
        _ => String::new(),
    };
    writeln!(out, "\n{}{active}", printable(&subject.name))?;
    let mut table = Table::new(&["", "BEFORE", "AFTER", "CHANGE", ""]);
    for change in &subject.figures {
        // Every kind of trouble that neither run had would bury the rest.
        if (change.before, change.after) != (Some(0.0), Some(0.0)) {
            table.push(cells(change));
        }
    }
    let mut lines = table.lines().into_iter();
    lines.try_for_each(|line| writeln!(out, "  {line}"))
}

fn cells(change: &Change) -> [Option<String>; 5] {
    let rise = change
        .before
        .zip(change.after)
        .map(|(before, after)| after - before);
    let verdict = match change.verdict {
        Verdict::Better => "BETTER",
        Verdict::Worse => "WORSE",
        Verdict::WithinNoise if rise.is_some_and(|rise| rise.abs() < 0.005) => "same",
        Verdict::WithinNoise => "within noise",
        Verdict::Unknown => "too little seen",
    };
    [
        Some(change.figure.replace("_percent", " %").replace('_', " ")),
        change.before.map(|value| format!("{value:.2}")),
        change.after.map(|value| format!("{value:.2}")),
        rise.map(|rise| format!("{rise:+.2}")),
        Some(verdict.to_owned()),
    ]
}

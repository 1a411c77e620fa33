//! The moments and stretches that a user marked.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::markup::{Text, write_list};
use super::microseconds;
use crate::export::{printable, words};
use crate::stats::FullReport;
use crate::stats::report::MarkReport;

const MARKS_AT_FIRST: usize = 5;
const MOST_MARKS: usize = 1000;
/// A player marks a stutter some time after seeing it.
const SECONDS_AROUND_MOMENT: f64 = 2.0;

fn end_seconds(mark: &MarkReport) -> Option<f64> {
    Some(mark.at_seconds + mark.duration_ms? / 1e3)
}

/// The `Mark`s of `data.js`.
pub(super) fn describe(report: &FullReport) -> Vec<Value> {
    let describe = |mark: &MarkReport| {
        json!({
            "label": printable(&mark.name),
            "start": microseconds(mark.at_seconds),
            "end": microseconds(end_seconds(mark).unwrap_or(mark.at_seconds)),
        })
    };
    report.marks.iter().map(describe).collect()
}

fn row(mark: &MarkReport) -> String {
    let at = mark.at_seconds;
    let around = (
        (at - SECONDS_AROUND_MOMENT).max(0.0),
        at + SECONDS_AROUND_MOMENT,
    );
    let (from, to) = end_seconds(mark).map_or(around, |end| (at, end));
    format!(
        "<b>+{at:.3} s</b> <a href=\"#from={from:.3}&amp;to={to:.3}\">{}</a> <span>{}</span>",
        Text(&mark.name),
        words::stretch(mark).unwrap_or_default()
    )
}

pub(super) fn write(report: &FullReport, out: &mut dyn Write) -> io::Result<()> {
    if report.marks.is_empty() {
        return Ok(());
    }
    writeln!(out, "<section class=\"panel\" id=\"marks\"><h2>Marks</h2>")?;
    write_list(
        report.marks.iter().map(row),
        (MARKS_AT_FIRST, MOST_MARKS),
        out,
    )?;
    writeln!(out, "</section>")
}

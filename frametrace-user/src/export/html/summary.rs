//! The parts of the page that need no script: the answer, the tables and the small print.

use std::io::{self, Write};

use super::markup::Text;
use crate::export::process_tables::{self, ProcessTable};
use crate::export::words;
use crate::stats::budget::Outcome;
use crate::stats::report::{DisplayReport, Report};

const MOST_STALLS: usize = 10;
const MOST_ROWS: usize = 100;

/// The tone and the words of the headline.
fn headline(report: &Report) -> (&'static str, String) {
    let hitches = report.hitches.len() as u64;
    if let Some(stall) = report.stalls.iter().find(|stall| stall.end_ns.is_none()) {
        return ("bad", format!("{} is stalled", stall.display));
    }
    if hitches == 0 {
        return match (report.stalls.len() as u64, report.has_verdicts()) {
            (stalls @ 1.., _) => ("bad", words::count(stalls, "stall", "stalls")),
            (0, true) => ("good", "No hitches".to_owned()),
            (0, false) if report.displays.is_empty() => {
                ("unknown", "No frames were seen".to_owned())
            }
            (0, false) => ("unknown", "Cannot see whether it stuttered".to_owned()),
        };
    }
    let mut text = words::count(hitches, "hitch", "hitches");
    // Processes come with the worst culprit first.
    if let Some(worst) = report.processes.first() {
        match worst.caused_hitches.unwrap_or(0) {
            0 => {}
            1 if hitches == 1 => text += &format!(", caused by {}", worst.label()),
            caused if caused == hitches => text += &format!(", all caused by {}", worst.label()),
            caused => text += &format!(", {caused} of them caused by {}", worst.label()),
        }
    }
    ("bad", text)
}

pub(super) fn write_answer(
    report: &Report,
    omitted_frames: u64,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (tone, headline) = headline(report);
    writeln!(out, "<header><p class=\"brand\">frametrace</p>")?;
    writeln!(
        out,
        "<h1 class=\"{tone}\">{}</h1></header>",
        Text(&headline)
    )?;
    let mut callout =
        |tone: &str, text: &str| writeln!(out, "<p class=\"callout {tone}\">{}</p>", Text(text));
    let checks = report.budget.iter().flat_map(|budget| &budget.checks);
    for (check, line) in checks.zip(words::budget_lines(report)) {
        match check.outcome {
            Outcome::Met => callout("good", &line)?,
            Outcome::Unknown => callout("unknown", &line)?,
            Outcome::Exceeded => callout("bad", &line)?,
        }
    }
    for stall in report.stalls.iter().rev().take(MOST_STALLS).rev() {
        let (seconds, summary) = (stall.at_seconds, stall.summary());
        callout(
            "bad",
            &format!("+{seconds:.3} s, {}: {summary}", stall.display),
        )?;
    }
    for warning in &report.warnings {
        callout("unknown", warning)?;
    }
    if omitted_frames > 0 {
        let advice = "narrow it with --from, --to or --process";
        callout(
            "unknown",
            &format!("{omitted_frames} frames do not fit in the charts; {advice}"),
        )?;
    }
    writeln!(out, "<div class=\"displays\">")?;
    for display in &report.displays {
        write_display(report, display, out)?;
    }
    writeln!(out, "</div>")
}

fn write_display(report: &Report, display: &DisplayReport, out: &mut dyn Write) -> io::Result<()> {
    let (title, verdict) = (
        words::display_title(display),
        words::display_verdict(report, display),
    );
    writeln!(
        out,
        "<section class=\"panel display\"><div><h2>{}</h2>",
        Text(&title)
    )?;
    writeln!(
        out,
        "<p class=\"verdict\">{}</p><ul class=\"remarks\">",
        Text(&verdict)
    )?;
    for remark in words::display_remarks(report, display) {
        writeln!(out, "<li>{}</li>", Text(&remark))?;
    }
    writeln!(out, "</ul></div><dl class=\"figures\">")?;
    let figures = &display.figures;
    let tenths = |value: f64| format!("{value:.1}");
    for (name, value) in [
        ("frames", figures.frames.map(|frames| frames.to_string())),
        ("fps", figures.fps.map(tenths)),
        (
            "p99 ms",
            figures.frame_time_ms.map(|times| tenths(times.p99)),
        ),
        (
            "margin ms",
            figures.margin_ms.map(|margins| tenths(margins.p50)),
        ),
    ] {
        let value = value.as_deref().unwrap_or("–");
        writeln!(out, "<div><dt>{name}</dt><dd>{value}</dd></div>")?;
    }
    writeln!(out, "</dl></section>")
}

pub(super) fn write_processes(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let tables = process_tables::of(report, MOST_ROWS);
    let shown = tables.iter().filter(|table| !table.table.is_empty());
    for (
        index,
        ProcessTable {
            title,
            table,
            omitted,
        },
    ) in shown.enumerate()
    {
        writeln!(
            out,
            "<section class=\"panel\"><h2>{title}</h2><div class=\"scrolls\"><table>"
        )?;
        for (row, cells) in table.cells().iter().enumerate() {
            let tag = if row == 0 { "th" } else { "td" };
            let cells = cells
                .iter()
                .map(|cell| format!("<{tag}>{}</{tag}>", Text(cell)));
            writeln!(out, "<tr>{}</tr>", cells.collect::<String>())?;
        }
        writeln!(out, "</table></div><ul class=\"remarks\">")?;
        if *omitted > 0 {
            writeln!(out, "<li>and {omitted} more, in --format json</li>")?;
        }
        for process in report
            .processes
            .iter()
            .take(MOST_ROWS)
            .filter(|_| index == 0)
        {
            for remark in words::process_remarks(report, process) {
                writeln!(
                    out,
                    "<li>{}</li>",
                    Text(&format!("{}: {remark}", process.label()))
                )?;
            }
        }
        writeln!(out, "</ul></section>")?;
    }
    Ok(())
}

pub(super) fn write_footer(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "<footer>")?;
    for note in &report.notes {
        writeln!(out, "<p>Note: {}.</p>", Text(note))?;
    }
    let kernel = report
        .kernel_release
        .as_ref()
        .map(|release| format!(" Linux {release}."));
    let line = words::coverage_line(report) + &kernel.unwrap_or_default();
    writeln!(out, "<p>{}</p></footer>", Text(&line))
}

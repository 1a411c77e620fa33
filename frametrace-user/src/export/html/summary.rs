//! The parts of the page that need no script: the answer, the tables and the small print.

use std::io::{self, Write};

use super::markup::Text;
use super::subject;
use crate::export::process_tables::{self, ProcessTable};
use crate::export::words;
use crate::stats::Selection;
use crate::stats::budget::Outcome;
use crate::stats::report::{DisplayReport, FullReport, Report};

const MOST_STALLS: usize = 10;
const MOST_ROWS: usize = 100;

/// What keeps the verdict from being the whole truth.
fn doubts(report: &FullReport) -> Vec<String> {
    let longest_ms = report
        .pauses
        .iter()
        .map(|pause| pause.duration_ms)
        .reduce(f64::max);
    let pauses = longest_ms.map(|longest_ms| match report.pauses.len() {
        1 => format!("1 pause of {longest_ms:.0} ms"),
        pauses => format!("{pauses} pauses of up to {longest_ms:.0} ms"),
    });
    let unseen = report
        .displays
        .iter()
        .filter(|display| display.hitches.is_none());
    let unseen: Vec<&str> = unseen.map(|display| display.name.as_str()).collect();
    let unseen = (report.has_verdicts() && !unseen.is_empty())
        .then(|| format!("cannot see whether {} stuttered", unseen.join(" or ")));
    pauses
        .into_iter()
        .chain(unseen)
        .chain(words::missing_data(report))
        .collect()
}

/// The tone and the words of the headline, which is green only beyond doubt.
fn headline(report: &FullReport) -> (&'static str, String) {
    let doubts = doubts(report);
    let (tone, verdict) = match verdict(report) {
        ("good", _) if !doubts.is_empty() => ("unknown", "No hitch is certain".to_owned()),
        verdict => verdict,
    };
    (tone, [vec![verdict], doubts].concat().join("; "))
}

fn verdict(report: &Report) -> (&'static str, String) {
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

pub(super) fn write_headline(
    report: &FullReport,
    title: &str,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (tone, headline) = headline(report);
    let (title, headline) = (Text(title), Text(&headline));
    writeln!(
        out,
        "<header><p class=\"brand\"><b>frametrace</b> · {title}</p>"
    )?;
    writeln!(out, "<h1 class=\"{tone}\">{headline}</h1>")?;
    if let Some(line) = words::command_headline(report) {
        writeln!(out, "<p>{}</p>", Text(&line))?;
    }
    writeln!(out, "</header>")
}

pub(super) fn write_callouts(
    report: &Report,
    selection: &Selection,
    omitted_frames: u64,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut callout =
        |tone: &str, text: &str| writeln!(out, "<p class=\"callout {tone}\">{}</p>", Text(text));
    if let Some(filter) = subject::filter(selection) {
        callout("filtered", &filter)?;
    }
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
    Ok(())
}

pub(super) fn write_displays(report: &FullReport, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "<div class=\"displays\">")?;
    for display in &report.displays {
        write_display(report, display, out)?;
    }
    writeln!(out, "</div>")
}

fn write_display(
    report: &FullReport,
    display: &DisplayReport,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (title, verdict) = (
        words::display_title(display),
        words::display_headline(report, display),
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

/// The first row holds the headings. Each cell repeats its own, for screens too narrow for a table.
fn write_table(rows: &[Vec<&str>], out: &mut dyn Write) -> io::Result<()> {
    let Some((headings, rows)) = rows.split_first() else {
        return Ok(());
    };
    write!(out, "<table><thead><tr>")?;
    for heading in headings {
        write!(out, "<th>{}</th>", Text(heading))?;
    }
    writeln!(out, "</tr></thead>")?;
    for cells in rows {
        write!(out, "<tr>")?;
        for (heading, cell) in headings.iter().zip(cells) {
            write!(
                out,
                "<td data-label=\"{}\">{}</td>",
                Text(heading),
                Text(cell)
            )?;
        }
        writeln!(out, "</tr>")?;
    }
    writeln!(out, "</table>")
}

pub(super) fn write_processes(report: &FullReport, out: &mut dyn Write) -> io::Result<()> {
    let tables = process_tables::of(report, MOST_ROWS);
    let shown = tables.iter().filter(|table| !table.table.is_empty());
    for (
        index,
        ProcessTable {
            title,
            table,
            omitted,
            footnote,
        },
    ) in shown.enumerate()
    {
        writeln!(out, "<section class=\"panel\"><h2>{title}</h2>")?;
        write_table(&table.cells(), out)?;
        writeln!(out, "<ul class=\"remarks\">")?;
        if *omitted > 0 {
            writeln!(out, "<li>and {omitted} more, in --format json</li>")?;
        }
        if let Some(footnote) = footnote {
            writeln!(out, "<li>{footnote}</li>")?;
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

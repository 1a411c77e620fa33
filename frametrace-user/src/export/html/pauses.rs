//! The list of gaps that nothing settles.

use std::io::{self, Write};

use super::markup::{Text, write_list};
use crate::stats::FullReport;
use crate::stats::report::PauseReport;

const PAUSES_AT_FIRST: usize = 3;
const MOST_PAUSES: usize = 1000;

/// A link to the pause, with as much time again on each side.
fn row(pause: &PauseReport) -> String {
    let (end, length) = (pause.at_seconds, pause.duration_ms / 1e3);
    let (from, to) = ((end - 2.0 * length).max(0.0), end + length);
    let processes = pause.processes.iter().map(|process| format!("{process}, "));
    let whose = processes.collect::<String>() + &pause.display;
    format!(
        "<b>{:.0} ms</b> <a href=\"#from={from:.3}&amp;to={to:.3}\">until +{end:.3} s</a> <span>{}</span>",
        pause.duration_ms,
        Text(&whose)
    )
}

pub(super) fn write(report: &FullReport, out: &mut dyn Write) -> io::Result<()> {
    if report.pauses.is_empty() {
        return Ok(());
    }
    let mut longest: Vec<&PauseReport> = report.pauses.iter().collect();
    longest.sort_by(|left, right| right.duration_ms.total_cmp(&left.duration_ms));
    let meaning = "no frame came, and the trace cannot tell a rest from a stall";
    writeln!(out, "<section class=\"panel\" id=\"pauses\">")?;
    writeln!(out, "<h2>Pauses <small>{meaning}</small></h2>")?;
    write_list(
        longest.into_iter().map(row),
        (PAUSES_AT_FIRST, MOST_PAUSES),
        out,
    )?;
    writeln!(out, "</section>")
}

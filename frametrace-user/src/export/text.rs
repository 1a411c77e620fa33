//! `--format text`: the answer first, and little else when all is well.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::{printable, process_tables, words};
use crate::stats::report::{DisplayReport, HitchReport, Report};

const MOST_HITCHES: usize = 10;
const MOST_PROCESSES: usize = 15;
const MOST_STALLS: usize = 10;
const MOST_HISTOGRAM_BUCKETS: usize = 10;

pub fn write_text(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    if report.displays.is_empty() {
        writeln!(out, "No frames were seen, so there is no verdict.")?;
    }
    for display in &report.displays {
        write_display(report, display, out)?;
    }
    write_stalls(report, out)?;
    write_processes(report, out)?;
    write_hitches(report, out)?;
    writeln!(out)?;
    for warning in &report.warnings {
        writeln!(out, "warning: {}", printable(warning))?;
    }
    for note in &report.notes {
        writeln!(out, "note: {}", printable(note))?;
    }
    writeln!(out, "{}", words::coverage_line(report))?;
    let mut budget_lines = words::budget_lines(report).into_iter();
    budget_lines.try_for_each(|line| writeln!(out, "{}", printable(&line)))
}

fn write_display(report: &Report, display: &DisplayReport, out: &mut dyn Write) -> io::Result<()> {
    let (title, verdict) = (
        words::display_title(display),
        words::display_verdict(report, display),
    );
    writeln!(out, "{}: {verdict}", printable(&title))?;
    if let Some(histogram) = &display.figures.missed_vsync_histogram
        && histogram.0.len() > 1
    {
        write!(out, "  missed per frame")?;
        let mut buckets = histogram.0.iter();
        for (missed, frames) in buckets.by_ref().take(MOST_HISTOGRAM_BUCKETS) {
            write!(out, "   {missed}: {frames}")?;
        }
        if let Some((missed, frames)) = buckets.next() {
            let frames = frames + buckets.map(|bucket| bucket.1).sum::<u64>();
            write!(out, "   {missed}+: {frames}")?;
        }
        writeln!(out)?;
    }
    for remark in words::display_remarks(report, display) {
        writeln!(out, "  {}", printable(&remark))?;
    }
    Ok(())
}

fn write_stalls(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    if report.stalls.is_empty() {
        return Ok(());
    }
    writeln!(out, "\nSTALLS")?;
    // The latest, since one of those may be hanging still.
    let earlier = report.stalls.len().saturating_sub(MOST_STALLS);
    if earlier > 0 {
        writeln!(out, "{earlier} earlier ones are in --format json")?;
    }
    for stall in &report.stalls[earlier..] {
        let line = format!("{}: {}", stall.display, stall.summary());
        writeln!(out, "+{:.3} s  {}", stall.at_seconds, printable(&line))?;
    }
    Ok(())
}

fn write_processes(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    for (index, part) in process_tables::of(report, MOST_PROCESSES)
        .iter()
        .enumerate()
    {
        part.table.write(out)?;
        if part.omitted > 0 {
            writeln!(out, "and {} more, in --format json", part.omitted)?;
        }
        for process in report
            .processes
            .iter()
            .take(MOST_PROCESSES)
            .filter(|_| index == 0)
        {
            for remark in words::process_remarks(report, process) {
                let line = format!("{}: {remark}", process.label());
                writeln!(out, "  {}", printable(&line))?;
            }
        }
    }
    Ok(())
}

fn write_hitches(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut worst: Vec<&HitchReport> = report.hitches.iter().collect();
    worst.sort_by_key(|hitch| Reverse(hitch.missed_vsyncs));
    worst.truncate(MOST_HITCHES);
    let Some(first) = worst.first() else {
        return Ok(());
    };
    writeln!(out, "\nWORST HITCHES")?;
    let time = |hitch: &HitchReport| format!("+{:.3} s", hitch.at_seconds);
    let time_width = worst.iter().map(|hitch| time(hitch).len()).max();
    let time_width = time_width.unwrap_or(0);
    let missed_width = first.missed_vsyncs.to_string().len();
    let mut advice_given = Vec::new();
    for hitch in &worst {
        let mut line = hitch.summary.clone();
        if report.displays.len() > 1 {
            line += &format!(" on {}", hitch.display);
        }
        let (time, missed, line) = (time(hitch), hitch.missed_vsyncs, printable(&line));
        writeln!(
            out,
            "{time:>time_width$}  {missed:>missed_width$} missed  {line}"
        )?;
        // Once for each kind of hitch is enough.
        let kind = (&hitch.culprit, &hitch.check);
        if !advice_given.contains(&kind) {
            advice_given.push(kind);
            for detail in details(report, hitch) {
                writeln!(out, "{:time_width$}    {}", "", printable(&detail))?;
            }
        }
    }
    if report.hitches.len() > worst.len() {
        let more = report.hitches.len() - worst.len();
        writeln!(out, "and {more} more, in --format html or json")?;
    }
    Ok(())
}

fn details(report: &Report, hitch: &HitchReport) -> Vec<String> {
    let mut victims = hitch.victims.clone();
    victims.retain(|&pid| {
        hitch
            .culprit
            .as_ref()
            .is_none_or(|culprit| culprit.pid != pid)
    });
    let mut details = Vec::new();
    if !victims.is_empty() {
        details.push(format!(
            "victims: {}",
            words::process_names(report, &victims).join(", ")
        ));
    }
    details.extend(words::longest_phase(hitch).map(|phase| format!("longest phase: {phase}")));
    details.push(format!("check {}", hitch.check));
    details
}

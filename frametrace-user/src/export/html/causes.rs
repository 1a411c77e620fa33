//! The ranking of root causes, and the flame graph of the time that they cost.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::markup::{Text, write_list};
use crate::export::{profile, words};
use crate::model::RootKind;
use crate::stats::FullReport;

const CAUSES_AT_FIRST: usize = 4;
const MOST_CAUSES: usize = 100;
/// A box of the flame graph with less of the time is left out.
const LEAST_SHARE: f64 = 0.002;

fn has_root_causes(report: &FullReport) -> bool {
    let mut causes = report.root_causes.iter();
    causes.any(|cause| cause.kind != RootKind::Unknown)
}

/// Each row is a link to its hitches.
pub(super) fn write_ranking(report: &FullReport, out: &mut dyn Write) -> io::Result<()> {
    if !has_root_causes(report) {
        return Ok(());
    }
    let causes = &report.root_causes;
    let rows = causes.iter().enumerate().map(|(index, cause)| {
        let place = index + 1;
        let share = 100.0 * cause.lost_ms / causes[0].lost_ms.max(f64::MIN_POSITIVE);
        format!(
            "<b>{:.0} ms</b> <span class=\"share\"><i style=\"width:{share:.1}%\"></i></span> \
             <span class=\"muted\">{}</span> <a href=\"#root={place}\">{}</a>",
            cause.lost_ms,
            words::count(cause.hitches, "hitch", "hitches"),
            Text(&cause.summary),
        )
    });
    writeln!(out, "<section class=\"panel\" id=\"ranking\">")?;
    writeln!(
        out,
        "<h2>Root causes <small>by the time on screen that they cost</small></h2>"
    )?;
    write_list(rows, (CAUSES_AT_FIRST, MOST_CAUSES), out)?;
    writeln!(out, "</section>")
}

pub(super) fn write_flame_graph(report: &FullReport, out: &mut dyn Write) -> io::Result<()> {
    if !has_root_causes(report) {
        return Ok(());
    }
    let profile = profile::of(report);
    // Stacks come sorted, so those that share their outer frames lie side by side.
    let (mut boxes, mut total_ms) = (BTreeMap::<&[String], (f64, f64)>::new(), 0.0);
    for (stack, cost) in &profile {
        let lost_ms = cost.lost_ns as f64 / 1e6;
        for depth in 0..=stack.len() {
            boxes.entry(&stack[..depth]).or_insert((total_ms, 0.0)).1 += lost_ms;
        }
        total_ms += lost_ms;
    }
    boxes.retain(|_, (_, lost_ms)| *lost_ms > total_ms * LEAST_SHARE);
    let rows = 1 + boxes.keys().map(|stack| stack.len()).max().unwrap_or(0);
    let hint = "process, thread and stack of each root cause; click to zoom";
    writeln!(
        out,
        "<section class=\"panel\"><h2>Hitch time <small>{hint}</small></h2>"
    )?;
    writeln!(out, "<div id=\"flames\" style=\"--rows:{rows}\">")?;
    for (stack, (start_ms, lost_ms)) in boxes {
        let name = Text(stack.last().map_or("all hitches", String::as_str));
        let (depth, start, share) = (stack.len(), start_ms / total_ms, lost_ms / total_ms);
        writeln!(
            out,
            "<button type=\"button\" style=\"--depth:{depth};--start:{start:.6};--share:{share:.6}\" \
             title=\"{name}: {lost_ms:.0} ms, {:.1}%\">{name}</button>",
            100.0 * share
        )?;
    }
    writeln!(out, "</div></section>")
}

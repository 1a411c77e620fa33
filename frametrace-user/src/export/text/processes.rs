//! The text report's tables of processes: their frames, their GPU work and their input.

use std::io::{self, Write};

use crate::export::table::Table;
use crate::export::{printable, words};
use crate::stats::report::{ProcessReport, Report, ScrollReport};

const MOST_ROWS: usize = 15;

pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let is_on_screen = |process: &ProcessReport| {
        process.figures.frames.is_some() || process.caused_hitches.is_some_and(|caused| caused > 0)
    };
    let headings = [
        "FPS",
        "P99 MS",
        "JANKY",
        "DROPPED",
        "CAUSED",
        "LATENCY MS",
        "ROLE",
    ];
    write_table(report, &headings, out, |process| {
        is_on_screen(process).then(|| frame_cells(process))
    })?;
    for process in report.processes.iter().take(MOST_ROWS) {
        for remark in words::process_remarks(report, process) {
            let line = format!("{}: {remark}", process.label());
            writeln!(out, "  {}", printable(&line))?;
        }
    }
    let headings = [
        "FENCES",
        "PER SECOND",
        "MEDIAN MS",
        "MAX MS",
        "GPU JOBS",
        "MEDIAN MS",
        "MAX MS",
    ];
    write_table(report, &headings, out, gpu_cells)?;
    let headings = [
        "INPUTS",
        "LATENCY P50 MS",
        "P99 MS",
        "SCROLL FRAMES",
        "SCROLL JANK",
    ];
    write_table(report, &headings, out, input_cells)
}

type Cells = Vec<Option<String>>;

/// A row for each process that has cells, after its name and pid.
fn write_table(
    report: &Report,
    headings: &[&'static str],
    out: &mut dyn Write,
    cells: impl Fn(&ProcessReport) -> Option<Cells>,
) -> io::Result<()> {
    let mut table = Table::new(&[&["PROCESS", "PID"], headings].concat());
    let processes = report.processes.iter();
    let mut rows = processes.filter_map(|process| Some((process, cells(process)?)));
    for (process, cells) in rows.by_ref().take(MOST_ROWS) {
        let identity = [process.name.clone(), process.pid.to_string()];
        table.push(identity.map(Some).into_iter().chain(cells));
    }
    table.write(out)?;
    match rows.count() {
        0 => Ok(()),
        more => writeln!(out, "and {more} more, in --format json"),
    }
}

fn whole(count: Option<u64>) -> Option<String> {
    count.map(|count| count.to_string())
}

fn tenths(value: Option<f64>) -> Option<String> {
    value.map(|value| format!("{value:.1}"))
}

fn frame_cells(process: &ProcessReport) -> Cells {
    let figures = &process.figures;
    // One rate for each display, since their mean would be true of neither.
    let rates = process.displays.iter().filter_map(|on| tenths(on.fps));
    let rates = rates.collect::<Vec<_>>().join(" / ");
    vec![
        Some(rates).filter(|rates| !rates.is_empty()),
        tenths(figures.frame_time_ms.map(|times| times.p99)),
        whole(figures.janky_frames),
        whole(figures.dropped_frames),
        whole(process.caused_hitches),
        tenths(figures.latency_ms.map(|latency| latency.p50)),
        Some(words::role_name(process.role).to_owned()),
    ]
}

fn gpu_cells(process: &ProcessReport) -> Option<Cells> {
    process.fences.or(process.gpu_jobs)?;
    let exact = |value: Option<f64>| value.map(|value| format!("{value:.3}"));
    Some(vec![
        whole(process.fences),
        tenths(process.fences_per_second),
        exact(process.fence_latency_ms.map(|latency| latency.p50)),
        exact(process.fence_latency_ms.map(|latency| latency.max)),
        whole(process.gpu_jobs),
        exact(process.gpu_job_ms.map(|jobs| jobs.p50)),
        exact(process.gpu_job_ms.map(|jobs| jobs.max)),
    ])
}

fn input_cells(process: &ProcessReport) -> Option<Cells> {
    let (latency, bound) = match process.input_latency_ms {
        Some(measured) => (Some(measured), ""),
        None => (process.input_latency_lower_bound_ms, " (lower bound)"),
    };
    let scroll = process.scroll.as_ref();
    (latency.is_some() || scroll.is_some()).then(|| {
        vec![
            whole(latency.map(|latency| latency.count)),
            latency.map(|latency| format!("{:.1}{bound}", latency.p50)),
            tenths(latency.map(|latency| latency.p99)),
            whole(scroll.map(|scroll| scroll.frames)),
            scroll.map(scroll_jank),
        ]
    })
}

fn scroll_jank(scroll: &ScrollReport) -> String {
    let reasons = scroll.janky_by_reason.iter().filter(|reason| *reason.1 > 0);
    let reasons = reasons.map(|(reason, frames)| format!(", {frames} {}", reason.name()));
    let inferred = match scroll.inferred_fling_frames {
        0 => "",
        _ => " (flings inferred)",
    };
    let reasons: String = reasons.collect();
    format!("{:.1}%{reasons}{inferred}", scroll.janky_percent)
}

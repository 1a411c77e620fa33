//! `--format html`: one offline page. Frames are streamed into it as data for `timeline.js`; all
//! else is plain markup, written at the end.

mod histograms;
mod markup;
mod summary;
mod tracks;

use std::io::{self, Write};

use serde_json::json;
use tracks::Tracks;

use super::json::write_inert;
use super::{Exporter, printable, words};
use crate::model::{Finding, Frame, FrameKind, Phase};
use crate::stats::FullReport;
use crate::stats::Selection;
use crate::stats::report::{HitchReport, Report};

/// About an hour of a busy desktop, and as much as a browser holds with ease.
const MOST_FRAMES: u64 = 1_500_000;

#[derive(Default)]
pub(crate) struct Html {
    selection: Selection,
    trace_start_ns: u64,
    has_begun: bool,
    tracks: Tracks,
    frames: u64,
    omitted_frames: u64,
}

impl Html {
    pub fn new(selection: Selection) -> Self {
        Self {
            selection,
            ..Self::default()
        }
    }

    fn begin(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if std::mem::replace(&mut self.has_begun, true) {
            return Ok(());
        }
        out.write_all(include_bytes!("head.html"))?;
        writeln!(out, "<style>\n{}</style>", include_str!("page.css"))?;
        write!(out, "<script type=\"application/json\" id=\"frames\">[")
    }

    /// A display's own frames stay, as the backdrop to a chosen app.
    fn shows(&self, frame: &Frame) -> bool {
        !frame.cursor_only && (frame.kind == FrameKind::Display || self.selection.has_frame(frame))
    }

    /// The row that `timeline.js` reads, with times in microseconds.
    fn write_frame(&mut self, frame: &Frame, out: &mut dyn Write) -> io::Result<()> {
        let track = self.tracks.add(frame).filter(|_| self.frames < MOST_FRAMES);
        let Some(track) = track else {
            self.omitted_frames += 1;
            return Ok(());
        };
        let micro = |time_ns: u64| time_ns.saturating_add(500) / 1000;
        let previous_ns = frame
            .interval_ns
            .map(|ns| frame.time_ns().saturating_sub(ns));
        let allowed_ns = match frame.phases {
            Some(_) => frame.deadline_ns.zip(frame.start_ns),
            None => frame.expected_present_ns.zip(previous_ns),
        };
        let latency = frame.input.and_then(|input| input.latency);
        let scroll = frame.input.and_then(|input| input.scroll);
        let flags = [
            frame.is_dropped(),
            frame.stuffed,
            frame.direct_scanout,
            frame.tearing,
            latency.is_some_and(|latency| latency.is_lower_bound()),
            scroll.is_some_and(|scroll| scroll.is_janky()),
        ];
        let row = (
            track,
            micro(frame.time_ns().saturating_sub(self.trace_start_ns)),
            if frame.is_janky() { frame.id } else { 0 },
            frame.missed_vsyncs,
            flags
                .iter()
                .rev()
                .fold(0, |bits, &flag| bits << 1 | u8::from(flag)),
            frame.interval_ns.map(micro),
            allowed_ns.map(|(due_ns, start_ns)| due_ns.wrapping_sub(start_ns).cast_signed() / 1000),
            frame.margin_ns.map(|margin_ns| margin_ns / 1000),
            latency.map(|latency| micro(latency.latency_ns)),
            frame.phases.map(|phases| phases.durations_ns.map(micro)),
        );
        out.write_all(if self.frames == 0 { b"\n" } else { b",\n" })?;
        self.frames += 1;
        Ok(serde_json::to_writer(out, &row)?)
    }

    fn write_data(&self, report: &Report, out: &mut dyn Write) -> io::Result<()> {
        let hitches = report.hitches.iter().map(|hitch| hitch_data(report, hitch));
        let stalls = report
            .stalls
            .iter()
            .map(|stall| (stall.at_seconds, stall.duration_ms, "stall"));
        let losses = report
            .losses
            .iter()
            .map(|loss| (loss.at_seconds, loss.duration_ms, "events lost"));
        let data = json!({
            "fromSeconds": self.selection.from_ns as f64 / 1e9,
            "durationSeconds": report.duration_seconds,
            "phases": Phase::ALL.map(words::phase_name),
            "tracks": self.tracks.describe(),
            "hitches": hitches.collect::<Vec<_>>(),
            "gaps": stalls.chain(losses).collect::<Vec<_>>(),
        });
        write!(out, "<script type=\"application/json\" id=\"data\">")?;
        // No name can then end the script element or open a comment in it.
        write_inert(&data.to_string().replace('<', "\\u003c"), out)?;
        writeln!(out, "</script>")
    }
}

fn hitch_data(report: &Report, hitch: &HitchReport) -> serde_json::Value {
    let culprit = hitch.culprit.as_ref().map(ToString::to_string);
    let victims = words::process_names(report, &hitch.victims).join(", ");
    json!({
        "seconds": hitch.at_seconds,
        "durationMs": hitch.duration_ms,
        "frame": hitch.frame_id,
        "missed": hitch.missed_vsyncs,
        "cause": hitch.cause,
        "who": printable(&culprit.unwrap_or_else(|| hitch.display.clone())),
        "why": printable(&hitch.summary),
        "phase": words::longest_phase(hitch),
        "victims": printable(&victims),
        "check": hitch.check,
    })
}

impl Exporter for Html {
    fn observe(&mut self, finding: &Finding, out: &mut dyn Write) -> io::Result<()> {
        match finding {
            Finding::Start { time_ns, .. } => self.trace_start_ns = *time_ns,
            Finding::Frame(frame) if self.shows(frame) => {
                self.begin(out)?;
                self.write_frame(frame, out)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(&mut self, report: &FullReport, out: &mut dyn Write) -> io::Result<()> {
        self.begin(out)?;
        writeln!(out, "]</script>")?;
        self.write_data(report, out)?;
        writeln!(out, "</head>\n<body>\n<main>")?;
        summary::write_answer(report, self.omitted_frames, out)?;
        if self.frames > 0 {
            out.write_all(include_bytes!("timeline.html"))?;
        }
        summary::write_processes(report, out)?;
        histograms::write(&self.tracks, out)?;
        summary::write_footer(report, out)?;
        writeln!(out, "</main>")?;
        if self.frames > 0 {
            let scripts = [include_str!("chart.js"), include_str!("timeline.js")];
            // Inline modules cannot import each other, so the two become one.
            let lines = scripts.iter().flat_map(|script| script.lines());
            let lines: Vec<&str> = lines.filter(|line| !line.starts_with("import ")).collect();
            writeln!(
                out,
                "<script type=\"module\">\n{}\n</script>",
                lines.join("\n")
            )?;
        }
        writeln!(out, "</body>\n</html>")
    }
}

//! Takes events through the engine and the statistics to the chosen format.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Context;

use super::args::{Format, ReportArgs};
use crate::engine::Engine;
use crate::event::Event;
use crate::export::output::OutputFile;
use crate::export::{self, Exporter, FrameLines, FromReport};
use crate::model::Finding;
use crate::stats::{Aggregator, Progress};

/// One report in the making. What it writes depends on the events and the flags alone.
pub struct Reporter {
    engine: Engine,
    views: Views,
}

struct Views {
    format: Format,
    aggregator: Aggregator,
    exporter: Box<dyn Exporter>,
    out: BufWriter<Box<dyn Write>>,
    out_name: String,
    /// The first failure to write, kept for the end so that a capture's recording is completed.
    written: io::Result<()>,
}

impl Reporter {
    /// Opens the output. If the reporter is dropped unfinished, an unwritten file is left as it was.
    /// Flags that contradict each other end the process as any usage error does.
    pub fn new(args: &ReportArgs) -> anyhow::Result<Self> {
        let selection = args
            .selection
            .selection()
            .unwrap_or_else(|error| error.exit());
        let (out, out_name): (Box<dyn Write>, _) = match &args.output {
            Some(path) if path.as_os_str() != "-" => {
                let file = OutputFile::create(path, args.force)?;
                (Box::new(file), path.display().to_string())
            }
            _ => (Box::new(io::stdout()), "standard output".to_owned()),
        };
        let exporter: Box<dyn Exporter> = match args.format {
            Format::Text => Box::new(FromReport(export::write_text)),
            Format::Json => Box::new(FromReport(export::write_json)),
            Format::Frames => Box::new(FrameLines {
                selection: selection.clone(),
            }),
        };
        let views = Views {
            format: args.format,
            aggregator: Aggregator::with_selection(selection),
            exporter,
            out: BufWriter::with_capacity(1 << 16, out),
            out_name,
            written: Ok(()),
        };
        let engine = Engine::new(args.analysis.options());
        Ok(Self { engine, views })
    }

    pub fn push(&mut self, event: Event) {
        let Self { engine, views } = self;
        engine.push(event, &mut |finding| views.observe(finding));
    }

    pub fn progress(&self) -> Progress {
        self.views.aggregator.progress()
    }

    /// The pipe has closed or the disk is full; `finish` will say which.
    pub fn output_failed(&self) -> bool {
        self.views.written.is_err()
    }

    pub fn finish(self) -> anyhow::Result<ExitCode> {
        let Self { engine, mut views } = self;
        engine.finish(&mut |finding| views.observe(finding));
        let report = views.aggregator.report();
        let written = views.written.and_then(|()| {
            views.exporter.finish(&report, &mut views.out)?;
            views.out.flush()
        });
        written.with_context(|| format!("cannot write {}", views.out_name))?;
        // These formats have no place for a warning.
        if !matches!(views.format, Format::Text | Format::Json) {
            for warning in &report.warnings {
                log::warn!("{}", export::printable(warning));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Views {
    fn observe(&mut self, finding: &Finding) {
        if self.aggregator.observe(finding) && self.written.is_ok() {
            self.written = self.exporter.observe(finding, &mut self.out);
        }
    }
}

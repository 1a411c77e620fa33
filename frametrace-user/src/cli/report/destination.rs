//! Opens the place where a report goes, and picks the exporter that writes it.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::Context;

use super::args::{Format, ReportArgs, usage_error};
use crate::export::output::OutputFile;
use crate::export::timestats::{ANDROID_BUCKETS, TimeStats, TimeStatsExporter};
use crate::export::{self, Csv, Exporter, FrameLines, FromReport, Html, Perfetto};
use crate::stats::Selection;

pub(super) struct Destination {
    pub exporter: Box<dyn Exporter>,
    pub out: Box<dyn Write>,
    /// For error messages.
    pub name: String,
}

impl Destination {
    pub fn open(args: &ReportArgs, selection: Selection) -> anyhow::Result<Self> {
        let path = args
            .output
            .as_deref()
            .filter(|path| *path != Path::new("-"));
        let mut layers_file = None;
        let (is_terminal, out): (bool, Box<dyn Write>) = match (args.format, path) {
            (Format::Timestats, None) => {
                usage_error("--format timestats writes two files; name their folder with --output")
                    .exit()
            }
            (Format::Timestats, Some(folder)) => {
                std::fs::create_dir_all(folder)
                    .with_context(|| format!("cannot make the folder {}", folder.display()))?;
                let create = |name| OutputFile::create(&folder.join(name), args.force);
                let global_file = create("global.pb")?;
                layers_file = Some(create("layers.pb")?);
                (false, Box::new(global_file))
            }
            (_, Some(path)) => {
                let file = OutputFile::create(path, args.force)?;
                (file.file().is_terminal(), Box::new(file))
            }
            (_, None) => (io::stdout().is_terminal(), Box::new(io::stdout())),
        };
        if is_terminal && args.format == Format::Perfetto {
            usage_error(
                "--format perfetto is binary and would garble the terminal; add --output FILE",
            )
            .exit();
        }
        let exporter: Box<dyn Exporter> = match args.format {
            Format::Text => Box::new(FromReport(export::write_full_text)),
            Format::Json => Box::new(FromReport(export::write_json)),
            Format::Frames => Box::new(FrameLines { selection }),
            Format::Csv => Box::new(Csv::new(selection)),
            Format::Html => Box::new(Html::new(selection)),
            Format::Perfetto => Box::new(Perfetto::new(selection)),
            Format::Timestats | Format::TimestatsText => {
                let most_buckets = args.android_bucket_cap.then_some(ANDROID_BUCKETS);
                let stats = TimeStats::new(&args.analysis.expect_fps);
                let stats = stats.with_limits(selection, most_buckets);
                Box::new(TimeStatsExporter { stats, layers_file })
            }
        };
        let name = path.map_or("standard output".to_owned(), |path| {
            path.display().to_string()
        });
        Ok(Self {
            exporter,
            out,
            name,
        })
    }
}

//! Log lines on standard error.

use std::io::Write;
use std::sync::OnceLock;

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::export::printable_lines;

struct StandardError;

impl Log for StandardError {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record) {
        let prefix = match record.level() {
            Level::Error => "error: ",
            Level::Warn => "warning: ",
            Level::Info | Level::Debug | Level::Trace => "",
        };
        let text = printable_lines(&record.args().to_string());
        // A log that cannot be written is no reason to stop tracing.
        let _ = writeln!(std::io::stderr(), "frametrace: {prefix}{text}");
    }

    fn flush(&self) {}
}

/// May be called again, to change the verbosity.
pub fn install(verbosity: u8) {
    static IS_OURS: OnceLock<bool> = OnceLock::new();
    if *IS_OURS.get_or_init(|| log::set_logger(&StandardError).is_ok()) {
        log::set_max_level(match verbosity {
            0 => LevelFilter::Info,
            1 => LevelFilter::Debug,
            _ => LevelFilter::Trace,
        });
    }
}

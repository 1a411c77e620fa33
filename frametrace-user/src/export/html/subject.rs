//! What the page is about: which trace, from when, and which part of it.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use crate::stats::{Report, Selection};

/// Such as `game.ftr, 2023-11-14 22:13 UTC`. The folder is left out, since the page is sent to others.
pub(super) fn title(trace: Option<&Path>, report: &Report) -> String {
    let name = match trace.and_then(Path::file_name) {
        Some(name) if name == "-" => "standard input".into(),
        Some(name) => name.to_string_lossy(),
        None => "capture".into(),
    };
    let Some(started_unix_ns) = report.started_unix_ns else {
        return name.into_owned();
    };
    let started = UNIX_EPOCH + Duration::from_nanos(started_unix_ns);
    let started = humantime::format_rfc3339_seconds(started).to_string();
    format!("{name}, {} {} UTC", &started[..10], &started[11..16])
}

/// The flags that leave part of the trace out, if any do.
pub(super) fn filter(selection: &Selection) -> Option<String> {
    let names = |flag: &str, names: &[String]| -> Vec<String> {
        names.iter().map(|name| format!("{flag} {name}")).collect()
    };
    let time = |flag: &str, offset_ns: u64| format!("{flag} {}s", offset_ns as f64 / 1e9);
    let mut flags = names("--process", &selection.processes);
    flags.extend(names("--display", &selection.displays));
    flags.extend((selection.from_ns > 0).then(|| time("--from", selection.from_ns)));
    flags.extend(selection.to_ns.map(|to_ns| time("--to", to_ns)));
    let flags = flags.join(" ");
    (!flags.is_empty()).then(|| format!("Filtered: this is only the part of the trace for {flags}"))
}

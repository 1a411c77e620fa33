//! The cost of `frametrace report`, on one core of this machine.

use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Bound::{AtLeast, AtMost};
use super::{Row, rounded};
use crate::host;
use crate::trace_text::{self, Mix};

const SHORT_EVENTS: u64 = 2_000_000;
const COUNTED_EVENTS: u64 = 500_000;
const TEXT_BYTES: u64 = 200_000_000;
const TRIES: u32 = 3;

struct Cost {
    cpu_seconds: f64,
    peak_megabytes: f64,
}

/// The cheapest of a few reports, each of which must have found frames.
fn report(frametrace: &Path, path: &Path) -> Result<Cost> {
    let costs = (0..TRIES)
        .map(|_| report_once(frametrace, path))
        .collect::<Result<Vec<_>>>()?;
    costs
        .into_iter()
        .min_by(|a, b| a.cpu_seconds.total_cmp(&b.cpu_seconds))
        .context("no tries")
}

fn report_once(frametrace: &Path, path: &Path) -> Result<Cost> {
    let mut command = Command::new(frametrace);
    let mut child = command
        .arg("report")
        .arg(path)
        .stdout(Stdio::piped())
        .spawn()?;
    let mut text = String::new();
    child
        .stdout
        .take()
        .context("no output")?
        .read_to_string(&mut text)?;
    let mut status = 0;
    // SAFETY: zeros are a valid `rusage`, and the call writes only to it and to `status`.
    let (waited, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (
            libc::wait4(child.id().cast_signed(), &mut status, 0, &mut usage),
            usage,
        )
    };
    ensure!(waited > 0, io::Error::last_os_error());
    ensure!(
        status == 0 && text.contains(" fps"),
        "the report on {} failed:\n{text}",
        path.display()
    );
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Ok(Cost {
        cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        peak_megabytes: usage.ru_maxrss as f64 * 1024.0 / 1e6,
    })
}

/// By callgrind, which counts the same on a busy machine.
fn instructions(frametrace: &Path, path: &Path) -> Result<f64> {
    let profile = path.with_extension("callgrind");
    let mut valgrind = Command::new("valgrind");
    valgrind.args([
        "--tool=callgrind",
        &format!("--callgrind-out-file={}", profile.display()),
    ]);
    host::output(valgrind.arg(frametrace).arg("report").arg(path))?;
    let profile = std::fs::read_to_string(profile)?;
    let total = profile
        .lines()
        .find_map(|line| line.strip_prefix("summary:"));
    Ok(total.context("callgrind gave no total")?.trim().parse()?)
}

pub fn measure(frametrace: &Path, recording: &Path) -> Result<Vec<Row>> {
    host::run(host::cargo().args(["build", "--workspace", "--example", "lengthen"]))?;
    let scratch = tempfile::tempdir_in(host::target_dir())?;
    host::install_packages(&["valgrind"])?;
    let lengthened = |events: u64| {
        let path = scratch.path().join(format!("{events}.ftr"));
        let mut lengthen = Command::new(host::target_dir().join("debug/examples/lengthen"));
        host::run(lengthen.arg(recording).arg(&path).arg(events.to_string()))?;
        anyhow::Ok(path)
    };
    let replay = |events| report(frametrace, &lengthened(events)?);
    let counted = instructions(frametrace, &lengthened(COUNTED_EVENTS)?)?;
    let (short, long) = (replay(SHORT_EVENTS)?, replay(10 * SHORT_EVENTS)?);
    let text_path = scratch.path().join("trace.txt");
    trace_text::write(&text_path, Mix::GraphicsOnly, TEXT_BYTES)?;
    let text = report(frametrace, &text_path)?;

    let row = |name, value, unit, target, detail| Row {
        name,
        value,
        unit,
        target,
        detail,
    };
    let growth = |long, short, unit| format!("{} against {} {unit}", rounded(long), rounded(short));
    let millions = (10 * SHORT_EVENTS) as f64 / 1e6;
    let megabytes = text_path.metadata()?.len() as f64 / 1e6;
    Ok(vec![
        Row::plain(
            "Replay, by callgrind",
            counted / COUNTED_EVENTS as f64,
            "instructions an event",
            AtMost(1500.0),
        ),
        row(
            "Replay of a recording",
            millions / long.cpu_seconds,
            "M events a second",
            AtLeast(3.0),
            format!("{millions} M events"),
        ),
        row(
            "Reading ftrace text",
            megabytes / text.cpu_seconds,
            "MB a second",
            AtLeast(200.0),
            "graphics events only".into(),
        ),
        row(
            "Time at ten times the input",
            long.cpu_seconds / short.cpu_seconds,
            "×",
            AtMost(11.0),
            growth(long.cpu_seconds, short.cpu_seconds, "s"),
        ),
        row(
            "Memory at ten times the input",
            long.peak_megabytes / short.peak_megabytes,
            "×",
            AtMost(1.1),
            growth(long.peak_megabytes, short.peak_megabytes, "MB"),
        ),
    ])
}

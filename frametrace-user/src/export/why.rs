//! The few lines of `frametrace why`.

use std::io::{self, Write};

use super::clock::{Calendar, Clock, Times};
use super::wrap::write_wrapped;
use super::{printable, words};
use crate::event::{Kind, Session};
use crate::stats::Report;
use crate::stats::recap::{LATELY_SECONDS, Recap, RecapEpisode, RecapKind};

const MOST_CAUSES: usize = 8;

/// `ranks` puts the causes of the whole time first, in place of the latest episode.
pub(crate) fn write_why(
    recap: &Recap,
    ranks: bool,
    columns: Option<usize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut lines = match recap.latest() {
        None => vec![all_clear(recap)],
        Some(_) if ranks => ranking(recap),
        Some(latest) => story(recap, latest),
    };
    lines.extend(doubt(recap));
    lines.extend(recap.warnings.iter().map(|it| format!("warning: {it}")));
    write_wrapped(columns, out, |out| {
        (lines.iter()).try_for_each(|line| writeln!(out, "{}", printable(line)))
    })
}

fn all_clear(recap: &Recap) -> String {
    let time = span(recap.covered_seconds);
    let whose = recap.uid.map_or("", |_| " in your apps");
    let others = match recap.has_withheld {
        true => " Another user's had one, which `sudo frametrace why` shows.",
        false => "",
    };
    match recap.has_verdicts {
        true => format!("No hitch, hang or stall{whose} in the last {time}.{others}"),
        false => format!(
            "The agent could judge no frame in the last {time}. If something was drawn, \
             `sudo frametrace doctor` says why."
        ),
    }
}

fn story(recap: &Recap, latest: &RecapEpisode) -> Vec<String> {
    let mut lines = told("", latest);
    if let Some(later) = recap.meanwhile() {
        lines.push(String::new());
        lines.extend(told("Meanwhile: ", later));
    }
    if let Some(worse) = recap.worse_lately() {
        let lead = format!("The worst in the {} before: ", span(LATELY_SECONDS));
        lines.push(String::new());
        lines.extend(told(&lead, worse));
    }
    if recap.certain().nth(1).is_some() {
        lines.push(String::new());
        lines.push(format!(
            "{} in the last {}. `frametrace why --since 1h` ranks the causes of the last hour.",
            tally(recap),
            span(recap.covered_seconds)
        ));
    }
    lines
}

fn ranking(recap: &Recap) -> Vec<String> {
    let (causes, time) = (&recap.root_causes, span(recap.covered_seconds));
    let mut lines = vec![format!("{} in the last {time}.", tally(recap))];
    if let Some(dearest) = causes.first() {
        lines.extend([String::new(), "ROOT CAUSES".into()]);
        let width = format!("{:.0}", dearest.lost_ms).len();
        lines.extend(causes.iter().take(MOST_CAUSES).map(|cause| {
            let counts = words::hitches_and_hangs(cause.hitches, cause.hangs);
            let (lost_ms, summary) = (cause.lost_ms, &cause.summary);
            format!("{lost_ms:>width$.0} ms in {counts}: {summary}")
        }));
    }
    if let more @ 1.. = causes.len().saturating_sub(MOST_CAUSES) {
        lines.push(format!("and {more} more, with --output why.json"));
    }
    let certain = recap.certain().rev();
    if let Some(worst) = certain.max_by(|one, other| one.lost_ms.total_cmp(&other.lost_ms)) {
        lines.push(String::new());
        lines.extend(told("The worst: ", worst));
    }
    lines
}

/// Such as `3 hitches and 1 hang`. The ranking also counts those that are no longer listed.
fn tally(recap: &Recap) -> String {
    let causes = recap.root_causes.iter();
    let (hitches, hangs) = causes.fold((0, 0), |(hitches, hangs): (u64, u64), it| {
        (
            hitches.saturating_add(it.hitches),
            hangs.saturating_add(it.hangs),
        )
    });
    let stalls = recap.certain().filter(|it| it.kind == RecapKind::Stall);
    let stalls = stalls.count() as u64;
    let parts = [
        (hitches > 0 || hangs > 0).then(|| words::hitches_and_hangs(hitches, hangs)),
        (stalls > 0).then(|| words::count(stalls, "stall", "stalls")),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

/// A pause is never called smooth, but one before the latest episode is no answer either.
fn doubt(recap: &Recap) -> Vec<String> {
    let later = recap.episodes.iter();
    let later = later.take_while(|it| it.kind == RecapKind::Pause);
    let longest = later.max_by(|one, other| one.duration_ms.total_cmp(&other.duration_ms));
    let lines = longest.map(|pause| told("Perhaps only a rest: ", pause));
    lines.map_or_else(Vec::new, |lines| [vec![String::new()], lines].concat())
}

/// Such as `at 2026-03-14T20:41:07.512Z, a hitch of 150 ms on card0/DP-1`.
pub(crate) fn when_and_what(episode: &RecapEpisode) -> String {
    let noun = match episode.kind {
        RecapKind::Hitch => "a hitch",
        RecapKind::Hang => "a hang",
        RecapKind::Stall => "a stall",
        RecapKind::Pause => "a pause",
    };
    let length = match episode.lost_ms {
        ..10_000.0 => format!("{:.0} ms", episode.lost_ms),
        _ => span(episode.lost_ms / 1e3),
    };
    let place = episode.display.as_ref().map(|name| format!(" on {name}"));
    let place = place.unwrap_or_default();
    let state = match episode.ongoing {
        true => "that is still going on".to_owned(),
        false => format!("of {length}"),
    };
    format!("at {}, {noun} {state}{place}", date(episode))
}

/// When and what, and under that why and what to check.
fn told(lead: &str, episode: &RecapEpisode) -> Vec<String> {
    let (age, heading) = (span(episode.age_seconds), when_and_what(episode));
    let root = &episode.explanation.root_cause;
    let shortfall = root.shortfall.as_ref().filter(|_| root.function.is_none());
    let lines = [
        Some(format!("{lead}{age} ago, {heading}")),
        Some(format!("  {}", episode.summary)),
        shortfall.map(|reason| format!("  no function: {reason}")),
        (episode.check.as_ref()).map(|check| format!("  check {check}")),
    ];
    lines.into_iter().flatten().collect()
}

/// As the journal gives it, in the asker's time zone.
fn date(episode: &RecapEpisode) -> String {
    let session = Session {
        started_unix_ns: episode.start_unix_ns.unwrap_or(0),
        ..Session::default()
    };
    let mut calendar = Calendar::default();
    calendar.observe(episode.start_ns, Some(&Kind::Session(session.into())));
    let origin = Report {
        start_ns: Some(episode.start_ns),
        ..Report::default()
    };
    let times = Times::Clock;
    Clock { times, calendar }.show(&origin, 0.0)
}

/// Such as `40 s`, `12 min` or `3 h 20 min`.
pub(crate) fn span(seconds: f64) -> String {
    let seconds = seconds.round() as u64;
    let minutes = seconds.saturating_add(30) / 60;
    match (minutes / 60, minutes % 60) {
        _ if seconds < 120 => format!("{} s", seconds.max(1)),
        (0, minutes) => format!("{minutes} min"),
        (hours, 0) => format!("{hours} h"),
        (hours, minutes) => format!("{hours} h {minutes} min"),
    }
}

//! The sentences that the text report and the page share. None of them is escaped yet.

use crate::model::{Cause, Phase, Role, RootKind, ScrollReason};
use crate::stats::budget::Outcome;
use crate::stats::report::{
    CadenceKind, DisplayReport, FrameFigures, Grade, HangReport, HitchReport, MarkReport,
    PauseReport, ProcessReport, Report, Sight, Timestamps,
};
use crate::stats::rounded;

/// A cadence that held for less than this share of the frames is named with that share.
const WHOLE_SHARE_PERCENT: f64 = 90.0;

pub(crate) fn count(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// Such as `3 hitches and 1 hang`.
pub(crate) fn hitches_and_hangs(hitches: u64, hangs: u64) -> String {
    let counts = [
        count(hitches, "hitch", "hitches"),
        count(hangs, "hang", "hangs"),
    ];
    match (hitches, hangs) {
        (_, 0) => counts[..1].concat(),
        (0, _) => counts[1..].concat(),
        _ => counts.join(" and "),
    }
}

/// Such as `2 hangs of up to 1204 ms`, led by whoever still hangs. `None` without a hang.
pub(crate) fn hangs<'a>(hangs: impl Iterator<Item = &'a HangReport> + Clone) -> Option<String> {
    let longest_ms = hangs
        .clone()
        .map(|hang| hang.duration_ms)
        .reduce(f64::max)?;
    let all = match hangs.clone().count() {
        1 => format!("1 hang of {longest_ms:.0} ms"),
        count => format!("{count} hangs of up to {longest_ms:.0} ms"),
    };
    Some(match hangs.into_iter().find(|hang| hang.ongoing) {
        Some(hang) => format!("{} is not responding; {all}", hang.culprit),
        None => all,
    })
}

/// Rounded up, so that a figure just past a grade's bound does not read as the bound.
fn lost_ms(ms_per_second: f64) -> f64 {
    ((ms_per_second * 1e3).round() / 100.0).ceil() / 10.0
}

/// Such as `16.7 ms (warning)`.
pub(crate) fn graded(ms_per_second: f64) -> String {
    format!(
        "{:.1} ms ({})",
        lost_ms(ms_per_second),
        Grade::of(ms_per_second).name()
    )
}

/// Such as `16.7 ms lost per second of animation (warning)`.
pub(crate) fn loss_rate(ms_per_second: f64) -> String {
    let (lost_ms, grade) = (lost_ms(ms_per_second), Grade::of(ms_per_second).name());
    format!("{lost_ms:.1} ms lost per second of animation ({grade})")
}

pub(crate) fn cause_name(cause: Cause) -> &'static str {
    match cause {
        Cause::Cpu => "busy",
        Cause::Starved => "no CPU",
        Cause::Blocked => "blocked",
        Cause::Gpu => "GPU",
        Cause::GpuContention => "shared GPU",
        Cause::Display => "display",
        Cause::Unknown => "unknown",
    }
}

/// To follow a count of frames.
pub(crate) fn scroll_reason(reason: ScrollReason) -> &'static str {
    match reason {
        ScrollReason::DeceleratingDelivery => "with input shown late",
        ScrollReason::FastScroll => "in a fast scroll",
        ScrollReason::FlingStart => "as a fling began",
        ScrollReason::Fling => "in a fling",
    }
}

pub(crate) fn phase_name(phase: Phase) -> &'static str {
    match phase {
        Phase::WakeUp => "wake-up delay",
        Phase::AppCpu => "app CPU",
        Phase::GpuQueue => "GPU queue",
        Phase::GpuRun => "GPU run",
        Phase::LatchWait => "waiting for the latch",
        Phase::Composition => "composition",
        Phase::ScanoutWait => "waiting for scan-out",
    }
}

pub(crate) fn longest_phase(report: &Report, hitch: &HitchReport) -> Option<String> {
    let (phase, duration_ms) = hitch.longest_phase.zip(hitch.longest_phase_ms)?;
    let how = match (phase, hitch.cause) {
        (Phase::AppCpu | Phase::Composition, Cause::Blocked) => " (asleep)",
        (Phase::AppCpu | Phase::Composition, Cause::Starved) => " (waiting for a CPU)",
        _ => "",
    };
    let is_compositor = |pid| {
        let mut processes = report.processes.iter();
        processes.any(|it| (it.pid, it.role) == (pid, Role::Compositor))
    };
    let name = match (phase, &hitch.culprit) {
        // It is a victim's phase, and would be read as the culprit's.
        (Phase::AppCpu, _) if hitch.culprit_role == Some(Role::Compositor) => return None,
        // Until its first client is seen, a compositor's frames have an app's phases.
        (Phase::AppCpu, Some(culprit)) if is_compositor(culprit.pid) => "compositor CPU",
        _ => phase_name(phase),
    };
    Some(format!("{name}{how}, {duration_ms:.1} ms"))
}

/// The first few by name, and how many more there are.
pub(crate) fn process_names(report: &Report, pids: &[u32]) -> Vec<String> {
    const MOST_NAMES: usize = 4;
    let names = pids.iter().take(MOST_NAMES).map(|&pid| {
        let known = report.processes.iter().find(|process| process.pid == pid);
        known.map_or(pid.to_string(), |process| process.label().to_string())
    });
    let more = (pids.len() > MOST_NAMES).then(|| format!("{} more", pids.len() - MOST_NAMES));
    names.chain(more).collect()
}

/// What a pause went on if it was a stall, as a clause to append. A cause of less than most of it is none.
pub(crate) fn likeliest_cause(pause: &PauseReport) -> String {
    let explanation = &pause.explanation;
    let is_most = explanation
        .shares
        .first()
        .is_some_and(|it| it.kind != RootKind::Unknown && it.ms * 2.0 > pause.duration_ms);
    let story = explanation.sentence(pause.processes.first().map(|process| process.pid));
    story
        .filter(|_| is_most)
        .map_or(String::new(), |story| format!("; {story}"))
}

/// `None` for a moment.
pub(crate) fn stretch(mark: &MarkReport) -> Option<String> {
    let mut parts = vec![
        format!("{:.1} s", mark.duration_ms? / 1e3),
        count(mark.hitches?, "hitch", "hitches"),
    ];
    for (how_many, one, many) in [
        (mark.hangs?, "hang", "hangs"),
        (mark.stalls?, "stall", "stalls"),
        (mark.pauses?, "pause", "pauses"),
    ] {
        parts.extend((how_many > 0).then(|| count(how_many, one, many)));
    }
    Some(parts.join(", "))
}

/// How the app of the capture's command fared: of its processes, the one with the most frames.
pub(crate) fn command_headline(report: &Report) -> Option<String> {
    let launched = (report.processes.iter()).filter(|it| report.command_pids.contains(&it.pid));
    let process = launched.max_by_key(|it| (it.role == Role::App, it.figures.frames))?;
    let rates = &process.throughput;
    let shown = process.figures.fps?;
    let rendered = rates.rendered_fps.filter(|&fps| fps > shown * 1.02);
    let parts = [
        Some(match rendered {
            Some(rendered) => format!("{rendered:.1} fps rendered, {shown:.1} shown"),
            None => format!("{shown:.1} fps"),
        }),
        (rates.low_1_percent_fps).map(|fps| format!("1% low {fps:.1}")),
        (process.suffered_hitches).map(|hitches| hitches_and_hangs(hitches, process.hangs)),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    Some(format!("{}: {}", process.label(), parts.join(", ")))
}

pub(crate) fn role_name(role: Role) -> &'static str {
    match role {
        Role::App => "app",
        Role::Compositor => "compositor",
    }
}

/// Such as `card0/DP-1, 144 Hz`.
pub(crate) fn display_title(display: &DisplayReport) -> String {
    let rates = display.refresh_hz.iter().chain(&display.other_refresh_hz);
    let rates: Vec<String> = rates.map(|&hz| figure(hz)).collect();
    match (display.variable_refresh, rates.is_empty()) {
        (Some(_), false) => format!("{}, variable up to {} Hz", display.name, rates[0]),
        (None, false) => format!("{}, {} Hz", display.name, rates.join(" and ")),
        (_, true) => display.name.clone(),
    }
}

/// Did this display stutter, and what keeps that answer from being the whole truth?
pub(crate) fn display_headline(report: &Report, display: &DisplayReport) -> String {
    let pauses_ms: Vec<f64> = report
        .pauses_on(display)
        .map(|pause| pause.duration_ms)
        .collect();
    let pauses = pauses_ms
        .iter()
        .copied()
        .reduce(f64::max)
        .map(|longest_ms| match pauses_ms.len() {
            1 => format!("1 pause of {longest_ms:.0} ms"),
            pauses => format!("{pauses} pauses of up to {longest_ms:.0} ms"),
        });
    let doubts: Vec<String> = pauses.into_iter().chain(missing_data(report)).collect();
    let verdict = match display_verdict(report, display) {
        verdict if doubts.is_empty() => return verdict,
        _ if display.hitches == Some(0) && report.stalls.is_empty() && report.hangs.is_empty() => {
            "no hitch is certain".to_owned()
        }
        verdict => verdict,
    };
    format!("{verdict}; {}", doubts.join("; "))
}

/// What is missing of the trace, if it is enough that nothing can be called smooth.
pub(crate) fn missing_data(report: &Report) -> Vec<String> {
    let lost = report.has_lost_much().then(|| {
        let share = 100.0 * report.lost_seconds / report.duration_seconds.max(report.lost_seconds);
        format!("{share:.0}% of the time was lost")
    });
    let unfollowed = report.partly_followed().take(3);
    let unfollowed = unfollowed.map(|process| format!("no verdict on much of {}", process.label()));
    let truncated = (report.truncated).then(|| "part of the file is missing".to_owned());
    truncated
        .into_iter()
        .chain(lost)
        .chain(unfollowed)
        .collect()
}

/// Did this display stutter?
pub(crate) fn display_verdict(report: &Report, display: &DisplayReport) -> String {
    let stalls = report.stalls.iter();
    let stalls = stalls.filter(|stall| stall.display == display.name).count() as u64;
    let stalls = (stalls > 0).then(|| count(stalls, "stall", "stalls"));
    let hangs = hangs(report.hangs.iter().filter(|hang| hang.is_on(&display.name)));
    let verdict = match (display.hitches, display.figures.frames) {
        (Some(0), _) | (None, None) if let Some(hangs) = &hangs => {
            return [Some(hangs.clone()), stalls]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(", ");
        }
        (Some(0), _) => match (&stalls, cadence(&display.figures)) {
            (Some(stalls), _) => return format!("{stalls}, no other hitches"),
            (None, Some(cadence)) => format!("{cadence}, no hitches"),
            (None, None) => "no hitches".to_owned(),
        },
        (Some(hitches), _) => {
            let missed = display.hitch_missed_vsyncs.unwrap_or(0);
            let lost = loss_rate(display.figures.lost_ms_per_second.unwrap_or(0.0));
            format!(
                "{}, {}, {lost}",
                count(hitches, "hitch", "hitches"),
                count(missed, "missed vsync", "missed vsyncs"),
            )
        }
        (None, Some(frames)) => {
            let rate = display.figures.fps.map(|fps| format!(" at {fps:.1} fps"));
            let frames = count(frames, "frame", "frames");
            format!("{frames}{}, cannot see hitches", rate.unwrap_or_default())
        }
        (None, None) => match display.vblanks {
            // A flip would have been seen.
            _ if report.coverage.flips != Sight::Off => {
                "no new frame was seen: the screen may be at rest, or frozen".to_owned()
            }
            Some(vblanks) => format!("{}, cannot see frames", count(vblanks, "vblank", "vblanks")),
            None => "cannot see anything".to_owned(),
        },
    };
    let parts = [hangs, stalls, Some(verdict)];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

/// The main cadence and, if it was not the only one, its share and the runners-up.
pub(crate) fn cadence(figures: &FrameFigures) -> Option<String> {
    let main = figures.cadences.first()?;
    if main.share_percent >= WHOLE_SHARE_PERCENT {
        return Some(main.name.clone());
    }
    let notable = figures.cadences.iter().take(3);
    let notable = notable.filter(|cadence| *cadence == main || cadence.share_percent >= 10.0);
    let shares =
        notable.map(|cadence| format!("{} for {:.0}%", cadence.name, cadence.share_percent));
    Some(shares.collect::<Vec<_>>().join(", "))
}

const INTENT_UNKNOWN: &str =
    "intent unknown; if it should never rest, give its rate with --expect-fps";

fn intent_is_unknown(figures: &FrameFigures) -> bool {
    // Scattered updates are typing or a clock, each rest of which a promised rate would call a hitch.
    let mut rates = figures
        .cadences
        .iter()
        .filter(|it| it.kind != CadenceKind::Scattered);
    rates.any(|cadence| cadence.intent_unknown && cadence.share_percent >= 30.0)
}

/// What else there is to say about a display. A healthy, ordinary one has nothing.
pub(crate) fn display_remarks(report: &Report, display: &DisplayReport) -> Vec<String> {
    let figures = &display.figures;
    let has_hitches = display.hitches.is_some_and(|hitches| hitches > 0);
    let mut remarks = Vec::new();
    if has_hitches {
        remarks.extend(cadence(figures).map(|cadence| format!("cadence: {cadence}")));
    }
    if intent_is_unknown(figures) {
        remarks.push(INTENT_UNKNOWN.to_owned());
    }
    remarks.extend(margin_remark(display));
    remarks.extend(refresh_remark(display).or_else(|| uneven_holds_remark(display)));
    if let (Some(cursor), Some(frames)) = (figures.cursor_flips, figures.frames)
        && cursor * 10 > frames
    {
        let flips = count(cursor, "cursor-only flip", "cursor-only flips");
        remarks.push(match (display.flips_per_second, figures.fps) {
            (Some(flip_rate), Some(fps)) if flip_rate > fps * 1.1 => format!(
                "display and content rates diverged: {flip_rate:.0} flips a second against \
                 {fps:.0} fps of content, with {flips}"
            ),
            _ => format!("{flips}, not counted as frames"),
        });
    }
    if let Some(tearing @ 1..) = figures.tearing_flips {
        let flips = count(tearing, "tearing flip", "tearing flips");
        remarks.push(format!("{flips}, shown without waiting for a vsync"));
    }
    if let Some(share) = figures.direct_scanout_percent.filter(|&share| share >= 1.0) {
        remarks.push(format!("direct scan-out for {share:.0}% of frames"));
    }
    if let Some(interval) = display
        .vblank_interval_ms
        .filter(|_| display.hitches.is_none())
    {
        remarks.push(format!("median period {:.3} ms", interval.p50));
    }
    if let Some(error) = display.prediction_error_ms.filter(|error| error.p99 >= 0.5) {
        remarks.push(format!("vsync prediction error: p99 {:.2} ms", error.p99));
    }
    let patterns = report.patterns.iter();
    let patterns = patterns.filter(|pattern| pattern.display == display.name);
    remarks.extend(patterns.map(|pattern| match &pattern.culprit {
        Some(culprit) => format!("{culprit}: {}", pattern.summary),
        None => pattern.summary.clone(),
    }));
    remarks
}

/// Margins matter once a deadline is missed, or nearly.
fn margin_remark(display: &DisplayReport) -> Option<String> {
    let (margin, misses) = display
        .figures
        .margin_ms
        .zip(display.figures.deadline_misses)?;
    let is_tight = display.refresh_hz.is_some_and(|hz| margin.p5 < 150.0 / hz);
    let latch = display.latch_margin_ms.filter(|&latch_ms| latch_ms >= 0.05);
    let latch = latch.map(|latch_ms| format!("; latch point {latch_ms:.2} ms before vsync"));
    (misses > 0 || is_tight).then(|| {
        format!(
            "{}; deadline margin: median {:.1} ms, p5 {:.1}, worst {:.1}{}",
            count(misses, "deadline miss", "deadline misses"),
            margin.p50,
            margin.p5,
            margin.min,
            latch.unwrap_or_default(),
        )
    })
}

fn refresh_remark(display: &DisplayReport) -> Option<String> {
    let refresh = display.variable_refresh?;
    if refresh.in_effect == Some(false) {
        return Some(format!(
            "variable refresh is switched on but not in effect: the panel stayed at {:.0} Hz for slower frames",
            refresh.max_hz
        ));
    }
    let swings = match refresh.swings {
        0 => "no swings".to_owned(),
        swings => format!(
            "{} of up to {:.0} Hz",
            count(swings, "swing", "swings"),
            refresh.largest_swing_hz
        ),
    };
    Some(format!(
        "refresh ranged from {:.1} to {:.1} Hz, with {swings}; interval jitter {:.2} ms",
        refresh.min_hz, refresh.max_hz, refresh.jitter_ms
    ))
}

/// A rate above half of the display's that does not divide it. Film's is lower, and is expected to pull down.
fn uneven_holds_remark(display: &DisplayReport) -> Option<String> {
    let hz = display.refresh_hz?;
    let cadences = display.figures.cadences.iter();
    let uneven = cadences.filter(|it| {
        it.kind == CadenceKind::Mixed && it.fps.is_some_and(|fps| fps > hz / 2.0 && fps < hz * 0.95)
    });
    (uneven.map(|it| it.share_percent).sum::<f64>() > 50.0).then(|| {
        format!(
            "the refresh rate is fixed at {} Hz, with no variable refresh in effect, so holds of 1 and 2 are uneven",
            figure(hz)
        )
    })
}

/// What the process table does not show.
fn remarks_on(report: &Report, process: &ProcessReport) -> Vec<String> {
    let figures = &process.figures;
    let mut remarks = Vec::new();
    // A committer's cadence is its display's, which has been named.
    if let (Some(main), Some(_)) = (figures.cadences.first(), &process.links) {
        let mut refresh_rates = report.displays.iter().filter_map(|display| {
            let is_on_it = process.displays.iter().any(|on| on.name == display.name);
            display.refresh_hz.filter(|_| is_on_it)
        });
        let is_full_rate = refresh_rates.any(|hz| main.fps.is_some_and(|fps| fps > 0.95 * hz));
        let is_plain = match main.kind {
            CadenceKind::Scattered => true,
            CadenceKind::Expected => false,
            _ => is_full_rate && !intent_is_unknown(figures),
        };
        if let Some(cadence) = cadence(figures).filter(|_| !is_plain) {
            remarks.push(match intent_is_unknown(figures) {
                true => format!("{cadence}; {INTENT_UNKNOWN}"),
                false => cadence,
            });
        }
    }
    if let Some(latency) = figures.latency_ms.or(figures.post_to_present_ms)
        && process.extra_latency
    {
        let is_smooth = figures.janky_percent().is_some_and(|share| share < 1.0);
        let lead = if is_smooth { "smooth, with " } else { "" };
        let why = match process.stuffed_frames {
            Some(stuffed @ 1..) => count(stuffed, "frame was stuffed", "frames were stuffed"),
            _ => "more than one is in flight".to_owned(),
        };
        let latency_ms = latency.p50;
        remarks.push(format!(
            "{lead}extra latency: a frame takes {latency_ms:.1} ms to reach the screen, and {why}"
        ));
    }
    if let Some(late @ 1..) = process.late_acquires {
        let late = count(late, "late acquire", "late acquires");
        remarks.push(format!("{late}: composed before its GPU work ended"));
    }
    if let Some(failed @ 1..) = process.failed_fences {
        remarks.push(format!(
            "{} with an error",
            count(failed, "fence", "fences")
        ));
    }
    if let Some(trouble) = process.client_trouble {
        let counts = [
            (trouble.unreadable, "unreadable"),
            (trouble.flood, "in a flood"),
            (trouble.table_full, "past the limit of objects"),
            (trouble.other, "for other reasons"),
        ];
        let counts = counts.iter().filter(|(times, _)| *times > 0);
        let counts: Vec<String> = counts
            .map(|(times, why)| format!("{times} {why}"))
            .collect();
        remarks.push(format!(
            "some messages were not followed: {}",
            counts.join(", ")
        ));
    }
    remarks
}

/// One line for each limit of the budget.
pub(crate) fn budget_lines(report: &Report) -> Vec<String> {
    let checks = report.budget.iter().flat_map(|budget| &budget.checks);
    let lines = checks.map(|check| {
        let outcome = match check.outcome {
            Outcome::Met => "met",
            Outcome::Unknown => "cannot be judged",
            Outcome::Exceeded => "exceeded",
        };
        format!("budget {} {outcome}: {}", check.limit, check.summary)
    });
    lines.collect()
}

/// How long the trace ran and what it could see.
pub(crate) fn coverage_line(report: &Report) -> String {
    let mut line = format!("{:.1} s traced.", report.duration_seconds);
    let is_precise = |display: &DisplayReport| display.timestamps == Some(Timestamps::Driver);
    let mut with_vblanks = report
        .displays
        .iter()
        .filter(|d| d.vblanks.is_some())
        .peekable();
    let all_precise = with_vblanks.peek().is_some() && with_vblanks.all(is_precise);
    for (sight, heading) in [
        (Sight::Seen, "Seen"),
        (Sight::Silent, "Attached but silent"),
    ] {
        let families = report.coverage.families().into_iter();
        let names = families
            .filter(|family| family.1 == sight)
            .map(|family| match family.0 {
                "vblanks" if all_precise => "vblanks (driver timestamps)",
                name => name,
            });
        let names: Vec<&str> = names.collect();
        if !names.is_empty() {
            line += &format!(" {heading}: {}.", names.join(", "));
        }
    }
    line
}

/// What is out of the ordinary about the first `most` processes, each remark with its name.
pub(crate) fn process_remarks(report: &Report, most: usize) -> Vec<String> {
    let named = |process| {
        let remarks = remarks_on(report, process).into_iter();
        remarks.map(move |remark| format!("{}: {remark}", process.label()))
    };
    report.processes.iter().take(most).flat_map(named).collect()
}

/// A rate as people say it: 60, 59.94, 23.976, 47.3.
pub(crate) fn figure(rate: f64) -> String {
    let whole = rate.round();
    let television = whole / 1.001;
    let is_television = [24.0, 30.0, 48.0, 60.0, 120.0].contains(&whole)
        && (rate - television).abs() < (rate - whole).abs().min(whole * 0.0005);
    if is_television {
        rounded(television).to_string()
    } else if rate < 1.0 {
        ((rate * 100.0).round() / 100.0).to_string()
    } else {
        ((rate * 10.0).round() / 10.0).to_string()
    }
}

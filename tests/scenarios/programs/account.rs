//! A real program's own account of a session, from the files that `sessions.sh` describes.

use std::ops::RangeInclusive;

use frametrace_tests::truth::{RootKind, Stalls, Truth};
use serde::Deserialize;
use xtask::lab::Output;

pub const PERIOD_NS: u64 = 16_666_667;
pub type Span = RangeInclusive<u64>;

pub fn overlap_ns(one: &Span, other: &Span) -> u64 {
    let end_ns = *one.end().min(other.end());
    end_ns.saturating_sub(*one.start().max(other.start()))
}

#[derive(Deserialize)]
pub struct About {
    pub pid: u32,
    pub root_pid: u32,
    pub root_threads: Vec<String>,
}

#[derive(Debug)]
pub struct Stall {
    pub span: Span,
    pub kind: RootKind,
}

/// Posts in a row, each at least half a refresh later than the program's usual interval.
#[derive(Debug)]
pub struct LateRun {
    pub span: Span,
    pub worst_ns: u64,
    pub total_ns: u64,
}

impl LateRun {
    /// A post that is less late may still make its refresh.
    pub fn cost_a_refresh(&self) -> bool {
        self.worst_ns >= PERIOD_NS * 3 / 2
    }
}

pub struct Account {
    pub about: About,
    pub captured: Span,
    pub posts: usize,
    pub stalls: Vec<Stall>,
    pub late: Vec<LateRun>,
    /// When the window beside it missed refreshes.
    pub witness_late: Vec<Span>,
}

impl Account {
    pub fn read(run: &Output, name: &str) -> Account {
        let clocks = run.text(&format!("{name}.clocks.txt")).unwrap();
        let clocks = Vec::from_iter(clocks.split_whitespace().map(|it| it.parse().unwrap()));
        let [start_ns, calendar_start_ns, end_ns, _]: [u64; 4] = clocks.try_into().unwrap();
        let captured = start_ns..=end_ns;
        let log = run.text(&format!("{name}.txt")).unwrap();

        let posts = log
            .lines()
            .filter_map(|line| post_after_ns(line, calendar_start_ns));
        let posts = posts.map(|after_ns| start_ns + after_ns);
        let posts_ns = Vec::from_iter(posts.filter(|time_ns| captured.contains(time_ns)));

        let spans = |word: &str| {
            let monotonic_ns = |time_ms: u64| time_ms * 1_000_000 + start_ns - calendar_start_ns;
            let spans = log.lines().filter_map(|line| logged_span(line, word));
            let spans = spans.map(|[start, end]| monotonic_ns(start)..=monotonic_ns(end));
            Vec::from_iter(spans.filter(|span| overlap_ns(span, &captured) > 0))
        };
        let mut stalls = Vec::new();
        for (word, kind) in [("cpu", RootKind::Cpu), ("timer", RootKind::Timer)] {
            stalls.extend(spans(word).into_iter().map(|span| Stall { span, kind }));
        }
        let stops: Stalls = optional(run, &format!("{name}.stops.json"));
        stalls.extend(stops.stalls.iter().map(|stop| Stall {
            span: stop.start_ns..=stop.end_ns,
            kind: RootKind::Stopped,
        }));
        let witness: Truth = optional(run, &format!("{name}.witness.json"));
        let witness_late = witness.late_frames().into_iter();
        Account {
            about: run.json(&format!("{name}.about.json")).unwrap(),
            posts: posts_ns.len(),
            late: late_runs(&posts_ns, &spans("wanted")),
            witness_late: Vec::from_iter(
                witness_late.map(|late| late.previous_present_ns..=late.shown.present_ns),
            ),
            captured,
            stalls,
        }
    }
}

fn optional<T: Default + serde::de::DeserializeOwned>(run: &Output, file: &str) -> T {
    let bytes = run.bytes(file);
    bytes.map_or_else(|_| T::default(), |it| serde_json::from_slice(&it).unwrap())
}

/// How long after a time of the calendar this line posted a buffer. libwayland's stamps wrap, so a
/// post before that time comes out as over an hour after it.
fn post_after_ns(line: &str, calendar_ns: u64) -> Option<u64> {
    let (before, _) = line.split_once(".attach(wl_buffer")?;
    let (stamp, _) = before.rsplit_once('[')?.1.split_once(']')?;
    let parts = stamp.trim().split([':', '.']).map(|it| it.parse().ok());
    let (time_us, wrap_us) = match parts.collect::<Option<Vec<u64>>>()?[..] {
        [milliseconds, rest_us] => (milliseconds * 1000 + rest_us, 1 << 32),
        [hours, minutes, seconds, rest_us] => {
            let seconds = (hours * 60 + minutes) * 60 + seconds;
            (seconds * 1_000_000 + rest_us, 24 * 3600 * 1_000_000)
        }
        _ => return None,
    };
    Some((time_us + wrap_us - calendar_ns / 1000 % wrap_us) % wrap_us * 1000)
}

/// Browsers wrap the line in words of their own.
fn logged_span(line: &str, word: &str) -> Option<[u64; 2]> {
    let (_, rest) = line.split_once(&format!("lab: {word} "))?;
    let mut numbers = rest.split(|letter: char| !letter.is_ascii_digit());
    Some([numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?])
}

fn late_runs(posts_ns: &[u64], wanted: &[Span]) -> Vec<LateRun> {
    let is_wanted = |pair: &&[u64]| {
        let mut animations = wanted.iter();
        animations.any(|span| span.contains(&pair[0]) && span.contains(&pair[1]))
    };
    let pairs = Vec::from_iter(posts_ns.windows(2).filter(is_wanted));
    let gap_ns = |pair: &[u64]| pair[1].saturating_sub(pair[0]);
    let mut gaps_ns = Vec::from_iter(pairs.iter().map(|pair| gap_ns(pair)));
    gaps_ns.sort_unstable();
    let usual_ns = gaps_ns
        .get(gaps_ns.len() / 2)
        .map_or(0, |it| PERIOD_NS.max(*it));
    let late_ns = |pair: &&[u64]| gap_ns(pair).saturating_sub(usual_ns);
    let late = Vec::from_iter(pairs.into_iter().filter(|it| late_ns(it) >= PERIOD_NS / 2));
    let runs = late.chunk_by(|a, b| a[1] == b[0]).map(|run| LateRun {
        span: run[0][0]..=run[run.len() - 1][1],
        worst_ns: run.iter().map(late_ns).max().unwrap_or(0),
        total_ns: run.iter().map(late_ns).sum(),
    });
    runs.collect()
}

//! When to report: period specs and sampling, with the meaning that Android's ART gives them.

use std::str::FromStr;
use std::time::Duration;

const MAX_PERIODS: usize = 1000;

/// Such as `S,1,2,4,*`: report at start-up, then after 1, 2 and 4 seconds, then every 4 seconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeriodSpec {
    startup_first: bool,
    periods_seconds: Vec<u32>,
    continuous: bool,
}

impl FromStr for PeriodSpec {
    type Err = String;

    /// Accepts what ART accepts, except a period of 0.
    fn from_str(text: &str) -> Result<Self, String> {
        let items = text.split(',').filter(|item| !item.is_empty());
        let items: Vec<&str> = items.take(MAX_PERIODS + 1).collect();
        if items.len() > MAX_PERIODS {
            return Err(format!("a period spec has at most {MAX_PERIODS} items"));
        }
        let after_startup = items.strip_prefix(&["S"]);
        let rest = after_startup.unwrap_or(&items);
        let before_star = rest.strip_suffix(&["*"]);
        let periods = before_star.unwrap_or(rest);
        if periods.is_empty() && (before_star.is_some() || after_startup.is_none()) {
            return Err("a period spec needs a number of seconds, as in S,1,2,4,*".into());
        }
        let periods = periods.iter().copied().map(parse_period);
        Ok(Self {
            startup_first: after_startup.is_some(),
            periods_seconds: periods.collect::<Result<_, _>>()?,
            continuous: before_star.is_some(),
        })
    }
}

fn parse_period(item: &str) -> Result<u32, String> {
    let digits = item.trim_start();
    let seconds = match digits.strip_prefix("0x") {
        Some(hexadecimal) => u32::from_str_radix(hexadecimal, 16),
        None => digits.parse(),
    };
    match seconds {
        Ok(0) => Err("a period is at least 1 second".into()),
        Ok(seconds) => Ok(seconds),
        Err(_) => Err(format!(
            "`{item:.40}` is not a whole number of seconds; S may only come first and * last, \
             as in S,1,2,4,*"
        )),
    }
}

/// Whether a session is among the `mods` in every `num_mods` that report.
pub fn is_sampled(session_id: u64, mods: u32, num_mods: u32) -> bool {
    let residue = session_id.checked_rem(num_mods.into());
    mods <= num_mods && residue.is_some_and(|residue| residue < mods.into())
}

/// A spec being followed. Times are measured from any fixed moment.
pub struct Schedule {
    spec: PeriodSpec,
    awaits_startup: bool,
    next_period: usize,
    due: Option<Duration>,
}

impl Schedule {
    pub fn new(spec: PeriodSpec, now: Duration) -> Self {
        let mut schedule = Self {
            awaits_startup: spec.startup_first,
            spec,
            next_period: 0,
            due: None,
        };
        if !schedule.awaits_startup {
            schedule.begin_period(now);
        }
        schedule
    }

    /// When the next timed report is due.
    pub fn due(&self) -> Option<Duration> {
        self.due
    }

    /// Start-up has happened. Returns whether that calls for a report; it does so only once.
    pub fn start_up(&mut self, now: Duration) -> bool {
        let is_awaited = std::mem::take(&mut self.awaits_startup);
        if is_awaited {
            self.begin_period(now);
        }
        is_awaited
    }

    /// Begins the next period, if there is one.
    pub fn begin_period(&mut self, now: Duration) {
        let periods = &self.spec.periods_seconds;
        let repeated = periods.last().filter(|_| self.spec.continuous);
        let seconds = periods.get(self.next_period).or(repeated);
        self.due = seconds.map(|&seconds| now + Duration::from_secs(seconds.into()));
        self.next_period = periods.len().min(self.next_period + 1);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use serde_json::{Value, json};

    use super::*;

    fn report_times(spec: &str, startup_seconds: Option<u64>, until_seconds: u64) -> Vec<u64> {
        let mut schedule = Schedule::new(spec.parse().unwrap(), Duration::ZERO);
        let reports_at = |&seconds: &u64| {
            let now = Duration::from_secs(seconds);
            let is_due = schedule.due() == Some(now);
            if is_due {
                schedule.begin_period(now);
            }
            is_due | (startup_seconds.is_some_and(|at| at <= seconds) && schedule.start_up(now))
        };
        (0..=until_seconds).filter(reports_at).collect()
    }

    #[test]
    fn periods_are_delays_that_begin_at_start_up() {
        assert_eq!(report_times("S,2,5,*", Some(3), 16), [3, 5, 10, 15]);
        assert_eq!(report_times("S,2,5,*", None, 16), [0; 0]);
        assert_eq!(report_times("3,4", Some(1), 16), [3, 7]);
    }

    #[test]
    fn a_period_of_zero_and_an_endless_spec_are_refused() {
        for spec in ["0", "S,1,0,*", "0x0", &"1,".repeat(1001)] {
            assert!(spec.parse::<PeriodSpec>().is_err());
        }
    }

    #[test]
    fn the_vectors_from_art_pass() {
        let folder = env!("CARGO_MANIFEST_DIR");
        let path = format!("{folder}/../../shared/vectors/period-spec-vectors.json");
        let Ok(text) = std::fs::read_to_string(&path) else {
            assert!(std::env::var_os("CI").is_none(), "{path} is missing");
            return writeln!(std::io::stderr(), "SKIPPED: {path} is missing").unwrap();
        };
        let vectors: Value = serde_json::from_str(&text).unwrap();
        let cases = |name: &str| {
            let cases = vectors[name].as_array().unwrap();
            assert!(!cases.is_empty());
            cases
        };
        let number = |value: &Value| value.as_u64().unwrap();

        for case in cases("parse").iter().chain(cases("lenient_parse")) {
            let parsed = case["spec"].as_str().unwrap().parse::<PeriodSpec>();
            let parsed = parsed.map_or(Value::Null, |spec| {
                json!({"startup_first": spec.startup_first, "continuous": spec.continuous,
                       "periods_seconds": spec.periods_seconds})
            });
            let is_zero = case["expected"]["periods_seconds"] == json!([0]);
            let expected = if is_zero {
                &Value::Null
            } else {
                &case["expected"]
            };
            assert_eq!(&parsed, expected, "{case}");
        }
        for spec in cases("undefined") {
            assert!(spec.as_str().unwrap().parse::<PeriodSpec>().is_err());
        }
        for case in cases("schedule") {
            let (spec, startup) = (case["spec"].as_str().unwrap(), &case["startup_at_s"]);
            let times = report_times(spec, startup.as_u64(), number(&case["until_s"]));
            assert_eq!(json!(times), case["report_times_s"], "{case}");
        }
        for case in cases("sampling") {
            let (mods, num_mods) = (number(&case["mods"]), number(&case["num_mods"]));
            let sampled = is_sampled(number(&case["session_id"]), mods as u32, num_mods as u32);
            assert_eq!(sampled, case["enabled"], "{case}");
        }
    }
}

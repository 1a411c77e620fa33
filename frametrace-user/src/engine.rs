//! The pure engine: events in, findings out, with no clock, no I/O and bounded memory.

use crate::event::Event;
use crate::model::Finding;

/// A frame rate that the operator promises.
#[derive(Clone, Debug, PartialEq)]
pub struct ExpectedRate {
    /// A process name or pid; `None` for every app.
    pub process: Option<String>,
    pub fps: f64,
}

impl std::str::FromStr for ExpectedRate {
    type Err = String;

    /// Parses `[PROCESS=]RATE`.
    fn from_str(text: &str) -> Result<Self, String> {
        let (process, rate) = match text.rsplit_once('=') {
            Some(("", _)) => return Err("name a process before `=`, as in mpv=23.976".into()),
            Some((process, rate)) => (Some(process.to_owned()), rate),
            None => (None, text),
        };
        match rate.trim().parse::<f64>() {
            Ok(fps) if (0.1..=1000.0).contains(&fps) => Ok(Self { process, fps }),
            _ => Err(format!(
                "{rate:?} is not a frame rate; give a number from 0.1 to 1000"
            )),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub expected_rates: Vec<ExpectedRate>,
    /// The longest gap in an animation that is jank with no further evidence.
    pub idle_gap_ns: u64,
    /// Tie surface frames to flips as if no client had asked for presentation feedback.
    pub ignore_feedback: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            expected_rates: Vec::new(),
            idle_gap_ns: 250_000_000,
            ignore_feedback: false,
        }
    }
}

/// Judges a stream of events. The same events always give the same findings.
pub struct Engine {}

impl Engine {
    pub fn new(_options: Options) -> Self {
        Self {}
    }

    /// Takes one event. Findings come out when a watermark lets them.
    pub fn push(&mut self, _event: Event, _sink: &mut dyn FnMut(&Finding)) {}

    /// Ends the trace and judges what is still waiting.
    pub fn finish(self, _sink: &mut dyn FnMut(&Finding)) {}
}

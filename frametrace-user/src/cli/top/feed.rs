//! The events that `top` shows: live, or a file played in its own time.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use crate::entry::Entry;
use crate::export::printable;
use crate::source::file::FileSource;
use crate::source::live::{Live, LiveArgs, privileges};
use crate::stats::Selection;

const SPEEDS: std::ops::RangeInclusive<f64> = 0.01..=1000.0;
/// However far playback lags, keys are answered this often.
const LONGEST_CATCH_UP: Duration = Duration::from_millis(100);

pub(super) enum Feed {
    Live(Box<Live>),
    Playback(Playback),
}

pub(super) struct Playback {
    name: String,
    batches: Receiver<anyhow::Result<Vec<Entry>>>,
    waiting: VecDeque<Entry>,
    first_event_ns: Option<u64>,
    /// From the first event.
    position: Duration,
    to_ns: Option<u64>,
    moved_at: Instant,
    speed: f64,
    is_paused: bool,
    has_ended: bool,
}

/// What the title bar and the help line say.
pub(super) struct Status {
    pub text: String,
    pub is_playback: bool,
}

pub(super) fn parse_speed(text: &str) -> Result<f64, String> {
    let speed = text.parse().ok().filter(|speed| SPEEDS.contains(speed));
    speed.ok_or_else(|| format!("give a number from {} to {}", SPEEDS.start(), SPEEDS.end()))
}

impl Feed {
    pub fn attach(args: &LiveArgs) -> anyhow::Result<Self> {
        let live = Live::attach(args)?;
        privileges::give_up()?;
        Ok(Self::Live(Box::new(live)))
    }

    pub fn play(path: &Path, speed: f64, selection: &Selection) -> anyhow::Result<Self> {
        let mut source = FileSource::open(path)?;
        // Read before the terminal is taken over, so that a bad file is a plain error.
        let mut first = Vec::new();
        source.read_entries(&mut first)?;
        // A pipe may block for as long as it likes; keys and signals must not wait for it.
        let (sender, batches) = sync_channel(2);
        std::thread::spawn(move || {
            loop {
                let mut events = Vec::new();
                let batch = match source.read_entries(&mut events) {
                    Ok(false) => return,
                    outcome => outcome.map(|_| events),
                };
                if sender.send(batch).is_err() {
                    return;
                }
            }
        });
        let name = path
            .file_name()
            .unwrap_or(path.as_os_str())
            .to_string_lossy();
        Ok(Self::Playback(Playback {
            name: printable(&name).into_owned(),
            batches,
            waiting: first.into(),
            first_event_ns: None,
            position: Duration::from_nanos(selection.from_ns),
            to_ns: selection.to_ns,
            moved_at: Instant::now(),
            speed,
            is_paused: false,
            has_ended: false,
        }))
    }

    /// Hands over the events whose time has come. Returns false after the last.
    pub fn take_due(&mut self, take: &mut dyn FnMut(Entry)) -> anyhow::Result<bool> {
        match self {
            Self::Live(live) => {
                let mut events = Vec::new();
                live.drain_entries(&mut events);
                events.into_iter().for_each(take);
                Ok(true)
            }
            Self::Playback(playback) => {
                playback.has_ended = !playback.take_due(take)?;
                Ok(!playback.has_ended)
            }
        }
    }

    pub fn toggle_pause(&mut self) {
        if let Self::Playback(playback) = self {
            playback.is_paused = !playback.is_paused;
        }
    }

    pub fn scale_speed(&mut self, factor: f64) {
        if let Self::Playback(playback) = self {
            playback.speed = (playback.speed * factor).clamp(*SPEEDS.start(), *SPEEDS.end());
        }
    }

    pub fn status(&self) -> Status {
        let text = match self {
            Self::Live(_) => "live".to_owned(),
            Self::Playback(it) if it.has_ended => format!("end of {}", it.name),
            Self::Playback(it) if it.is_paused => format!("paused in {}", it.name),
            Self::Playback(it) => format!("playing {} at {}x", it.name, it.speed),
        };
        let is_playback = matches!(self, Self::Playback(_));
        Status { text, is_playback }
    }
}

impl Playback {
    fn take_due(&mut self, take: &mut dyn FnMut(Entry)) -> anyhow::Result<bool> {
        let passed = std::mem::replace(&mut self.moved_at, Instant::now()).elapsed();
        if self.is_paused {
            return Ok(true);
        }
        self.position += passed.mul_f64(self.speed);
        loop {
            while let Some(event) = self.waiting.front() {
                // Events that describe the source may have no time.
                if event.time_ns() > 0 {
                    let first_ns = *self.first_event_ns.get_or_insert(event.time_ns());
                    let offset_ns = event.time_ns().saturating_sub(first_ns);
                    if Duration::from_nanos(offset_ns) > self.position {
                        return Ok(true);
                    }
                    if self.to_ns.is_some_and(|to_ns| offset_ns > to_ns) {
                        return Ok(false);
                    }
                }
                self.waiting.pop_front().into_iter().for_each(&mut *take);
            }
            let Some(patience) = LONGEST_CATCH_UP.checked_sub(self.moved_at.elapsed()) else {
                return Ok(true);
            };
            match self.batches.recv_timeout(patience) {
                Ok(batch) => self.waiting = batch?.into(),
                Err(RecvTimeoutError::Timeout) => return Ok(true),
                Err(RecvTimeoutError::Disconnected) => return Ok(false),
            }
        }
    }
}

//! Opens a file of events, whatever its format.

use std::fs::File;
use std::io::{self, Cursor, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, ensure};

use super::{ftrace, recording};
use crate::entry::{Entry, events_only};
use crate::event::Event;

type Input = Box<dyn Read + Send>;

enum Format {
    Recording(Box<recording::Reader<Input>>),
    Ftrace(Box<ftrace::Reader<Input>>),
}

/// A recording or ftrace text, told apart by content.
pub struct FileSource {
    name: String,
    format: Format,
}

impl FileSource {
    /// `-` is standard input.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        if path == Path::new("-") {
            ensure!(
                !io::stdin().is_terminal(),
                "standard input is a terminal; name a recording or ftrace text, or pipe one in"
            );
            return Self::new("standard input".into(), Box::new(io::stdin()));
        }
        let name = path.display().to_string();
        ensure!(
            !path.is_dir(),
            "{name} is a folder; name a recording or ftrace text"
        );
        let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
        Self::new(name, Box::new(file))
    }

    fn new(name: String, mut input: Input) -> anyhow::Result<Self> {
        let start = read_start(&mut input).with_context(|| format!("cannot read {name}"))?;
        let is_recording = recording::is_recording(&start);
        let input: Input = Box::new(Cursor::new(start).chain(input));
        let format = if is_recording {
            let reader = recording::Reader::new(input).with_context(|| name.clone())?;
            Format::Recording(Box::new(reader))
        } else {
            Format::Ftrace(Box::new(ftrace::Reader::new(input)))
        };
        Ok(Self { name, format })
    }

    /// Appends a batch of events. Returns false, and appends nothing, at the end.
    pub fn read(&mut self, events: &mut Vec<Event>) -> anyhow::Result<bool> {
        events_only(events, |entries| self.read_entries(entries))
    }

    /// The same, with the details.
    pub fn read_entries(&mut self, events: &mut Vec<Entry>) -> anyhow::Result<bool> {
        let before = events.len();
        let more = match &mut self.format {
            Format::Recording(reader) => reader.read_entries(events),
            Format::Ftrace(reader) => {
                let mut batch = Vec::new();
                let more = reader.read(&mut batch);
                events.extend(batch.into_iter().map(Entry::from));
                more
            }
        };
        Ok(more.with_context(|| self.name.clone())? || events.len() > before)
    }
}

/// Enough of the input to tell its format. Text is not read far, since it may be a live pipe.
fn read_start(input: &mut Input) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    input.take(16).read_to_end(&mut start)?;
    if !recording::is_recording(&start) {
        input.take(240).read_to_end(&mut start)?;
        let is_text = !start.contains(&0) && str::from_utf8(&start).is_ok();
        if !is_text {
            let limit = recording::SNIFF_LIMIT_BYTES as u64;
            input.take(limit).read_to_end(&mut start)?;
        }
    }
    Ok(start)
}

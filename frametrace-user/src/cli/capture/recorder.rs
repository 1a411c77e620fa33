//! The recording of a capture, which may fail without ending it.

use std::io;
use std::mem;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::entry::Entry;
use crate::export::output::OutputFile;
use crate::source::recording::Writer;

enum State {
    /// Until the first event, an old file is untouched and a new one is removed on failure.
    Opened(OutputFile),
    Writing(Box<Writer<OutputFile>>),
    Failed(io::Error),
}

pub struct Recorder {
    path: PathBuf,
    state: State,
}

impl Recorder {
    pub fn open(path: &Path, force: bool) -> Result<Self> {
        Ok(Self {
            path: path.into(),
            state: State::Opened(OutputFile::create(path, force)?),
        })
    }

    pub fn write(&mut self, event: &Entry) {
        if let Err(error) = self.try_write(event) {
            log::warn!(
                "the recording in {} ends here: {error}. Tracing goes on",
                self.path.display()
            );
            self.state = State::Failed(error);
        }
    }

    fn try_write(&mut self, event: &Entry) -> io::Result<()> {
        if let State::Opened(_) = self.state
            && let State::Opened(file) =
                mem::replace(&mut self.state, State::Failed(io::ErrorKind::Other.into()))
        {
            self.state = State::Writing(Box::new(Writer::new(file)?));
        }
        match &mut self.state {
            State::Writing(writer) => writer.write_entry(event),
            State::Opened(_) | State::Failed(_) => Ok(()),
        }
    }

    pub fn finish(self) -> Result<()> {
        let outcome = match self.state {
            State::Opened(_) => Ok(()),
            State::Writing(writer) => writer.finish().map(drop),
            State::Failed(error) => Err(error),
        };
        outcome.with_context(|| format!("the recording in {} lacks its end", self.path.display()))
    }
}

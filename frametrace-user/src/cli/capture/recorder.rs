//! The recording of a capture, which may fail without ending it.

use std::io::{self, Write};
use std::mem;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::entry::Entry;
use crate::export::output::OutputFile;
use crate::export::staged::StagedFile;
use crate::source::recording::Writer;

enum State {
    /// Until the first event, a new file is removed on failure.
    Opened(Box<dyn Write>),
    Writing(Box<Writer<Box<dyn Write>>>),
    Failed(io::Error),
}

pub struct Recorder {
    path: PathBuf,
    state: State,
    /// A new recording is written in its place, since any part of it can be read. One that
    /// replaces a file waits beside that until it is whole.
    replacement: Option<StagedFile>,
}

impl Recorder {
    pub fn open(path: &Path, force: bool) -> Result<Self> {
        let replacement = path
            .is_file()
            .then(|| StagedFile::create_named(path, force));
        let replacement = replacement.transpose()?;
        let out: Box<dyn Write> = match &replacement {
            Some(file) => Box::new(file.writer()?),
            None => Box::new(OutputFile::create(path, force)?),
        };
        Ok(Self {
            path: path.into(),
            state: State::Opened(out),
            replacement,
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
            State::Opened(_) => return Ok(()),
            State::Writing(writer) => writer.finish().map(drop),
            State::Failed(error) => Err(error),
        };
        match (outcome, self.replacement) {
            (Ok(()), None) => Ok(()),
            (Ok(()), Some(file)) => {
                (file.publish()).with_context(|| format!("cannot write {}", self.path.display()))
            }
            (Err(error), replacement) => {
                let path = replacement
                    .and_then(StagedFile::abandon)
                    .unwrap_or(self.path);
                Err(error)
                    .with_context(|| format!("the recording in {} lacks its end", path.display()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::event::{Kind, Watermark, at};
    use crate::source::recording::is_recording;

    #[test]
    fn an_old_recording_stays_until_the_new_one_is_whole() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.ftr");
        fs::write(&path, "old").unwrap();
        assert!(Recorder::open(&path, false).is_err());
        let mut recorder = Recorder::open(&path, true).unwrap();
        recorder.write(&at(1, Kind::Watermark(Watermark {})).into());
        assert_eq!(fs::read(&path).unwrap(), b"old");
        recorder.finish().unwrap();
        assert!(is_recording(&fs::read(&path).unwrap()));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}

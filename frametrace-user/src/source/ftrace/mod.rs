//! Reads the text that the kernel's tracer, `trace-cmd report` and `perf script` print.

use std::io::Read;

use crate::event::Event;

/// Turns trace text, plain or gzipped, into events.
pub struct Reader<R> {
    _input: R,
}

impl<R: Read> Reader<R> {
    pub fn new(input: R) -> Self {
        Self { _input: input }
    }

    /// Appends a batch of events. Returns false once the last batch has been appended.
    pub fn read(&mut self, _events: &mut Vec<Event>) -> anyhow::Result<bool> {
        anyhow::bail!("this build cannot read ftrace text")
    }
}

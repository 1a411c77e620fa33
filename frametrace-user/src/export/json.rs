//! `--format json`.

use std::io::{self, Write};

use serde::Serialize;

use super::escape::steers;

pub fn write_json(report: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(Inert(out), report)?;
    writeln!(out)
}

/// Takes JSON in the pieces that `serde_json` writes, none of which splits a character.
struct Inert<'a>(&'a mut dyn Write);

impl Write for Inert<'_> {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        write_inert(str::from_utf8(piece).map_err(io::Error::other)?, self.0)?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// JSON lets some characters through that a terminal obeys. They occur only inside strings, where
/// an escape means the same.
pub(super) fn write_inert(json: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut written = 0;
    if json.bytes().any(|byte| byte > b'~') {
        let let_through = |(_, character): &(usize, char)| *character > '~' && steers(*character);
        for (at, character) in json.char_indices().filter(let_through) {
            write!(out, "{}\\u{:04x}", &json[written..at], u32::from(character))?;
            written = at + character.len_utf8();
        }
    }
    out.write_all(&json.as_bytes()[written..])
}

//! `--format json`.

use std::io::{self, Write};

use serde::Serialize;

use super::escape::steers;

pub fn write_json(report: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    write_inert(&serde_json::to_string_pretty(report)?, out)?;
    writeln!(out)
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

//! Text and lists inside markup.

use std::fmt::{self, Write as _};
use std::io::{self, Write};

use crate::export::printable;

/// Formats as text that is safe in an element and in a quoted attribute.
pub(super) struct Text<'a>(pub &'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        printable(self.0)
            .chars()
            .try_for_each(|character| match character {
                '&' => formatter.write_str("&amp;"),
                '<' => formatter.write_str("&lt;"),
                '>' => formatter.write_str("&gt;"),
                '"' => formatter.write_str("&quot;"),
                '\'' => formatter.write_str("&#39;"),
                _ => formatter.write_char(character),
            })
    }
}

/// Writes the first few rows, and folds the others away, up to a limit.
pub(super) fn write_list(
    mut rows: impl ExactSizeIterator<Item = String>,
    (at_first, most): (usize, usize),
    out: &mut dyn Write,
) -> io::Result<()> {
    let (folded, omitted) = (
        rows.len().saturating_sub(at_first),
        rows.len().saturating_sub(most),
    );
    let mut list = |count: usize| {
        let items = rows
            .by_ref()
            .take(count)
            .map(|row| format!("<li>{row}</li>\n"));
        format!("<ol class=\"rows\">{}</ol>", items.collect::<String>())
    };
    writeln!(out, "{}", list(at_first))?;
    if folded == 0 {
        return Ok(());
    }
    writeln!(
        out,
        "<details><summary>{folded} more</summary>{}",
        list(most - at_first)
    )?;
    if omitted > 0 {
        writeln!(
            out,
            "<p class=\"muted\">and {omitted} more, in --format json</p>"
        )?;
    }
    writeln!(out, "</details>")
}

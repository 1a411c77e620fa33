//! Text inside markup.

use std::fmt::{self, Write};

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

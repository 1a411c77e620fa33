//! Plain text tables.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::printable;

/// Left-aligned columns. A column with nothing in it is left out, and a lone gap shows as `-`.
pub(crate) struct Table {
    headings: Vec<&'static str>,
    rows: Vec<Vec<Option<String>>>,
}

impl Table {
    pub fn new(headings: &[&'static str]) -> Self {
        let (headings, rows) = (headings.to_vec(), Vec::new());
        Self { headings, rows }
    }

    pub fn push(&mut self, cells: impl IntoIterator<Item = Option<String>>) {
        let escape = |cell: Option<String>| cell.map(|text| printable(&text).into_owned());
        let mut row: Vec<_> = cells.into_iter().map(escape).collect();
        row.resize(self.headings.len(), None);
        self.rows.push(row);
    }

    /// Writes a blank line and the table, or nothing if it has no rows.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let mut lines = vec![String::new(); self.rows.len() + 1];
        for (column, heading) in self.headings.iter().enumerate() {
            if self.rows.iter().all(|row| row[column].is_none()) {
                continue;
            }
            let cells = self.rows.iter().map(|row| row[column].as_deref());
            let cells = [*heading]
                .into_iter()
                .chain(cells.map(|cell| cell.unwrap_or("-")));
            let width = cells.clone().map(str::width).max().unwrap_or(0);
            for (line, cell) in lines.iter_mut().zip(cells) {
                line.push_str(cell);
                line.push_str(&" ".repeat(width - cell.width() + 2));
            }
        }
        writeln!(out)?;
        let mut lines = lines.iter();
        lines.try_for_each(|line| writeln!(out, "{}", line.trim_end()))
    }
}

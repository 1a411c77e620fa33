//! Counts the lines that were left out, and keeps the first to quote.

const MAX_QUOTE_BYTES: usize = 120;

/// Lines that were skipped for one reason.
#[derive(Default)]
pub struct Skipped {
    pub count: u64,
    first_number: u64,
    first_text: String,
}

impl Skipped {
    pub fn add(&mut self, number: u64, line: &[u8]) {
        if self.count == 0 {
            let line = line.trim_ascii();
            let zero = memchr::memchr(0, line).map_or(line.len(), |zero| zero + 1);
            let quote = &line[..zero.min(MAX_QUOTE_BYTES)];
            self.first_number = number;
            self.first_text = String::from_utf8_lossy(quote).into_owned();
        }
        self.count += 1;
    }

    /// `problem` completes "3 lines were ...".
    pub fn describe(&self, problem: &str) -> Option<String> {
        let (number, text) = (self.first_number, &self.first_text);
        match self.count {
            0 => None,
            1 => Some(format!("1 line was {problem}: line {number}, {text:?}")),
            count => Some(format!(
                "{count} lines were {problem}; the first is line {number}, {text:?}"
            )),
        }
    }
}

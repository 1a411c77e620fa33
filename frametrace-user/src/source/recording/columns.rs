//! Columns of varints, each the distance of a number from its prediction.
//!
//! Zero, which means "not known", always has the code 0. Any other number has the zigzag form of
//! its distance, plus one if that is less than the zigzag distance of zero.

use prost::encoding::{decode_varint, encode_varint};

use super::layout::{COLUMNS, Coder};

#[inline(always)]
fn zigzag(distance: u64) -> u64 {
    (distance << 1) ^ ((distance as i64 >> 63) as u64)
}

pub struct ColumnWriter {
    columns: Box<[Vec<u8>; COLUMNS]>,
    /// The pids that events have named since this was last emptied.
    pub mentioned: Vec<u32>,
}

impl Default for ColumnWriter {
    fn default() -> Self {
        Self {
            columns: Box::new([const { Vec::new() }; COLUMNS]),
            mentioned: Vec::new(),
        }
    }
}

impl ColumnWriter {
    /// Empties the columns into one run of bytes, and gives the length of each.
    pub fn take(&mut self, bytes: &mut Vec<u8>, lengths: &mut Vec<u32>) {
        for column in self.columns.iter_mut() {
            lengths.push(column.len() as u32);
            if !column.is_empty() {
                bytes.append(column);
            }
        }
    }
}

impl Coder for ColumnWriter {
    const WRITES: bool = true;

    #[inline(always)]
    fn code(&mut self, column: usize, value: u64, predicted: u64) -> u64 {
        let column = &mut self.columns[column];
        if value == 0 {
            column.push(0);
        } else if value == predicted {
            column.push(1);
        } else {
            let distance = zigzag(value.wrapping_sub(predicted));
            let below_zero = distance < zigzag(predicted.wrapping_neg());
            encode_varint(distance + u64::from(below_zero), column);
        }
        value
    }

    fn mention(&mut self, pid: u32) {
        self.mentioned.push(pid);
    }
}

pub struct ColumnReader<'a> {
    columns: [&'a [u8]; COLUMNS],
    ran_out: bool,
}

impl<'a> ColumnReader<'a> {
    /// `None` if the lengths do not describe the bytes.
    pub fn new(mut bytes: &'a [u8], lengths: &[u32]) -> Option<Self> {
        let mut columns: [&[u8]; COLUMNS] = [&[]; COLUMNS];
        for (column, &length) in columns.iter_mut().zip(lengths) {
            (*column, bytes) = bytes.split_at_checked(length as usize)?;
        }
        let ran_out = false;
        bytes.is_empty().then_some(Self { columns, ran_out })
    }

    pub fn ran_out(&self) -> bool {
        self.ran_out
    }

    pub fn is_used_up(&self) -> bool {
        self.columns.iter().all(|column| column.is_empty())
    }

    #[inline(never)]
    fn long_code(&mut self, column: usize) -> u64 {
        decode_varint(&mut self.columns[column]).unwrap_or_else(|_| {
            self.ran_out = true;
            0
        })
    }
}

impl Coder for ColumnReader<'_> {
    const WRITES: bool = false;

    #[inline(always)]
    fn code(&mut self, column: usize, _value: u64, predicted: u64) -> u64 {
        let code = match self.columns[column] {
            [code @ ..0x80, rest @ ..] => {
                self.columns[column] = rest;
                u64::from(*code)
            }
            _ => self.long_code(column),
        };
        if code == 0 {
            return 0;
        }
        let distance = code - u64::from(code <= zigzag(predicted.wrapping_neg()));
        predicted.wrapping_add((distance >> 1) ^ (distance & 1).wrapping_neg())
    }
}

//! Judges frames.

pub mod input;

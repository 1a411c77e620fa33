//! Input-to-present latency and scroll jank.

/// The input that a frame answers.
#[derive(Clone, Debug, PartialEq)]
pub struct FrameInput {
    /// From the kernel's event to the flip.
    pub latency_ns: u64,
    /// The recipient is unknown, so this is only the first flip that could have shown the input.
    pub lower_bound: bool,
}

/// A result about input that belongs to no single frame.
#[derive(Clone, Debug, PartialEq)]
pub enum InputFinding {}

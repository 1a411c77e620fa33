//! The `scroller` workload's account of itself.

use serde::{Deserialize, Serialize};

/// One presented frame of a scroll or a fling.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ScrolledFrame {
    /// Counted from 1.
    pub gesture: u32,
    /// Counted from 0 within the drag, and again within the fling.
    pub index: u32,
    /// The Wayland timestamp of the oldest input that it shows; `None` in a fling.
    pub input_ms: Option<u32>,
    pub distance_px: f64,
    pub stalled: bool,
    /// From presentation feedback.
    pub present_ns: u64,
    pub period_ns: u64,
}

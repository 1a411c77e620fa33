//! Input-to-present latency and scroll jank.

use crate::event::Event;
use crate::model::{Finding, Frame};

/// Ties input to the frames that answer it.
#[derive(Default)]
pub struct InputJudge {}

impl InputJudge {
    /// Takes input, loss, suspend, exit and surface-gone events, in time order.
    pub fn observe(&mut self, _event: &Event) {}

    /// Fills in `frame.input`. Frames come up to a second after the events around them.
    pub fn judge(&mut self, _frame: &mut Frame, _sink: &mut dyn FnMut(&Finding)) {}

    /// Every frame presented before `time_ns` has been judged; `u64::MAX` ends the trace.
    pub fn advance(&mut self, _time_ns: u64, _sink: &mut dyn FnMut(&Finding)) {}
}

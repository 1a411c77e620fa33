//! frametrace: did the screen stutter, when, who did it, and why?
//!
//! Data flows one way. A [`source`] yields [`event`]s, each as an [`entry`]. The [`engine`] turns them into
//! [findings](model::Finding), with no clock and no I/O. [`stats`] adds those up, and [`export`]
//! writes them out.

pub mod agent;
mod bounded;
pub mod cli;
pub mod engine;
pub mod entry;
pub mod export;
pub mod model;
pub mod source;
pub mod stats;
mod typed;

/// The parts of the engine that are of use alone.
pub mod verdict {
    /// Input latency, and the scroll jank decider.
    pub mod input {
        pub use crate::engine::input::{Decider, InputJudge, Parameters, ScrollFrame};
    }
}

/// What sources tell the engine, and what recordings store.
pub mod event {
    pub use frametrace_proto::recording::event::Kind;
    pub use frametrace_proto::recording::*;

    /// The identifier of a display; `card` is `None` where the device is unknown.
    pub fn display_id(card: Option<u32>, pipe: u32) -> u32 {
        card.map_or(0, |card| card.saturating_add(1) << 8) | (pipe & 0xff)
    }

    /// An event that happened at `time_ns`.
    pub fn at(time_ns: u64, kind: Kind) -> Event {
        let kind = Some(kind);
        Event { time_ns, kind }
    }
}

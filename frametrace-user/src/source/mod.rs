//! Where events come from.

pub mod file;
pub mod ftrace;
pub mod live;
pub mod recording;
mod unpack;

//! Where events come from.

pub mod file;
pub mod ftrace;
mod journal;
pub mod live;
pub(crate) mod marks;
pub mod recording;
pub(crate) mod symbols;
mod unpack;

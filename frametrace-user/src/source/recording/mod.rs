//! Recordings: a versioned header, then compressed, checksummed chunks of events.
//!
//! `layout` says which numbers go into which column, `columns` stores them, `packer` cuts the stream
//! into chunks that each stand alone, and `framing` wraps those for the disk.

mod columns;
mod context;
mod framing;
mod layout;
mod packer;
mod reader;
mod writer;

pub(crate) use framing::{Compressor, SNIFF_LIMIT_BYTES, is_recording};
pub(crate) use packer::{PackedChunk, Packer};
pub use reader::Reader;
pub(crate) use writer::ChunkWriter;
pub use writer::Writer;

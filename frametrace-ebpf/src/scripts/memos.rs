//! What a runtime's paths remember from one step, or one sample, to the next.

use zerocopy::FromZeros;

/// SpiderMonkey's threads whose list of activations has been found.
#[repr(transparent)]
#[derive(FromZeros)]
pub struct Contexts(pub [Context; 8]);

#[repr(C)]
#[derive(Clone, Copy, FromZeros)]
pub struct Context {
    pub thread: u64,
    pub list: u64,
    /// From the start of one of the interpreter's.
    pub registers_distance: u64,
}

/// V8's.
#[repr(C)]
#[derive(FromZeros)]
pub struct Strings {
    /// With V8's sandbox, a string outside the heap is known by its place in a table. Each thread may
    /// have its own, and it is sought once in a sample at most.
    pub table: u64,
    pub thread: u64,
    pub was_sought: u64,
    /// The last string to be located.
    pub address: u64,
    pub length: u64,
    pub unit_bytes: u64,
}

//! What the stack probes share with the two processes that resolve stacks.
//!
//! These hold registers, run-time addresses and stack bytes, so none of them is a
//! [`Record`](crate::record::Record): they have a ring of their own, and never become events.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A stack is copied in pieces of this size, since one absent page fails a whole read.
pub const PAGE_BYTES: usize = 4096;
pub const PAGES: usize = 4;
pub const MAX_PATH_BYTES: usize = 1024;
/// Of the machine whose programs are traced.
pub const IS_X86: bool = cfg!(any(bpf_target_arch = "x86_64", target_arch = "x86_64"));

/// Bits of [`Head::flags`].
pub mod flag {
    pub const WAITING: u64 = 1;
    pub const IS_32_BIT: u64 = 2;
    /// No late thread is known to have anything to do with it.
    pub const IS_BYSTANDER: u64 = 4;
    /// A record with one of these belongs to the thread's next copy. It has a script's
    /// scripts' frames in place of pages, or the pages of a Windows program's stack.
    pub const HAS_SCRIPTS: u64 = 8;
    pub const IS_WINDOWS_STACK: u64 = 16;
}

#[repr(C)]
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
pub struct Registers {
    pub instruction: u64,
    pub stack: u64,
    pub frame: u64,
    /// Only on arm64.
    pub link: u64,
    /// Only on x86-64: `rbx`, `rsi`, `rdi` and `r12` to `r15`. Windows code may find its frame by any.
    pub kept: [u64; 7],
}

/// Followed by [`PAGES`] pages, from the one that the stack pointer is in.
#[repr(C)]
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
pub struct Head {
    pub time_ns: u64,
    /// If not 0, the frame is not overdue before then, and [`Punctual`] may withdraw the copy.
    pub hold_until_ns: u64,
    /// Differs between the programs that have had one pid.
    pub image: u64,
    pub pid: u32,
    pub tid: u32,
    pub flags: u64,
    /// How many could be read.
    pub page_count: u64,
    pub registers: Registers,
}

/// The thread has been in time. Its copies that are held until after then are of no use.
#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
pub struct Punctual {
    pub time_ns: u64,
    pub tid: u64,
}

/// Values of [`Mapping::kind`].
pub mod area {
    /// With no inode, it was made at run time or copied from a file.
    pub const CODE: u64 = 0;
    pub const VDSO: u64 = 1;
    /// The start of a file, placed as that of a Windows module is.
    pub const HEADER: u64 = 2;
}

/// A mapping, followed by the path of its file. That may come backwards, with a zero after each name.
#[repr(C)]
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
pub struct Mapping {
    pub kind: u64,
    pub start: u64,
    pub end: u64,
    /// Within the file, in the machine's pages.
    pub first_page: u64,
    pub inode: u64,
    pub file_bytes: u64,
    /// Differs between the files that have had one inode number.
    pub version: u64,
    /// As in [`Head`].
    pub image: u64,
    pub pid: u32,
    pub path_bytes: u32,
}

//! Writes out every byte that the probes of the one running frametrace have put in a ring buffer:
//! with `--stacks` the one that only the stack keeper reads, and otherwise all the others.

use std::io::Write;
use std::os::fd::AsFd;

use anyhow::{Result, ensure};
use aya::maps::{MapType, loaded_maps};
use rustix::mm::{MapFlags, ProtFlags, mmap};

fn main() -> Result<()> {
    let page = rustix::param::page_size();
    let wants_stacks = std::env::args().any(|argument| argument == "--stacks");
    for map in loaded_maps() {
        let map = map?;
        if map.map_type()? != MapType::RingBuf || (map.name() == b"STACKS") != wants_stacks {
            continue;
        }
        // One page holds the reader's position and the next the writer's; then come the records.
        let (fd, length) = (map.fd()?, page + map.max_entries() as usize);
        // SAFETY: a new read-only mapping, which is never unmapped. The probes may add to it, but
        // only past the part that is used.
        let bytes = unsafe {
            let (anywhere, flags) = (std::ptr::null_mut(), MapFlags::SHARED);
            let start = mmap(
                anywhere,
                length,
                ProtFlags::READ,
                flags,
                fd.as_fd(),
                page as u64,
            )?;
            std::slice::from_raw_parts(start.cast::<u8>(), length)
        };
        let written = usize::from_ne_bytes(bytes[..size_of::<usize>()].try_into()?);
        ensure!(
            page + written < length,
            "the ring has wrapped, so some bytes are gone"
        );
        std::io::stdout().write_all(&bytes[page..page + written])?;
    }
    Ok(())
}

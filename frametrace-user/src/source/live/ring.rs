//! The reading end of the ring buffer, and the count of what did not get into it.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use anyhow::{Context, Result, bail};
use aya::Ebpf;
use aya::maps::{Map, MapData, RingBuf};
use frametrace_ebpf::control::Control;
use rustix::mm::{MapFlags, ProtFlags};
use rustix::time::ClockId;

use super::skips::{self, Skippable};
use crate::event::Event;

/// The reader is woken when the ring is this many times larger than what it holds.
const WAKE_FRACTION: u32 = 8;
/// No record is shorter, with the ring's own header.
const MIN_RECORD_BYTES: u32 = 24;

/// Memory that is shared with the probes. `T` must consist of atomic integers.
pub struct Shared<T> {
    address: *mut c_void,
    count: usize,
    contents: PhantomData<T>,
}

// SAFETY: the mapping is owned, and holds only atomics.
unsafe impl<T: Sync> Send for Shared<T> {}

impl<T> Shared<T> {
    pub fn map(map: BorrowedFd, page: usize, access: ProtFlags) -> Result<Self> {
        Self::map_many(map, page, 1, access)
    }

    /// `count` is at least 1.
    pub fn map_many(map: BorrowedFd, page: usize, count: usize, access: ProtFlags) -> Result<Self> {
        let (anywhere, offset) = (
            std::ptr::null_mut(),
            (page * rustix::param::page_size()) as u64,
        );
        // SAFETY: a new mapping, at an address that the kernel chooses, disturbs no other memory.
        let address = unsafe {
            rustix::mm::mmap(
                anywhere,
                count * size_of::<T>(),
                access,
                MapFlags::SHARED,
                map,
                offset,
            )
        };
        Ok(Self {
            address: address.context("cannot map the probes' memory")?,
            count,
            contents: PhantomData,
        })
    }

    pub fn get(&self) -> &T {
        &self.all()[0]
    }

    pub fn all(&self) -> &[T] {
        // SAFETY: the mapping is aligned, large enough and lives as long as `self`. Any bytes are
        // valid atomics, and others may change them.
        unsafe { std::slice::from_raw_parts(self.address.cast(), self.count) }
    }
}

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        // SAFETY: `map` made this mapping, and no reference into it outlives `self`.
        let _ = unsafe { rustix::mm::munmap(self.address, self.count * size_of::<T>()) };
    }
}

/// Events that were lost since the last look.
pub struct Lost {
    pub count: u64,
    /// The first and last loss, where the probes could note them.
    pub span_ns: Option<(u64, u64)>,
}

pub struct Ring {
    records: RingBuf<MapData>,
    bytes: u32,
    read_position: Shared<AtomicUsize>,
    write_position: Shared<AtomicUsize>,
    control: Shared<Control>,
    skippable: Vec<Skippable>,
    lost: u64,
}

impl Ring {
    pub fn take(probes: &mut Ebpf, bytes: u32, skippable: Vec<Skippable>) -> Result<Self> {
        let records = RingBuf::try_from(probes.take_map("RECORDS").context("no ring buffer")?)?;
        let Some(Map::Array(control)) = probes.map("CONTROL") else {
            bail!("the probes have no controls");
        };
        Ok(Self {
            read_position: Shared::map(records.as_fd(), 0, ProtFlags::READ)?,
            write_position: Shared::map(records.as_fd(), 1, ProtFlags::READ)?,
            control: Shared::map(control.fd().as_fd(), 0, ProtFlags::READ | ProtFlags::WRITE)?,
            records,
            bytes,
            skippable,
            lost: 0,
        })
    }

    /// Hands over the records. False if one that is still being written holds others back.
    pub fn read(&mut self, mut take: impl FnMut(&[u8])) -> bool {
        let written = self.write_position.get().load(Acquire);
        // The probes can write as fast as this reads.
        for _ in 0..=self.bytes / MIN_RECORD_BYTES {
            let Some(record) = self.records.next() else {
                break;
            };
            take(&record);
        }
        self.read_position.get().load(Acquire) >= written
    }

    /// Asks to be woken once, when the ring fills or, if `on_frame`, at the next frame.
    pub fn request_wake(&self, on_frame: bool) {
        let control = self.control.get();
        control
            .wake_at_bytes
            .store((self.bytes / WAKE_FRACTION).into(), Relaxed);
        control.wake_on_frame.store(on_frame.into(), SeqCst);
    }

    /// `save` is told whether anything has been overdue since the last call. It returns the journal's
    /// line from which on that is to wake the reader.
    pub fn guard_journal(&self, save: impl FnOnce(bool) -> u64) {
        let control = self.control.get();
        let line = save(control.was_overdue.swap(0, SeqCst) != 0);
        control.wake_at_line.store(line, SeqCst);
    }

    /// See [`Control::watching_tick_ns`].
    pub fn set_watching_tick_ns(&self, period_ns: u64) {
        let control = self.control.get();
        control.watching_tick_ns.store(period_ns, Relaxed);
    }

    /// When a frame last waited for work that is no job of the GPU scheduler's; 0 if none has.
    pub fn lone_fence_ns(&self) -> u64 {
        self.control.get().lone_fence_ns.load(Relaxed)
    }

    /// The last look was at `since_ns`. Skipped runs that are no loss go into `entries`.
    pub fn take_lost(&mut self, since_ns: u64, entries: &mut Vec<Event>) -> Lost {
        let control = self.control.get();
        let lost = control.lost.load(SeqCst);
        let mut span_ns = None;
        if lost != self.lost {
            let first_ns = control.first_lost_ns.swap(0, SeqCst);
            span_ns = (first_ns != 0).then(|| (first_ns, control.last_lost_ns.load(SeqCst)));
        }
        let since_last_look = (since_ns, super::clock_ns(ClockId::Monotonic));
        let skipped = skips::take(&mut self.skippable, since_last_look, entries);
        if skipped != 0 {
            span_ns = None;
        }
        let count = lost - std::mem::replace(&mut self.lost, lost) + skipped;
        Lost { count, span_ns }
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.records.as_fd()
    }
}

//! The ring buffer. Its reader is woken when it fills or frames or input resume, never for one record.

use core::sync::atomic::AtomicU64;

use aya_ebpf::bindings::{
    BPF_F_MMAPABLE, BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP, BPF_RB_RING_SIZE,
};
use aya_ebpf::helpers::generated::bpf_ringbuf_output;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, RingBuf};
use frametrace_ebpf::control::Control;
use frametrace_ebpf::record::{Header, Record};

use crate::kernel::{atomic_add, now_ns};

/// Userspace sets the size.
#[map]
static RECORDS: RingBuf = RingBuf::with_byte_size(1 << 20, 0);
#[map]
static CONTROL: Array<Control> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// The compiler has no atomic loads or stores for this target.
#[inline(always)]
fn load(shared: &AtomicU64) -> u64 {
    // SAFETY: the word is valid and aligned, and BPF reads such a word whole.
    unsafe { shared.as_ptr().read_volatile() }
}

#[inline(always)]
fn store(shared: &AtomicU64, value: u64) {
    // SAFETY: the word is valid and aligned, and BPF writes such a word whole.
    unsafe { shared.as_ptr().write_volatile(value) }
}

#[repr(C)]
pub struct Framed<R> {
    header: Header,
    pub body: R,
}

impl<R: Record> Framed<R> {
    /// With the bytes that follow it.
    #[inline(always)]
    pub fn send_with(&mut self, time_ns: u64, subject: u32, extra_bytes: usize) -> bool {
        self.header = Header {
            time_ns,
            kind: R::KIND,
            subject,
        };
        output(
            &self.header,
            size_of::<Header>() + size_of::<R>() + extra_bytes,
        )
    }

    /// False if the record was lost.
    #[inline(always)]
    pub fn send(&mut self, time_ns: u64, subject: u32) -> bool {
        self.send_with(time_ns, subject, 0)
    }
}

/// If the reader waits for something to be drawn or asked for, the next record wakes it.
#[inline(always)]
pub fn end_idling() {
    if let Some(control) = CONTROL.get(0)
        && load(&control.wake_on_frame) != 0
    {
        store(&control.wake_on_frame, 0);
        store(&control.wake_at_bytes, 0);
    }
}

#[inline(always)]
pub fn note_lone_fence(now_ns: u64) {
    if let Some(control) = CONTROL.get(0) {
        store(&control.lone_fence_ns, now_ns);
    }
}

/// See [`Control::watching_tick_ns`].
#[inline(always)]
pub fn watching_tick_ns() -> u64 {
    CONTROL
        .get(0)
        .map_or(0, |control| load(&control.watching_tick_ns))
}

/// At a tick. While anything is overdue, the reader saves the journal's lines before they are overwritten.
#[inline(always)]
pub fn wake_before_overwriting(is_overdue: bool, now_ns: u64, written: impl FnOnce() -> u64) {
    let Some(control) = CONTROL.get(0) else {
        return;
    };
    if load(&control.was_overdue) == 0 {
        if !is_overdue {
            return;
        }
        store(&control.was_overdue, 1);
    }
    if written() >= load(&control.wake_at_line) {
        store(&control.wake_at_line, u64::MAX);
        store(&control.wake_at_bytes, 0);
        // Only a record can wake it, and one of no kind says nothing.
        let header = Header {
            time_ns: now_ns,
            kind: 0,
            subject: 0,
        };
        output(&header, size_of::<Header>());
    }
}

/// False if the record was lost.
#[inline(always)]
pub fn send<R: Record>(time_ns: u64, subject: u32, body: R) -> bool {
    let header = Header {
        time_ns,
        kind: R::KIND,
        subject,
    };
    Framed { header, body }.send(time_ns, subject)
}

#[inline(never)]
fn output(header: *const Header, size: usize) -> bool {
    let Some(control) = CONTROL.get(0) else {
        return false;
    };
    let mut wake = BPF_RB_NO_WAKEUP;
    if RECORDS.query(BPF_RB_AVAIL_DATA.into()) >= load(&control.wake_at_bytes) {
        store(&control.wake_at_bytes, u64::MAX);
        wake = BPF_RB_FORCE_WAKEUP;
    }
    let ring = (&raw const RECORDS).cast_mut().cast();
    // SAFETY: `header` starts a `repr(C)` record of at least `size` bytes, as the verifier checks.
    let error =
        unsafe { bpf_ringbuf_output(ring, header.cast_mut().cast(), size as u64, wake.into()) };
    if error != 0 {
        count_loss();
    }
    error == 0
}

#[inline(always)]
pub fn count_loss() {
    let Some(control) = CONTROL.get(0) else {
        return;
    };
    let now_ns = now_ns();
    if load(&control.first_lost_ns) == 0 {
        store(&control.first_lost_ns, now_ns);
    }
    store(&control.last_lost_ns, now_ns);
    atomic_add(control.lost.as_ptr(), 1);
}

#[inline(always)]
pub fn is_half_full() -> bool {
    RECORDS.query(BPF_RB_AVAIL_DATA.into()) * 2 > RECORDS.query(BPF_RB_RING_SIZE.into())
}

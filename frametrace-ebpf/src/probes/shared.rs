//! State that all CPUs share and userspace never reads. Unlike a map's, it takes no lookup to reach.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;

/// Starts as zeros, so `T` must consist of integers.
#[repr(transparent)]
pub struct Shared<T>(UnsafeCell<MaybeUninit<T>>);

// SAFETY: as for a map's values, each field has one writer at a time, or tolerates a stale value.
unsafe impl<T> Sync for Shared<T> {}

impl<T> Shared<T> {
    pub const fn new() -> Self {
        Self(UnsafeCell::new(MaybeUninit::zeroed()))
    }

    #[inline(always)]
    pub fn get(&self) -> &'static mut T {
        // SAFETY: it is a static, any bytes are a valid `T`, and the verifier checks every access.
        unsafe { &mut *self.0.get().cast() }
    }
}

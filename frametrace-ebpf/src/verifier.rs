//! What code needs to pass the kernel's verifier. On the host, the plain equivalents.

/// Hides a value's origin from the compiler, so that the checks on it stay for the verifier.
#[cfg(target_arch = "bpf")]
#[inline(always)]
pub fn opaque(mut value: u64) -> u64 {
    // SAFETY: the instruction changes nothing.
    unsafe { core::arch::asm!("{0} = {0}", inout(reg) value, options(nomem, nostack)) };
    value
}

/// Calls `step` with 0, 1, … until it returns false, at most `limit` times.
#[cfg(target_arch = "bpf")]
#[inline(always)]
pub fn repeat<F: FnMut(u32) -> bool>(limit: u32, mut step: F) {
    extern "C" fn callback<F: FnMut(u32) -> bool>(index: u32, step: &mut F) -> u64 {
        u64::from(!step(index))
    }
    // SAFETY: the helper calls `callback` with the pointer to `step`, and only before it returns.
    unsafe {
        aya_ebpf::helpers::generated::bpf_loop(
            limit,
            callback::<F> as *mut core::ffi::c_void,
            (&raw mut step).cast(),
            0,
        )
    };
}

#[cfg(not(target_arch = "bpf"))]
pub fn opaque(value: u64) -> u64 {
    value
}

#[cfg(not(target_arch = "bpf"))]
pub fn repeat<F: FnMut(u32) -> bool>(limit: u32, step: F) {
    (0..limit).all(step);
}

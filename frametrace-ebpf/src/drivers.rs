//! What the probes and userspace share about the habits of display drivers and older kernels.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::layout::Lookup;
use crate::record::Record;

/// In the global `DRIVER_LAYOUT`. A kernel may lack any of them.
#[derive(Clone, Copy, Debug)]
pub enum Field {
    CrtcStateSelfRefresh,
    /// It came with the fix that shares an LRU map's free entries fairly among CPUs.
    FairLru,
}

/// In the order of [`Field`].
pub const LOOKUPS: [Lookup; 2] = [
    Lookup::Member(&["drm_crtc_state.self_refresh_active"]),
    Lookup::Member(&["bpf_lru.target_free"]),
];

/// About a display: the thread that took a slow commit to the hardware.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
pub struct CommitWorker {
    pub commit: u64,
    pub tid: u64,
}

impl Record for CommitWorker {
    const KIND: u32 = 90;
}

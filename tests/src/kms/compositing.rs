//! What a compositor does with a CRTC, beyond flipping its own buffers.

use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result};
use drm::control::atomic::AtomicModeReq;
use drm::control::{AtomicCommitFlags, Device as _, framebuffer, property};

use super::{Crtc, SIZE};

impl Crtc {
    /// Tries the next frame, or `direct` in its place, in a test commit.
    pub fn test_next(&self, direct: Option<framebuffer::Handle>) -> Result<()> {
        let next = direct.unwrap_or(self.buffers[self.back()].1);
        self.commit_plane(next, AtomicCommitFlags::TEST_ONLY)
    }

    /// Makes a framebuffer of a client's dma-buf, which must be at least as large as the mode.
    pub fn import(&self, buffer: BorrowedFd, pitch: u32) -> Result<framebuffer::Handle> {
        let handle = self.device.prime_fd_to_buffer(buffer)?.into();
        let (width, height) = (SIZE.0.into(), SIZE.1.into());
        let made = drm_ffi::mode::add_fb(self.device.as_fd(), width, height, pitch, 32, 24, handle)
            .context("cannot scan the client's buffer out")?;
        drm::control::from_u32(made.fb_id).context("no framebuffer")
    }

    /// Flips to a framebuffer from [`Crtc::import`].
    pub fn scan_out(&mut self, framebuffer: framebuffer::Handle) -> Result<()> {
        let flags = AtomicCommitFlags::NONBLOCK | AtomicCommitFlags::PAGE_FLIP_EVENT;
        self.flip_pending = true;
        self.commit_plane(framebuffer, flags)
    }

    fn commit_plane(&self, shown: framebuffer::Handle, flags: AtomicCommitFlags) -> Result<()> {
        let plane = self.atomic.as_ref().context("the CRTC is not atomic")?;
        let mut request = AtomicModeReq::new();
        let value = property::Value::Framebuffer(Some(shown));
        request.add_property(plane.handle, plane.framebuffer, value);
        Ok(self.device.atomic_commit(flags, request)?)
    }
}

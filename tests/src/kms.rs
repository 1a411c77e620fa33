//! A CRTC, driven directly.

mod compositing;

use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use anyhow::{Context, Result, ensure};
use drm::control::atomic::AtomicModeReq;
use drm::control::{
    AtomicCommitFlags, Device as _, Event, Mode, PageFlipFlags, ResourceHandle, connector, crtc,
    framebuffer, plane, property,
};
use drm::{ClientCapability, Device as _};
use drm_ffi::drm_sys::drm_mode_modeinfo;

use crate::clock::now_ns;
use crate::device::{Device, SharedBuffer};
use crate::player::Screen;
use crate::truth::Shown;

/// Small, as bochs copies every frame.
const SIZE: (u16, u16) = (256, 192);
const BUFFERS: usize = 3;

pub struct Crtc {
    device: Device,
    crtc: crtc::Handle,
    connector: connector::Handle,
    /// `None` for legacy flips.
    atomic: Option<Plane>,
    buffers: Vec<(SharedBuffer, framebuffer::Handle)>,
    front: usize,
    period_ns: u64,
    tears: bool,
    flip_pending: bool,
    shown: Vec<Option<Shown>>,
}

struct Plane {
    handle: plane::Handle,
    framebuffer: property::Handle,
    in_fence: property::Handle,
}

impl Crtc {
    pub fn open(card: u32, refresh_hz: f64, legacy: bool) -> Result<Crtc> {
        let device = Device::card(card)?;
        let resources = device.resource_handles()?;
        let mut buffers = Vec::new();
        for _ in 0..BUFFERS {
            let buffer = device.shared_buffer((SIZE.0.into(), SIZE.1.into()))?;
            let framebuffer = device.add_framebuffer(&buffer.dumb, 24, 32)?;
            buffers.push((buffer, framebuffer));
        }
        let mut crtc = Crtc {
            crtc: *resources.crtcs().first().context("no CRTC")?,
            connector: *resources.connectors().first().context("no connector")?,
            device,
            atomic: None,
            buffers,
            front: 0,
            period_ns: 0,
            tears: false,
            flip_pending: false,
            shown: Vec::new(),
        };
        crtc.set_mode(refresh_hz)?;
        if !legacy {
            crtc.atomic = Some(crtc.primary_plane()?);
        }
        Ok(crtc)
    }

    /// From now on, flips do not wait for a vblank.
    pub fn tear(&mut self) {
        self.tears = true;
    }

    pub fn vary_refresh(&self) -> Result<()> {
        let properties = self.properties(self.crtc)?;
        let enabled = properties.get("VRR_ENABLED");
        let enabled = enabled.context("the display has no variable refresh")?;
        Ok(self.device.set_property(self.crtc, enabled.handle(), 1)?)
    }

    fn primary_plane(&self) -> Result<Plane> {
        let device = &self.device;
        device.set_client_capability(ClientCapability::Atomic, true)?;
        let front = Some(self.buffers[self.front].1);
        let shows_front = |&plane: &_| {
            device
                .get_plane(plane)
                .is_ok_and(|p| p.framebuffer() == front)
        };
        let handle = device.plane_handles()?.into_iter().find(shows_front);
        let handle = handle.context("no plane shows the first buffer")?;
        let properties = self.properties(handle)?;
        Ok(Plane {
            handle,
            framebuffer: properties["FB_ID"].handle(),
            in_fence: properties["IN_FENCE_FD"].handle(),
        })
    }

    fn properties(&self, object: impl ResourceHandle) -> Result<HashMap<String, property::Info>> {
        let properties = self.device.get_properties(object)?;
        Ok(properties.as_hashmap(&self.device)?)
    }

    fn back(&self) -> usize {
        (self.front + 1) % BUFFERS
    }
}

/// A million pixels a frame make the clock in kHz equal the rate in mHz, so 23.976 Hz is exact.
fn mode(refresh_hz: f64) -> Mode {
    Mode::from(drm_mode_modeinfo {
        clock: (refresh_hz * 1000.0).round() as u32,
        hdisplay: SIZE.0,
        hsync_start: 300,
        hsync_end: 400,
        htotal: 5000,
        vdisplay: SIZE.1,
        vsync_start: 194,
        vsync_end: 196,
        vtotal: 200,
        ..Default::default()
    })
}

impl Screen for Crtc {
    fn period_ns(&self) -> u64 {
        self.period_ns
    }

    fn await_turn(&mut self) -> Result<()> {
        while self.flip_pending {
            for event in self.device.receive_events()? {
                if let Event::PageFlip(flip) = event {
                    self.flip_pending = false;
                    // A tearing flip's event tells of the vblank before it.
                    let (present_ns, sequence) = match self.tears {
                        true => (now_ns(), 0),
                        false => (flip.duration.as_nanos() as u64, flip.frame.into()),
                    };
                    self.shown.push(Some(Shown {
                        present_ns,
                        sequence,
                        period_ns: self.period_ns,
                    }));
                }
            }
        }
        Ok(())
    }

    fn next_buffer(&mut self) -> Result<Option<BorrowedFd<'_>>> {
        Ok(Some(self.buffers[self.back()].0.fd.as_fd()))
    }

    fn post(&mut self, in_fence: Option<OwnedFd>) -> Result<()> {
        self.front = self.back();
        let framebuffer = self.buffers[self.front].1;
        if let Some(plane) = &self.atomic {
            let mut request = AtomicModeReq::new();
            let value = property::Value::Framebuffer(Some(framebuffer));
            request.add_property(plane.handle, plane.framebuffer, value);
            if let Some(fence) = &in_fence {
                let value = property::Value::SignedRange(fence.as_raw_fd().into());
                request.add_property(plane.handle, plane.in_fence, value);
            }
            let mut flags = AtomicCommitFlags::NONBLOCK | AtomicCommitFlags::PAGE_FLIP_EVENT;
            flags.set(AtomicCommitFlags::PAGE_FLIP_ASYNC, self.tears);
            self.device.atomic_commit(flags, request)?;
        } else {
            ensure!(in_fence.is_none(), "a legacy flip takes no explicit fence");
            let mut flags = PageFlipFlags::EVENT;
            flags.set(PageFlipFlags::ASYNC, self.tears);
            self.device.page_flip(self.crtc, framebuffer, flags, None)?;
        }
        self.flip_pending = true;
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        self.await_turn()
    }

    fn shown(&self) -> &[Option<Shown>] {
        &self.shown
    }

    fn set_mode(&mut self, refresh_hz: f64) -> Result<()> {
        let (framebuffer, mode) = (Some(self.buffers[self.front].1), Some(mode(refresh_hz)));
        self.period_ns = (1e9 / refresh_hz) as u64;
        self.device
            .set_crtc(self.crtc, framebuffer, (0, 0), &[self.connector], mode)
            .context("cannot set the mode; is a compositor running?")
    }

    fn set_power(&mut self, on: bool) -> Result<()> {
        use drm_ffi::drm_sys::{DRM_MODE_DPMS_OFF, DRM_MODE_DPMS_ON};
        let dpms = self.properties(self.connector)?["DPMS"].handle();
        let level = if on {
            DRM_MODE_DPMS_ON
        } else {
            DRM_MODE_DPMS_OFF
        };
        Ok(self
            .device
            .set_property(self.connector, dpms, level.into())?)
    }
}

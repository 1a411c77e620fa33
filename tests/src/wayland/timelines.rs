//! Explicit sync for a `Window`, with a pair of timelines for each buffer, as Mesa has.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::Result;
use drm::control::{Device as _, syncobj};
use wayland_client::globals::GlobalList;
use wayland_client::protocol::wl_surface::WlSurface;
use wayland_client::{QueueHandle, delegate_noop};
use wayland_protocols::wp::linux_drm_syncobj::v1::client::{
    wp_linux_drm_syncobj_manager_v1::WpLinuxDrmSyncobjManagerV1 as Manager,
    wp_linux_drm_syncobj_surface_v1::WpLinuxDrmSyncobjSurfaceV1 as SyncedSurface,
    wp_linux_drm_syncobj_timeline_v1::WpLinuxDrmSyncobjTimelineV1 as Timeline,
};

use super::BUFFERS;
use super::events::Heard;
use crate::device::{Device, SharedBuffer, export_fence};

delegate_noop!(Heard: Manager);
delegate_noop!(Heard: SyncedSurface);
delegate_noop!(Heard: Timeline);

struct Pair {
    handle: syncobj::Handle,
    acquire: Timeline,
    release: Timeline,
    point: u32,
    /// Never shown: it carries the decoy.
    carrier: SharedBuffer,
    decoy: Option<u32>,
}

pub struct Timelines {
    gpu: Device,
    vgem: Device,
    surface: SyncedSurface,
    pairs: Vec<Pair>,
}

impl Timelines {
    pub fn new(
        globals: &GlobalList,
        handle: &QueueHandle<Heard>,
        surface: &WlSurface,
    ) -> Result<Timelines> {
        let (gpu, card) = (Device::render_node("labgpu")?, Device::card(0)?);
        let manager: Manager = globals.bind(handle, 1..=1, ())?;
        let share = |timeline| -> Result<Timeline> {
            let file = gpu.syncobj_to_fd(timeline, false)?;
            Ok(manager.import_timeline(file.as_fd(), handle, ()))
        };
        let pairs = (0..BUFFERS).map(|_| {
            let acquire = gpu.create_syncobj(false)?;
            Ok(Pair {
                handle: acquire,
                release: share(gpu.create_syncobj(false)?)?,
                acquire: share(acquire)?,
                point: 0,
                carrier: card.shared_buffer((64, 64))?,
                decoy: None,
            })
        });
        Ok(Timelines {
            pairs: pairs.collect::<Result<_>>()?,
            surface: manager.get_surface(surface, handle, ()),
            vgem: Device::render_node("vgem")?,
            gpu,
        })
    }

    /// Tells the compositor the buffer's next points.
    pub fn announce(&mut self, buffer: usize) {
        let pair = &mut self.pairs[buffer];
        pair.point += 2;
        self.surface.set_acquire_point(&pair.acquire, 0, pair.point);
        self.surface.set_release_point(&pair.release, 0, pair.point);
    }

    /// Gives the announced point its fence. The point after it gets a decoy: a newer fence, of this
    /// process, that nothing waits for and that lasts until the buffer is used again.
    pub fn submit(&mut self, buffer: usize, fence: Option<OwnedFd>) -> Result<()> {
        let pair = &mut self.pairs[buffer];
        if let Some(decoy) = pair.decoy.take() {
            // vgem may have ended it already.
            self.vgem.signal_fence(decoy).ok();
        }
        let point = u64::from(pair.point);
        match fence {
            Some(fence) => self.gpu.add_point(pair.handle, point, &fence)?,
            None => self.gpu.syncobj_timeline_signal(&[pair.handle], &[point])?,
        }
        let carrier = pair.carrier.fd.as_fd();
        pair.decoy = Some(self.vgem.attach_fence(carrier)?);
        self.gpu
            .add_point(pair.handle, point + 1, &export_fence(carrier)?)
    }
}

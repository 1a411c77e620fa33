//! As much of each protocol as the lab's client uses. Subsurfaces are all desynchronized.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Mutex, OnceLock};

use anyhow::Result;
use drm::control::{Device as _, framebuffer, syncobj};
use frametrace_tests::kms::Crtc;
use wayland_protocols::wp::linux_dmabuf::zv1::server::{
    zwp_linux_buffer_params_v1 as params, zwp_linux_dmabuf_v1 as dmabuf,
};
use wayland_protocols::wp::linux_drm_syncobj::v1::server::{
    wp_linux_drm_syncobj_manager_v1 as sync_manager,
    wp_linux_drm_syncobj_surface_v1 as sync_surface, wp_linux_drm_syncobj_timeline_v1 as timeline,
};
use wayland_protocols::wp::presentation_time::server::{wp_presentation, wp_presentation_feedback};
use wayland_protocols::xdg::shell::server::{xdg_surface, xdg_toplevel, xdg_wm_base};
use wayland_server::protocol::{
    wl_buffer, wl_callback, wl_compositor, wl_shm, wl_shm_pool, wl_subcompositor, wl_subsurface,
    wl_surface,
};
use wayland_server::{Client, DataInit, Dispatch, DisplayHandle, GlobalDispatch, New, Resource};

use crate::server::{Point, State};

pub struct DmaBuf {
    pub fd: OwnedFd,
    pitch: u32,
    framebuffer: OnceLock<framebuffer::Handle>,
}

impl DmaBuf {
    pub fn framebuffer(&self, crtc: &Crtc) -> Result<framebuffer::Handle> {
        if let Some(known) = self.framebuffer.get() {
            return Ok(*known);
        }
        let made = crtc.import(self.fd.as_fd(), self.pitch)?;
        Ok(*self.framebuffer.get_or_init(|| made))
    }
}

macro_rules! globals {
    ($($interface:ty = $version:literal,)*) => {
        pub fn announce(display: &DisplayHandle) {
            $(display.create_global::<State, $interface, ()>($version, ());)*
        }

        $(impl GlobalDispatch<$interface, ()> for State {
            fn bind(
                _: &mut State,
                _: &DisplayHandle,
                _: &Client,
                object: New<$interface>,
                _: &(),
                init: &mut DataInit<'_, State>,
            ) {
                init.init(object, ());
            }
        })*
    };
}

globals! {
    wl_compositor::WlCompositor = 4,
    wl_subcompositor::WlSubcompositor = 1,
    wl_shm::WlShm = 1,
    xdg_wm_base::XdgWmBase = 1,
    wp_presentation::WpPresentation = 1,
    dmabuf::ZwpLinuxDmabufV1 = 3,
    sync_manager::WpLinuxDrmSyncobjManagerV1 = 1,
}

/// Handles the requests that match, given the data that an interface's objects carry.
macro_rules! on_request {
    ($module:ident::$interface:ident, $data:ty) => {
        on_request!($module::$interface, $data, |_state, _object, _data, _init| {});
    };
    ($module:ident::$interface:ident, $data:ty,
     |$state:ident, $object:ident, $own:ident, $init:ident| { $($request:pat => $arm:expr,)* }) => {
        impl Dispatch<$module::$interface, $data> for State {
            #[allow(unused_imports, clippy::match_single_binding, reason = "some handle nothing")]
            #[allow(clippy::single_match, reason = "some handle one request")]
            fn request(
                $state: &mut State,
                _: &Client,
                $object: &$module::$interface,
                request: $module::Request,
                $own: &$data,
                _: &DisplayHandle,
                $init: &mut DataInit<'_, State>,
            ) {
                use $module::Request::*;
                match request {
                    $($request => { $arm; })*
                    _ => {}
                }
            }
        }
    };
}

on_request!(wl_buffer::WlBuffer, ());
on_request!(wl_buffer::WlBuffer, DmaBuf);
on_request!(wl_callback::WlCallback, ());
on_request!(wl_subsurface::WlSubsurface, ());
on_request!(xdg_toplevel::XdgToplevel, ());
on_request!(wp_presentation_feedback::WpPresentationFeedback, ());
on_request!(timeline::WpLinuxDrmSyncobjTimelineV1, syncobj::Handle);

on_request!(wl_compositor::WlCompositor, (), |_state, _object, _data, init| {
    CreateSurface { id } => init.init(id, ()),
});

on_request!(wl_subcompositor::WlSubcompositor, (), |_state, _object, _data, init| {
    GetSubsurface { id, .. } => init.init(id, ()),
});

on_request!(wl_shm::WlShm, (), |_state, _object, _data, init| {
    CreatePool { id, .. } => init.init(id, ()),
});

on_request!(wl_shm_pool::WlShmPool, (), |_state, _object, _data, init| {
    CreateBuffer { id, .. } => init.init(id, ()),
});

on_request!(xdg_wm_base::XdgWmBase, (), |_state, _object, _data, init| {
    GetXdgSurface { id, .. } => init.init(id, ()),
});

on_request!(xdg_surface::XdgSurface, (), |_state, surface, _data, init| {
    GetToplevel { id } => {
        init.init(id, ()).configure(0, 0, Vec::new());
        surface.configure(1);
    },
});

on_request!(wl_surface::WlSurface, (), |state, surface, _data, init| {
    Attach { buffer, .. } => state.surface(surface).pending.buffer = buffer,
    Frame { callback } => state.surface(surface).pending.callbacks.push(init.init(callback, ())),
    Commit => state.commit(surface).expect("cannot wait for a buffer"),
});

on_request!(wp_presentation::WpPresentation, (), |state, _object, _data, init| {
    Feedback { surface, callback } => {
        state.surface(&surface).pending.feedbacks.push(init.init(callback, ()));
    },
});

on_request!(dmabuf::ZwpLinuxDmabufV1, (), |_state, _object, _data, init| {
    CreateParams { params_id } => init.init(params_id, Mutex::new(None::<DmaBuf>)),
});

on_request!(params::ZwpLinuxBufferParamsV1, Mutex<Option<DmaBuf>>, |_state, _object, plane, init| {
    Add { fd, stride, .. } => {
        let buffer = DmaBuf { fd, pitch: stride, framebuffer: OnceLock::new() };
        *plane.lock().expect("a request failed") = Some(buffer);
    },
    CreateImmed { buffer_id, .. } => {
        let buffer = plane.lock().expect("a request failed").take();
        init.init(buffer_id, buffer.expect("a buffer has no plane"))
    },
});

on_request!(sync_manager::WpLinuxDrmSyncobjManagerV1, (), |state, _object, _data, init| {
    GetSurface { id, surface } => init.init(id, surface),
    ImportTimeline { id, fd } => {
        let handle = state.gpu.fd_to_syncobj(fd.as_fd(), false);
        init.init(id, handle.expect("cannot import a timeline"))
    },
});

on_request!(sync_surface::WpLinuxDrmSyncobjSurfaceV1, wl_surface::WlSurface, |state, _object, surface, _init| {
    SetAcquirePoint { timeline, point_hi, point_lo } => {
        state.surface(surface).pending.acquire = point(&timeline, point_hi, point_lo);
    },
    SetReleasePoint { timeline, point_hi, point_lo } => {
        state.surface(surface).pending.release = point(&timeline, point_hi, point_lo);
    },
});

fn point(timeline: &timeline::WpLinuxDrmSyncobjTimelineV1, high: u32, low: u32) -> Option<Point> {
    Some((*timeline.data()?, u64::from(high) << 32 | u64::from(low)))
}

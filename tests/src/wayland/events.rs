//! What the compositor has told a `Window`.

use wayland_client::globals::GlobalListContents;
use wayland_client::protocol::{
    wl_buffer, wl_callback, wl_compositor, wl_registry, wl_shm, wl_shm_pool, wl_subcompositor,
    wl_subsurface, wl_surface,
};
use wayland_client::{Connection, Dispatch, Proxy, QueueHandle, delegate_noop};
use wayland_protocols::wp::linux_dmabuf::zv1::client::{
    zwp_linux_buffer_params_v1, zwp_linux_dmabuf_v1,
};
use wayland_protocols::wp::presentation_time::client::{wp_presentation, wp_presentation_feedback};
use wayland_protocols::xdg::shell::client::{xdg_surface, xdg_toplevel, xdg_wm_base};

use super::BUFFERS;
use crate::truth::Shown;

#[derive(Default)]
pub struct Heard {
    pub configured: bool,
    /// A parent surface, whose own commit must follow each acknowledged configure.
    pub parent: Option<wl_surface::WlSurface>,
    pub busy_buffers: [bool; BUFFERS],
    pub awaits_callback: bool,
    pub awaited_feedbacks: usize,
    pub period_ns: u64,
    pub shown: Vec<Option<Shown>>,
}

/// Handles an interface's events, given the data that its objects carry.
macro_rules! on_event {
    ($interface:ty, $data:ty, $handler:expr) => {
        impl Dispatch<$interface, $data> for Heard {
            fn event(
                heard: &mut Heard,
                object: &$interface,
                event: <$interface as Proxy>::Event,
                data: &$data,
                _: &Connection,
                _: &QueueHandle<Heard>,
            ) {
                let handler: fn(&mut Heard, &$interface, <$interface as Proxy>::Event, &$data) =
                    $handler;
                handler(heard, object, event, data);
            }
        }
    };
}

on_event!(wl_registry::WlRegistry, GlobalListContents, |_, _, _, _| {});

on_event!(xdg_wm_base::XdgWmBase, (), |_, wm_base, event, _| {
    if let xdg_wm_base::Event::Ping { serial } = event {
        wm_base.pong(serial);
    }
});

on_event!(xdg_surface::XdgSurface, (), |heard, surface, event, _| {
    if let xdg_surface::Event::Configure { serial } = event {
        surface.ack_configure(serial);
        heard.configured = true;
        if let Some(parent) = &heard.parent {
            parent.commit();
        }
    }
});

on_event!(wl_callback::WlCallback, (), |heard, _, _, _| {
    heard.awaits_callback = false;
});

on_event!(wl_buffer::WlBuffer, usize, |heard, _, _, index| {
    heard.busy_buffers[*index] = false;
});

on_event!(
    wp_presentation_feedback::WpPresentationFeedback,
    usize,
    |heard, _, event, frame| heard.take_feedback(event, *frame)
);

impl Heard {
    fn take_feedback(&mut self, event: wp_presentation_feedback::Event, frame: usize) {
        use wp_presentation_feedback::Event::{Discarded, Presented};
        let wide = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        match event {
            Presented {
                tv_sec_hi,
                tv_sec_lo,
                tv_nsec,
                refresh,
                seq_hi,
                seq_lo,
                ..
            } => {
                if refresh > 0 {
                    self.period_ns = refresh.into();
                }
                self.shown[frame] = Some(Shown {
                    present_ns: wide(tv_sec_hi, tv_sec_lo) * 1_000_000_000 + u64::from(tv_nsec),
                    sequence: wide(seq_hi, seq_lo),
                    period_ns: self.period_ns,
                });
            }
            Discarded => {}
            _ => return,
        }
        self.awaited_feedbacks -= 1;
    }
}

delegate_noop!(Heard: wl_compositor::WlCompositor);
delegate_noop!(Heard: wl_shm_pool::WlShmPool);
delegate_noop!(Heard: wl_subcompositor::WlSubcompositor);
delegate_noop!(Heard: wl_subsurface::WlSubsurface);
delegate_noop!(Heard: ignore wl_buffer::WlBuffer);
delegate_noop!(Heard: ignore wl_shm::WlShm);
delegate_noop!(Heard: ignore wl_surface::WlSurface);
delegate_noop!(Heard: ignore wp_presentation::WpPresentation);
delegate_noop!(Heard: ignore xdg_toplevel::XdgToplevel);
delegate_noop!(Heard: ignore zwp_linux_buffer_params_v1::ZwpLinuxBufferParamsV1);
delegate_noop!(Heard: ignore zwp_linux_dmabuf_v1::ZwpLinuxDmabufV1);

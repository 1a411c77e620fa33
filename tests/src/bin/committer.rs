//! Makes the KMS commits that a flip loop does not, and prints when each kind began and ended.

use std::os::fd::AsFd;
use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use drm::control::atomic::AtomicModeReq;
use drm::control::{AtomicCommitFlags, Device as _, PlaneType, framebuffer, plane, property};
use drm::{ClientCapability, Device as _};
use frametrace_tests::clock::now_ns;
use frametrace_tests::device::Device;

const CURSOR_SIDE: u32 = 64;
const FENCE_TIME: Duration = Duration::from_millis(300);

struct FoundPlane<'a> {
    card: &'a Device,
    handle: plane::Handle,
}

impl<'a> FoundPlane<'a> {
    fn find(card: &'a Device, kind: PlaneType) -> Result<Self> {
        for handle in card.plane_handles()? {
            let properties = card.get_properties(handle)?;
            let kind_property = properties.as_hashmap(card)?["type"].handle();
            if properties
                .iter()
                .any(|(&it, &value)| it == kind_property && value == kind as u64)
            {
                return Ok(FoundPlane { card, handle });
            }
        }
        anyhow::bail!("the card has no {kind:?} plane")
    }

    /// A blocking commit.
    fn set(&self, values: &[(&str, u32)]) -> Result<()> {
        let properties = self
            .card
            .get_properties(self.handle)?
            .as_hashmap(self.card)?;
        let mut request = AtomicModeReq::new();
        for &(name, value) in values {
            let value = property::Value::UnsignedRange(value.into());
            request.add_property(self.handle, properties[name].handle(), value);
        }
        Ok(self
            .card
            .atomic_commit(AtomicCommitFlags::empty(), request)?)
    }
}

fn timed(name: &str, action: impl FnOnce() -> Result<()>) -> Result<()> {
    let start_ns = now_ns();
    action()?;
    println!("{name} {start_ns} {}", now_ns());
    Ok(())
}

/// Has SIGALRM interrupt the next system call that sleeps.
fn interrupt_soon() {
    extern "C" fn ignore(_: libc::c_int) {}
    // SAFETY: zeros are a valid `sigaction`, and the handler does nothing.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = ignore as *const () as usize;
        libc::sigaction(libc::SIGALRM, &action, std::ptr::null_mut());
        libc::alarm(1);
    }
}

fn main() -> Result<()> {
    let (card, vgem) = (&Device::card(0)?, Device::render_node("vgem")?);
    card.set_client_capability(ClientCapability::Atomic, true)?;
    let resources = card.resource_handles()?;
    let (crtc, connector) = (resources.crtcs()[0], resources.connectors()[0]);
    let mode = *card
        .get_connector(connector, true)?
        .modes()
        .last()
        .context("no mode")?;
    let size = (mode.size().0.into(), mode.size().1.into());
    let (front, back) = (card.shared_buffer(size)?, card.shared_buffer(size)?);
    let show_front = card.add_framebuffer(&front.dumb, 24, 32)?;
    let show_back = card.add_framebuffer(&back.dumb, 24, 32)?;
    let primary = FoundPlane::find(card, PlaneType::Primary)?;
    let flip = |framebuffer: framebuffer::Handle| primary.set(&[("FB_ID", framebuffer.into())]);

    timed("modeset", || {
        Ok(card.set_crtc(crtc, Some(show_front), (0, 0), &[connector], Some(mode))?)
    })?;

    let fence = vgem.attach_fence(back.fd.as_fd())?;
    thread::scope(|scope| {
        scope.spawn(|| {
            sleep(FENCE_TIME);
            vgem.signal_fence(fence)
        });
        timed("fenced", || flip(show_back))
    })?;

    let fence = vgem.attach_fence(front.fd.as_fd())?;
    interrupt_soon();
    timed("interrupted", || {
        ensure!(
            flip(show_front).is_err(),
            "the signal did not end the commit"
        );
        Ok(())
    })?;
    vgem.signal_fence(fence)?;

    let cursor = FoundPlane::find(card, PlaneType::Cursor)?;
    let image = card.shared_buffer((CURSOR_SIDE, CURSOR_SIDE))?;
    let image = card.add_framebuffer(&image.dumb, 32, 32)?;
    let (side, fixed_side) = (CURSOR_SIDE, CURSOR_SIDE << 16);
    let shape = [
        ("SRC_W", fixed_side),
        ("SRC_H", fixed_side),
        ("CRTC_W", side),
        ("CRTC_H", side),
    ];
    timed("cursor", || {
        cursor.set(
            &[
                &[("FB_ID", image.into()), ("CRTC_ID", crtc.into())],
                &shape[..],
            ]
            .concat(),
        )?;
        (1..5).try_for_each(|x| cursor.set(&[("CRTC_X", x)]))
    })?;
    timed("off", || {
        Ok(card.set_crtc(crtc, None, (0, 0), &[], None)?)
    })
}

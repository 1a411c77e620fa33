//! Virtual input devices.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;

use anyhow::Context;

pub const EV_KEY: u16 = 1;
pub const EV_REL: u16 = 2;
pub const EV_ABS: u16 = 3;

const UI_DEV_CREATE: libc::Ioctl = libc::_IO(b'U' as u32, 1);
const UI_DEV_SETUP: libc::Ioctl = libc::_IOW::<libc::uinput_setup>(b'U' as u32, 3);
const UI_ABS_SETUP: libc::Ioctl = libc::_IOW::<libc::uinput_abs_setup>(b'U' as u32, 4);
/// The requests that enable an event type, then those for a key, a relative and an absolute axis.
const UI_SET_BIT: u32 = 100;
const UI_SET_PROPBIT: u32 = 110;
const BUS_USB: u16 = 3;

#[derive(Default)]
pub struct Layout<'a> {
    pub name: &'a str,
    pub properties: &'a [u16],
    pub keys: &'a [u16],
    pub relative_axes: &'a [u16],
    /// Each axis with its maximum and its units per millimetre.
    pub absolute_axes: &'a [(u16, i32, i32)],
}

/// The device is unplugged when this is dropped.
pub struct Device(File);

impl Device {
    pub fn plug_in(layout: &Layout) -> anyhow::Result<Self> {
        let file = File::options().write(true).open("/dev/uinput");
        let device = Self(file.context("cannot open /dev/uinput; run `modprobe uinput`")?);
        for &property in layout.properties {
            device.set_bit(UI_SET_PROPBIT, property)?;
        }
        let keys = layout.keys.iter().map(|&code| (EV_KEY, code));
        let relative = layout.relative_axes.iter().map(|&code| (EV_REL, code));
        let absolute = layout.absolute_axes.iter().map(|axis| (EV_ABS, axis.0));
        for (kind, code) in keys.chain(relative).chain(absolute) {
            device.set_bit(UI_SET_BIT, kind)?;
            device.set_bit(UI_SET_BIT + u32::from(kind), code)?;
        }
        for &(code, maximum, resolution) in layout.absolute_axes {
            let absinfo = libc::input_absinfo {
                value: 0,
                minimum: 0,
                maximum,
                fuzz: 0,
                flat: 0,
                resolution,
            };
            let setup = libc::uinput_abs_setup { code, absinfo };
            // SAFETY: the request reads one `uinput_abs_setup`, which outlives the call.
            check(unsafe { libc::ioctl(device.0.as_raw_fd(), UI_ABS_SETUP, &setup) })?;
        }
        let mut setup = libc::uinput_setup {
            id: libc::input_id {
                bustype: BUS_USB,
                vendor: 0,
                product: 0,
                version: 0,
            },
            name: [0; libc::UINPUT_MAX_NAME_SIZE],
            ff_effects_max: 0,
        };
        for (slot, byte) in setup.name.iter_mut().zip(layout.name.bytes()) {
            *slot = byte as libc::c_char;
        }
        // SAFETY: the request reads one `uinput_setup`, which outlives the call.
        check(unsafe { libc::ioctl(device.0.as_raw_fd(), UI_DEV_SETUP, &setup) })?;
        // SAFETY: the request takes no argument.
        check(unsafe { libc::ioctl(device.0.as_raw_fd(), UI_DEV_CREATE) })?;
        Ok(device)
    }

    /// Sends events, each a type, a code and a value, as one report.
    pub fn report(&mut self, events: &[(u16, u16, i32)]) -> io::Result<()> {
        let mut bytes = Vec::new();
        for (kind, code, value) in events.iter().chain(&[(0, 0, 0)]) {
            // A time of zero leaves it to the kernel to stamp the event.
            bytes.extend([0; size_of::<libc::timeval>()]);
            bytes.extend(kind.to_ne_bytes());
            bytes.extend(code.to_ne_bytes());
            bytes.extend(value.to_ne_bytes());
        }
        self.0.write_all(&bytes)
    }

    fn set_bit(&self, number: u32, bit: u16) -> io::Result<()> {
        let request = libc::_IOW::<libc::c_int>(b'U'.into(), number);
        // SAFETY: these requests take an integer by value, and touch no memory of ours.
        check(unsafe { libc::ioctl(self.0.as_raw_fd(), request, libc::c_ulong::from(bit)) })
    }
}

fn check(result: libc::c_int) -> io::Result<()> {
    match result {
        0.. => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

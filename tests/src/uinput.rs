//! Virtual input devices.

use anyhow::Context;
use evdev::uinput::VirtualDevice;
use evdev::{
    AbsInfo, AbsoluteAxisCode, AttributeSet, KeyCode, PropType, RelativeAxisCode, UinputAbsSetup,
};

#[derive(Default)]
pub struct Layout<'a> {
    pub name: &'a str,
    pub properties: &'a [PropType],
    pub keys: &'a [KeyCode],
    pub relative_axes: &'a [RelativeAxisCode],
    /// Each axis with its maximum and its units per millimetre.
    pub absolute_axes: &'a [(AbsoluteAxisCode, i32, i32)],
}

impl Layout<'_> {
    /// The device is unplugged when it is dropped.
    pub fn plug_in(&self) -> anyhow::Result<VirtualDevice> {
        let mut device = VirtualDevice::builder()
            .context("cannot open /dev/uinput; run `modprobe uinput`")?
            .name(self.name)
            .with_properties(&AttributeSet::from_iter(self.properties))?
            .with_keys(&AttributeSet::from_iter(self.keys))?;
        if !self.relative_axes.is_empty() {
            device = device.with_relative_axes(&AttributeSet::from_iter(self.relative_axes))?;
        }
        for &(axis, maximum, resolution) in self.absolute_axes {
            let range = AbsInfo::new(0, 0, maximum, 0, 0, resolution);
            device = device.with_absolute_axis(&UinputAbsSetup::new(axis, range))?;
        }
        Ok(device.build()?)
    }
}

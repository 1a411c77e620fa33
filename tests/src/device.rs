//! DRM devices, and the buffer and fence calls that the `drm` crate lacks.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use anyhow::{Context, Result, bail};
use drm::Device as _;
use drm::buffer::{Buffer, DrmFourcc};
use drm::control::{Device as _, dumbbuffer::DumbBuffer, syncobj};
use drm_ffi::drm_sys::drm_syncobj_handle;

const DRM_DRIVER_IOCTLS: u32 = 0x40;
const WRITE: u32 = 1;
const READ_WRITE: u32 = 3;

pub struct Device(File);

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl drm::Device for Device {}
impl drm::control::Device for Device {}

/// A buffer that can be shown and shared.
pub struct SharedBuffer {
    pub dumb: DumbBuffer,
    pub fd: OwnedFd,
}

impl Device {
    pub fn card(index: u32) -> Result<Device> {
        let path = format!("/dev/dri/card{index}");
        let file = File::options().read(true).write(true).open(&path);
        Ok(Device(file.context(path)?))
    }

    pub fn render_node(driver: &str) -> Result<Device> {
        for entry in fs::read_dir("/dev/dri")? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(b"render") {
                let device = Device(File::options().read(true).write(true).open(entry.path())?);
                if device.get_driver()?.name() == driver {
                    return Ok(device);
                }
            }
        }
        bail!("no render node of {driver}: load its module")
    }

    pub fn shared_buffer(&self, size: (u32, u32)) -> Result<SharedBuffer> {
        let dumb = self.create_dumb_buffer(size, DrmFourcc::Xrgb8888, 32)?;
        let fd = self.buffer_to_prime_fd(dumb.handle(), drm::CLOEXEC | drm::RDWR)?;
        Ok(SharedBuffer { dumb, fd })
    }

    /// On vgem: puts an unsignalled write fence on the buffer, and returns the fence's handle.
    pub fn attach_fence(&self, buffer: BorrowedFd) -> Result<u32> {
        const FENCE_WRITE: u32 = 1;
        let handle = self.prime_fd_to_buffer(buffer)?.into();
        let mut request: [u32; 4] = [handle, FENCE_WRITE, 0, 0];
        ioctl(self, READ_WRITE, b'd', DRM_DRIVER_IOCTLS + 1, &mut request)
            .context("cannot attach a vgem fence")?;
        Ok(request[2])
    }

    pub fn signal_fence(&self, fence: u32) -> Result<()> {
        let mut request = [fence, 0];
        Ok(ioctl(
            self,
            WRITE,
            b'd',
            DRM_DRIVER_IOCTLS + 2,
            &mut request,
        )?)
    }

    /// On labgpu: queues a job that writes to `buffer`, and returns its fence.
    pub fn submit_job(&self, duration_ns: u64, buffer: Option<BorrowedFd>) -> Result<OwnedFd> {
        #[repr(C)]
        struct Submit {
            duration_ns: u64,
            buffer_fd: i32,
            sync_file_fd: i32,
        }
        let mut request = Submit {
            duration_ns,
            buffer_fd: buffer.map_or(-1, |buffer| buffer.as_raw_fd()),
            sync_file_fd: -1,
        };
        ioctl(self, READ_WRITE, b'd', DRM_DRIVER_IOCTLS, &mut request)
            .context("cannot submit a labgpu job")?;
        Ok(adopt(request.sync_file_fd))
    }

    /// On labgpu: gives a point of a timeline its fence.
    pub fn add_point(&self, timeline: syncobj::Handle, point: u64, fence: &OwnedFd) -> Result<()> {
        const FD_TO_HANDLE: u32 = 0xc2;
        let binary = self.create_syncobj(false)?;
        let mut request = drm_syncobj_handle {
            handle: binary.into(),
            flags: drm_ffi::drm_sys::DRM_SYNCOBJ_FD_TO_HANDLE_FLAGS_IMPORT_SYNC_FILE,
            fd: fence.as_raw_fd(),
            ..Default::default()
        };
        ioctl(self, READ_WRITE, b'd', FD_TO_HANDLE, &mut request)?;
        self.syncobj_timeline_transfer(binary, timeline, 0, point)?;
        Ok(self.destroy_syncobj(binary)?)
    }

    /// On labgpu: puts the fences on a timeline, and returns its last point, a fence chain.
    pub fn chain(&self, fences: &[OwnedFd]) -> Result<OwnedFd> {
        let timeline = self.create_syncobj(false)?;
        let binary = self.create_syncobj(false)?;
        for (fence, point) in fences.iter().zip(1..) {
            self.add_point(timeline, point, fence)?;
        }
        self.syncobj_timeline_transfer(timeline, binary, fences.len() as u64, 0)?;
        let chain = self.syncobj_to_fd(binary, true)?;
        self.destroy_syncobj(timeline)?;
        self.destroy_syncobj(binary)?;
        Ok(chain)
    }
}

/// The buffer's write fence, as a sync file.
pub fn export_fence(buffer: BorrowedFd) -> Result<OwnedFd> {
    const SYNC_READ: i32 = 1;
    let mut request = [SYNC_READ, -1];
    ioctl(buffer, READ_WRITE, b'b', 2, &mut request).context("cannot export a sync file")?;
    Ok(adopt(request[1]))
}

/// A fence array of both.
pub fn merge_fences(first: &OwnedFd, second: &OwnedFd) -> Result<OwnedFd> {
    #[repr(C)]
    #[derive(Default)]
    struct Merge {
        name: [u8; 32],
        second_fd: i32,
        merged_fd: i32,
        reserved: [u32; 2],
    }
    let mut request = Merge {
        second_fd: second.as_raw_fd(),
        ..Merge::default()
    };
    ioctl(first, READ_WRITE, b'>', 3, &mut request).context("cannot merge sync files")?;
    Ok(adopt(request.merged_fd))
}

fn ioctl<T>(fd: impl AsFd, direction: u32, group: u8, number: u32, data: &mut T) -> io::Result<()> {
    let code = direction << 30 | (size_of::<T>() as u32) << 16 | u32::from(group) << 8 | number;
    // SAFETY: the code carries the size of `data`, and every caller passes plain integers.
    match unsafe { libc::ioctl(fd.as_fd().as_raw_fd(), code as _, std::ptr::from_mut(data)) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn adopt(fd: i32) -> OwnedFd {
    // SAFETY: callers pass a descriptor that a successful ioctl has just opened.
    unsafe { OwnedFd::from_raw_fd(fd) }
}

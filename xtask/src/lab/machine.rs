//! What differs between guest architectures.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::host;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Arch {
    #[default]
    Amd64,
}

impl Arch {
    pub fn debian_name(self) -> &'static str {
        match self {
            Arch::Amd64 => "amd64",
        }
    }

    /// The modules with which the initramfs reaches the disks.
    pub(super) fn boot_modules(self) -> &'static [&'static str] {
        match self {
            Arch::Amd64 => &["nfit", "nd_pmem", "ext4"],
        }
    }

    /// Writes `folder/kernel`, in the form that boots soonest.
    pub(super) fn prepare_kernel(self, vmlinuz: &Path, folder: &Path) -> Result<()> {
        match self {
            Arch::Amd64 => extract_vmlinux(vmlinuz, &folder.join("kernel")),
        }
    }

    /// QEMU with its machine, CPU, memory and disks. Only the last disk's writes are kept.
    pub(super) fn qemu(self, memory_megabytes: u32, disks: [&Path; 3]) -> Result<Command> {
        host::install_packages(&["qemu-system-x86"])?;
        let mut qemu = Command::new("qemu-system-x86_64");
        qemu.args(["-machine", "pc,nvdimm=on", "-cpu", "Nehalem,+rdrand"])
            .args(["-m", &format!("{memory_megabytes}M,slots=4,maxmem=32G")]);
        // While a guest waits for a real disk its virtual clock races ahead, by however long the
        // host takes. Memory-mapped disks never make it wait.
        for (index, disk) in disks.into_iter().enumerate() {
            let bytes = fs::metadata(disk)?.len();
            let path = disk.display().to_string().replace(',', ",,");
            let share = if index == 2 { "on" } else { "off" };
            let backend = format!("id=disk{index},size={bytes},share={share},mem-path={path}");
            qemu.args(["-object", &format!("memory-backend-file,{backend}")])
                .args(["-device", &format!("nvdimm,memdev=disk{index}")]);
        }
        Ok(qemu)
    }

    /// Names the console, and for the initramfs the start of the disks' names.
    pub(super) fn kernel_args(self) -> &'static str {
        match self {
            Arch::Amd64 => "console=ttyS0 LAB_DISKS=/dev/pmem tsc=reliable no_timer_check",
        }
    }
}

/// Takes the ELF kernel out of a bzImage, which spares the guest seconds of decompression.
fn extract_vmlinux(vmlinuz: &Path, vmlinux: &Path) -> Result<()> {
    const SETUP_SECTORS: usize = 0x1f1;
    const PAYLOAD_OFFSET: usize = 0x248;
    const PAYLOAD_LENGTH: usize = 0x24c;
    const SIZE_SUFFIX_BYTES: usize = 4;

    host::install_packages(&["xz-utils", "zstd"])?;
    let image = fs::read(vmlinuz)?;
    let word = |at: usize| Some(u32::from_le_bytes(*image.get(at..)?.first_chunk()?) as usize);
    let payload = || {
        let start = (usize::from(*image.get(SETUP_SECTORS)?) + 1) * 512 + word(PAYLOAD_OFFSET)?;
        image.get(start..start + word(PAYLOAD_LENGTH)? - SIZE_SUFFIX_BYTES)
    };
    let payload = payload().with_context(|| format!("{} is no bzImage", vmlinuz.display()))?;
    let (tool, extension) = if payload.starts_with(b"\xfd7zXZ") {
        ("unxz", "xz")
    } else {
        ("unzstd", "zst")
    };
    let compressed = vmlinux.with_extension(extension);
    fs::write(&compressed, payload)?;
    host::output(Command::new(tool).arg("-k").arg(&compressed))?;
    Ok(fs::remove_file(compressed)?)
}

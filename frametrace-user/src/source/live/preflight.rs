//! The reasons why nothing can be traced at all, found before anything is attached.

use std::fs;

use anyhow::{Result, bail};
use aya::maps::MapType;
use aya::programs::ProgramType;
use aya::sys::{BpfHelper, is_helper_supported, is_map_supported};
use rustix::thread::CapabilitySet;

pub const NO_DEVICE: &str = "no display device: /sys/class/drm has no card. Load the driver of \
    your graphics card, or give the virtual machine a display";

pub fn kernel_release() -> String {
    rustix::system::uname()
        .release()
        .to_string_lossy()
        .into_owned()
}

/// Fails, with the cause and the fix, unless this process can load tracing programs.
pub fn check() -> Result<()> {
    let held = rustix::thread::capabilities(None)?.effective;
    let tracing = CapabilitySet::BPF | CapabilitySet::PERFMON;
    if !held.contains(tracing) && !held.contains(CapabilitySet::SYS_ADMIN) {
        bail!("attaching probes needs root: run this with sudo. `frametrace report` needs none");
    }
    match is_map_supported(MapType::RingBuf) {
        Ok(true) => {}
        Ok(false) => bail!(
            "this kernel, {}, is too old: it has no BPF ring buffer. Use Linux 5.17 or later, or \
             record with trace-cmd and give its text to `frametrace report`",
            kernel_release()
        ),
        Err(error) if error.io_error.raw_os_error() == Some(libc::ENOSYS) => bail!(
            "this kernel has no bpf() call. Use one built with CONFIG_BPF_SYSCALL and \
             CONFIG_BPF_EVENTS, or record with trace-cmd and give its text to `frametrace report`"
        ),
        Err(error) => bail!(
            "the kernel refuses BPF to this process ({}). Run it as root outside any container, \
             or in one that is privileged",
            error.io_error
        ),
    }
    // Every kernel with a ring buffer has this helper, unless lockdown has taken it away.
    if has_helper(BpfHelper::BPF_FUNC_ktime_get_ns)
        && !has_helper(BpfHelper::BPF_FUNC_probe_read_kernel)
    {
        bail!(
            "the kernel is in confidentiality lockdown, which forbids tracing. Boot with \
             lockdown=integrity, which allows it"
        );
    }
    Ok(())
}

/// The newest thing that the probes use beyond plain tracepoints; it came with Linux 5.17.
pub fn has_loops() -> bool {
    has_helper(BpfHelper::BPF_FUNC_loop)
}

fn has_helper(helper: BpfHelper) -> bool {
    is_helper_supported(ProgramType::RawTracePoint, helper).unwrap_or(false)
}

/// The numbers of the DRM cards, in order.
pub fn cards() -> Vec<u32> {
    let entries = fs::read_dir("/sys/class/drm")
        .into_iter()
        .flatten()
        .flatten();
    let number = |entry: fs::DirEntry| {
        entry
            .file_name()
            .to_str()?
            .strip_prefix("card")?
            .parse()
            .ok()
    };
    let mut cards: Vec<u32> = entries.filter_map(number).collect();
    cards.sort_unstable();
    cards
}

pub fn has_module(name: &str) -> bool {
    fs::exists(format!("/sys/module/{name}")).unwrap_or(false)
}

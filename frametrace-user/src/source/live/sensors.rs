//! Reads clocks and their limits from sysfs. `docs/below.md` lists the files.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Offer, preflight};
use crate::event::gauges::Limit;

const CPUS: &str = "/sys/devices/system/cpu";
const COOLERS: &str = "/sys/class/thermal";
/// The types of cooling device that slow a CPU.
const CPU_COOLERS: [&str; 4] = ["Processor", "cpufreq-cpu", "intel_powerclamp", "idle-"];
/// amdgpu slows its clock from this far below the critical temperature.
const HEAT_MARGIN_MILLIDEGREES: u64 = 3000;

pub struct GpuClock {
    pub mhz: u32,
    pub top_mhz: u32,
    pub limit: Limit,
}

fn text(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

fn number(path: impl AsRef<Path>) -> Option<u64> {
    text(path)?.parse().ok()
}

fn children(folder: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

/// Such as `0-3,8`.
fn cpu_list(path: impl AsRef<Path>) -> Vec<u32> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    let list = text(path).unwrap_or_default();
    list.split(',').filter_map(range).flatten().collect()
}

/// Intel's Atom cores, or those with under two thirds of the greatest capacity.
pub fn small_cpus() -> Vec<u32> {
    let mut small = cpu_list("/sys/devices/cpu_atom/cpus");
    let capacity = |cpu: u32| Some((cpu, number(format!("{CPUS}/cpu{cpu}/cpu_capacity"))?));
    let capacities = Vec::from_iter(
        cpu_list(format!("{CPUS}/present"))
            .into_iter()
            .filter_map(capacity),
    );
    let greatest = capacities.iter().map(|(_, it)| *it).max().unwrap_or(0);
    small.extend(
        capacities
            .iter()
            .filter(|(_, it)| it * 3 < greatest * 2)
            .map(|(cpu, _)| cpu),
    );
    small
}

pub fn has_steady_ticks() -> bool {
    cpu_list(format!("{CPUS}/nohz_full")).is_empty()
}

/// Only x86 says that it is none.
pub fn may_be_guest() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::arch::x86_64::__cpuid(1).ecx >> 31 != 0;
    #[cfg(not(target_arch = "x86_64"))]
    true
}

pub fn governor(cpu: u32) -> Option<String> {
    text(format!("{CPUS}/cpu{cpu}/cpufreq/scaling_governor"))
}

/// How often Intel's CPU has throttled itself since boot, and its package.
pub fn throttlings(cpu: u32) -> u64 {
    let count = |part| {
        number(format!(
            "{CPUS}/cpu{cpu}/thermal_throttle/{part}_throttle_count"
        ))
    };
    ["core", "package"].into_iter().filter_map(count).sum()
}

fn cpu_coolers() -> impl Iterator<Item = PathBuf> {
    children(COOLERS).filter(|cooler| {
        text(cooler.join("type"))
            .is_some_and(|it| CPU_COOLERS.iter().any(|kind| it.starts_with(kind)))
    })
}

pub fn is_cooling_cpus() -> bool {
    cpu_coolers().any(|cooler| number(cooler.join("cur_state")) > Some(0))
}

/// Those that are awake, since reading would wake the others.
pub fn gpu_clocks() -> Vec<GpuClock> {
    let cards = preflight::cards()
        .into_iter()
        .map(|it| PathBuf::from(format!("/sys/class/drm/card{it}")));
    let awake = cards.filter(|card| {
        text(card.join("device/power/runtime_status")).is_none_or(|it| it != "suspended")
    });
    awake
        .filter_map(|card| {
            amdgpu(&card)
                .or_else(|| intel(&card))
                .or_else(|| devfreq(&card))
        })
        .collect()
}

fn amdgpu(card: &Path) -> Option<GpuClock> {
    // Each level is a line such as `2: 2400Mhz`.
    let levels = text(card.join("device/pp_dpm_sclk"))?;
    let level_mhz = |line: &str| {
        line.split_once(": ")?
            .1
            .split_once(['M', 'm'])?
            .0
            .parse::<u32>()
            .ok()
    };
    let monitor = children(card.join("device/hwmon")).next()?;
    let is_hot = |sensor: u32| {
        let [now, critical] =
            ["input", "crit"].map(|it| number(monitor.join(format!("temp{sensor}_{it}"))));
        now.zip(critical).is_some_and(|(now, critical)| {
            critical > 0 && now + HEAT_MARGIN_MILLIDEGREES >= critical
        })
    };
    Some(GpuClock {
        mhz: (number(monitor.join("freq1_input"))? / 1_000_000) as u32,
        top_mhz: levels.lines().filter_map(level_mhz).max()?,
        limit: if (1..=3).any(is_hot) {
            Limit::Heat
        } else {
            Limit::None
        },
    })
}

fn intel(card: &Path) -> Option<GpuClock> {
    let i915 = [
        "gt/gt0",
        "rps_act_freq_mhz",
        "rps_RP0_freq_mhz",
        "throttle_reason_",
    ];
    let xe = [
        "device/tile0/gt0/freq0",
        "act_freq",
        "rp0_freq",
        "throttle/reason_",
    ];
    [i915, xe]
        .into_iter()
        .find_map(|[folder, actual, top, reason]| {
            let folder = card.join(folder);
            let (mhz, top_mhz) = (
                number(folder.join(actual))? as u32,
                number(folder.join(top))? as u32,
            );
            let has = |which: &&str| number(folder.join(format!("{reason}{which}"))) == Some(1);
            // A busy GPU is at its power limit most of the time, and at little cost.
            let limit = match (
                ["thermal", "prochot"].iter().any(has),
                ["pl1", "pl2"].iter().any(has),
            ) {
                (true, _) => Limit::Heat,
                (_, true) if mhz < top_mhz / 3 * 2 => Limit::Power,
                _ => Limit::None,
            };
            Some(GpuClock {
                mhz,
                top_mhz,
                limit,
            })
        })
}

fn devfreq(card: &Path) -> Option<GpuClock> {
    let folder = children(card.join("device/devfreq")).next()?;
    let mhz = |file| Some((number(folder.join(file))? / 1_000_000) as u32);
    Some(GpuClock {
        mhz: mhz("cur_freq")?,
        top_mhz: mhz("max_freq")?,
        limit: Limit::None,
    })
}

pub fn offers() -> Vec<Offer> {
    let has_heat =
        cpu_coolers().next().is_some() || Path::new(CPUS).join("cpu0/thermal_throttle").exists();
    vec![
        Offer::new(
            "CPU heat",
            has_heat,
            "no cooling device or throttle count, so a slow CPU is not told from a hot one",
        ),
        Offer::new(
            "GPU clock",
            !gpu_clocks().is_empty(),
            "no GPU that is awake has a clock in sysfs",
        ),
    ]
}

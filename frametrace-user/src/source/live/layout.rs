//! Looks up in BTF everything that the probes need to know about this kernel.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use frametrace_ebpf::layout::{FIELD_COUNT, Field, LOOKUPS, Lookup, MISSING, Need};

use super::btf::{Btf, Definitions, MAX_BYTES};
use super::hooks;

pub const KERNEL_BTF: &str = "/sys/kernel/btf/vmlinux";
/// The modules whose types the probes read, where they are not built in.
const MODULES: [&str; 4] = ["drm", "gpu_sched", "unix", "input_core"];

#[derive(Clone)]
pub struct Layout {
    pub values: [u32; FIELD_COUNT],
    preempt_count_distance: Option<i64>,
    speed_distance: Option<i64>,
    interrupts_distance: Option<i64>,
    /// The functions that fentry attaches to, with their BTF ids, lowest first.
    pub entry_ids: Vec<(&'static str, u32)>,
}

impl Layout {
    pub const UNKNOWN: Layout = Layout {
        values: [MISSING; FIELD_COUNT],
        preempt_count_distance: None,
        speed_distance: None,
        interrupts_distance: None,
        entry_ids: Vec::new(),
    };

    /// `path` is a kernel's BTF with its modules' beside it, or a folder that holds `vmlinux`.
    pub fn read(path: &Path) -> Result<Layout> {
        let path: PathBuf = if path.is_dir() {
            path.join("vmlinux")
        } else {
            path.into()
        };
        let cannot_use = |path: &Path| format!("cannot use the BTF in {}", path.display());
        let bytes = read_bounded(&path).with_context(|| cannot_use(&path))?;
        let kernel = Btf::parse(&bytes, None).with_context(|| cannot_use(&path))?;
        let mut files = Vec::new();
        for path in MODULES.map(|name| path.with_file_name(name)) {
            if path.is_file() {
                files.push((
                    read_bounded(&path).with_context(|| cannot_use(&path))?,
                    path,
                ));
            }
        }
        let mut all = vec![&kernel];
        let modules = files.iter().map(|(bytes, path)| {
            Btf::parse(bytes, Some(&kernel)).with_context(|| cannot_use(path))
        });
        let modules = modules.collect::<Result<Vec<_>>>()?;
        all.splice(0..0, &modules);
        Ok(Layout {
            entry_ids: kernel.function_ids(&hooks::entry_targets()),
            ..Self::resolve(&all)
        })
    }

    /// Each type is taken from the first of `files` that defines it.
    fn resolve(files: &[&Btf]) -> Layout {
        let mut known: HashMap<&str, Option<Definitions>> = HashMap::new();
        let mut answer = |lookup: &Lookup| {
            let answer = spellings(lookup).iter().find_map(|path| {
                let (name, rest) = path.split_once('.').unwrap_or((path, ""));
                let definitions = known.entry(name).or_insert_with(|| {
                    files
                        .iter()
                        .map(|btf| btf.definitions(name))
                        .find(|found| !found.is_empty())
                });
                match (lookup, definitions.as_ref()?) {
                    (Lookup::Member(_), found) => found.bit_offset(rest),
                    (Lookup::Size(_), found) => found.size_in_bytes(),
                    (Lookup::Enumerator(_), found) => found.enumerator(rest),
                }
            });
            answer.unwrap_or(MISSING)
        };
        Layout {
            values: std::array::from_fn(|field| answer(&LOOKUPS[field].1)),
            preempt_count_distance: files.last().copied().and_then(preempt_count_distance),
            speed_distance: files.last().copied().and_then(speed_distance),
            interrupts_distance: files.last().copied().and_then(interrupts_distance),
            entry_ids: Vec::new(),
        }
    }

    pub fn has(&self, field: Field) -> bool {
        self.values[field as usize] != MISSING
    }

    /// The first field that is needed for this and was not found.
    pub fn lacks(&self, need: Need) -> Option<&'static str> {
        let mut fields = LOOKUPS.iter().zip(self.values);
        let ((_, lookup), _) = fields.find(|((it, _), value)| *it == need && *value == MISSING)?;
        spellings(lookup).first().copied()
    }

    /// In bytes from a CPU's run queue, where each CPU has a preempt count and a task leads to its queue.
    pub fn preempt_count_distance(&self) -> Option<i64> {
        self.preempt_count_distance
            .filter(|_| self.leads_to_run_queue())
    }

    /// The same to where the tick keeps the CPU's speed.
    pub fn speed_distance(&self) -> Option<i64> {
        self.speed_distance.filter(|_| self.leads_to_run_queue())
    }

    /// The same to the CPU's count of interrupts.
    pub fn interrupts_distance(&self) -> Option<i64> {
        self.interrupts_distance
            .filter(|_| self.leads_to_run_queue())
    }

    pub fn leads_to_run_queue(&self) -> bool {
        self.has(Field::TaskFairQueue) && self.has(Field::QueueRunQueue)
    }

    pub fn counts_steal(&self) -> bool {
        self.leads_to_run_queue() && self.has(Field::RunQueueStolen)
    }

    /// Whether a task's bit fields, as the probes copy them, have this one set.
    pub fn has_flag(&self, flags: u32, field: Field) -> bool {
        let first_bit = self.values[Field::TaskInIoWait as usize] & !7;
        let bit = self.values[field as usize].checked_sub(first_bit);
        bit.and_then(|bit| flags.checked_shr(bit))
            .is_some_and(|flags| flags & 1 != 0)
    }
}

fn preempt_count_distance(kernel: &Btf) -> Option<i64> {
    let in_struct = || {
        Some(kernel.per_cpu_offset("pcpu_hot")? + kernel.bit_offset("pcpu_hot.preempt_count")? / 8)
    };
    let count = kernel
        .per_cpu_offset("__preempt_count")
        .or_else(in_struct)?;
    distance_from_run_queue(kernel, count)
}

fn interrupts_distance(kernel: &Btf) -> Option<i64> {
    let count = kernel.per_cpu_offset("kstat")? + kernel.bit_offset("kernel_stat.irqs_sum")? / 8;
    distance_from_run_queue(kernel, count)
}

/// x86 counts actual and base cycles, side by side. `arch_freq_scale` would not do there: on many of
/// AMD's CPUs it never changes.
fn speed_distance(kernel: &Btf) -> Option<i64> {
    let speed = match cfg!(target_arch = "x86_64") {
        true => {
            let actual = kernel.bit_offset("aperfmperf.acnt")?;
            (kernel.bit_offset("aperfmperf.mcnt")? == actual + u64::BITS).then_some(())?;
            kernel.per_cpu_offset("cpu_samples")? + actual / 8
        }
        false => kernel.per_cpu_offset("arch_freq_scale")?,
    };
    distance_from_run_queue(kernel, speed)
}

fn distance_from_run_queue(kernel: &Btf, per_cpu_offset: u32) -> Option<i64> {
    Some(i64::from(per_cpu_offset) - i64::from(kernel.per_cpu_offset("runqueues")?))
}

fn spellings(lookup: &Lookup) -> &'static [&'static str] {
    let (Lookup::Member(spellings) | Lookup::Size(spellings) | Lookup::Enumerator(spellings)) =
        lookup;
    spellings
}

fn read_bounded(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(MAX_BYTES) as usize + 1);
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_BYTES,
        "it is larger than {} MiB",
        MAX_BYTES >> 20
    );
    Ok(bytes)
}

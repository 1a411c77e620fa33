//! What a workload is to do, written as a list of `STEP=VALUE` words.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub const HELP: &str = "\
Steps:
  frames=N          Draw N healthy frames
  until=FILE        Draw healthy frames until the file exists
  FAULT=N           Draw one frame that is N refreshes late
  faults=N:FAULT,.. N seeded faults of 1 to 5 refreshes, with 7 to 12 healthy frames before each
  pause=MS          Rest in poll with nothing to draw, as an event loop does
  doze=MS           The same in nanosleep, which a kernel cannot tell from a stall
  ring=MS           The same in io_uring
  crowd=N:RATE      Start N threads that the drawing one keeps in touch with, and that wake RATE times a second
  busy=MS           Spin with nothing to draw
  grow=KIB          Fill this much fresh memory, and free it
  section=NAME      Label the frames that follow
  mode=HZ           Change the display's mode (flipper)
  off=MS            Switch the display off for a while (flipper)

Settings, which last until changed:
  hold=N            Show each frame for N refreshes
  rate=FPS          Draw on a timer; 0 follows the display again
  work=MS[-MS]      Spin for this long in each frame
  sums=N            Add N numbers in each frame, which takes longer where the CPU is disturbed
  nap=MS[-MS]       Sleep for this long in each frame
  flock=FILE        Lock and unlock this file in each frame
  fence-ms=MS[-MS]  Give each frame a vgem fence of its own that takes this long
  job-ms=MS[-MS]    Give each frame a labgpu job that takes this long
  passes=N          Submit N such jobs in each frame, of which the last writes the buffer
  ahead=1           Start each frame without waiting for the one before to be shown

Faults:
  spin, sleep       The workload itself is slow
  select            It sleeps in a select of no file, as Wine does
  relay             It waits for the first of 12 threads that each wait for the next, and the last sleeps
  sync-file         It polls the fence of a long labgpu job
  sync-object       It waits for that in an ioctl
  worker            It waits for a thread of its own, which spins
  lock              It waits for a mutex, whose holder sleeps
  service           It waits for another program's reply, and that spins
  starve            A real-time process takes the CPU
  disk              The workload reads /dev/mapper/slow, for as long as that takes
  driver            The imitation driver sleeps over the commit (flipper)
  own-fence         Its own vgem fence on the buffer is late
  implicit          Another process holds a vgem fence on the buffer
  explicit          The same, as IN_FENCE_FD or, with --explicit-sync, a timeline point
  array, chain      The same, in a container with a punctual fence of the workload's
  job               Its own labgpu job is long
  contention        Its labgpu job waits behind another process's";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    Spin,
    Sleep,
    Select,
    Relay,
    SyncFile,
    SyncObject,
    Worker,
    Lock,
    Service,
    Starve,
    Disk,
    Driver,
    OwnFence,
    Implicit,
    Explicit,
    Array,
    Chain,
    Job,
    Contention,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    pub kind: FaultKind,
    pub refreshes: u32,
}

/// Nanoseconds, from which each frame draws its own.
pub type Span = RangeInclusive<u64>;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Frames(u32),
    Until(PathBuf),
    Fault(Fault),
    Pause { duration_ns: u64 },
    Doze { duration_ns: u64 },
    Ring { duration_ns: u64 },
    Crowd { threads: usize, per_second: u64 },
    Busy { duration_ns: u64 },
    Grow { bytes: usize },
    Section(String),
    Mode { refresh_hz: f64 },
    Off { duration_ns: u64 },
    Hold(u32),
    Rate { fps: f64 },
    Work(Span),
    Sums(u64),
    Nap(Span),
    Flock(PathBuf),
    Fence(Span),
    Job(Span),
    Passes(u32),
    Ahead(bool),
}

pub fn parse(words: &[String], random: &mut fastrand::Rng) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for word in words {
        parse_word(word, random, &mut steps).with_context(|| format!("bad step `{word}`"))?;
    }
    Ok(steps)
}

fn parse_word(word: &str, random: &mut fastrand::Rng, steps: &mut Vec<Step>) -> Result<()> {
    let (name, value) = word.split_once('=').context("expected STEP=VALUE")?;
    let step = match name {
        "frames" => Step::Frames(value.parse()?),
        "until" => Step::Until(value.into()),
        "section" => Step::Section(value.into()),
        "hold" => Step::Hold(value.parse()?),
        "work" => Step::Work(span(value)?),
        "sums" => Step::Sums(value.parse()?),
        "nap" => Step::Nap(span(value)?),
        "flock" => Step::Flock(value.into()),
        "fence-ms" => Step::Fence(span(value)?),
        "job-ms" => Step::Job(span(value)?),
        "passes" => Step::Passes(value.parse()?),
        "ahead" => Step::Ahead(value != "0"),
        "rate" => Step::Rate {
            fps: value.parse()?,
        },
        "mode" => Step::Mode {
            refresh_hz: value.parse()?,
        },
        "pause" => Step::Pause {
            duration_ns: random.u64(span(value)?),
        },
        "doze" => Step::Doze {
            duration_ns: random.u64(span(value)?),
        },
        "ring" => Step::Ring {
            duration_ns: random.u64(span(value)?),
        },
        "crowd" => {
            let (threads, per_second) = value.split_once(':').context("expected N:RATE")?;
            Step::Crowd {
                threads: threads.parse()?,
                per_second: per_second.parse()?,
            }
        }
        "busy" => Step::Busy {
            duration_ns: random.u64(span(value)?),
        },
        "grow" => Step::Grow {
            bytes: value.parse::<usize>()? << 10,
        },
        "off" => Step::Off {
            duration_ns: random.u64(span(value)?),
        },
        "faults" => return seeded_faults(value, random, steps),
        _ => Step::Fault(Fault {
            kind: fault_kind(name)?,
            refreshes: value.parse()?,
        }),
    };
    steps.push(step);
    Ok(())
}

fn seeded_faults(value: &str, random: &mut fastrand::Rng, steps: &mut Vec<Step>) -> Result<()> {
    let (count, kinds) = value.split_once(':').context("expected N:FAULT,..")?;
    let kinds: Vec<_> = kinds.split(',').map(fault_kind).collect::<Result<_>>()?;
    let mut order: Vec<_> = kinds.iter().cycle().take(count.parse()?).collect();
    random.shuffle(&mut order);
    for &kind in order {
        let refreshes = random.u32(1..=5);
        steps.push(Step::Frames(random.u32(7..=12)));
        steps.push(Step::Fault(Fault { kind, refreshes }));
    }
    Ok(())
}

fn fault_kind(name: &str) -> Result<FaultKind> {
    match FaultKind::from_str(name, false) {
        Ok(kind) => Ok(kind),
        Err(_) => bail!("`{name}` is unknown; see --help"),
    }
}

fn span(milliseconds: &str) -> Result<Span> {
    let ns = |text: &str| anyhow::Ok((text.parse::<f64>()? * 1e6) as u64);
    let (low, high) = milliseconds
        .split_once('-')
        .unwrap_or((milliseconds, milliseconds));
    Ok(ns(low)?..=ns(high)?)
}

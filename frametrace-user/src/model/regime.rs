//! How an app presents its frames, and what keeps it from making more.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Display, Process};

/// As it shows in the frames, which need not be what the app asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PresentMode {
    /// Each frame waits its turn.
    Fifo,
    /// A newer frame replaces one that is waiting.
    Mailbox,
    Tearing,
}

impl PresentMode {
    pub const ALL: &[Self] = &[Self::Fifo, Self::Mailbox, Self::Tearing];

    /// The name used in reports and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fifo => "fifo",
            Self::Mailbox => "mailbox",
            Self::Tearing => "tearing",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Bottleneck {
    Cpu,
    Gpu,
    /// It sleeps to keep a rate of its own.
    Cap,
    Vsync,
}

impl Bottleneck {
    pub const ALL: &[Self] = &[Self::Cpu, Self::Gpu, Self::Cap, Self::Vsync];

    /// The name used in reports and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Gpu => "gpu",
            Self::Cap => "cap",
            Self::Vsync => "vsync",
        }
    }
}

/// Half a second or more of one surface's animation. `None` where its frames do not tell.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Regime {
    pub process: Arc<Process>,
    pub display: Arc<Display>,
    pub end_ns: u64,
    pub duration_ns: u64,
    pub mode: Option<PresentMode>,
    pub bottleneck: Option<Bottleneck>,
}

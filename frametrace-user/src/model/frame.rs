//! A judged frame.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Blame, Display, FrameInput, Process, Role};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FrameKind {
    /// One KMS commit on one display.
    #[default]
    Display,
    /// One new buffer from an app to its compositor.
    Surface,
}

/// How a surface frame was tied to the flip that showed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    /// The compositor said so in presentation feedback.
    Reported,
    /// The app's own buffer was on a plane.
    Scanout,
    Inferred,
}

/// The rhythm against which a frame was judged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cadence {
    /// A first frame, one after an idle gap, or one of a few scattered updates.
    #[default]
    None,
    /// Each frame is held for this many refreshes.
    Steady { hold: u32 },
    /// A steady rate that does not divide the refresh rate, so that holds of `short_hold` and one
    /// more alternate: film at 3:2, or a frame cap.
    Mixed { interval_ns: u64, short_hold: u32 },
    /// A steady rate under variable refresh, or with tearing.
    Variable { interval_ns: u64 },
    /// Work without pause or rhythm, judged against its median hold.
    Erratic { median_hold: u32 },
    /// The rate given with `--expect-fps`.
    Expected { interval_ns: u64 },
}

/// A stretch of a frame's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    WakeUp,
    AppCpu,
    GpuQueue,
    GpuRun,
    LatchWait,
    Composition,
    ScanoutWait,
}

impl Phase {
    /// In the order in which a frame passes through them.
    pub const ALL: [Phase; 7] = [
        Phase::WakeUp,
        Phase::AppCpu,
        Phase::GpuQueue,
        Phase::GpuRun,
        Phase::LatchWait,
        Phase::Composition,
        Phase::ScanoutWait,
    ];
}

/// The time in each phase. They add up to the frame's latency, from `start_ns` to `present_ns`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Phases {
    /// In the order of [`Phase::ALL`].
    pub durations_ns: [u64; 7],
}

impl Phases {
    pub fn duration_ns(&self, phase: Phase) -> u64 {
        self.durations_ns[phase as usize]
    }

    pub fn longest(&self) -> Phase {
        let longest = Phase::ALL
            .into_iter()
            .max_by_key(|&phase| self.duration_ns(phase));
        longest.unwrap_or(Phase::AppCpu)
    }
}

/// A frame and its verdict. `None` always means "not observed" or "does not apply", never zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Frame {
    /// Unique within a trace, from 1.
    pub id: u64,
    pub kind: FrameKind,
    pub display: Arc<Display>,
    /// The committer or the app. `None` for the kernel's console, and where only flips are seen.
    pub process: Option<Arc<Process>>,
    pub role: Role,
    /// The Wayland connection in the upper half, the surface's object id in the lower.
    pub surface: Option<u64>,
    /// The display frame that showed this surface frame.
    pub shown_by: Option<u64>,
    pub link: Option<Link>,

    /// When its producer could begin it: the frame callback, or the flip before.
    pub start_ns: Option<u64>,
    /// When it was committed. `None` where only flips are seen.
    pub post_ns: Option<u64>,
    /// When its fences had signalled; `post_ns` if it had none.
    pub ready_ns: Option<u64>,
    /// When the compositor took it.
    pub latch_ns: Option<u64>,
    /// `None` if it was dropped.
    pub present_ns: Option<u64>,
    /// The kernel's vblank number.
    pub sequence: Option<u64>,
    pub phases: Option<Phases>,

    pub cadence: Cadence,
    pub expected_present_ns: Option<u64>,
    /// The latch point of the expected vsync.
    pub deadline_ns: Option<u64>,
    /// The deadline minus the end of the frame's work: negative for a deadline miss.
    pub margin_ns: Option<i64>,
    /// `None` if it was dropped or cannot be judged.
    pub missed_vsyncs: Option<u32>,
    /// Present exactly when the frame is janky.
    pub blame: Option<Blame>,
    /// The time since the present before, unless an idle gap or a new epoch lies between them.
    pub interval_ns: Option<u64>,
    /// The refreshes outside idle gaps that this frame accounts for, missed ones included.
    pub active_vsyncs: u32,
    /// Since the present before, its surface was hidden or its display began a new epoch.
    pub was_shut_out: bool,
    /// Its producer had hardly any time to spare.
    pub is_strained: bool,

    /// Earlier buffers of the surface that were still on their way when this one was posted.
    pub queue_depth: u32,
    /// It waited behind an earlier buffer: extra latency, not jank.
    pub stuffed: bool,
    /// The compositor composed a frame while this one's fences were pending.
    pub late_acquire: bool,
    /// It was shown before its expected vsync.
    pub early: bool,
    /// An app's buffer went to the display without composition.
    pub direct_scanout: bool,
    pub tearing: bool,
    /// Only the cursor moved: a flip, but no content.
    pub cursor_only: bool,
    /// The input that this frame answers.
    pub input: Option<FrameInput>,
}

impl Frame {
    /// A frame of which nothing is known yet. Unlike `default`, this allocates nothing.
    pub(crate) fn unjudged(id: u64, kind: FrameKind, display: Arc<Display>) -> Self {
        Self {
            id,
            kind,
            display,
            process: None,
            role: Role::App,
            surface: None,
            shown_by: None,
            link: None,
            start_ns: None,
            post_ns: None,
            ready_ns: None,
            latch_ns: None,
            present_ns: None,
            sequence: None,
            phases: None,
            cadence: Cadence::None,
            expected_present_ns: None,
            deadline_ns: None,
            margin_ns: None,
            missed_vsyncs: None,
            blame: None,
            interval_ns: None,
            active_vsyncs: 0,
            was_shut_out: false,
            is_strained: false,
            queue_depth: 0,
            stuffed: false,
            late_acquire: false,
            early: false,
            direct_scanout: false,
            tearing: false,
            cursor_only: false,
            input: None,
        }
    }

    pub fn is_janky(&self) -> bool {
        self.missed_vsyncs.is_some_and(|missed| missed > 0)
    }

    pub fn is_dropped(&self) -> bool {
        self.present_ns.is_none()
    }

    pub fn missed_deadline(&self) -> bool {
        self.margin_ns.is_some_and(|margin_ns| margin_ns < 0)
    }

    /// When its producer was awake and began it, given that producer's post before.
    pub(crate) fn cpu_start_ns(&self, previous_post_ns: Option<u64>) -> Option<u64> {
        let wake_up_ns = self.phases.map_or(0, |all| all.duration_ns(Phase::WakeUp));
        let woke_ns = self.start_ns.map(|ns| ns.saturating_add(wake_up_ns));
        // A frame's life may begin before the one ahead of it is posted, but its drawing does not.
        let post_ns = self.post_ns?;
        Some(
            woke_ns
                .max(previous_post_ns)
                .unwrap_or(post_ns)
                .min(post_ns),
        )
    }

    /// From when the screen was waiting for it: for a janky frame, since the one before.
    pub(crate) fn awaited_since_ns(&self) -> u64 {
        let time_ns = self.time_ns();
        match self.expected_present_ns.filter(|_| self.is_janky()) {
            Some(due_ns) => due_ns.min(time_ns.saturating_sub(self.interval_ns.unwrap_or(0))),
            None => time_ns,
        }
    }

    /// When it was presented or, if it never was, posted.
    pub fn time_ns(&self) -> u64 {
        self.present_ns.or(self.post_ns).unwrap_or(0)
    }
}

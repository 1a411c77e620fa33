//! The processes that serve Wayland clients.

use rustc_hash::FxHashMap;

use super::records::{ThreadClock, Work};
use crate::event::Task;

const MAX_COMPOSITORS: usize = 64;

/// Display servers, for when no client traffic gives them away. A sleeping one may be waiting for a
/// late client, so it must not be blamed as an app would be.
const KNOWN_NAMES: [&str; 16] = [
    "Hyprland",
    "X",
    "Xorg",
    "cage",
    "cinnamon",
    "cosmic-comp",
    "gamescope",
    "gamescope-wl",
    "gnome-shell",
    "kwin_wayland",
    "labwc",
    "mutter",
    "niri",
    "sway",
    "wayfire",
    "weston",
];

pub fn is_known_by_name(name: &str) -> bool {
    KNOWN_NAMES.contains(&name)
}

#[derive(Default)]
pub struct Compositor {
    /// The thread that serves clients, when it last read from one or sent a callback.
    clock: Option<ThreadClock>,
    /// Its last three KMS commits, newest first.
    submits_ns: [i64; 3],
}

impl Compositor {
    /// Notes a KMS commit. Returns the serving thread's clocks, and when composition began.
    pub fn submit(&mut self, work: &Work) -> (Option<ThreadClock>, i64) {
        self.submits_ns.rotate_right(1);
        self.submits_ns[0] = work.post_ns;
        match (self.clock, work.clock) {
            (Some(before), Some(now)) if before.tid == now.tid => {
                self.clock = Some(now);
                let busy_ns = (now.cpu_ns - before.cpu_ns) + (now.runqueue_ns - before.runqueue_ns);
                (
                    Some(now),
                    (now.time_ns - busy_ns.max(0)).max(before.time_ns),
                )
            }
            (clock, _) => (clock, work.post_ns),
        }
    }

    /// How many of its last three KMS commits came after `time_ns`.
    pub fn submits_after(&self, time_ns: i64) -> usize {
        self.submits_ns
            .iter()
            .filter(|&&submit_ns| submit_ns > time_ns)
            .count()
    }
}

#[derive(Default)]
pub struct Compositors {
    by_pid: FxHashMap<u32, Compositor>,
}

impl Compositors {
    pub fn saw_serving(&mut self, time_ns: i64, task: &Task) {
        if self.by_pid.len() >= MAX_COMPOSITORS && !self.by_pid.contains_key(&task.pid) {
            // Those that never commit to KMS are proxies or nested, and the first to go.
            self.by_pid
                .retain(|_, compositor| compositor.submits_ns[0] != 0);
            if self.by_pid.len() >= MAX_COMPOSITORS {
                self.by_pid.clear();
            }
        }
        self.by_pid.entry(task.pid).or_default().clock = ThreadClock::read(time_ns, task);
    }

    pub fn get(&self, pid: u32) -> Option<&Compositor> {
        self.by_pid.get(&pid)
    }

    pub fn get_mut(&mut self, pid: u32) -> Option<&mut Compositor> {
        self.by_pid.get_mut(&pid)
    }

    pub fn remove(&mut self, pid: u32) {
        self.by_pid.remove(&pid);
    }
}

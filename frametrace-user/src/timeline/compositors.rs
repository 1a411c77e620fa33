//! The processes that serve Wayland clients.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::records::{ThreadClock, Work};
use crate::event::Task;

const MAX_COMPOSITORS: usize = 64;
/// Enough to reach back to a frame that was queued two refreshes ago, with dozens of clients.
const MAX_CLOCKS: usize = 256;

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

/// When a compositor made the frame that it commits.
#[derive(Clone, Copy)]
pub struct Composition {
    /// As far as can be told.
    pub start_ns: i64,
    pub end_ns: i64,
    /// The clocks of the thread that serves clients, which need not be the one that commits.
    pub clock: Option<ThreadClock>,
}

#[derive(Default)]
pub struct Compositor {
    /// The thread that serves clients, each time it read from one or sent a callback, oldest first.
    clocks: VecDeque<ThreadClock>,
    /// When its last three committed frames were composed, newest first.
    compositions_ns: [i64; 3],
}

impl Compositor {
    /// Notes a KMS commit. `composer` is the thread that queued the frame, if another one commits it.
    pub fn submit(&mut self, work: &Work, composer: Option<ThreadClock>) -> Composition {
        let end_ns = composer.map_or(work.post_ns, |clock| clock.time_ns.min(work.post_ns));
        self.compositions_ns.rotate_right(1);
        self.compositions_ns[0] = end_ns;
        let before = self
            .clocks
            .iter()
            .rfind(|clock| clock.time_ns <= end_ns)
            .copied();
        let (start_ns, clock) = match (before, composer.or(work.clock)) {
            (Some(before), Some(now)) if before.tid == now.tid => {
                let busy_ns = (now.cpu_ns - before.cpu_ns) + (now.runqueue_ns - before.runqueue_ns);
                ((end_ns - busy_ns.max(0)).max(before.time_ns), Some(now))
            }
            _ => (end_ns, composer.or(before)),
        };
        if composer.is_none() {
            self.remember(clock.filter(|clock| clock.time_ns == end_ns));
        }
        Composition {
            start_ns,
            end_ns,
            clock,
        }
    }

    /// How many of its last three committed frames were composed after `time_ns`.
    pub fn compositions_after(&self, time_ns: i64) -> usize {
        self.compositions_ns
            .iter()
            .filter(|&&composed_ns| composed_ns > time_ns)
            .count()
    }

    fn remember(&mut self, clock: Option<ThreadClock>) {
        if self.clocks.len() >= MAX_CLOCKS {
            self.clocks.pop_front();
        }
        self.clocks.extend(clock);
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
                .retain(|_, compositor| compositor.compositions_ns[0] != 0);
            if self.by_pid.len() >= MAX_COMPOSITORS {
                self.by_pid.clear();
            }
        }
        self.by_pid
            .entry(task.pid)
            .or_default()
            .remember(ThreadClock::read(time_ns, task));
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

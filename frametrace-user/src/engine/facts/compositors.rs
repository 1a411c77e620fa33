//! The processes that serve Wayland clients.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::records::{ThreadClock, Work};
use crate::event::Task;

const MAX_COMPOSITORS: usize = 64;
/// Enough to reach back to the frame of a flip that is being settled, with dozens of clients.
const MAX_CLOCKS: usize = 1024;
const CLOCK_LAG_NS: i64 = 2_000_000;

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
    /// The thread that serves clients, each time it read from one or sent a callback, oldest first.
    clocks: VecDeque<ThreadClock>,
    /// When its last three committed frames were composed, newest first.
    compositions_ns: [i64; 3],
}

impl Compositor {
    /// Notes a KMS commit; `composer` is the thread that queued its frame, if another one commits it.
    /// Returns when the frame was composed, and the clocks of the thread that serves clients.
    pub fn submit(
        &mut self,
        work: &Work,
        composer: Option<ThreadClock>,
    ) -> (i64, Option<ThreadClock>) {
        let composed_ns = composer.map_or(work.post_ns, |clock| clock.time_ns.min(work.post_ns));
        self.compositions_ns.rotate_right(1);
        self.compositions_ns[0] = composed_ns;
        let last = self.last_clock();
        let own = work
            .clock
            .filter(|own| last.is_some_and(|last| last.tid == own.tid));
        (composed_ns, composer.or(own).or(last))
    }

    pub fn last_clock(&self) -> Option<ThreadClock> {
        self.clocks.back().copied()
    }

    /// The last reading before `time_ns`, and the first one from then on.
    pub fn clocks_around(&self, time_ns: i64) -> [Option<ThreadClock>; 2] {
        let next = self.clocks.partition_point(|clock| clock.time_ns < time_ns);
        [next.wrapping_sub(1), next].map(|index| self.clocks.get(index).copied())
    }

    /// When the serving thread began the stretch of work that ended at `end_ns` with `clock`.
    pub fn composition_start_ns(&self, end_ns: i64, clock: Option<ThreadClock>) -> i64 {
        let next = self.clocks.partition_point(|clock| clock.time_ns < end_ns);
        let Some(before) = next
            .checked_sub(1)
            .and_then(|before| self.clocks.get(before))
        else {
            return end_ns;
        };
        // The CPU clock is brought up to date only now and then, so a later reading may tell more.
        let soon_after = self
            .clocks
            .range(next..)
            .take_while(|after| after.time_ns - end_ns < CLOCK_LAG_NS);
        let readings = clock
            .iter()
            .chain(soon_after.take(2))
            .filter(|reading| reading.tid == before.tid);
        let starts_ns = readings.map(|reading| {
            reading.time_ns
                - (reading.cpu_ns - before.cpu_ns)
                - (reading.runqueue_ns - before.runqueue_ns)
        });
        starts_ns
            .min()
            .unwrap_or(end_ns)
            .clamp(before.time_ns.min(end_ns), end_ns)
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

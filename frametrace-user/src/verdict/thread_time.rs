//! How a thread spent the time between two frames, and which part grew.

use super::recent::Recent;
use crate::model::Cause;
use crate::timeline::records::ThreadClock;

const NOISE_NS: i64 = 1_000_000;
/// At the 250 Hz that most distributions choose.
const TICK_NS: i64 = 4_000_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Spent {
    pub cpu_ns: i64,
    pub runqueue_ns: i64,
    /// Asleep or stopped, apart from the wait for a vblank or a callback.
    pub asleep_ns: i64,
}

impl Spent {
    /// The time between two readings of one thread, which had to wait until `gate_ns`.
    pub fn between(
        from: Option<ThreadClock>,
        to: Option<ThreadClock>,
        gate_ns: i64,
    ) -> Option<Self> {
        let (from, to) = (from?, to?);
        let (cpu_ns, runqueue_ns) = (to.cpu_ns - from.cpu_ns, to.runqueue_ns - from.runqueue_ns);
        let asleep_ns = (to.time_ns - gate_ns.max(from.time_ns) - cpu_ns - runqueue_ns).max(0);
        // The CPU clock lags by up to a tick, which in a thread that ran for longer is no sleep.
        let asleep_ns = if asleep_ns < TICK_NS && cpu_ns > TICK_NS {
            0
        } else {
            asleep_ns
        };
        (from.tid == to.tid && cpu_ns >= 0 && runqueue_ns >= 0).then_some(Self {
            cpu_ns,
            runqueue_ns,
            asleep_ns,
        })
    }

    pub fn busy_ns(&self) -> i64 {
        self.cpu_ns + self.runqueue_ns
    }

    /// Whether the thread hardly paused.
    pub fn is_busy(&self) -> bool {
        self.busy_ns() > 2 * self.asleep_ns
    }

    /// The cause that the largest part stands for.
    pub fn largest(&self) -> Cause {
        if self.asleep_ns > self.cpu_ns.max(self.runqueue_ns) {
            Cause::Blocked
        } else if self.runqueue_ns > self.cpu_ns {
            Cause::Starved
        } else {
            Cause::Cpu
        }
    }
}

/// How a thread spends its time on frames that are on time.
#[derive(Default)]
pub struct UsualSpent {
    cpu: Recent,
    runqueue: Recent,
    asleep: Recent,
}

impl UsualSpent {
    pub fn push(&mut self, spent: Spent) {
        self.cpu.push(spent.cpu_ns);
        self.runqueue.push(spent.runqueue_ns);
        self.asleep.push(spent.asleep_ns);
    }

    pub fn growth(&self, spent: Spent) -> Spent {
        let growth = Spent {
            cpu_ns: spent.cpu_ns - self.cpu.median().unwrap_or(0),
            runqueue_ns: spent.runqueue_ns - self.runqueue.median().unwrap_or(0),
            // A film's player sleeps for two refreshes or three, and neither is growth.
            asleep_ns: spent.asleep_ns - self.asleep.high().unwrap_or(0),
        };
        if growth.cpu_ns.max(growth.runqueue_ns).max(growth.asleep_ns) >= NOISE_NS {
            return growth;
        }
        // Nothing grew, so the frame was always close to its deadline, for whatever takes longest.
        let scale = |part_ns: i64| part_ns / 1024;
        Spent {
            cpu_ns: scale(spent.cpu_ns),
            runqueue_ns: scale(spent.runqueue_ns),
            asleep_ns: scale(spent.asleep_ns),
        }
    }
}

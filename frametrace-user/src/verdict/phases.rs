//! Cuts a frame's life into phases.

use super::thread_time::Spent;
use crate::model::{Frame, Phases};
use crate::timeline::records::{Work, unsigned_ns};

/// The moments between the phases. They may be out of order, as when a compositor takes a buffer
/// whose fence is pending; a phase that would run backwards is empty.
pub struct Life {
    pub start_ns: i64,
    pub woke_ns: i64,
    pub latch_ns: i64,
    pub composed_ns: i64,
    pub present_ns: i64,
}

impl Life {
    pub fn fill(mut self, work: &Work, frame: &mut Frame) {
        let mut app_done_ns = work.post_ns;
        // With two frames in flight, the GPU has this one before the last is out of the way.
        let submitted_ns = work.ready_ns - work.fence_latency_ns();
        if submitted_ns < self.start_ns {
            (self.start_ns, app_done_ns) = (submitted_ns, submitted_ns);
        }
        let job = work.fence.as_ref().and_then(|fence| fence.job.as_ref());
        let gpu_start_ns = job.map_or(app_done_ns, |job| job.start_ns.min(work.ready_ns));
        let woke_ns = self.woke_ns.min(app_done_ns);
        self.cut(
            [
                woke_ns,
                app_done_ns,
                gpu_start_ns,
                work.ready_ns,
                self.latch_ns,
                self.composed_ns,
            ],
            frame,
        );
    }

    /// For a compositor's own frame, all of whose work is composition.
    pub fn fill_composed(&self, frame: &mut Frame) {
        let [woke_ns, latch_ns] = [self.woke_ns, self.latch_ns];
        self.cut(
            [
                woke_ns,
                woke_ns,
                woke_ns,
                woke_ns,
                latch_ns,
                self.composed_ns,
            ],
            frame,
        );
    }

    fn cut(&self, ends_ns: [i64; 6], frame: &mut Frame) {
        let start_ns = self.start_ns.min(self.present_ns).max(0);
        let mut phases = Phases::default();
        let mut reached_ns = start_ns;
        for (duration_ns, end_ns) in phases
            .durations_ns
            .iter_mut()
            .zip(ends_ns.into_iter().chain([self.present_ns]))
        {
            let end_ns = end_ns.min(self.present_ns).max(reached_ns);
            *duration_ns = unsigned_ns(end_ns - reached_ns);
            reached_ns = end_ns;
        }
        (frame.start_ns, frame.phases) = (Some(unsigned_ns(start_ns)), Some(phases));
    }
}

/// When a producer that could have begun at `gate_ns` did begin. Sleep of its own choosing, between
/// the frames of a film or while idle, is no part of the frame.
pub fn start_ns(
    gate_ns: Option<i64>,
    post_ns: i64,
    spent: Option<Spent>,
    late: bool,
    period_ns: i64,
) -> i64 {
    let start_ns = match (gate_ns, spent) {
        (Some(gate_ns), Some(spent)) if !late && spent.asleep_ns > period_ns / 2 => {
            gate_ns.max(post_ns - spent.busy_ns())
        }
        (Some(gate_ns), None) if !late && post_ns - gate_ns > 2 * period_ns => post_ns,
        (gate_ns, _) => gate_ns.unwrap_or(post_ns),
    };
    start_ns.min(post_ns)
}

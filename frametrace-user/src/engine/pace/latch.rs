//! The latch point of one display, learned from its own flips.

/// A miss with more than a quarter of a period in hand must recur this often to move the latch point.
const STRIKES: u32 = 3;
/// A commit passes through a kernel worker, which is not equally quick each time.
const JITTER_NS: i64 = 1_000_000;

#[derive(Default)]
pub struct Latch {
    period_ns: i64,
    /// How long before a vblank's timestamp work must be ready.
    margin_ns: i64,
    /// The least time in hand with which a frame has made its vsync.
    least_lead_ns: Option<i64>,
    strikes: u32,
}

impl Latch {
    /// Starts afresh, at the start of vblank, if the mode has changed.
    pub fn set_mode(&mut self, period_ns: i64, blanking_ns: i64) {
        if period_ns != self.period_ns {
            *self = Self {
                period_ns,
                margin_ns: blanking_ns,
                ..Self::default()
            };
        }
    }

    pub fn margin_ns(&self) -> i64 {
        self.margin_ns
    }

    /// Learns from a frame that was ready `lead_ns` before it was shown. `had_room` says that the
    /// vsync before was not taken by another frame.
    pub fn learn(&mut self, lead_ns: i64, had_room: bool) {
        let missed_lead_ns = lead_ns - self.period_ns;
        if missed_lead_ns < self.margin_ns {
            self.margin_ns = self.margin_ns.min(lead_ns.max(0));
            self.least_lead_ns = Some(
                self.least_lead_ns
                    .map_or(lead_ns, |least_ns| least_ns.min(lead_ns)),
            );
        } else if had_room && missed_lead_ns < self.earliest_latch_ns() {
            self.strikes = self.strikes.saturating_add(1);
            if missed_lead_ns < self.period_ns / 4 || self.strikes >= STRIKES {
                self.margin_ns = missed_lead_ns + 1;
            }
        }
    }

    /// The latch point is no earlier than a punctual frame was ready, give or take its own jitter.
    fn earliest_latch_ns(&self) -> i64 {
        let jitter_ns = JITTER_NS.min(self.period_ns / 16);
        self.least_lead_ns
            .map_or(i64::MAX, |least_ns| least_ns + jitter_ns)
            .min(self.period_ns / 2)
    }

    /// How many vsyncs before `present_ns` could have shown work that was ready at `ready_ns`.
    pub fn vsyncs_passed(&self, ready_ns: i64, present_ns: i64) -> u32 {
        let passed = (present_ns - self.margin_ns - ready_ns).max(0) / self.period_ns.max(1);
        u32::try_from(passed).unwrap_or(u32::MAX)
    }
}

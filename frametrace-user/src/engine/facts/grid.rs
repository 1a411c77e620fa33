//! The vsyncs of a display whose driver has no vblank, worked out from its completions.
//!
//! A thread sends each completion some time after its vsync. So the vsyncs lie a period apart,
//! just before the earliest completions.

/// These complete a flip at a real vsync. Others without vblank, such as udl, keep to no grid.
const DRIVERS: [&str; 1] = ["nvidia-drm"];
/// The grid moves up to the earliest of this many completions, and so follows a slow clock.
const FLIPS_PER_FIT: u32 = 16;
/// At a drift of one part in a thousand, the grid is off by an eighth of a period after this many.
const MAX_SILENT_REFRESHES: i64 = 125;

pub fn keeps_to_a_grid(driver: Option<&str>) -> bool {
    driver.is_some_and(|driver| DRIVERS.contains(&driver))
}

/// The vsync at which a flip is taken to have been shown.
#[derive(Clone, Copy, Debug)]
pub struct GridPoint {
    /// Counted from any start.
    pub number: u64,
    pub time_ns: i64,
}

#[derive(Default)]
pub struct Grid {
    last: Option<GridPoint>,
    /// Since the phase was last unknown.
    flips: u32,
    /// Among the flips since the last fit.
    least_lag_ns: Option<i64>,
}

impl Grid {
    pub fn place(&mut self, completed_ns: i64, period_ns: i64) -> GridPoint {
        let last = self.last.unwrap_or(GridPoint {
            number: 0,
            time_ns: completed_ns - period_ns,
        });
        let elapsed_ns = completed_ns - last.time_ns;
        let is_lost = elapsed_ns > MAX_SILENT_REFRESHES * period_ns;
        if is_lost {
            (self.flips, self.least_lag_ns) = (0, None);
        }
        // Until a prompt completion has come, the grid itself may be well behind.
        let early_ns = period_ns / if self.flips < FLIPS_PER_FIT { 2 } else { 4 };
        let refreshes = ((elapsed_ns + early_ns) / period_ns).max(1);
        let lag_ns = match is_lost {
            true => 0,
            false => (elapsed_ns - refreshes * period_ns).max(0),
        };
        let least_lag_ns = self.least_lag_ns.map_or(lag_ns, |ns| ns.min(lag_ns));
        self.flips = self.flips.wrapping_add(1);
        let fits = self.flips.is_multiple_of(FLIPS_PER_FIT);
        self.least_lag_ns = (!fits).then_some(least_lag_ns);
        *self.last.insert(GridPoint {
            number: last.number.wrapping_add(refreshes as u64),
            time_ns: completed_ns - lag_ns + if fits { least_lag_ns } else { 0 },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn late_completions_and_a_drifting_clock_miscount_no_refresh() {
        const PERIOD_NS: i64 = 6_944_444;
        for true_period_ns in [PERIOD_NS - 6000, PERIOD_NS + 6000] {
            let (mut grid, mut random) = (Grid::default(), fastrand::Rng::with_seed(1));
            let (mut vsync, mut number) = (0, grid.place(2_000_000, PERIOD_NS).number);
            for flip in 0..5000 {
                let hold = if flip % 9 == 8 { random.i64(2..6) } else { 1 };
                let most_ns = if flip % 5 == 4 { 4_000_000 } else { 300_000 };
                vsync += hold;
                let vsync_ns = vsync * true_period_ns;
                let point = grid.place(vsync_ns + random.i64(0..most_ns), PERIOD_NS);
                assert_eq!(point.number - number, hold as u64, "flip {flip}");
                assert!((point.time_ns - vsync_ns).abs() < 500_000, "flip {flip}");
                number = point.number;
            }
        }
    }
}

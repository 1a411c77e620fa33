//! What a CPU's ticks tell of interrupt handlers that are not timed.
//!
//! Handlers do not nest, so a tick that falls due during one waits for it. Those too brief to show in that way
//! can only take much time by their number. This runs in the kernel and is tested outside it.

/// A tick's own latency varies by less, on a CPU that is busy.
const JITTER_NS: u64 = 20_000;
/// Handlers up to this long put too few ticks off their beat by more than the jitter.
const BRIEF_HANDLER_NS: u64 = 4 * JITTER_NS;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Beat {
    /// No handler ran, or none that this tick can tell of.
    Steady,
    /// Handlers may have had the time since the tick before.
    Disturbed,
    /// A tick is missing. The CPU was idle, or a handler may have had it.
    Missed,
}

/// A longer time between two ticks is a [`Beat::Missed`].
#[inline(always)]
pub fn longest_interval_ns(period_ns: u64) -> u64 {
    period_ns + period_ns / 2
}

/// For a tick that comes `interval_ns` after the one before, with this many `interrupts` between them.
#[inline(always)]
pub fn beat(period_ns: u64, interval_ns: u64, interrupts: u32) -> Beat {
    let could_fill_it = u64::from(interrupts) * BRIEF_HANDLER_NS > interval_ns;
    if interrupts == 0 {
        Beat::Steady
    } else if interval_ns >= longest_interval_ns(period_ns) {
        Beat::Missed
    } else if could_fill_it || interval_ns.abs_diff(period_ns) > JITTER_NS {
        Beat::Disturbed
    } else {
        Beat::Steady
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD_NS: u64 = 4_000_000;

    /// Of 1,000 ticks, beside handlers that begin at a steady rate.
    fn disturbed_ticks(handler_ns: u64, every_ns: u64) -> usize {
        let tick_ns = |number: u64| {
            let due_ns = number * PERIOD_NS;
            due_ns + handler_ns.saturating_sub(due_ns % every_ns)
        };
        let is_disturbed = |&number: &u64| {
            let (since_ns, now_ns) = (tick_ns(number), tick_ns(number + 1));
            let interrupts = (now_ns / every_ns - since_ns / every_ns) as u32;
            beat(PERIOD_NS, now_ns - since_ns, interrupts) != Beat::Steady
        };
        (0..1000).filter(is_disturbed).count()
    }

    #[test]
    fn handlers_that_take_most_of_a_cpu_disturb_most_ticks_whatever_their_length() {
        for every_ns in [3_001, 30_011, 70_001, 130_003, 900_001, 3_100_019] {
            let ticks = disturbed_ticks(every_ns * 4 / 5, every_ns);
            assert!(ticks > 500, "{ticks} at one in {every_ns} ns");
        }
    }

    #[test]
    fn a_games_ten_thousand_brief_ones_a_second_disturb_none() {
        assert_eq!(disturbed_ticks(5_000, 100_003), 0);
    }

    #[test]
    fn a_missed_tick_is_laid_on_handlers_only_if_one_ran() {
        assert_eq!(beat(PERIOD_NS, 10 * PERIOD_NS, 1), Beat::Missed);
        assert_eq!(beat(PERIOD_NS, 10 * PERIOD_NS, 0), Beat::Steady);
    }
}

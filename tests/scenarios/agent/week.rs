//! A week of processes coming and going.

use super::device::{DISPLAY, Fault};
use super::running::{Agent, wait_until};

const PROCESSES: u64 = 100_000;
const WEEK_REFRESHES: u64 = 7 * 24 * 3600 * 60;

#[test]
fn a_week_with_100_000_processes_holds_memory_and_series_flat() {
    let mut agent = Agent::start("[reporter]\ntimestats_directory = 'atoms'");
    let mut days = Vec::new();
    for number in 1..=PROCESSES {
        let device = agent.device().launch(&format!("app-{number}"));
        match number % 2 {
            0 => device.smooth(8).flip(Fault::LateFence(1)).smooth(1),
            _ => device.scroll(11),
        };
        // One exit in three is never seen, as after a loss. That fills every table on the first day.
        if !number.is_multiple_of(3) {
            device.exit();
        }
        device.idle(WEEK_REFRESHES.div_ceil(PROCESSES) - 11);

        if number.is_multiple_of(PROCESSES / 7) {
            let frames = device.idle(120).frames as f64;
            wait_until("the agent to catch up", || {
                agent.metrics().sum("frames_total", DISPLAY) == Some(frames)
            });
            let series = agent.metrics().series().count();
            days.push((agent.anonymous_kibibytes(), series));
        }
    }
    let frames = agent.device().frames;
    agent.finish_replay();
    assert_eq!(agent.metrics().count("frames_total", DISPLAY), frames);
    assert_eq!(
        agent.metrics().count("missed_vsyncs_total", DISPLAY),
        PROCESSES / 2
    );

    println!("KiB and series at the end of each day: {days:?}");
    let (first_kibibytes, first_series) = days[0];
    for &(kibibytes, series) in &days {
        // 85,000 more processes, so a leak of 7 bytes each shows.
        assert!(kibibytes < first_kibibytes + 512, "{days:?}");
        assert!(series < first_series * 11 / 10, "{days:?}");
    }
}

//! A workload's rate and lows, from its own log.

use frametrace_tests::truth::Truth;
use serde_json::Value;

use super::score::process;
use super::{Recording, assert_near};

/// A window's first and last frames get no verdict, and so have no time on screen.
const EDGE_FRAMES: usize = 10;

/// The rate of the slowest one in so many of the frames at these times.
fn low_fps(times_ns: &[u64], one_in: usize) -> Option<f64> {
    let mut frame_times: Vec<u64> = times_ns.windows(2).map(|it| it[1] - it[0]).collect();
    frame_times.sort_unstable_by(|left, right| right.cmp(left));
    let slowest = &frame_times[..frame_times.len().div_ceil(one_in)];
    (frame_times.len() >= one_in)
        .then(|| 1e9 * slowest.len() as f64 / slowest.iter().sum::<u64>() as f64)
}

/// Each field is the rate of one in so many of the frames. Returns the workload's process.
#[track_caller]
fn assert_fields(report: &str, pid: u32, times_ns: &[u64], fields: &[(&str, usize)]) -> Value {
    let report: Value = serde_json::from_str(report).unwrap();
    let mut processes = report["processes"].as_array().unwrap().iter();
    let process = processes.find(|it| it["pid"] == pid).unwrap();
    for &(field, one_in) in fields {
        let (found, logged) = (process[field].as_f64(), low_fps(times_ns, one_in));
        println!("{} {field}: {found:?}, logged {logged:?}", process["name"]);
        assert_eq!(found.is_some(), logged.is_some(), "{field}");
        if let Some((found, logged)) = found.zip(logged) {
            // The log's time is from some microseconds before the post.
            let [found_us, logged_us] = [found, logged].map(|fps| 1e6 / fps);
            assert_near(found_us, logged_us, logged_us * 0.005 + 5.0);
        }
    }
    process.clone()
}

/// For a workload that never rests. Returns its process in the JSON report.
#[track_caller]
pub fn assert_rates(recording: &Recording, truth: &Truth) -> Value {
    let shown = truth.frames.iter().filter_map(|it| it.shown);
    let presents_ns: Vec<u64> = shown.map(|it| it.present_ns).collect();
    // Without feedback, the log has no present times.
    if !presents_ns.is_empty() {
        let middle = &presents_ns[EDGE_FRAMES..presents_ns.len() - EDGE_FRAMES];
        let start_ns = recording.report(&[]).start_ns.unwrap();
        let just_after = |time_ns: u64| format!("{}ms", (time_ns - start_ns) / 1_000_000 + 2);
        let (from, to) = (just_after(middle[0]), just_after(middle[middle.len() - 1]));
        let report = recording.text(&["--format", "json", "--from", &from, "--to", &to]);
        let fields = [
            ("shown_low_1_percent_fps", 100),
            ("shown_low_0_1_percent_fps", 1000),
        ];
        assert_fields(&report, truth.pid, middle, &fields);
    }
    let posts_ns: Vec<u64> = truth.frames.iter().map(|it| it.post_ns).collect();
    let fields = [
        ("rendered_fps", 1),
        ("low_1_percent_fps", 100),
        ("low_0_1_percent_fps", 1000),
    ];
    assert_fields(
        &recording.text(&["--format", "json"]),
        truth.pid,
        &posts_ns,
        &fields,
    )
}

/// For a workload that was kept off the screen for a second or more, which is no frame time.
#[track_caller]
pub fn assert_slowest_frame_is_of_its_animation(recording: &Recording, truth: &Truth) {
    const AWAY_MS: f64 = 500.0;
    let gaps = truth.frames.windows(2);
    let gaps_ms = gaps.map(|pair| (pair[1].post_ns - pair[0].post_ns) as f64 / 1e6);
    let logged_ms = gaps_ms.filter(|&ms| ms < AWAY_MS).fold(0.0, f64::max);
    let report = recording.report(&[]);
    let times = process(&report, truth.pid)
        .throughput
        .rendered_frame_time_ms;
    let found_ms = times.unwrap().max;
    assert!(found_ms < logged_ms + 1.0, "{found_ms} ms, not {logged_ms}");
}

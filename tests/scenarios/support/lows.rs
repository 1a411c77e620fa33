//! A workload's rate and lows, from its own log.

use frametrace_tests::truth::Truth;
use serde_json::Value;

use super::assert_near;

/// The rate of the slowest one in so many of the frames at these times.
fn low_fps(times_ns: &[u64], one_in: usize) -> Option<f64> {
    let mut frame_times: Vec<u64> = times_ns.windows(2).map(|it| it[1] - it[0]).collect();
    frame_times.sort_unstable_by(|left, right| right.cmp(left));
    let slowest = &frame_times[..frame_times.len().div_ceil(one_in)];
    (frame_times.len() >= one_in)
        .then(|| 1e9 * slowest.len() as f64 / slowest.iter().sum::<u64>() as f64)
}

/// For a workload that never rests. Returns its process in the JSON report.
#[track_caller]
pub fn assert_rates(report: &Value, truth: &Truth) -> Value {
    let mut processes = report["processes"].as_array().unwrap().iter();
    let process = processes.find(|it| it["pid"] == truth.pid).unwrap();
    let posts_ns: Vec<u64> = truth.frames.iter().map(|it| it.post_ns).collect();
    let shown = truth.frames.iter().filter_map(|it| it.shown);
    let presents_ns: Vec<u64> = shown.map(|it| it.present_ns).collect();
    let figures = [
        ("rendered_fps", &posts_ns, 1),
        ("low_1_percent_fps", &posts_ns, 100),
        ("low_0_1_percent_fps", &posts_ns, 1000),
        ("shown_low_1_percent_fps", &presents_ns, 100),
        ("shown_low_0_1_percent_fps", &presents_ns, 1000),
    ];
    // Without feedback, the log has no present times.
    for (field, times_ns, one_in) in figures.into_iter().filter(|it| !it.1.is_empty()) {
        let (found, logged) = (process[field].as_f64(), low_fps(times_ns, one_in));
        println!("{} {field}: {found:?}, logged {logged:?}", process["name"]);
        assert_eq!(found.is_some(), logged.is_some(), "{field}");
        if let Some((found, logged)) = found.zip(logged) {
            // The log's time is from just before the post.
            assert_near(found, logged, logged * 0.005);
        }
    }
    process.clone()
}

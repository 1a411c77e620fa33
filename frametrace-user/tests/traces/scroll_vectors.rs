//! Chromium's own test cases for scroll jank v4, and cases derived from its rules.

use frametrace::model::ScrollReason;
use frametrace::verdict::input::{Decider, Parameters, ScrollFrame};
use serde_json::Value;

use crate::shared;

#[test]
fn all_41_scenarios_pass() {
    let Some(path) = shared("vectors/scroll-v4-vectors.json") else {
        return;
    };
    let vectors: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let scenarios = vectors["scenarios"].as_array().unwrap();
    assert_eq!(scenarios.len(), 41);
    for scenario in scenarios {
        let parameter = |name: &str| scenario["params"][name].as_f64().unwrap();
        let parameters = Parameters {
            discount_ppm: (parameter("discount_factor") * 1e6).round() as u32,
            stability_correction_ppm: (parameter("stability_correction") * 1e6).round() as u32,
            fast_scroll_px: parameter("fast_scroll_threshold_px") as f32,
            fling_px: parameter("fling_threshold_px") as f32,
        };
        assert_eq!(parameters, Parameters::default());
        let mut decider = Decider::new(parameters);
        for (index, frame) in scenario["frames"].as_array().unwrap().iter().enumerate() {
            if !frame["before"].as_array().unwrap().is_empty() {
                decider.restart();
            }
            let expected = scenario["expected"][index].as_object().map(|missed| {
                ScrollReason::ALL.map(|reason| missed[reason.name()].as_u64().unwrap() as u32)
            });
            let missed = decider.decide(&scroll_frame(frame));
            assert_eq!(missed, expected, "{}, frame {index}", scenario["name"]);
        }
    }
}

fn scroll_frame(frame: &Value) -> ScrollFrame {
    let time_ns = |name: &str| frame[name].as_u64().map(|time_us| time_us * 1000);
    let distance_px = |name: &str| frame[name].as_f64().unwrap() as f32;
    ScrollFrame {
        first_input_ns: time_ns("first_input_us").unwrap(),
        last_input_ns: time_ns("last_input_us").unwrap(),
        begin_ns: time_ns("begin_frame_us").unwrap(),
        present_ns: time_ns("present_us"),
        period_ns: time_ns("interval_us").unwrap(),
        distance_px: distance_px("total_delta_px"),
        inertial_px: (frame["has_inertial_input"] == true)
            .then(|| distance_px("max_inertial_delta_px")),
        after_pause: false,
    }
}

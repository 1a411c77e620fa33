//! `--format html`, in headless Chromium.

#[allow(dead_code, reason = "the other views use the rest")]
#[path = "../views/desk.rs"]
mod desk;
#[allow(dead_code, reason = "the other views use the rest")]
#[path = "../views/harness.rs"]
mod harness;
#[path = "../support/install.rs"]
mod install;
mod node;

use std::sync::LazyLock;

use serde_json::{Value, json};

use desk::{Desk, hostile_trace};
use harness::*;

/// One browser serves every test: the faulty desk, a hostile name, nothing, and ten minutes.
static SEEN: LazyLock<[Value; 4]> = LazyLock::new(|| {
    let long = Desk {
        vsyncs: 36_000,
        game_faults: (1..350).map(|turn| (turn * 100, 1 + turn % 5)).collect(),
        ..Desk::smooth()
    };
    let traces = [
        Desk::faulty().record(),
        hostile_trace(),
        desk::record(&desk::preamble()),
        long.record(),
    ];
    let mut browser = node::script("use_page.cjs");
    for trace in &traces {
        trace.report("--format html --output page.html");
        browser.arg(trace.path("page.html"));
    }
    serde_json::from_str(&stdout_of(&mut browser)).unwrap()
});

fn string(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn range(step: &Value) -> (f64, f64) {
    (step["from"].as_f64().unwrap(), step["to"].as_f64().unwrap())
}

fn span(step: &Value) -> f64 {
    range(step).1 - range(step).0
}

#[test]
fn no_page_logs_an_error_or_makes_a_request() {
    for page in &*SEEN {
        assert_eq!(page["problems"], json!([]));
    }
}

#[test]
fn the_answer_comes_first() {
    let text = string(&SEEN[0]["text"]);
    assert_has(&text[..80], "4 hitches, 3 of them caused by game (201)");
    for part in [
        "app CPU",
        "deadline",
        "Histograms",
        "Input latency and scroll jank",
    ] {
        assert_has(text, part);
    }
    assert_has(&string(&SEEN[2]["text"])[..80], "No frames were seen");
}

#[test]
fn a_click_on_a_hitch_zooms_to_it_and_says_who_why_and_what_to_check() {
    let (opened, clicked) = (&SEEN[0]["opened"], &SEEN[0]["clickedHitch"]);
    // The second worst was shown at vsync 483.
    let (from, to) = range(clicked);
    assert!(span(opened) > 9.9 && span(clicked) < 1.1 && (from..to).contains(&8.05));
    assert_ne!(opened["picture"], clicked["picture"]);
    for part in [
        "3 missed vsyncs",
        "game (201)",
        "busy on the CPU",
        "Check",
        "perf record",
    ] {
        assert_has(string(&clicked["detail"]), part);
    }
}

#[test]
fn the_mouse_selects_zooms_and_pans_on_ten_seconds_and_on_ten_minutes() {
    for page in [&SEEN[0], &SEEN[3]] {
        assert_has(string(&page["clickedFrame"]["detail"]), "On time");
        assert!(span(&page["wheeled"]) < span(&page["steppedRight"]) / 2.0);
        assert!(range(&page["dragged"]).0 < range(&page["wheeled"]).0);
    }
    assert!(span(&SEEN[3]["opened"]) >= 600.0);
}

#[test]
fn the_keyboard_reaches_frames_and_hitches() {
    let page = &SEEN[0];
    assert_ne!(
        page["steppedRight"]["detail"],
        page["clickedFrame"]["detail"]
    );
    assert_eq!(range(&page["reset"]), range(&page["opened"]));
    assert_has(string(&page["nextHitch"]["detail"]), "3 missed vsyncs");
    assert_has(string(&page["enteredHitch"]["detail"]), "4 missed vsyncs");
}

#[test]
fn it_follows_the_systems_dark_theme() {
    let (light, dark) = (&SEEN[0]["enteredHitch"], &SEEN[0]["dark"]);
    assert_ne!(light["background"], dark["background"]);
    assert_ne!(light["picture"], dark["picture"]);
}

#[test]
fn a_name_like_markup_stays_text() {
    let markup = "</script><!--<img src=x onerror=alert(1)>";
    assert_eq!(SEEN[1]["images"], 0);
    assert_has(&string(&SEEN[1]["text"])[..120], markup);
    assert_has(string(&SEEN[1]["clickedHitch"]["detail"]), markup);
}

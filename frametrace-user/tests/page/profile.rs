//! `--format folded` and `pprof`, the flame graph as files. pprof is decoded by a package from npm.

use serde_json::{Value, json};

use crate::desk::{Desk, HOSTILE, PERIOD_NS};
use crate::{causes, node, stdout_of, text};

#[test]
fn folded_text_gives_each_root_stack_the_time_that_it_cost() {
    let folded = causes::render("folded", &Desk::faulty().events(), &[]);
    assert_eq!(
        text(&folded).lines().collect::<Vec<_>>(),
        [
            "backup;gzip;[hog] 33333",
            "font-service;scanner;main;serve;rescan 66667",
            "game;render;main;tick;collide<[f32: 4]> 66667",
        ]
    );
}

#[test]
fn a_hostile_name_adds_no_line_and_no_frame() {
    let desk = Desk {
        game_name: HOSTILE,
        ..Desk::faulty()
    };
    let folded = text(&causes::render("folded", &desk.events(), &[]));
    let depths: Vec<usize> = folded.lines().map(|line| line.split(';').count()).collect();
    assert_eq!(depths, [5, 3, 5]);
    assert!(!folded.contains('\x1b'));
}

fn decoded(trace: &crate::Trace) -> Value {
    let printed = stdout_of(node::script("decode_pprof.cjs").arg(trace.path("out.pprof")));
    serde_json::from_str(&printed).unwrap()
}

#[test]
fn pprof_holds_the_same_with_the_number_of_hitches() {
    let (desk, trace) = (Desk::faulty(), Desk::faulty().record());
    std::fs::write(
        trace.path("out.pprof"),
        causes::render("pprof", &desk.events(), &[]),
    )
    .unwrap();
    assert_eq!(
        decoded(&trace),
        json!({
            "types": ["hitches/count", "hitch_time/nanoseconds"],
            "samples": [
                [["[hog]", "gzip", "backup"], [1, 2 * PERIOD_NS]],
                [["rescan", "serve", "main", "scanner", "font-service"], [1, 4 * PERIOD_NS]],
                [["collide<[f32; 4]>", "tick", "main", "render", "game"], [2, 4 * PERIOD_NS]],
            ],
        })
    );
}

#[test]
fn with_no_stacks_the_time_goes_to_the_culprit_and_with_no_hitch_nowhere() {
    let folded = Desk::faulty().record().report("--format folded");
    let lines = folded.lines().map(|line| {
        let (stack, time_us) = line.rsplit_once(' ').unwrap();
        (stack.split(';').next().unwrap(), time_us)
    });
    assert_eq!(
        lines.collect::<Vec<_>>(),
        [("compositor", "33333"), ("game", "133333")]
    );

    let smooth = Desk::smooth().record();
    smooth.report("--format pprof --output out.pprof");
    assert_eq!(decoded(&smooth)["samples"], json!([]));
}

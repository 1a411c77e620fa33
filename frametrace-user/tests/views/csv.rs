//! `--format csv`.

use std::collections::HashMap;

use crate::desk::{Desk, INPUT_LATENCY_NS, PERIOD_NS, hostile_trace};
use crate::shared;

type Row = HashMap<String, String>;

fn rows(text: &str) -> Vec<Row> {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    reader.deserialize().map(Result::unwrap).collect()
}

#[track_caller]
fn assert_ms(row: &Row, column: &str, truth_ns: i64) {
    let error_ms = row[column].parse::<f64>().unwrap() - truth_ns as f64 / 1e6;
    assert!(error_ms.abs() < 0.001, "{column} in {row:?}");
}

#[test]
fn there_is_a_row_for_each_frame_with_na_for_the_unknown() {
    // Long enough that rows are written while more are coming.
    let trace = Desk {
        vsyncs: 2000,
        ..Desk::faulty()
    }
    .record();
    let rows = rows(&trace.report("--format csv"));
    assert_eq!(rows.len(), trace.frames("").len());
    let game: Vec<&Row> = rows
        .iter()
        .filter(|row| row["Application"] == "game")
        .collect();
    assert_eq!(
        (&*game[0]["MsBetweenPresents"], &*game[0]["MsInPresentAPI"]),
        ("NA", "NA")
    );
    assert_eq!(
        game.iter()
            .filter(|row| row["MsBetweenAppStart"] == "NA")
            .count(),
        1
    );

    let late = game.iter().find(|row| row["MissedVsyncs"] == "4").unwrap();
    assert_eq!(
        (&*late["JankCause"], &*late["PresentMode"]),
        ("cpu", "Composed: Flip")
    );
    assert_ms(late, "MsBetweenDisplayChange", 5 * PERIOD_NS as i64);
    assert_ms(late, "MsAnimationError", -4 * PERIOD_NS as i64);
    assert_ms(late, "MsRenderPresentLatency", 4_000_000);
    assert_ms(late, "MsGPUBusy", 3_500_000);
    let scrolled = rows
        .iter()
        .find(|row| row["ScrollMissedVsyncs"] == "0")
        .unwrap();
    assert_ms(
        scrolled,
        "MsAllInputToPhotonLatency",
        INPUT_LATENCY_NS as i64,
    );
}

#[test]
fn the_columns_are_presentmons_in_its_order() {
    let Some(folder) = shared("traces/presentmon") else {
        return;
    };
    let mut files = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let gold = files.find(|path| path.extension().is_some_and(|it| it == "csv"));
    let gold = std::fs::read_to_string(gold.unwrap()).unwrap();
    // The sample was taken with the option that gives these two in counter ticks.
    let gold = gold
        .replace("TimeInQPC", "TimeInMs")
        .replace("CPUStartQPC", "CPUStartTimeInMs");
    let mut theirs = gold.lines().next().unwrap().split(',');
    for ours in Desk::smooth()
        .record()
        .report("--format csv")
        .split(',')
        .take(28)
    {
        assert!(theirs.any(|name| name == ours), "{ours}");
    }
}

#[test]
fn a_name_is_never_a_formula() {
    let rows = rows(&hostile_trace().report("--format csv --process 201"));
    assert!(rows.len() > 500);
    assert!(
        rows.iter()
            .all(|row| row["Application"].starts_with("'=1+1,\"</script>"))
    );
}

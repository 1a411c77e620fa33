//! `--format csv`.

use std::collections::HashMap;
use std::process::Command;

use crate::desk::{Desk, INPUT_LATENCY_NS, PERIOD_NS, hostile_trace};
use crate::{FRAMETRACE, items, package, shared, stdout_of};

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

/// From a run in the corpus.
fn kept(run: &str, flags: &str) -> Vec<Row> {
    let mut report = Command::new(FRAMETRACE);
    report.arg("report").args(flags.split(' '));
    rows(&stdout_of(
        report.arg(package().join("../tests/corpus").join(run)),
    ))
}

#[test]
fn no_duration_is_negative() {
    for run in [
        "current/programs-sway-6.12/sdl-stalls.ftr",
        "current/programs-weston-6.12/gl.ftr",
        "772fdef/kms-6.12/fences.ftr",
    ] {
        let rows = kept(run, "--format csv");
        let cells = rows.iter().flatten();
        let durations = cells.filter(|it| it.0.starts_with("Ms") && it.0 != "MsAnimationError");
        let numbers = durations.filter_map(|(name, cell)| Some((name, cell.parse::<f64>().ok()?)));
        let least = numbers.min_by(|left, right| left.1.total_cmp(&right.1));
        assert!(least.unwrap().1 >= 0.0, "{least:?} in {run}");
    }
}

#[test]
fn capframex_gets_the_games_rows_alone_with_its_drops() {
    let run = "772fdef/sway-6.12/pacing.ftr";
    let truth = std::fs::read(package().join("../tests/corpus/772fdef/sway-6.12/free.json.zst"));
    let truth = zstd::decode_all(&truth.unwrap()[..]).unwrap();
    let truth: serde_json::Value = serde_json::from_slice(&truth).unwrap();
    let frames = &items(&truth["frames"])[1..];
    let rows = kept(run, "--format capframex");
    assert_eq!(rows.len(), frames.len());
    assert!(rows.iter().any(|row| row["Dropped"] == "1"));
    let number = |row: &Row, column: &str| row[column].parse::<f64>().unwrap();
    for (row, frame) in rows.iter().zip(frames) {
        assert_eq!(row["Application"], "free");
        assert_eq!(number(row, "Dropped") == 1.0, frame["shown"].is_null());
        let logged_ns = frame["post_ns"].as_f64().unwrap() - frames[0]["post_ns"].as_f64().unwrap();
        let seconds = number(row, "TimeInSeconds") - number(&rows[0], "TimeInSeconds");
        assert!((seconds - logged_ns / 1e9).abs() < 0.001, "{row:?}");
        assert!(number(row, "MsBetweenPresents") > 0.0);
    }
    // It takes its time axis from this column.
    assert!(rows.is_sorted_by_key(|row| number(row, "CPUStartTimeInMs")));
    let chosen = kept(run, "--format capframex --process jittery");
    assert!(chosen.len() > 300 && chosen.iter().all(|row| row["Application"] == "jittery"));
}

//! Film on a real television, as a light sensor saw it.

use crate::scene::{START_NS, Scene, Screen};
use crate::support::shared;

const FIXED_RATE: [(&str, f64); 3] = [
    ("evr_23p_at_59hz", 60_000.0 / 1001.0),
    ("evr_23p_at_60hz", 60.0),
    ("mpv_23p_at_119hz", 120_000.0 / 1001.0),
];

struct Film {
    intervals_ns: Vec<i64>,
    /// The interval that the deliberately delayed frame ends.
    marked: usize,
}

/// `None`, and says so, where the outside data is absent.
fn load(name: &str) -> Option<Film> {
    let path = shared(&format!("traces/videojitter/{name}.csv"))?;
    let rows: Vec<_> = csv::Reader::from_path(path)
        .unwrap()
        .into_records()
        .skip(1)
        .map(Result::unwrap)
        .collect();
    let intervals_ns = rows
        .iter()
        .map(|row| (row[2].parse::<f64>().unwrap() * 1e9) as i64)
        .collect();
    Some(Film {
        intervals_ns,
        marked: rows.iter().position(|row| &row[4] == "True").unwrap(),
    })
}

fn holds(film: &Film, refresh_hz: f64) -> Vec<i64> {
    film.intervals_ns
        .iter()
        .map(|&interval_ns| (interval_ns as f64 * refresh_hz / 1e9).round() as i64)
        .collect()
}

/// Which holds end in a hitch.
fn hitches(refresh_hz: f64, holds: &[i64]) -> Vec<usize> {
    let mut scene = Scene::flips_only();
    let screen = scene.screen(refresh_hz);
    let sequences = scene.holds(&screen, holds);
    scene
        .judge()
        .hitches()
        .iter()
        .map(|(sequence, _)| sequences.binary_search(sequence).unwrap())
        .collect()
}

/// Whether the pattern slips within a few frames of `index`. There a delay and a slip look the same.
fn near_a_slip(holds: &[i64], index: usize) -> bool {
    holds[index - 8..index + 8]
        .windows(3)
        .any(|run| run[0] != run[2])
}

#[test]
fn each_fixed_rate_film_has_one_hitch_at_the_marked_frame() {
    for (name, refresh_hz) in FIXED_RATE {
        let Some(film) = load(name) else { return };
        assert_eq!(
            hitches(refresh_hz, &holds(&film, refresh_hz)),
            [film.marked],
            "{name}"
        );

        // Again on the sensor's own times, noise and all.
        let mut scene = Scene::flips_only();
        let screen = scene.screen(refresh_hz);
        let (mut sequence, mut time_ns, mut flips) = (0, START_NS, Vec::new());
        for (hold, interval_ns) in holds(&film, refresh_hz).into_iter().zip(&film.intervals_ns) {
            (1..=hold).for_each(|step| {
                scene.vblank(
                    &screen,
                    sequence + step as u64,
                    time_ns + interval_ns * step / hold,
                )
            });
            (sequence, time_ns) = (sequence + hold as u64, time_ns + interval_ns);
            scene.delivery(&screen, sequence, time_ns);
            flips.push(sequence);
        }
        let found: Vec<u64> = scene
            .judge()
            .hitches()
            .iter()
            .map(|&(sequence, _)| sequence)
            .collect();
        assert_eq!(found, [flips[film.marked]], "{name}");
    }
}

#[test]
fn the_variable_refresh_film_has_one_hitch_at_the_marked_frame() {
    let Some(film) = load("mpv_23p_vrr") else {
        return;
    };
    // The driver may show each picture once, or twice to stay within the panel's range.
    for repeats in [1, 2] {
        let mut scene = Scene::flips_only();
        let screen: Screen = scene.screen(120.0);
        let (mut sequence, mut time_ns, mut flips) = (0, START_NS, Vec::new());
        for (index, interval_ns) in film.intervals_ns.iter().enumerate() {
            let vblanks = if index == film.marked && repeats == 2 {
                4
            } else {
                repeats
            };
            (1..=vblanks).for_each(|step| {
                scene.vblank(
                    &screen,
                    sequence + step as u64,
                    time_ns + interval_ns * step / vblanks,
                )
            });
            (sequence, time_ns) = (sequence + vblanks as u64, time_ns + interval_ns);
            scene.delivery(&screen, sequence, time_ns);
            flips.push(sequence);
        }
        let found: Vec<u64> = scene
            .judge()
            .hitches()
            .iter()
            .map(|&(sequence, _)| sequence)
            .collect();
        assert_eq!(found, [flips[film.marked]], "{repeats} vblanks a picture");
    }
}

#[test]
fn one_refresh_of_delay_is_one_hitch_with_or_without_catching_up() {
    for (name, refresh_hz) in FIXED_RATE {
        let Some(film) = load(name) else { return };
        let healthy = &holds(&film, refresh_hz)[..film.marked];
        for index in (9..healthy.len() - 9)
            .step_by(3)
            .filter(|&index| !near_a_slip(healthy, index))
        {
            for catches_up in [false, true] {
                let mut delayed = healthy.to_vec();
                delayed[index] += 1;
                delayed[index + 1] -= i64::from(catches_up);
                assert_eq!(
                    hitches(refresh_hz, &delayed),
                    [index],
                    "{name}, catching up: {catches_up}"
                );
            }
        }
    }
}

#[test]
fn a_3_3_hold_is_natural_only_where_the_drift_predicts_it() {
    // At 59.94 Hz there is no drift at all. At 60 Hz it slips at 53, 252 and so on.
    for ((name, refresh_hz), places) in [
        (FIXED_RATE[0], [40, 100, 600]),
        (FIXED_RATE[1], [100, 150, 330]),
    ] {
        let Some(film) = load(name) else { return };
        let healthy = &holds(&film, refresh_hz)[..film.marked];
        assert_eq!(hitches(refresh_hz, healthy), [0; 0], "{name}");
        for place in places {
            let index = place + usize::from(healthy[place] == 3);
            let mut slipped = healthy.to_vec();
            slipped.insert(index, 3);
            assert_eq!(slipped[index - 2..index + 2], [2, 3, 3, 2]);
            assert_eq!(hitches(refresh_hz, &slipped), [index], "{name}");
        }
    }
}

//! Rhythms that are not jank, and their breaks, which are.

use frametrace::internals::event::{self, Kind};

use crate::kms_app::{EASY, KmsApp, Work};
use crate::scene::{MS, Scene, Verdicts, content_holds, ms};

fn flips(refresh_hz: f64, holds: &[i64]) -> (Verdicts, Vec<u64>) {
    let mut scene = Scene::flips_only();
    let screen = scene.screen(refresh_hz);
    let sequences = scene.holds(&screen, holds);
    (scene.judge(), sequences)
}

fn player(refresh_hz: f64) -> (Scene, KmsApp) {
    let mut scene = Scene::new();
    let screen = scene.screen(refresh_hz);
    let app = KmsApp::new(&mut scene, screen, 10, "player");
    (scene, app)
}

#[test]
fn a_change_of_rate_is_no_hitch() {
    let holds = [
        vec![1; 120],
        vec![2; 60],
        [3, 2].repeat(30),
        vec![4; 40],
        vec![1; 120],
        vec![3; 40],
    ]
    .concat();
    flips(60.0, &holds).0.assert_smooth();
    let (mut scene, mut app) = player(60.0);
    for hold in holds {
        app.held(&mut scene, hold);
    }
    scene.judge().assert_smooth();
}

#[test]
fn a_short_bad_patch_is_a_hitch_and_not_a_new_rate() {
    let (verdicts, sequences) = flips(60.0, &[vec![1; 60], vec![2; 12], vec![1; 60]].concat());
    assert_eq!(verdicts.hitches(), [(sequences[60], 12)]);
}

#[test]
fn a_deliberate_half_rate_counts_only_its_breaks() {
    for refresh_hz in [59.94, 60.0, 144.0] {
        let (verdicts, sequences) = flips(
            refresh_hz,
            &[vec![2; 90], vec![3], vec![2; 50], vec![5], vec![2; 50]].concat(),
        );
        assert_eq!(
            verdicts.hitches(),
            [(sequences[90], 1), (sequences[141], 3)]
        );
        verdicts.assert_says("intent unknown");
    }
}

#[test]
fn work_that_outgrows_the_period_is_jank_before_it_is_a_new_rate() {
    let (mut scene, mut app) = player(60.0);
    app.frames(&mut scene, 60, EASY);
    app.frames(
        &mut scene,
        45,
        Work {
            cpu_ns: 20 * MS,
            ..EASY
        },
    );
    app.frames(&mut scene, 60, EASY);
    let verdicts = scene.judge();
    assert_eq!(verdicts.blames(), [("cpu", Some(10))]);
    assert_eq!(verdicts.report.hitches[0].missed_vsyncs, 45);
}

#[test]
fn late_fences_on_every_other_frame_teach_no_cadence() {
    let (mut scene, mut app) = player(60.0);
    for _ in 0..60 {
        app.frame(
            &mut scene,
            Work {
                gpu_ns: 15 * MS,
                ..EASY
            },
        );
        app.frame(
            &mut scene,
            Work {
                gpu_ns: 17 * MS,
                ..EASY
            },
        );
    }
    let missed = scene.judge().report.displays[0]
        .figures
        .missed_vsyncs
        .unwrap();
    assert!((58..=60).contains(&missed), "{missed}");
}

#[test]
fn typing_and_a_blinking_cursor_are_not_animation() {
    for seed in 0..20 {
        let (mut scene, mut app) = player(60.0);
        scene.random.seed(seed);
        let mut holds = Vec::new();
        for _ in 0..200 {
            holds.push(scene.random.i64(4..25));
            // Some keys are drawn in two steps.
            holds.extend((scene.random.u8(..3) == 0).then_some(1));
        }
        holds.extend([30, 30, 31, 30, 30, 12, 12, 13, 12, 12, 12, 12, 13, 12].repeat(3));
        flips(60.0, &holds).0.assert_smooth();
        for hold in holds {
            let sleep_ns =
                (hold - 1) * app.screen.period_ns + scene.random.i64(..15 * MS).rem_euclid(15 * MS);
            app.frame(
                &mut scene,
                Work {
                    sleep_ns,
                    gpu_ns: MS,
                    ..EASY
                },
            );
        }
        scene.judge().assert_smooth();
    }
}

#[test]
fn an_erratic_game_is_judged_against_its_median_hold() {
    let (mut scene, mut app) = player(144.0);
    let mut long_frames = Vec::new();
    for frame in 0..600 {
        let cpu_ns = if frame % 100 == 50 {
            80 * MS
        } else {
            scene.random.i64(ms(22.0)..ms(34.0))
        };
        let sequence = app.frame(&mut scene, Work { cpu_ns, ..EASY });
        long_frames.extend((frame % 100 == 50).then_some(sequence));
    }
    let found: Vec<u64> = scene
        .judge()
        .hitches()
        .into_iter()
        .filter(|&(_, missed)| missed > 1)
        .map(|(sequence, _)| sequence)
        .collect();
    assert_eq!(found, long_frames);
}

/// The vblank numbers of the frames that were judged janky.
fn janky(verdicts: &Verdicts) -> Vec<u64> {
    let frames = verdicts.frames().filter(|frame| frame.is_janky());
    frames.filter_map(|frame| frame.sequence).collect()
}

/// Those of the vblank numbers that come more than one refresh after the one before.
fn held(sequences: &[u64]) -> Vec<u64> {
    let pairs = sequences.windows(2).filter(|pair| pair[1] - pair[0] > 1);
    pairs.map(|pair| pair[1]).collect()
}

#[test]
fn an_erratic_game_that_never_waits_passes_for_neither_idle_nor_capped() {
    for seed in 0..200 {
        let (mut scene, mut app) = player(60.0);
        scene.random.seed(seed);
        let mut post_ns = app.now_ns;
        let mut sequences = Vec::new();
        for _ in 0..400 {
            // It starts each frame as it posts the one before, at 35 to 55 fps.
            app.now_ns = post_ns;
            let cpu_ns = scene.random.i64(ms(18.2)..ms(28.5));
            post_ns += cpu_ns;
            sequences.push(app.frame(&mut scene, Work { cpu_ns, ..EASY }));
        }
        let (janky, held) = (janky(&scene.judge()), held(&sequences));
        assert!(janky.iter().all(|frame| held.contains(frame)), "{seed}");
        assert!(janky.len() * 10 >= held.len() * 9, "{seed}: {janky:?}");
    }
}

#[test]
fn a_frame_cap_is_named_and_a_late_frame_under_it_is_found() {
    for fps in [24.0, 40.0, 45.0, 50.0, 58.0] {
        let (mut scene, mut app) = player(60.0);
        let mut post_ns = app.now_ns + 5 * MS;
        let mut late = Vec::new();
        for frame in 0..600 {
            post_ns += (1e9 / fps) as i64 + if frame == 400 { 50 * MS } else { 0 };
            let jitter_ns = scene.jitter_ns(0.3);
            let sequence = app.frame_at(&mut scene, post_ns + jitter_ns, EASY);
            late.extend((frame == 400).then_some(sequence));
        }
        let verdicts = scene.judge();
        let found: Vec<u64> = verdicts
            .hitches()
            .into_iter()
            .map(|(sequence, _)| sequence)
            .collect();
        assert_eq!(found, late, "{fps} fps");
        let named = verdicts.report.displays[0].figures.cadences[0].fps.unwrap();
        assert!((named - fps).abs() < 0.6, "{fps} fps was named {named}");
    }
}

/// A game that posts after `interval_ms`, or when the work of its n-th frame is done if that is
/// later. Returns the verdicts, and the vblank numbers of the frames that were held.
fn limited_game(interval_ms: f64, cpu_ms: impl Fn(usize) -> f64) -> (Verdicts, Vec<u64>) {
    let (mut scene, mut app) = player(60.0);
    let mut post_ns = app.now_ns;
    let mut sequences = Vec::new();
    for frame in 0..600 {
        let cpu_ns = ms(cpu_ms(frame)) + scene.jitter_ns(0.5);
        let sleep_ns = (ms(interval_ms) - cpu_ns).max(0);
        app.now_ns = post_ns;
        post_ns += sleep_ns + cpu_ns;
        let work = Work {
            cpu_ns,
            sleep_ns,
            ..EASY
        };
        sequences.push(app.frame(&mut scene, work));
    }
    (scene.judge(), held(&sequences))
}

#[test]
fn a_scene_that_evenly_outgrows_its_pace_is_no_frame_cap() {
    for heavy_ms in [17.6, 18.5, 19.7, 22.0] {
        let cpu_ms = |frame| match frame {
            100..500 => heavy_ms,
            _ => 3.0,
        };
        let (verdicts, held) = limited_game(1000.0 / 60.0, cpu_ms);
        assert_eq!(janky(&verdicts), held, "{heavy_ms} ms");
    }
}

#[test]
fn a_frame_cap_stays_one_in_a_heavy_scene_and_when_it_spins() {
    for interval_ms in [17.0, 17.6, 18.5, 20.0] {
        let heavy_later = |frame| match frame {
            100..500 => interval_ms - 1.0,
            _ => 3.0,
        };
        limited_game(interval_ms, heavy_later).0.assert_smooth();
        limited_game(interval_ms, |_| interval_ms).0.assert_smooth();
    }
}

#[test]
fn an_app_with_no_time_to_spare_below_the_refresh_rate_is_of_unknown_intent() {
    for cpu_ms in [17.0, 17.6, 18.5, 20.0, 41.0] {
        let (verdicts, _) = limited_game(1000.0 / 60.0, |_| cpu_ms);
        verdicts.assert_says("intent unknown");
    }
    // Too few easy frames to show the pace that it chose.
    let (verdicts, _) = limited_game(1000.0 / 60.0, |frame| if frame < 20 { 3.0 } else { 17.6 });
    verdicts.assert_says("intent unknown");
}

#[test]
fn a_cap_with_time_to_spare_and_a_busy_app_that_keeps_up_raise_no_doubt() {
    for (interval_ms, cpu_ms) in [(17.0, 3.0), (17.6, 8.0), (41.7, 8.0), (1000.0 / 60.0, 15.0)] {
        let (verdicts, _) = limited_game(interval_ms, |_| cpu_ms);
        verdicts.assert_smooth();
        assert!(!verdicts.text().contains("intent"), "{}", verdicts.text());
    }
}

#[test]
fn film_whose_usual_gpu_work_crosses_vsyncs_is_smooth_from_its_first_frame() {
    for (refresh_hz, fps) in [(60.0, 23.976), (60.0, 30.0), (144.0, 25.0)] {
        let (mut scene, mut app) = player(refresh_hz);
        let first_ns = app.screen.vsync_ns(3) - 5 * MS;
        for frame in 0..300 {
            app.frame_at(
                &mut scene,
                first_ns + (f64::from(frame) * 1e9 / fps) as i64,
                Work {
                    gpu_ns: 6 * MS,
                    ..EASY
                },
            );
        }
        scene.judge().assert_smooth();
    }
}

#[test]
fn faults_close_together_are_not_a_cadence() {
    let (mut scene, mut app) = player(60.0);
    app.frames(&mut scene, 30, EASY);
    let mut faults = Vec::new();
    for missed in [1, 1, 1, 4, 1, 2, 1, 1, 5, 3].repeat(5) {
        faults.push((app.held(&mut scene, missed + 1), missed as u32));
        app.frames(&mut scene, 4, EASY);
    }
    assert_eq!(scene.judge().hitches(), faults);
}

#[test]
fn an_expected_rate_settles_intent_both_ways() {
    let (mut scene, mut app) = player(60.0);
    (0..90).for_each(|_| _ = app.held(&mut scene, 2));
    scene.clone().expect_fps("30").judge().assert_smooth();
    scene.clone().expect_fps("other=60").judge().assert_smooth();
    for rate in ["60", "player=60", "10=60"] {
        assert_eq!(
            scene.clone().expect_fps(rate).judge().report.hitches[0].missed_vsyncs,
            89
        );
    }

    let (mut scene, mut app) = player(60.0);
    app.frame(&mut scene, EASY);
    app.frames(
        &mut scene,
        90,
        Work {
            gpu_ns: 20 * MS,
            ..EASY
        },
    );
    assert_eq!(scene.judge().hitches().len(), 1);
    scene.expect_fps("30").judge().assert_smooth();
}

#[test]
fn film_keeps_an_expected_rate_through_its_slips() {
    for (refresh_hz, rate) in [
        (60.0, "23.976"),
        (59.94, "24"),
        (144.0, "23.976"),
        (60.0, "25"),
        (75.0, "24"),
    ] {
        let mut scene = Scene::flips_only().expect_fps(rate);
        let screen = scene.screen(refresh_hz);
        scene.holds(
            &screen,
            &content_holds(rate.parse().unwrap(), &screen, 1000, 0.3, || 0),
        );
        scene.judge().assert_smooth();
    }
}

#[test]
fn tearing_flips_are_judged_by_their_intervals() {
    let (mut scene, mut app) = player(60.0);
    app.template.tearing = true;
    for frame in 0..600 {
        let cpu_ns = if frame == 300 {
            55 * MS
        } else {
            scene.random.i64(3 * MS..8 * MS)
        };
        let (commit, ready_ns) = app.commit(&mut scene, Work { cpu_ns, ..EASY });
        // The completion carries the last vblank's number and time.
        let vsync = app.screen.vsync_for(ready_ns) - 1;
        let (sequence, present_ns) = (
            app.screen.sequence(vsync),
            app.screen.vsync_ns(vsync) as u64,
        );
        app.now_ns = ready_ns + 100_000;
        scene.add(
            app.now_ns,
            Kind::Flip(event::Flip {
                display: app.screen.id,
                commit,
                sequence,
                present_ns,
                ..Default::default()
            }),
        );
    }
    let verdicts = scene.judge();
    assert_eq!(verdicts.blames(), [("cpu", Some(10))]);
    assert_eq!(verdicts.report.hitches[0].missed_vsyncs, 3);
    assert_eq!(verdicts.report.displays[0].figures.tearing_flips, Some(600));
}

#[test]
fn under_variable_refresh_lateness_is_counted_in_frames_of_the_cadence() {
    let (mut scene, mut app) = player(144.0);
    scene.declare(
        app.now_ns,
        event::Display {
            variable_refresh: true,
            ..app.screen.state()
        },
    );
    let mut late = Vec::new();
    for frame in 0..600 {
        // The rate sinks from 100 to 50 fps, and one frame takes three frames' time.
        let interval_ns = 10 * MS + frame * MS / 60 + scene.jitter_ns(1.0);
        let sequence = app.variable_frame(
            &mut scene,
            if frame == 300 { 45 * MS } else { interval_ns },
            EASY,
        );
        late.extend((frame == 300).then_some((sequence, 2)));
    }
    assert_eq!(scene.judge().hitches(), late);
}

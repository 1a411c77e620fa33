//! Twenty situations that people have reported: what the report must say of each, and must not.

use frametrace::event::{self, Kind};
use frametrace::model::{Evidence, Finding, Role};
use frametrace::stats::report::{PatternKind, Timestamps};

use crate::desktop::{self, COMPOSITOR, Client, easy};
use crate::kms_app::{EASY, KmsApp, Work};
use crate::scene::{MS, START_NS, Scene, Verdicts, content_holds, ms};

const APP: u32 = 10;

fn app_at(refresh_hz: f64) -> (Scene, KmsApp) {
    let mut scene = Scene::new();
    let screen = scene.screen(refresh_hz);
    let app = KmsApp::new(&mut scene, screen, APP, "app");
    (scene, app)
}

fn variable_refresh_app() -> (Scene, KmsApp) {
    let (mut scene, app) = app_at(144.0);
    scene.declare(
        app.now_ns,
        event::Display {
            variable_refresh: true,
            ..app.screen.state()
        },
    );
    (scene, app)
}

fn patterns(verdicts: &Verdicts) -> impl Iterator<Item = PatternKind> {
    verdicts.report.patterns.iter().map(|pattern| pattern.kind)
}

#[track_caller]
fn assert_near(actual: Option<f64>, expected: f64, tolerance: f64) {
    assert!(
        actual.is_some_and(|actual| (actual - expected).abs() <= tolerance),
        "{actual:?} is not {expected}"
    );
}

#[test]
fn fences_just_after_vblank_halve_the_rate() {
    for healthy_frames in [0, 100] {
        let (mut scene, mut app) = app_at(144.0);
        app.frames(
            &mut scene,
            healthy_frames,
            Work {
                gpu_ns: 3 * MS,
                ..EASY
            },
        );
        app.frames(
            &mut scene,
            720,
            Work {
                gpu_ns: 7 * MS,
                ..EASY
            },
        );
        let verdicts = scene.judge();
        assert_eq!(verdicts.blames(), [("gpu", Some(APP))]);
        assert_eq!(verdicts.report.hitches[0].missed_vsyncs, 720);
        assert_near(verdicts.report.hitches[0].overrun_ms, 0.58, 0.05);
        verdicts.assert_says("sustained half rate");
        assert!(!verdicts.text().contains("steady 72"));
    }
}

#[test]
fn a_gpu_is_slow_after_each_pause() {
    let (mut scene, mut app) = app_at(60.0);
    app.frames(
        &mut scene,
        60,
        Work {
            gpu_ns: 3 * MS,
            ..EASY
        },
    );
    for _ in 0..5 {
        app.frame(
            &mut scene,
            Work {
                sleep_ns: 1500 * MS,
                gpu_ns: 25 * MS,
                ..EASY
            },
        );
        app.frames(
            &mut scene,
            3,
            Work {
                gpu_ns: 25 * MS,
                ..EASY
            },
        );
        app.frames(
            &mut scene,
            60,
            Work {
                gpu_ns: 3 * MS,
                ..EASY
            },
        );
    }
    let verdicts = scene.judge();
    verdicts.assert_says("follow idle periods");
    assert_eq!(verdicts.blames(), [("gpu", Some(APP)); 5]);
    assert_eq!(verdicts.report.displays[0].figures.missed_vsyncs, Some(20));
    assert!(!verdicts.text().contains("clock"));
}

#[test]
fn a_second_frame_in_flight_keeps_full_rate() {
    let mut scene = Scene::new();
    let screen = scene.screen(60.0);
    // Each frame's GPU work takes a period and a half, and a new frame begins every period.
    let pipelined = move |_| Work {
        sleep_ns: screen.period_ns - EASY.cpu_ns,
        gpu_ns: 25 * MS,
        ..EASY
    };
    let mut clients = [Client::new(&mut scene, APP, "app", pipelined)];
    clients[0].free_running = true;
    desktop::run(&mut scene, screen, &mut clients, 300, easy);
    let verdicts = scene.judge();
    verdicts.assert_says("smooth, with extra latency");
    verdicts.assert_smooth();
}

#[test]
fn the_cursor_drives_variable_refresh_to_its_maximum() {
    let (mut scene, mut app) = variable_refresh_app();
    for flip in 0..900 {
        app.variable_frame(
            &mut scene,
            app.screen.period_ns,
            Work {
                cursor_only: flip % 3 != 0,
                ..EASY
            },
        );
    }
    let verdicts = scene.judge();
    verdicts.assert_says("display and content rates diverged");
    assert_eq!(verdicts.process(APP).figures.frames, Some(300));
    assert_near(verdicts.process(APP).figures.fps, 48.0, 0.5);
    verdicts.assert_smooth();
}

#[test]
fn an_idle_interface_swings_between_the_limits_of_variable_refresh() {
    let (mut scene, mut app) = variable_refresh_app();
    for _ in 0..5 {
        (0..100).for_each(|_| _ = app.variable_frame(&mut scene, app.screen.period_ns, EASY));
        for _ in 0..40 {
            (app.vsync, app.now_ns) = (app.vsync + 1, app.now_ns + 25 * MS);
            scene.vblank(
                &app.screen,
                app.screen.sequence(app.vsync),
                app.now_ns - 20_000,
            );
        }
    }
    let verdicts = scene.judge();
    let range = verdicts.report.displays[0].variable_refresh.unwrap();
    assert_near(Some(range.min_hz), 40.0, 0.5);
    assert_near(Some(range.max_hz), 144.0, 1.0);
    assert_eq!(range.swings, 9);
    verdicts.assert_says("swings");
    verdicts.assert_smooth();
}

#[test]
fn a_game_that_limits_itself_drifts_through_the_deadline() {
    let mut scene = Scene::new();
    let screen = scene.screen(60.0);
    let mut random = fastrand::Rng::with_seed(3);
    let mut last_jitter_ns = 0;
    let limited = move |_| {
        let jitter_ns = random.i64(-MS / 2..MS / 2);
        let interval_ns =
            16_700_000 + jitter_ns - std::mem::replace(&mut last_jitter_ns, jitter_ns);
        Work {
            sleep_ns: interval_ns - 3 * MS,
            cpu_ns: 3 * MS,
            gpu_ns: MS,
            ..EASY
        }
    };
    let mut clients = [Client::new(&mut scene, APP, "app", limited)];
    clients[0].free_running = true;
    desktop::run(&mut scene, screen, &mut clients, 2000, easy);
    let verdicts = scene.judge();
    verdicts.assert_says("bursts");
    verdicts.assert_says("shrinking margin");
    assert!(
        verdicts
            .blames()
            .iter()
            .all(|&(cause, culprit)| !cause.starts_with("gpu") && culprit == Some(APP)),
        "{}",
        verdicts.text()
    );
}

#[test]
fn keypresses_begin_to_cost_frames_late_in_a_session() {
    let (mut scene, mut app) = app_at(60.0);
    let usual = Work {
        gpu_ns: 4 * MS,
        ..EASY
    };
    app.frames(&mut scene, 6000, usual);
    for _ in 0..20 {
        scene.add(app.now_ns + 1, Kind::Input(event::Input::default()));
        app.frame(
            &mut scene,
            Work {
                sleep_ns: 60 * MS,
                ..usual
            },
        );
        let frames = scene.random.usize(20..60);
        app.frames(&mut scene, frames, usual);
    }
    let verdicts = scene.judge();
    assert!(patterns(&verdicts).any(
        |kind| matches!(kind, PatternKind::Onset { at_seconds } if (at_seconds - 100.2).abs() < 0.2)
    ));
    verdicts.assert_says("onset at");
    verdicts.assert_says("submitted");
    assert_eq!(verdicts.blames(), [("blocked", Some(APP)); 20]);
}

#[test]
fn film_is_judged_by_its_cadence() {
    for (refresh_hz, name) in [(120.0, "24 fps"), (60.0, "3:2")] {
        for broken in [false, true] {
            let (mut scene, mut app) = app_at(refresh_hz);
            let mut holds = content_holds(24.0, &app.screen, 480, 0.25, || 0);
            holds[300] += i64::from(broken);
            let sequences: Vec<u64> = holds
                .iter()
                .map(|&hold| app.held(&mut scene, hold))
                .collect();
            let verdicts = scene.judge();
            verdicts.assert_says(name);
            assert_eq!(
                verdicts.hitches(),
                Vec::from_iter(broken.then_some((sequences[300], 1)))
            );
        }
    }
}

#[test]
fn a_film_mode_misses_one_long_refresh() {
    let (mut scene, mut app) = app_at(23.976);
    // More work than a frame at 60 Hz could afford.
    let usual = Work {
        cpu_ns: 25 * MS,
        ..EASY
    };
    app.frames(&mut scene, 100, usual);
    let late = app.frame(
        &mut scene,
        Work {
            sleep_ns: 30 * MS,
            ..usual
        },
    );
    app.frames(&mut scene, 100, usual);
    let verdicts = scene.judge();
    assert_eq!(verdicts.hitches(), [(late, 1)]);
    verdicts.assert_says("23.976 Hz");
    assert_eq!(verdicts.report.displays[0].figures.deadline_misses, Some(1));
}

#[test]
fn uneven_flips_and_their_cure_give_comparable_figures() {
    let run = |frames: usize, uneven: bool| {
        let (mut scene, mut app) = app_at(60.0);
        for frame in 0..frames {
            app.held(&mut scene, if uneven && frame % 50 == 25 { 4 } else { 2 });
        }
        scene.judge().report.displays.remove(0)
    };
    // Nothing but kernel events goes in, and the share does not depend on the length of the run.
    let (short, long, cured) = (run(300, true), run(1200, true), run(600, false));
    assert_near(short.figures.janky_percent(), 2.0, 0.01);
    assert_near(
        long.hitch_time_percent,
        short.hitch_time_percent.unwrap(),
        0.05,
    );
    assert_eq!(cured.figures.janky_percent(), Some(0.0));
}

#[test]
fn video_wobbles_under_variable_refresh() {
    let (mut scene, mut app) = variable_refresh_app();
    for frame in 0..600 {
        app.variable_frame(
            &mut scene,
            ms(16.683) + if frame % 2 == 0 { ms(0.35) } else { -ms(0.35) },
            EASY,
        );
    }
    let verdicts = scene.judge();
    verdicts.assert_says("interval jitter");
    assert_near(
        verdicts.report.displays[0]
            .variable_refresh
            .map(|range| range.jitter_ms),
        0.7,
        0.02,
    );
    verdicts.assert_smooth();
}

#[test]
fn a_slow_display_paces_a_fast_one() {
    let (mut scene, mut slow) = app_at(60.0);
    let screen = scene.screen(144.0);
    let mut fast = KmsApp::new(&mut scene, screen, APP, "app");
    for _ in 0..300 {
        slow.frame(&mut scene, EASY);
        fast.frame_at(&mut scene, slow.now_ns + MS, EASY);
    }
    let verdicts = scene.judge();
    for (display, refresh_hz) in verdicts.report.displays.iter().zip([60.0, 144.0]) {
        assert_near(display.refresh_hz, refresh_hz, 0.01);
        assert_near(display.figures.fps, 60.0, 0.5);
        assert_eq!(display.figures.frames, Some(300));
    }
    verdicts.assert_says("steady 60 fps");
    verdicts.assert_smooth();
}

#[test]
fn completions_cluster_near_the_latch_point() {
    let (mut scene, mut app) = app_at(60.0);
    app.screen.latch_ns = MS;
    app.frames(
        &mut scene,
        10,
        Work {
            cpu_ns: 13 * MS,
            ..EASY
        },
    );
    let mut missed = 0;
    for _ in 0..1200 {
        let cpu_ns = scene.random.i64(ms(13.0)..ms(15.75));
        missed += u64::from(cpu_ns + 20_000 + MS >= app.screen.period_ns);
        app.frame(&mut scene, Work { cpu_ns, ..EASY });
    }
    app.frames(
        &mut scene,
        10,
        Work {
            cpu_ns: 13 * MS,
            ..EASY
        },
    );
    let verdicts = scene.judge();
    let display = &verdicts.report.displays[0];
    assert_near(display.latch_margin_ms, 1.0, 0.05);
    assert_near(
        display.figures.margin_ms.as_ref().map(|margin| margin.p50),
        1.3,
        0.15,
    );
    assert_eq!(display.figures.deadline_misses, Some(missed));
    verdicts.assert_says("margin");
    assert!(
        verdicts
            .blames()
            .iter()
            .all(|&blame| blame == ("cpu", Some(APP)))
    );
}

#[test]
fn a_compositor_overruns_its_repaint_window() {
    for slow in [
        Work {
            cpu_ns: 9 * MS,
            ..EASY
        },
        Work {
            gpu_ns: 8 * MS,
            ..EASY
        },
    ] {
        for healthy_repaints in [0, 100] {
            let mut scene = Scene::new();
            let screen = scene.screen(60.0);
            let mut clients = [Client::new(&mut scene, APP, "app", easy)];
            desktop::run(&mut scene, screen, &mut clients, 300, |repaint| {
                if repaint < healthy_repaints {
                    EASY
                } else {
                    slow
                }
            });
            let verdicts = scene.judge();
            assert_eq!(
                verdicts.blames(),
                [(
                    if slow.gpu_ns > 0 { "gpu" } else { "cpu" },
                    Some(COMPOSITOR)
                )],
                "{}",
                verdicts.text()
            );
            assert_eq!(
                verdicts.report.hitches[0].culprit_role,
                Some(Role::Compositor)
            );
            assert!(verdicts.report.hitches[0].missed_vsyncs >= 299 - healthy_repaints as u32);
            assert_eq!(verdicts.process(APP).caused_hitches, Some(0));
        }
    }
}

#[test]
fn a_panel_may_drop_what_the_kernel_delivered() {
    let (mut scene, mut app) = app_at(120.0);
    app.frames(&mut scene, 600, EASY);
    let verdicts = scene.judge();
    verdicts.assert_says("no misses at the kernel; the panel itself is unobserved");
    assert!(!verdicts.text().contains("smooth"));
}

#[test]
fn sensor_polling_hitches_twice_a_second() {
    let (mut scene, mut app) = app_at(60.0);
    for _ in 0..20 {
        app.frames(&mut scene, 28, EASY);
        app.held(&mut scene, 2);
    }
    app.frames(&mut scene, 28, EASY);
    let mut by_flips = Scene::flips_only();
    let screen = by_flips.screen(60.0);
    by_flips.holds(
        &screen,
        &[[vec![1; 28], vec![2]].concat().repeat(20), vec![1; 28]].concat(),
    );
    // The period comes from the frames: no event carries a sensor reading.
    for verdicts in [scene.judge(), by_flips.judge()] {
        verdicts.assert_says("recur every 500 ms");
        assert_eq!(verdicts.hitches().len(), 20);
    }
}

#[test]
fn a_commit_never_completes() {
    let (mut scene, mut app) = app_at(60.0);
    app.frames(&mut scene, 60, EASY);
    let (_, post_ns) = app.commit(&mut scene, EASY);
    (1..25).for_each(|step| {
        scene.add(
            post_ns + step * 200 * MS,
            Kind::Watermark(event::Watermark {}),
        )
    });
    let verdicts = scene.judge();
    verdicts.assert_says("still stalled");
    assert_eq!(verdicts.report.stalls[0].cause.name(), "display");
    let told = verdicts
        .findings
        .iter()
        .position(|finding| matches!(finding, Finding::Stall(_)))
        .unwrap();
    let is_early = |finding: &Finding| matches!(finding, Finding::Progress { time_ns } if (*time_ns as i64) < post_ns + 1000 * MS);
    assert!(verdicts.findings[told..].iter().any(is_early));
}

#[test]
fn signage_falls_to_one_frame_a_second() {
    let (mut scene, mut app) = app_at(60.0);
    (0..20).for_each(|_| _ = app.held(&mut scene, 60));
    scene.judge().assert_smooth();
    let verdicts = scene.expect_fps("30").judge();
    verdicts.assert_says("below the expected");
    assert_eq!(verdicts.report.hitches.len(), 1);
    assert_eq!(
        (
            verdicts.report.hitches[0].missed_vsyncs,
            verdicts.report.hitches[0].evidence
        ),
        (19 * 58, Evidence::Measured)
    );
}

#[test]
fn the_compositor_stays_smooth_while_the_game_crawls() {
    let mut scene = Scene::new();
    let screen = scene.screen(90.0);
    let game = |_| Work {
        gpu_ns: 40 * MS,
        ..EASY
    };
    let mut clients = [
        Client::new(&mut scene, APP, "game", game),
        Client::new(&mut scene, 11, "overlay", easy),
    ];
    desktop::run(&mut scene, screen, &mut clients, 900, easy);
    let verdicts = scene.judge();
    assert_near(verdicts.process(COMPOSITOR).figures.fps, 90.0, 0.5);
    assert_near(verdicts.process(APP).figures.fps, 22.5, 0.5);
    assert_eq!(verdicts.report.displays[0].figures.janky_frames, Some(0));
    assert_eq!(verdicts.blames(), [("gpu", Some(APP))]);
}

#[test]
fn tracepoints_are_silent_or_run_ahead_of_the_hardware() {
    let mut silent = Scene::new();
    silent.screen(60.0);
    silent.add(START_NS + 5000 * MS, Kind::Watermark(event::Watermark {}));
    let verdicts = silent.judge();
    verdicts.assert_says("cannot see");
    assert_eq!(verdicts.report.displays[0].figures.missed_vsyncs, None);
    assert!(!verdicts.text().contains("no hitches"));

    let (mut early, mut app) = app_at(60.0);
    app.frames(&mut early, 300, EASY);
    for event in &mut early.events {
        if matches!(event.kind, Some(Kind::Vblank(_) | Kind::Flip(_))) {
            event.time_ns -= 300_000;
        }
    }
    let verdicts = early.judge();
    verdicts.assert_smooth();
    assert_eq!(
        verdicts.report.displays[0].timestamps,
        Some(Timestamps::Driver)
    );
    assert_eq!(
        verdicts.frames().last().unwrap().present_ns,
        Some(app.screen.vsync_ns(300) as u64)
    );
}

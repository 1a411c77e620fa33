//! Situations in which frames come late, never, or unseen.

use super::*;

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

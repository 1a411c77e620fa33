//! Rendered rates, lows, present modes and bottlenecks.

use frametrace::internals::{Budget, Outcome};
use frametrace::model::Bottleneck::{Cap, Cpu, Gpu, Vsync};
use frametrace::model::PresentMode::{Fifo, Mailbox, Tearing};
use frametrace::stats::report::Throughput;

use crate::desktop::{self, COMPOSITOR, Client, easy};
use crate::kms_app::{EASY, KmsApp, Work};
use crate::scene::{MS, Scene, Verdicts, ms};

const GAME: u32 = 200;

fn of(verdicts: &Verdicts, pid: u32) -> &Throughput {
    &verdicts.process(pid).throughput
}

/// Four seconds at 60 Hz.
fn play(free_running: bool, work: impl FnMut(usize) -> Work + 'static) -> Verdicts {
    let mut scene = Scene::new();
    let screen = scene.screen(60.0);
    let mut game = Client::new(&mut scene, GAME, "game", work);
    game.free_running = free_running;
    desktop::run(&mut scene, screen, &mut [game], 240, easy);
    scene.judge()
}

fn work(cpu_ms: f64, sleep_ms: f64, gpu_ms: f64) -> Work {
    Work {
        cpu_ns: ms(cpu_ms),
        sleep_ns: ms(sleep_ms),
        gpu_ns: ms(gpu_ms),
        ..EASY
    }
}

#[test]
fn the_rendered_rate_counts_frames_that_were_never_shown() {
    for fps in [30.0, 144.0, 657.0, 3000.0] {
        let verdicts = play(true, move |_| work(1e3 / fps, 0.0, 0.0));
        let rendered = of(&verdicts, GAME).rendered_fps.unwrap();
        assert!((rendered / fps - 1.0).abs() < 0.001, "{rendered} for {fps}");
        let shown = verdicts.process(GAME).figures.fps.unwrap();
        assert!((shown - fps.min(60.0)).abs() < 0.3, "{shown} for {fps}");
        assert_eq!(*of(&verdicts, COMPOSITOR), Throughput::default());
    }
}

#[test]
fn each_way_to_be_limited_is_told_from_the_others() {
    for (free_running, work, mode, bottleneck) in [
        (false, work(2.0, 0.0, 3.0), Some(Fifo), Vsync),
        (false, work(22.0, 0.0, 0.0), Some(Fifo), Cpu),
        (false, work(2.0, 0.0, 22.0), Some(Fifo), Gpu),
        (false, work(2.0, 20.0, 0.0), Some(Fifo), Cap),
        (true, work(4.0, 0.0, 1.0), Some(Mailbox), Cpu),
        (true, work(1.0, 6.0, 6.9), Some(Mailbox), Gpu),
        (true, work(7.0, 0.0, 6.9), Some(Mailbox), Gpu),
        (true, work(1.0, 6.0, 2.0), Some(Mailbox), Cap),
        (true, work(25.0, 0.0, 0.0), None, Cpu),
        (true, work(3.0, 22.0, 0.0), None, Cap),
    ] {
        let verdicts = play(free_running, move |_| work);
        let game = of(&verdicts, GAME);
        let found = (game.present_mode, game.limited_by);
        assert_eq!(found, (mode, Some(bottleneck)), "{}", verdicts.text());
    }
}

#[test]
fn an_uneven_wait_for_something_unseen_is_no_cap() {
    let mut random = fastrand::Rng::with_seed(3);
    let verdicts = play(true, move |_| work(1.0, 4.0 + 8.0 * random.f64(), 0.0));
    assert_eq!(of(&verdicts, GAME).limited_by, None);
}

#[test]
fn an_app_on_kms_waits_its_turn_or_tears() {
    for (tearing, mode) in [(false, Fifo), (true, Tearing)] {
        let mut scene = Scene::new();
        let screen = scene.screen(60.0);
        let mut game = KmsApp::new(&mut scene, screen, GAME, "game");
        game.template.tearing = tearing;
        game.frames(&mut scene, 120, EASY);
        let verdicts = scene.judge();
        let game = of(&verdicts, GAME);
        assert_eq!(game.present_mode, Some(mode));
        assert_eq!(game.limited_by == Some(Vsync), !tearing);
        assert_eq!(game.animation_error_ms.unwrap().max, 0.0);
        assert_eq!(game.low_0_1_percent_fps, None);
    }
}

/// About 1,900 frames of 2 ms, with ten of 10 ms and two of 12 ms.
fn uneven_game() -> Verdicts {
    play(true, |frame| match frame {
        501 | 901 => work(12.0, 0.0, 0.0),
        100..=1000 if frame % 100 == 0 => work(10.0, 0.0, 0.0),
        _ => work(2.0, 0.0, 0.0),
    })
}

#[test]
fn a_low_is_the_mean_rate_of_the_slowest_frames() {
    let verdicts = uneven_game();
    let game = of(&verdicts, GAME);
    assert_eq!(game.rendered_frame_time_ms.unwrap().count.div_ceil(100), 20);
    let slowest_ms = 2.0 * 12.0 + 10.0 * 10.0 + 8.0 * 2.0;
    assert!((game.low_1_percent_fps.unwrap() - 20e3 / slowest_ms).abs() < 0.01);
    assert_eq!(game.low_0_1_percent_fps, Some(83.333));
    verdicts.assert_says("142.9 83.3");
    verdicts.assert_says("slowest 1% or 0.1% of rendered frames");
}

fn outcome(verdicts: &Verdicts, limit: &str) -> Outcome {
    let budget: Budget = limit.parse().unwrap();
    budget.judge(&verdicts.report, false).outcome
}

#[test]
fn lows_are_budgeted_under_the_names_that_players_use() {
    let verdicts = uneven_game();
    for name in ["low_1", "1% low", "1%Lows", "LOW1", "low_1_percent_fps"] {
        assert_eq!(outcome(&verdicts, &format!("{name}>142")), Outcome::Met);
        let limit = format!("{name} > 143 fps");
        assert_eq!(outcome(&verdicts, &limit), Outcome::Exceeded);
    }
    for name in ["low_0.1", "0.1% low", ".1%low", "low_0_1_percent_fps"] {
        assert_eq!(outcome(&verdicts, &format!("{name}>83")), Outcome::Met);
        assert_eq!(outcome(&verdicts, &format!("{name}>84")), Outcome::Exceeded);
    }
    assert!("5% low>1".parse::<Budget>().is_err());
    assert_eq!(outcome(&play(false, easy), "low_0.1>1"), Outcome::Unknown);
}

#[test]
fn a_pause_is_in_no_low_but_keeps_its_budget_from_being_met() {
    let verdicts = play(false, |frame| Work {
        sleep_ns: if frame == 120 { 900 * MS } else { 0 },
        ..EASY
    });
    assert_eq!(verdicts.report.pauses.len(), 1);
    assert!(of(&verdicts, GAME).low_1_percent_fps > Some(59.0));
    assert_eq!(outcome(&verdicts, "low_1>50"), Outcome::Unknown);
    assert_eq!(outcome(&verdicts, "low_1>2"), Outcome::Met);
}

#[test]
fn the_time_that_a_window_is_covered_is_in_no_rate() {
    for hidden in [150..158, 150..200, 150..500] {
        for (free_running, wants_feedback) in [(false, false), (false, true), (true, true)] {
            let mut scene = Scene::new();
            let screen = scene.screen(60.0);
            let cpu_ms = if free_running { 10.0 } else { 2.0 };
            let mut game = Client::new(&mut scene, GAME, "game", move |_| work(cpu_ms, 0.0, 0.0));
            (game.hidden, game.free_running) = (hidden.clone(), free_running);
            game.wants_feedback = wants_feedback;
            let cover = Client::new(&mut scene, GAME + 1, "cover", easy);
            desktop::run(&mut scene, screen, &mut [game, cover], 700, easy);
            let verdicts = scene.judge();
            let (game, fps) = (of(&verdicts, GAME), if free_running { 100.0 } else { 60.0 });
            for rate in [game.rendered_fps, game.low_1_percent_fps] {
                assert!((rate.unwrap() - fps).abs() < 1.0, "{hidden:?}: {game:?}");
            }
        }
    }
}

#[test]
fn a_late_frame_is_an_animation_error_of_its_lateness() {
    let verdicts = play(false, |frame| {
        work(if frame == 120 { 55.0 } else { 1.0 }, 0.0, 0.0)
    });
    let errors = of(&verdicts, GAME).animation_error_ms.unwrap();
    assert_eq!((errors.p50, errors.max), (0.0, 50.0));
}

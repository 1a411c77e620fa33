//! Free-running games, from 30 to 5,000 frames a second.

use xtask::lab::{Guest, Kernel};

use crate::support::lows::assert_rates;
use crate::support::{Recording, assert_near, shared_run};

const KERNEL: Kernel = Kernel::V6_12;
/// The workload, its frames a second, and how many it draws.
const GAMES: [(&str, u32, u32); 8] = [
    (WAYLAND, 30, 120),
    (WAYLAND, 144, 300),
    (WAYLAND, 657, 1100),
    (WAYLAND, 3000, 3000),
    (WAYLAND, 5000, 5000),
    (X11, 30, 120),
    (X11, 657, 1100),
    (X11, 3000, 3000),
];
const WAYLAND: &str = "client --free-running --no-feedback --side 8";
/// A window's frames count only once the server has answered one, so it waits for that after its first.
const X11: &str = "x11-client --posting async --side 8 frames=1 pause=25";

#[test]
fn rendered_fps_and_lows_are_the_games_own_and_no_hitch_is_false() {
    let mut script =
        "start_weston --xwayland\nexport DISPLAY=:0\nx11-client frames=10\n".to_owned();
    for (index, (game, fps, frames)) in GAMES.iter().enumerate() {
        script += &format!(
            "start_capture {index}\n{game} --truth {index}.json rate={fps} frames={frames}\n\
             sleep 0.2\nstop_capture\n"
        );
    }
    let run = shared_run(&Guest::new("rates", KERNEL), &script);
    for (index, &(game, fps, _)) in GAMES.iter().enumerate() {
        println!("{game}, at {fps} fps");
        let recording = Recording::new(run.clone(), KERNEL, &index.to_string());
        let mut truth = recording.truth(&index.to_string());
        truth.frames.drain(..usize::from(game == X11));
        let process = assert_rates(&recording, &truth);
        // The emulator must have kept up, or this would say nothing of such a rate.
        assert_near(
            process["rendered_fps"].as_f64().unwrap() / f64::from(fps),
            1.0,
            0.1,
        );
        assert!(process["client_trouble"].is_null());
        let report = recording.report(&[]);
        assert_eq!((report.hitches, report.lost_events), (vec![], 0));
    }
}

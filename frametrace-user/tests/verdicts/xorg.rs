//! A game under an X server that copies its images into the visible buffer, and commits nothing.

use frametrace::internals::event::{self, Attach, Kind};
use frametrace_ebpf::x11::CONNECTION_FLAG;

use crate::kms_app::{EASY, Thread, Work};
use crate::scene::{Scene, Verdicts, ms};

const SERVER: u32 = 20;
const GAME: u32 = 30;
const CONNECTION: u32 = CONNECTION_FLAG | 1;
const HELD_FRAME: i64 = 90;
const COPY: Work = Work {
    cpu_ns: 30_000,
    ..EASY
};

/// The game posts `lead_ms` before each vblank. Once, the server does `hindrance` before it reads.
fn held_once(lead_ms: f64, hindrance: Work) -> Verdicts {
    let mut scene = Scene::new();
    let screen = scene.screen(60.0);
    scene.process(SERVER, "Xorg");
    scene.process(GAME, "game");
    scene.vblanks(&screen, 0..=180);
    let (mut server, mut game) = (Thread::new(SERVER), Thread::new(GAME));
    for frame in 1..180 {
        let post_ns = screen.vsync_ns(frame) - ms(lead_ms);
        game.run(&EASY);
        let post = event::SurfaceCommit {
            connection: CONNECTION,
            surface: 7,
            task: Some(game.task),
            attach: Attach::Buffer.into(),
            ..Default::default()
        };
        scene.add(post_ns, Kind::SurfaceCommit(post));
        let work = if frame == HELD_FRAME { hindrance } else { COPY };
        let read_ns = post_ns + server.run(&work);
        let read = event::CompositorRead {
            connection: CONNECTION,
            task: Some(server.task),
        };
        scene.add(read_ns, Kind::CompositorRead(read));
    }
    scene.judge()
}

#[test]
fn a_server_that_reads_after_the_vblank_answers_for_what_kept_it() {
    for lead_ms in [2.5, 3.4, 6.0, 12.0] {
        for overrun_ms in [0.4, 2.0, 4.0] {
            let held_ns = ms(lead_ms + overrun_ms);
            let (mut starved, mut busy, mut asleep) = (COPY, COPY, COPY);
            (starved.starved_ns, busy.cpu_ns, asleep.sleep_ns) = (held_ns, held_ns, held_ns);
            for (cause, work) in [("starved", starved), ("cpu", busy), ("blocked", asleep)] {
                assert_eq!(
                    held_once(lead_ms, work).blames(),
                    [(cause, Some(SERVER))],
                    "posted {lead_ms} ms before the vblank, read {overrun_ms} ms after"
                );
            }
        }
    }
}

#[test]
fn a_slow_read_before_the_vblank_costs_nothing() {
    let starved = Work {
        starved_ns: ms(5.5),
        ..COPY
    };
    held_once(6.0, starved).assert_smooth();
}

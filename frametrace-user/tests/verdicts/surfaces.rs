//! Apps under a compositor.

use frametrace::internals::event::{self, Kind, ThreadState};
use frametrace::model::{Evidence, Frame, FrameKind, Link, Role};

use crate::desktop::{self, COMPOSITOR, Client, easy};
use crate::kms_app::{EASY, KmsApp, Thread, Work};
use crate::scene::{MS, Scene, Verdicts};

const SMOOTH: u32 = 201;
const FAULTY: u32 = 202;

/// A fault of 20 to 80 ms on every twentieth turn.
fn sometimes(fault: fn(i64) -> Work) -> impl Fn(usize) -> Work {
    move |turn| {
        if turn % 20 == 19 && turn < 300 {
            fault((20 + turn as i64 % 61) * MS)
        } else {
            EASY
        }
    }
}

fn two_apps(
    app: impl Fn(usize) -> Work + 'static,
    compositor: impl Fn(usize) -> Work,
    set_up: impl Fn(&mut Client),
) -> (Verdicts, [Client; 2]) {
    let mut scene = Scene::new();
    let screen = scene.screen(60.0);
    let mut clients = [
        Client::new(&mut scene, SMOOTH, "smooth", easy),
        Client::new(&mut scene, FAULTY, "faulty", app),
    ];
    set_up(&mut clients[1]);
    desktop::run(&mut scene, screen, &mut clients, 400, compositor);
    (scene.judge(), clients)
}

fn frames_of(verdicts: &Verdicts, pid: u32) -> impl Iterator<Item = &Frame> {
    verdicts.frames().filter(move |frame| {
        frame
            .process
            .as_ref()
            .is_some_and(|process| process.pid == pid)
    })
}

type Fault = (fn(i64) -> Work, &'static str);
const FAULTS: [Fault; 4] = [
    (|cpu_ns| Work { cpu_ns, ..EASY }, "cpu"),
    (|sleep_ns| Work { sleep_ns, ..EASY }, "blocked"),
    (|starved_ns| Work { starved_ns, ..EASY }, "starved"),
    (|gpu_ns| Work { gpu_ns, ..EASY }, "gpu"),
];

#[test]
fn a_late_app_is_named_and_the_display_and_its_neighbour_are_clean() {
    for ((fault, cause), wants_feedback) in FAULTS
        .into_iter()
        .flat_map(|fault| [(fault, true), (fault, false)])
    {
        let (verdicts, [_, faulty]) = two_apps(sometimes(fault), easy, |client| {
            client.wants_feedback = wants_feedback
        });
        assert_eq!(verdicts.hitches(), faulty.misses(), "{cause}");
        assert_eq!(verdicts.blames(), [(cause, Some(FAULTY)); 15]);
        assert!(
            verdicts
                .report
                .hitches
                .iter()
                .all(|hitch| hitch.victims == [FAULTY])
        );
        assert_eq!(verdicts.report.displays[0].figures.janky_frames, Some(0));
        assert_eq!(verdicts.process(COMPOSITOR).role, Role::Compositor);
        let link = if wants_feedback {
            Link::Reported
        } else {
            Link::Inferred
        };
        assert!(frames_of(&verdicts, FAULTY).all(|frame| frame.link == Some(link)));
    }
}

#[test]
fn a_late_compositor_is_named_once_and_its_apps_are_victims() {
    for (fault, cause) in FAULTS {
        let jittery = |frame| Work {
            cpu_ns: (1 + frame as i64 * 7 % 14) * MS,
            ..EASY
        };
        let (verdicts, [smooth, _]) = two_apps(jittery, sometimes(fault), |_| {});
        assert_eq!(verdicts.hitches(), smooth.misses(), "{cause}");
        assert_eq!(verdicts.blames(), [(cause, Some(COMPOSITOR)); 15]);
        assert!(
            verdicts
                .report
                .hitches
                .iter()
                .all(|hitch| hitch.victims.contains(&SMOOTH) && hitch.victims.contains(&FAULTY))
        );
        assert_eq!(verdicts.report.displays[0].figures.janky_frames, Some(15));
        assert_eq!(verdicts.process(FAULTY).caused_hitches, Some(0));
        assert!(
            verdicts
                .report
                .hitches
                .iter()
                .all(|hitch| hitch.evidence == Evidence::Measured)
        );
    }
}

#[test]
fn a_compositor_held_up_inside_its_commit_call_has_its_cause() {
    for (fault, cause) in &FAULTS[..3] {
        let in_call = |repaint| Work {
            in_call: true,
            ..sometimes(*fault)(repaint)
        };
        let (verdicts, [smooth, _]) = two_apps(easy, in_call, |_| {});
        assert_eq!(verdicts.hitches(), smooth.misses(), "{cause}");
        assert_eq!(verdicts.blames(), [(*cause, Some(COMPOSITOR)); 15]);
    }
}

#[test]
fn a_compositor_stopped_for_seconds_is_a_freeze() {
    let stop = |repaint| Work {
        sleep_ns: if repaint == 100 { 3000 * MS } else { 0 },
        ..EASY
    };
    let (verdicts, _) = two_apps(easy, stop, |_| {});
    assert_eq!(verdicts.blames(), [("blocked", Some(COMPOSITOR))]);
    assert!(verdicts.report.hitches[0].freeze);
}

#[test]
fn a_compositor_that_stops_reading_is_a_stall_while_it_lasts() {
    let mut scene = Scene::new();
    let screen = scene.screen(60.0);
    let mut clients = [Client::new(&mut scene, SMOOTH, "smooth", easy)];
    desktop::run(&mut scene, screen, &mut clients, 100, easy);
    let end_ns = screen.vsync_ns(101);
    scene.add(end_ns + 3000 * MS, Kind::Watermark(event::Watermark {}));
    assert_eq!(scene.judge().report.stalls, []);

    let commit = scene
        .events
        .iter()
        .rfind(|event| matches!(event.kind, Some(Kind::SurfaceCommit(_))));
    scene.add(end_ns, commit.unwrap().kind.clone().unwrap());
    scene.sample(end_ns + 200 * MS, COMPOSITOR, ThreadState::Sleeping);
    let stall = scene.judge().report.stalls.remove(0);
    assert_eq!(
        (stall.cause.name(), stall.culprit.unwrap().pid, stall.end_ns),
        ("blocked", COMPOSITOR, None)
    );
}

#[test]
fn a_frame_that_is_queued_for_a_kms_thread_shows_what_was_read_before_it_was_composed() {
    let mut scene = Scene::new();
    let screen = scene.screen(60.0);
    let mut clients = [Client::new(
        &mut scene,
        FAULTY,
        "faulty",
        sometimes(FAULTS[0].0),
    )];
    desktop::run(&mut scene, screen, &mut clients, 400, easy);
    // Another thread commits each frame a refresh after it was composed.
    for event in &mut scene.events {
        match &mut event.kind {
            Some(Kind::Commit(commit)) => {
                (commit.composed_ns, commit.composer) = (event.time_ns, commit.task.map(Box::new));
                commit.task = commit.task.map(|task| event::Task {
                    tid: COMPOSITOR + 1,
                    ..task
                });
            }
            Some(Kind::Flip(flip)) => {
                (flip.sequence, flip.present_ns) =
                    (flip.sequence + 1, flip.present_ns + screen.period_ns as u64)
            }
            _ => continue,
        }
        event.time_ns += screen.period_ns as u64;
    }
    let verdicts = scene.judge();
    let shown: Vec<u64> = frames_of(&verdicts, FAULTY)
        .map(|frame| frame.sequence.unwrap() - 1)
        .collect();
    assert_eq!(shown, clients[0].shown);
    assert_eq!(verdicts.blames(), [("cpu", Some(FAULTY)); 15]);
}

#[test]
fn a_flip_that_brings_no_callback_did_not_show_the_buffer() {
    let mut scene = Scene::new();
    let screen = scene.screen(60.0);
    let mut clients = [Client::new(&mut scene, SMOOTH, "smooth", easy)];
    let pause = |repaint| Work {
        sleep_ns: if repaint == 50 { screen.period_ns } else { 0 },
        ..EASY
    };
    desktop::run(&mut scene, screen, &mut clients, 100, pause);
    // In that pause the compositor flips its old picture.
    let mut empty = KmsApp {
        screen,
        thread: Thread::new(COMPOSITOR),
        vsync: 50,
        now_ns: screen.vsync_ns(50) + MS,
        template: event::Commit::default(),
    };
    let (commit, _) = empty.commit(&mut scene, EASY);
    empty.flip(&mut scene, commit, 51, screen.vsync_ns(51));
    let verdicts = scene.judge();
    let shown = frames_of(&verdicts, SMOOTH).map(|frame| frame.sequence.unwrap());
    assert_eq!(shown.collect::<Vec<_>>(), clients[0].shown);
}

#[test]
fn a_compositor_that_sleeps_because_its_only_app_is_late_is_innocent() {
    let mut scene = Scene::new();
    let screen = scene.screen(60.0);
    let mut clients = [Client::new(
        &mut scene,
        FAULTY,
        "faulty",
        sometimes(FAULTS[1].0),
    )];
    desktop::run(&mut scene, screen, &mut clients, 400, easy);
    let verdicts = scene.judge();
    assert_eq!(verdicts.blames(), [("blocked", Some(FAULTY)); 15]);
    assert_eq!(verdicts.report.displays[0].figures.janky_frames, Some(0));
}

/// The culprit of each late frame of an app under a compositor that repaints at once.
fn eager_culprits(
    app: impl Fn(usize) -> Work + 'static,
    compositor: impl Fn(usize) -> Work,
) -> Vec<Option<u32>> {
    let mut scene = Scene::new();
    let screen = scene.screen(60.0);
    let mut client = Client::new(&mut scene, FAULTY, "faulty", app);
    desktop::run_eagerly(&mut scene, screen, &mut client, 400, compositor);
    let verdicts = scene.judge();
    let late = frames_of(&verdicts, FAULTY).filter(|frame| frame.missed_vsyncs > Some(0));
    let culprit = |frame: &Frame| Some(frame.blame.as_ref()?.culprit.as_ref()?.pid);
    late.map(culprit).collect()
}

#[test]
fn a_compositors_usual_time_to_answer_is_not_what_makes_a_slow_app_late() {
    for answer_us in [200, 500, 900, 2000, 4000] {
        for overrun_us in [150, 400, 700, 1500, 3000] {
            let wander_us = |frame: usize| (frame * frame * 7919 % 5003) as i64 - 2500;
            let app = move |frame| Work {
                cpu_ns: match frame {
                    100..300 => (16_667 - answer_us + overrun_us + wander_us(frame)) * 1000,
                    _ => 2 * MS,
                },
                ..EASY
            };
            let compositor = |turn: usize| Work {
                cpu_ns: (answer_us + turn as i64 * 37 % 100) * 1000,
                ..EASY
            };
            let mut culprits = eager_culprits(app, compositor);
            culprits.dedup();
            assert_eq!(culprits, [Some(FAULTY)], "{answer_us}, {overrun_us} µs");
        }
    }
}

#[test]
fn a_compositor_that_answers_a_slow_app_later_than_usual_is_named() {
    for (fault, cause) in &FAULTS[..3] {
        let app = |_| Work {
            cpu_ns: 12 * MS,
            ..EASY
        };
        let culprits = eager_culprits(app, sometimes(*fault));
        assert!(culprits.len() >= 15, "{cause}: {culprits:?}");
        let is_compositors = |pid: &Option<u32>| *pid == Some(COMPOSITOR);
        assert!(culprits.iter().all(is_compositors), "{cause}: {culprits:?}");
    }
}

#[test]
fn a_hidden_surface_is_not_janky() {
    for (hidden, wants_feedback) in [
        (100..108, false),
        (100..108, true),
        (100..300, false),
        (100..300, true),
    ] {
        let (verdicts, [_, faulty]) = two_apps(easy, easy, |client| {
            (client.hidden, client.wants_feedback) = (hidden.clone(), wants_feedback)
        });
        assert_eq!(faulty.misses().len(), 1);
        verdicts.assert_smooth();
    }
}

#[test]
fn a_free_running_app_drops_frames_without_jank() {
    for wants_feedback in [false, true] {
        let fast = |frame| Work {
            cpu_ns: (4 + frame as i64 % 5) * MS,
            ..EASY
        };
        let (verdicts, [_, app]) = two_apps(fast, easy, |client| {
            (client.free_running, client.wants_feedback) = (true, wants_feedback)
        });
        verdicts.assert_smooth();
        let shown: Vec<u64> = frames_of(&verdicts, FAULTY)
            .filter_map(|frame| frame.sequence)
            .collect();
        assert_eq!(shown, app.shown);
        assert_eq!(
            verdicts.process(FAULTY).figures.dropped_frames,
            Some(app.dropped)
        );
        assert!(app.dropped > 400);
    }
}

#[test]
fn a_late_fence_is_a_late_acquire() {
    let (verdicts, _) = two_apps(
        sometimes(FAULTS[3].0),
        |repaint| sometimes(FAULTS[0].0)(repaint + 7),
        |_| {},
    );
    assert!(
        verdicts
            .frames()
            .any(|frame| frame.kind == FrameKind::Surface && frame.late_acquire)
    );
}

/// An app sleeps after a post that asks for no callback. It read each callback at once, but
/// perhaps for the last.
fn sleep_after_a_silent_post(reads_last_callback: bool) -> Verdicts {
    const POSTS_BEFORE: usize = 100;
    let mut scene = Scene::new();
    let screen = scene.screen(60.0);
    let work = |turn| Work {
        sleep_ns: if turn == POSTS_BEFORE { 100 * MS } else { 0 },
        ..EASY
    };
    let mut clients = [Client::new(&mut scene, FAULTY, "app", work)];
    desktop::run(&mut scene, screen, &mut clients, 200, easy);
    let (mut posts, mut task) = (0, None);
    for mut event in std::mem::take(&mut scene.events) {
        match &mut event.kind {
            Some(Kind::SurfaceCommit(commit)) => {
                (posts, task) = (posts + 1, commit.task);
                if posts == POSTS_BEFORE {
                    commit.callback = 0;
                }
            }
            Some(Kind::FrameCallback(_)) if posts == POSTS_BEFORE => continue,
            Some(Kind::FrameCallback(callback))
                if reads_last_callback || posts + 1 != POSTS_BEFORE =>
            {
                let connection = callback.connection;
                let wake = Kind::ClientWake(event::ClientWake { connection, task });
                scene.add(event.time_ns as i64 + 1, wake);
            }
            _ => {}
        }
        scene.events.push(event);
    }
    scene.judge()
}

#[test]
fn an_app_has_not_stopped_asking_for_callbacks_while_one_is_unread() {
    assert_eq!(sleep_after_a_silent_post(true).hitches(), []);
    assert_eq!(sleep_after_a_silent_post(false).hitches().len(), 1);
}

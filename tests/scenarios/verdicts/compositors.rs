//! Apps under unmodified compositors.

use frametrace::model::{Cause, Link, Phase, Role};
use frametrace_tests::truth::Stalls;
use xtask::lab::{Guest, Kernel};

use crate::support::score::{self, Expectation, process};
use crate::support::{Recording, TOLERANCE_NS, shared_run, test_each};

/// The compositor and `smooth` run above the hog that starves `faulty`.
const SCRIPT: &str = r#"
"start_$COMPOSITOR"
protect_kernel_workers
make_real_time "$COMPOSITOR_PID"
start_smooth() {
    chrt --fifo 10 client --name "$1" --truth "$1.json" frames=1000000 &
    SMOOTH="${SMOOTH:-} $!"
    sleep 1
}
stop_smooth() {
    kill $SMOOTH
    wait $SMOOTH
    SMOOTH=
}

start_smooth smooth
start_capture faults
client --name faulty --truth faulty.json frames=60 faults=102:spin,sleep,starve frames=30
stop_capture
stop_smooth

start_smooth first
start_smooth second
chrt --all-tasks --other --pid 0 "$COMPOSITOR_PID"
start_capture stalls
sleep 1
staller "$COMPOSITOR_PID" --stops 8 --starvations 8 --truth stalls.json
stop_capture
stop_smooth
make_real_time "$COMPOSITOR_PID"

start_smooth only
start_capture alone
sleep 1
staller $SMOOTH --stops 8 --seed 2 --truth alone.json
stop_capture
stop_smooth

start_capture pacing
client --name jittery --truth jittery.json --seed 3 nap=0-14 frames=150 faults=20:spin,sleep frames=20
client --name free --truth free.json --seed 4 --free-running nap=3-14 \
    frames=300 faults=20:spin,sleep frames=40
stop_capture

start_capture judge
WAYLAND_DEBUG=client weston-presentation-shm -f >judge.txt 2>judge.wire.txt &
echo $! >judge.pid
sleep 3
kill -INT $!
wait $!
stop_capture
"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compositor {
    Weston,
    Sway,
    Mutter,
    KWin,
}
use Compositor::{KWin, Mutter, Sway, Weston};

pub type Desktop = (Compositor, Kernel);

pub fn recording((compositor, kernel): Desktop, name: &str) -> Recording {
    let command = format!("{compositor:?}").to_lowercase();
    let guest = Guest::new(&command, kernel);
    let (guest, more) = match compositor {
        Weston | Sway => (guest, super::clients::SCRIPT),
        Mutter => (guest.systemd(), super::clients::IDENTITY_SCRIPT),
        KWin => (guest.systemd().gpu(), super::clients::FENCE_SCRIPT),
    };
    let script = format!("COMPOSITOR={command}{SCRIPT}{more}");
    Recording::new(shared_run(&guest, &script), kernel, name)
}

test_each!(
    [
        weston_6_1 = (Weston, Kernel::V6_1),
        weston_6_12 = (Weston, Kernel::V6_12),
        weston_newest = (Weston, Kernel::Newest),
        sway_6_1 = (Sway, Kernel::V6_1),
        sway_6_12 = (Sway, Kernel::V6_12),
        sway_newest = (Sway, Kernel::Newest),
        mutter = (Mutter, Kernel::Newest),
        kwin = (KWin, Kernel::Newest),
    ]:
    the_faulty_app_of_two_is_named,
    the_faulty_app_is_named_without_feedback,
    a_stalled_compositor_is_named_and_its_apps_are_victims,
    stopping_the_only_client_names_the_client,
    frames_match_what_the_compositor_reported,
    a_long_stall_in_the_app_is_its_longest_phase,
    a_steady_clients_flips_are_inferred,
    a_jittery_clients_flips_are_inferred,
    a_free_running_clients_flips_are_inferred,
);

pub fn compositor_pid(recording: &Recording) -> u32 {
    recording.run.json("compositor.pid").unwrap()
}

fn two_apps(compositor: Compositor, recording: &Recording) -> Expectation {
    let [faulty, smooth] = ["faulty", "smooth"].map(|name| recording.truth(name));
    let mut expectation = Expectation::faults(&[&faulty]).allowing_lateness_of(&[&faulty, &smooth]);
    // Mutter's vblank numbers are a count of its own.
    if compositor == Mutter {
        expectation
            .real
            .iter_mut()
            .for_each(|real| real.sequence = None);
    }
    expectation
}

fn the_faulty_app_of_two_is_named(desktop: Desktop) {
    let recording = recording(desktop, "faults");
    let scenario = format!(
        "{:?}: one app of two spins, sleeps or is starved",
        desktop.0
    );
    let comparison = two_apps(desktop.0, &recording).score(&scenario, &recording);
    comparison.assert_found(100, 99);
    let report = recording.report(&[]);
    // It was animating before frametrace started.
    let smooth = process(&report, recording.truth("smooth").pid);
    assert_eq!((smooth.role, smooth.caused_hitches), (Role::App, Some(0)));
    assert!(
        smooth.figures.frames > Some(1000),
        "{:?}",
        smooth.figures.frames
    );
    let compositor = process(&report, compositor_pid(&recording));
    assert_eq!(compositor.role, Role::Compositor);
}

fn the_faulty_app_is_named_without_feedback(desktop: Desktop) {
    let recording = recording(desktop, "faults");
    let report = recording.report(&["--ignore-feedback"]);
    let comparison = two_apps(desktop.0, &recording).compare(&report.hitches);
    comparison.assert_found(100, inference_mark(desktop.0));
}

fn a_stalled_compositor_is_named_and_its_apps_are_victims(desktop: Desktop) {
    let recording = recording(desktop, "stalls");
    let stalls: Stalls = recording.run.json("stalls.json").unwrap();
    let [first, second] = ["first", "second"].map(|name| recording.truth(name));
    let scenario = format!("{:?}: the compositor is stopped or starved", desktop.0);
    let comparison = Expectation::stalls(&stalls, &[&first, &second]).score(&scenario, &recording);
    comparison.assert_exact(16);
    let report = recording.report(&[]);
    for app in [first, second].map(|truth| process(&report, truth.pid)) {
        let hitches = report.hitches.iter();
        let suffered = hitches.filter(|hitch| hitch.victims.contains(&app.pid));
        assert_eq!(
            (app.caused_hitches, app.suffered_hitches),
            (Some(0), Some(suffered.count() as u64))
        );
    }
}

fn stopping_the_only_client_names_the_client(desktop: Desktop) {
    let recording = recording(desktop, "alone");
    let stalls: Stalls = recording.run.json("alone.json").unwrap();
    let scenario = format!("{:?}: its only client is stopped", desktop.0);
    let expectation = Expectation::stalls(&stalls, &[&recording.truth("only")]);
    expectation.score(&scenario, &recording).assert_exact(8);
}

/// Each `presented` event in libwayland's log, as its time and vblank number.
fn presented_events(log: &str) -> Vec<(u64, u64)> {
    let events = log
        .lines()
        .filter_map(|line| line.split_once(".presented("));
    let events = events.map(|(_, arguments)| {
        let arguments = arguments.trim_end_matches(')').split(", ");
        let words: Vec<u64> = arguments.map(|word| word.parse().unwrap()).collect();
        let wide = |high: usize| words[high] << 32 | words[high + 1];
        (wide(0) * 1_000_000_000 + words[2], wide(4))
    });
    events.collect()
}

fn frames_match_what_the_compositor_reported(desktop: Desktop) {
    let recording = recording(desktop, "judge");
    let run = &recording.run;
    let presented = presented_events(&run.text("judge.wire.txt").unwrap());
    let printed = run.text("judge.txt").unwrap();
    let printed = printed.lines().filter_map(|line| line.rsplit_once("seq "));
    let printed: Vec<u64> = printed.map(|(_, seq)| seq.parse().unwrap()).collect();
    assert!(printed.len() > 120 && printed.len() == presented.len());

    let mut frames = recording.frames(run.json("judge.pid").unwrap(), &[]);
    frames.retain(|frame| frame.present_ns.is_some());
    // The client leaves without waiting to hear of its last frames.
    assert!(
        (printed.len()..printed.len() + 4).contains(&frames.len()),
        "{}",
        frames.len()
    );
    let offset = match desktop.0 {
        Mutter => frames[0].sequence.unwrap().wrapping_sub(printed[0]),
        _ => 0,
    };
    for ((frame, (present_ns, _)), &sequence) in frames.iter().zip(presented).zip(&printed) {
        let error_ns = frame.present_ns.unwrap().abs_diff(present_ns);
        assert!(
            error_ns <= TOLERANCE_NS,
            "{frame:?} was shown at {present_ns}"
        );
        assert_eq!(frame.link, Some(Link::Reported));
        // KWin gives no vblank numbers.
        assert!(
            desktop.0 == KWin || frame.sequence == Some(sequence.wrapping_add(offset)),
            "{frame:?}"
        );
    }
    if desktop.0 == Weston {
        assert!(printed.windows(2).all(|pair| pair[0] + 1 == pair[1]));
        let scenario = "Weston: weston-presentation-shm";
        Expectation::default()
            .score(scenario, &recording)
            .assert_exact(0);
    }
}

fn a_long_stall_in_the_app_is_its_longest_phase(desktop: Desktop) {
    let recording = recording(desktop, "faults");
    let app = recording.truth("faulty").pid;
    let mut hitches = recording.report(&[]).hitches;
    hitches.retain(|it| it.missed_vsyncs >= 3 && it.cause == Cause::Cpu);
    hitches.retain(|it| {
        it.culprit
            .as_ref()
            .is_some_and(|culprit| culprit.pid == app)
    });
    assert!(hitches.len() >= 5);
    for hitch in hitches {
        assert_eq!(hitch.longest_phase, Some(Phase::AppCpu), "{hitch:?}");
    }
}

fn inference_mark(compositor: Compositor) -> u32 {
    match compositor {
        Weston | Sway => 99,
        Mutter | KWin => 95,
    }
}

fn assert_inferred(desktop: Desktop, name: &str, client: &str, pacing: &str) {
    let recording = recording(desktop, name);
    let scenario = format!("{:?}, {pacing}", desktop.0);
    for agreement in score::inference(&scenario, &recording, &recording.truth(client)) {
        let mark = f64::from(inference_mark(desktop.0));
        assert!(
            agreement.frames >= 100 && agreement.percent() >= mark,
            "{agreement:?}"
        );
    }
}

fn a_steady_clients_flips_are_inferred(desktop: Desktop) {
    assert_inferred(desktop, "faults", "faulty", "steady");
}

fn a_jittery_clients_flips_are_inferred(desktop: Desktop) {
    assert_inferred(desktop, "pacing", "jittery", "jittery");
}

fn a_free_running_clients_flips_are_inferred(desktop: Desktop) {
    assert_inferred(desktop, "pacing", "free", "free-running");
}

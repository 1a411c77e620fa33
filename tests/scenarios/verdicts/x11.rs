//! X11 apps under Xwayland and bare Xorg. The `programs` target has real ones, and more stalls.

use frametrace::internals::event::{Event, Kind};
use frametrace_tests::truth::Stalls;
use xtask::lab::{Guest, Kernel, extras};

use crate::attach::events;
use crate::support::score::{Expectation, process};
use crate::support::{Recording, assert_says, shared_run};

const KERNEL: Kernel = Kernel::V6_1;
const PERIOD_NS: u64 = 16_666_667;
const TITLE: &str = "Quarterly-Layoffs";
const PIXELS: &str = "Payroll-in-pixels";
const KEYS: [u8; 8] = [45, 23, 48, 37, 19, 50, 33, 47];

/// The first two apps are running when the capture starts, and keep the same pace.
const SCRIPT: &str = r#"
modprobe -a evdev uinput
start_weston --xwayland
export DISPLAY=:0
x11-client --name warm-up frames=10
xwayland=$(pgrep Xwayland)
x11-client --name game --truth game.json until=go frames=30 faults=12:spin,sleep,worker frames=20 &
game=$!
x11-client --name beside --truth beside.json frames=1000000 &
beside=$!
make_real_time "$COMPOSITOR_PID" "$xwayland"
chrt --fifo --pid 5 $beside
start_capture xwayland
touch go
wait $game
staller $xwayland --stops 3 --lengths 1500 --truth stops.json
kill $beside
wait $beside
stop_capture

start_capture frozen
x11-client --posting async rate=60 until=thawed &
sleep 0.3
staller $xwayland --lengths 1500 --truth frozen.json
touch thawed
wait $!
stop_capture

start_capture nonsense
x11-client --name software --posting shm --truth software.json rate=60 frames=40 &
software=$!
sleep 0.3
x11-client --name hostile --truth hostile.json --nonsense frames=10
wait $software
stop_capture

start_capture private
typist --keys $KEYS -- true &
typist=$!
sleep 0.8
x11-client --name private --truth private.json --title $TITLE --pixels $PIXELS --posting image \
    --side 400 rate=10 frames=16 >typed
wait $typist
ring-dump >private.ring
stop_capture
stop_compositor

start_xorg
make_real_time "$COMPOSITOR_PID"
start_capture xorg
x11-client --name game --truth bare.json frames=30 faults=12:spin,sleep,worker frames=20
stop_capture
"#;

fn recording(name: &str) -> Recording {
    let keys = KEYS.map(|key| key.to_string()).join(" ");
    let script = format!("TITLE={TITLE} PIXELS={PIXELS} KEYS='{keys}'{SCRIPT}");
    let guest = Guest::new("x11", KERNEL).file("xorg", extras::xorg().unwrap());
    Recording::new(shared_run(&guest, &script), KERNEL, name)
}

#[test]
fn under_xwayland_an_app_and_the_server_each_answer_for_their_own_stalls() {
    let recording = recording("xwayland");
    let [game, beside] = ["game", "beside"].map(|name| recording.truth(name));
    // The kernel's worker shares the one CPU with frametrace, and a flip that it is late for is truly late.
    let faults = Expectation::faults(&[&game]).allowing_lateness_of(&[&beside]);
    let mut expectation = faults.give_or_take(PERIOD_NS);
    let stops = recording.run.json("stops.json").unwrap();
    for mut stop in Expectation::stalls(&stops, &[]).real {
        stop.victims = vec![beside.pid];
        expectation.real.push(stop);
    }
    let scenario = "Weston: an X11 app is late, or Xwayland is stopped";
    expectation.score(scenario, &recording).assert_exact(16);
}

#[test]
fn a_server_that_reads_no_post_is_a_stall() {
    let recording = recording("frozen");
    let stops: Stalls = recording.run.json("frozen.json").unwrap();
    let stalls = recording.report(&[]).stalls;
    let culprits = stalls.iter().map(|it| it.culprit.as_ref().map(|it| it.pid));
    assert_eq!(Vec::from_iter(culprits), [Some(stops.pid)]);
}

#[test]
fn under_xorg_each_stall_has_its_vblank() {
    let recording = recording("xorg");
    let expectation = Expectation::faults(&[&recording.truth("bare")]);
    let comparison = expectation.score("Xorg: an app is late", &recording);
    comparison.assert_exact(12);
}

#[test]
fn nonsense_spoils_only_its_writers_figures() {
    let recording = recording("nonsense");
    let report = recording.report(&[]);
    let trouble = |name| process(&report, recording.truth(name).pid).client_trouble;
    assert!(trouble("hostile").is_some_and(|counts| counts.unreadable > 0));
    assert!(trouble("software").is_none());
    assert_says(&recording.text(&[]), "some messages were not followed");
    // The first image only shows that there is a window.
    let software = process(&report, recording.truth("software").pid);
    assert_eq!(recording.frames(software.pid, &[]).len(), 39);
}

#[test]
fn no_key_title_or_pixel_is_in_the_ring() {
    let recording = recording("private");
    let typed = recording.run.text("typed").unwrap();
    assert!(
        typed.lines().map(|key| key.parse()).eq(KEYS.map(Ok)),
        "{typed}"
    );
    let frames = recording.frames(recording.truth("private").pid, &[]);
    assert_eq!(frames.len(), 15, "the ring must hold the window's traffic");

    let ring = recording.run.bytes("private.ring").unwrap();
    let holds = |needle: &[u8]| ring.windows(needle.len()).any(|it| it == needle);
    assert!(holds(b"private\0"));
    for secret in [TITLE, &PIXELS.repeat(2)] {
        assert!(!secret.as_bytes().windows(4).any(holds), "{secret}");
    }
    // A key's delivery says only when, and one that is answered in time goes no further than the ring.
    let word = |record: &[u8], at: usize| u32::from_ne_bytes(*record[at..].first_chunk().unwrap());
    let (delivery_kind, time_place) = (23, 24);
    let records = crate::privacy::records(&ring).into_iter();
    let deliveries = records.filter(|it| word(it, 8) == delivery_kind && word(it, 12) >> 31 == 1);
    let timeless = Vec::from_iter(deliveries.map(|it| (&it[8..time_place], &it[time_place + 4..])));
    assert_eq!(timeless, vec![timeless[0]; KEYS.len()]);
    let is_input =
        |it: &Event| matches!(it.kind, Some(Kind::InputDelivery(_) | Kind::InputRead(_)));
    assert_eq!(
        events(&recording.run, "private").into_iter().find(is_input),
        None
    );
}

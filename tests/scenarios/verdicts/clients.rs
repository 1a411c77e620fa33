//! Clients that are unusual or hostile. They share the compositors' boots.

use frametrace::stats::report::HitchReport;
use xtask::lab::Kernel;

use super::compositors::Compositor::{KWin, Mutter, Sway, Weston};
use super::compositors::{Desktop, recording};
use crate::support::lows::assert_slowest_frame_is_of_its_animation;
use crate::support::score::{Expectation, pair, process, same_present};
use crate::support::{assert_says, test_each};

pub const SCRIPT: &str = r#"
plan='frames=20 faults=4:spin,sleep frames=10'
start_capture unusual
client --truth split.json --split-writes $plan
client --truth synchronized.json --subsurface synchronized $plan
client --truth desynchronized.json --subsurface desynchronized $plan
stop_capture

start_capture hidden
client --truth hidden.json until=/tmp/uncovered frames=30 &
sleep 0.5
client --truth cover.json --fullscreen frames=90
touch /tmp/uncovered
wait $!
stop_capture

# Sway would hold the bystander's frames back while it tiled the windows anew.
[ "$COMPOSITOR" != sway ] || swaymsg 'for_window [all] floating enable'
start_capture hostile
chrt --fifo 10 client --truth bystander.json frames=20 faults=14:sleep frames=20 until=/tmp/peace &
bystander=$!
for misdeed in nonsense flood surfaces die; do
    bad-client $misdeed >$misdeed.pid || [ $misdeed = die ]
done
touch /tmp/peace
wait $bystander
stop_capture
"#;

/// Of the four compositors, only KWin shows dma-bufs when it has no GPU.
pub const FENCE_SCRIPT: &str = r#"
modprobe vgem
start_smooth beside
start_capture fences
client --truth fenced.json --dmabuf frames=40 faults=30:own-fence,implicit frames=20
stop_capture
start_capture ring
client --truth queued.json --dmabuf job-ms=1-2 frames=40 faults=12:job,contention frames=20
stop_capture
stop_smooth
"#;

/// Two short lives with one pid, and an ordinary user's app in a scope such as desktops make.
pub const IDENTITY_SCRIPT: &str = r#"
start_capture identity
for life in earlier:20 later:30; do
    echo 19999 >/proc/sys/kernel/ns_last_pid
    client --name "${life%:*}" --truth "${life%:*}.json" "frames=${life#*:}"
done
chmod a+rwx "$XDG_RUNTIME_DIR" "$XDG_RUNTIME_DIR/$WAYLAND_DISPLAY"
systemd-run --quiet --scope --uid=user --unit=app-org.example.Game-7 \
    client --truth scoped.json frames=30
stop_capture
"#;

test_each!(
    [
        weston_6_1 = (Weston, Kernel::V6_1),
        weston_6_12 = (Weston, Kernel::V6_12),
        weston_newest = (Weston, Kernel::Newest),
        sway_6_1 = (Sway, Kernel::V6_1),
        sway_6_12 = (Sway, Kernel::V6_12),
        sway_newest = (Sway, Kernel::Newest),
    ]:
    split_writes_and_subsurfaces_are_followed,
    a_hidden_window_is_not_janky,
    a_hostile_client_costs_only_its_own_figures,
);

fn split_writes_and_subsurfaces_are_followed(desktop: Desktop) {
    let recording = recording(desktop, "unusual");
    let truths = ["split", "synchronized", "desynchronized"].map(|name| recording.truth(name));
    let scenario = format!("{:?}: split writes and subsurfaces", desktop.0);
    let comparison = Expectation::faults(&truths.each_ref()).score(&scenario, &recording);
    comparison.assert_exact(12);
    for truth in truths {
        let reported = recording.frames(truth.pid, &[]);
        // The first frame may share its flip with the parent surface's only one.
        for (frame, line) in truth.frames.iter().zip(pair(&truth, &reported)).skip(1) {
            let present_ns = frame.shown.map(|shown| shown.present_ns);
            assert!(same_present(present_ns, line), "{frame:?} is {line:?}");
        }
    }
}

fn a_hidden_window_is_not_janky(desktop: Desktop) {
    let recording = recording(desktop, "hidden");
    let [hidden, cover] = ["hidden", "cover"].map(|name| recording.truth(name));
    let late = hidden.late_frames();
    let was_hidden = late.iter().any(|late| late.missed_vsyncs > 60);
    assert!(was_hidden, "the compositor never throttled it");
    let mut expectation = Expectation::default().allowing_lateness_of(&[&cover]);
    // Rearranging windows may cost the compositor a refresh or two.
    let brief = late.iter().filter(|late| late.missed_vsyncs <= 2);
    expectation.allow(brief);
    let scenario = format!("{:?}: a window is covered for 1.5 s", desktop.0);
    expectation.score(&scenario, &recording).assert_exact(0);
    assert_slowest_frame_is_of_its_animation(&recording, &hidden);
}

fn a_hostile_client_costs_only_its_own_figures(desktop: Desktop) {
    let recording = recording(desktop, "hostile");
    let report = recording.report(&[]);
    let pid = |misdeed| recording.run.json(&format!("{misdeed}.pid")).unwrap();
    let trouble = |misdeed| process(&report, pid(misdeed)).client_trouble.as_ref();
    assert!(trouble("nonsense").is_some_and(|counts| counts.unreadable > 0));
    // Its 8,000 commits are all followed, or else it is told that they were not.
    let flood = &process(&report, pid("flood")).figures;
    let followed = flood.frames.unwrap() + flood.dropped_frames.unwrap_or(0);
    let is_told = trouble("flood").is_some_and(|counts| counts.flood > 0);
    assert!(is_told || followed >= 7900, "{followed}");
    assert!(trouble("surfaces").is_some_and(|counts| counts.table_full + counts.flood > 0));
    assert_eq!(process(&report, pid("die")).caused_hitches, Some(0));
    assert_says(&recording.text(&[]), "not followed");
    assert_eq!(report.lost_events, 0);

    let bystander = recording.truth("bystander");
    let figures = process(&report, bystander.pid);
    assert!(figures.client_trouble.is_none());
    let reported = recording.frames(bystander.pid, &[]);
    for (frame, line) in bystander.frames.iter().zip(pair(&bystander, &reported)) {
        let present_ns = frame.shown.map(|shown| shown.present_ns);
        assert!(same_present(present_ns, line), "{frame:?} is {line:?}");
    }
    let suffered = |hitch: &HitchReport| hitch.victims.contains(&bystander.pid);
    let hitches: Vec<_> = report
        .hitches
        .iter()
        .filter(|h| suffered(h))
        .cloned()
        .collect();
    let expectation = Expectation::faults(&[&bystander]).allowing_lateness_of(&[&bystander]);
    // Under Sway, a stall of one refresh may only shorten the pipeline.
    expectation.compare(&hitches).assert_found(10, 100);
}

test_each!(
    [kwin = (KWin, Kernel::Newest)]:
    late_dma_buf_fences_name_their_owner,
    a_clients_gpu_jobs_and_their_rival_are_named,
);
test_each!([mutter = (Mutter, Kernel::Newest)]: identity_survives_pid_reuse_and_short_lives);

fn late_dma_buf_fences_name_their_owner(desktop: Desktop) {
    let recording = recording(desktop, "fences");
    let [fenced, beside] = ["fenced", "beside"].map(|name| recording.truth(name));
    let expectation = Expectation::faults(&[&fenced]).allowing_lateness_of(&[&fenced, &beside]);
    let comparison = expectation.score("KWin: late dma-buf fences", &recording);
    comparison.assert_found(27, 99);
}

fn a_clients_gpu_jobs_and_their_rival_are_named(desktop: Desktop) {
    let recording = recording(desktop, "ring");
    let [queued, beside] = ["queued", "beside"].map(|name| recording.truth(name));
    let expectation = Expectation::faults(&[&queued]).allowing_lateness_of(&[&queued, &beside]);
    let scenario = "KWin: long GPU jobs, and another process's ahead in the queue";
    expectation.score(scenario, &recording).assert_found(10, 99);
}

fn identity_survives_pid_reuse_and_short_lives(desktop: Desktop) {
    let recording = recording(desktop, "identity");
    let report = recording.report(&[]);
    for name in ["earlier", "later"] {
        let truth = recording.truth(name);
        assert_eq!(truth.pid, 20_000, "the pid was not reused");
        let life = report
            .processes
            .iter()
            .find(|life| life.name == name)
            .unwrap();
        let shown = truth
            .frames
            .iter()
            .filter(|frame| frame.shown.is_some())
            .count();
        assert_eq!(
            (life.pid, life.figures.frames),
            (truth.pid, Some(shown as u64))
        );
    }
    let scoped = process(&report, recording.truth("scoped").pid);
    assert_eq!(scoped.uid, Some(1000));
    assert_eq!(scoped.unit.as_deref(), Some("app-org.example.Game-7.scope"));
    assert_eq!(scoped.app.as_deref(), Some("org.example.Game"));
}

//! Other systems, each imitated in what makes it differ from Debian.

use std::process::Command;
use std::sync::LazyLock;

use frametrace::model::RootKind;
use frametrace::stats::Report;
use frametrace_tests::truth::Spin;
use xtask::host;
use xtask::lab::{Guest, Kernel, extras};

use crate::support::handlers::{Episode, episodes};
use crate::support::score::{Expectation, process};
use crate::support::{Recording, TOLERANCE_NS, assert_says, shared_run};

const KERNEL: Kernel = Kernel::V6_12;
const PERIOD_NS: u64 = 16_666_667;

/// In each library, `c_spin` is named only by what its folder says.
const BUILD: &str = r#"
compile() {
    cc -O2 -fomit-frame-pointer -fno-toplevel-reorder -Wl,--build-id=0x$2 -fPIC -shared "${@:3}" -o $1
}
mkdir -p fedora linked/.debug large/debug/.build-id/aa plain
compile plain/libspins.so 01010101 "$1"

compile whole.so 02020202 "$1"
objcopy --only-keep-debug whole.so mini && xz mini
objcopy --strip-all --add-section .gnu_debugdata=mini.xz whole.so fedora/libspins.so

objcopy --only-keep-debug whole.so linked/.debug/libspins.so.debug
objcopy --strip-all --add-gnu-debuglink=linked/.debug/libspins.so.debug whole.so linked/libspins.so
app=flatpak/app/org.example.App/x86_64/stable/0a1b/files/lib
debug=flatpak/runtime/org.example.App.Debug/x86_64/stable/active/files/lib
mkdir -p $app $debug
cp linked/libspins.so $app
cp linked/.debug/libspins.so.debug $debug

compile large/libspins.so aabbccdd "$1"
seq -f 's%.0f:' 720000 >many.s
compile large/debug/.build-id/aa/bbccdd.debug aabbccdd "$1" -Wa,--noexecstack many.s
rm many.s
"#;

const FILES_SCRIPT: &str = r#"
cp -r /lab/built /tmp/built
cd /tmp/built
mkdir -p /usr/lib/debug composed metadata objects
cp -r large/debug/. /usr/lib/debug
# As composefs has it: the layer that holds the name has no data, and the other no name.
cp plain/libspins.so objects/0a1b
truncate --reference plain/libspins.so metadata/libspins.so
redirect metadata/libspins.so /0a1b
modprobe overlay
mount -t overlay overlay -o ro,metacopy=on,redirect_dir=on,lowerdir=$PWD/metadata::$PWD/objects composed
cd /out

start_capture files
spin() { spinner --truth "$1.json" --stall-ms 80 --c-library "/tmp/built/$2/libspins.so" c-app; }
for folder in fedora linked large composed; do
    spin $folder $folder
done
spin flatpak flatpak/app/org.example.App/x86_64/stable/0a1b/files/lib

cp /lab/bin/flipper /tmp/.flipping-game-wrapped
(exec -a /nix/store/bin/flipping-game /tmp/.flipping-game-wrapped --truth wrapped.json frames=10)

echo $((6000 + 4096 - 20)) >/proc/sys/kernel/ns_last_pid
start_crowd 100 5000
echo 5999 >/proc/sys/kernel/ns_last_pid
spinner --truth colliding.json --stall-ms 80 --rounds 4 rust-worker rust-process
stop_crowd rate
stop_capture

mkdir /tmp/bmq
cp /sys/kernel/btf/drm /tmp/bmq
other-scheduler </sys/kernel/btf/vmlinux >/tmp/bmq/vmlinux
start_capture bmq --btf /tmp/bmq
flipper --truth bmq.json frames=30 faults=10:spin,sleep,worker,service,starve frames=10 pause=150 frames=20
stop_capture

echo 0 >/sys/kernel/debug/kprobes/enabled
sysctl -q kernel.ftrace_enabled=0
frametrace doctor --duration 0.1 >doctor.txt
"#;

const WAITS_SCRIPT: &str = r#"
start_capture waits
flipper --truth waits.json frames=30 faults=16:select,relay,sync-file,sync-object frames=10 select=20 frames=20
flipper --truth ring.json frames=30 ring=100 frames=20 ring=200 frames=20 ring=600 frames=20
stop_capture

start_capture satellite
start_stand_in wayland-1
host=$COMPOSITOR_PID
start_stand_in xwls-1 --mode nested --forecast --subsurface desynchronized --dmabuf
client --name game --truth game.json frames=60
stop_stand_in
COMPOSITOR_PID=$host
stop_stand_in
stop_capture
"#;

/// Sheltered: a wait for the one CPU would cost a refresh that the game's log does not show.
const XORG_SCRIPT: &str = r#"
draw() {
    start_xorg
    make_real_time "$COMPOSITOR_PID"
    start_capture $1
    chrt --fifo 5 x11-client --name game --truth $1.json --posting image rate=60 frames=60 "${@:2}"
    stop_capture
    stop_compositor
}
imitate
draw bare spin=6 frames=40 sleep=6 frames=40 spin=4 frames=40
imitate no_vblank=1
draw nvidia
"#;

static BUILT: LazyLock<tempfile::TempDir> = LazyLock::new(|| {
    host::install_packages(&["binutils", "xz-utils"]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let mut shell = Command::new("bash");
    shell
        .args(["-euc", BUILD, "bash"])
        .current_dir(folder.path());
    host::output(shell.arg(host::workspace().join("tests/scenarios/spins.c"))).unwrap();
    folder
});

fn files(name: &str) -> Recording {
    let guest = Guest::new("other-files", KERNEL).file("built", BUILT.path());
    Recording::new(shared_run(&guest, FILES_SCRIPT), KERNEL, name)
}

fn waits(name: &str) -> Recording {
    let guest = Guest::new("other-waits", KERNEL).gpu();
    Recording::new(shared_run(&guest, WAITS_SCRIPT), KERNEL, name)
}

fn under_xorg(name: &str) -> Recording {
    let guest = Guest::new("other-xorg", KERNEL).imitation();
    let guest = guest.file("xorg", extras::xorg().unwrap());
    Recording::new(shared_run(&guest, XORG_SCRIPT), KERNEL, name)
}

#[track_caller]
fn assert_spins_are_in(function: &str, truth: &str) {
    let recording = files("files");
    let report = recording.report(&[]);
    let episodes = episodes(&report);
    for spin in recording
        .run
        .json::<Vec<Spin>>(&format!("{truth}.json"))
        .unwrap()
    {
        let middle_ns = spin.start_ns.midpoint(spin.end_ns).cast_signed();
        let is_its = |it: &&Episode| (it.start_ns..it.end_ns).contains(&middle_ns);
        let root = episodes.iter().find(is_its).expect(truth).root;
        assert_eq!(
            (root.tid, root.function.as_deref()),
            (Some(spin.tid), Some(function)),
            "{truth}: {root:?}"
        );
    }
}

/// Each fault is a hitch with the root that the workload wrote down, and there is no other.
#[track_caller]
fn assert_rooted(recording: &Recording, name: &str, row: &str, faults: u32) -> Report {
    let (report, truth) = (recording.report(&[]), recording.truth(name));
    Expectation::faults(&[&truth])
        .score(row, recording)
        .assert_exact(faults);
    for late in truth.late_frames() {
        let mut roots = truth.roots.iter();
        let (_, real) = roots
            .find(|(kind, _)| *kind == late.fault.unwrap().kind)
            .unwrap();
        let mut hitches = report.hitches.iter();
        let hitch =
            hitches.find(|it| it.present_ns.abs_diff(late.shown.present_ns) <= TOLERANCE_NS);
        let root = &hitch.unwrap().explanation.root_cause;
        assert_eq!(
            serde_json::to_value(real.kind).unwrap(),
            root.kind.name(),
            "{root:?}"
        );
        assert_eq!(
            (root.pid, root.thread.as_ref()),
            (Some(real.pid), Some(&real.thread))
        );
    }
    assert_eq!((report.pauses.len(), report.hangs.len()), (0, 0));
    report
}

#[test]
fn fedoras_compressed_symbols_are_read() {
    assert_spins_are_in("c_spin", "fedora");
}

#[test]
fn a_linked_debug_file_is_found_also_in_a_flatpaks_extension() {
    assert_spins_are_in("c_spin", "linked");
    assert_spins_are_in("c_spin", "flatpak");
}

#[test]
fn a_debug_file_that_is_too_large_leaves_a_binary_its_own_symbols() {
    assert_spins_are_in("c_spin", "large");
}

#[test]
fn a_library_under_composefs_is_found() {
    assert_spins_are_in("c_spin", "composed");
}

#[test]
fn threads_whose_ids_collide_keep_their_names() {
    assert_spins_are_in("spinner::rust_spin", "colliding");
}

#[test]
fn a_program_that_nix_has_wrapped_has_its_own_name() {
    let recording = files("files");
    let report = recording.report(&[]);
    assert_eq!(
        process(&report, recording.truth("wrapped").pid).name,
        "flipping-game"
    );
}

#[test]
fn a_kernel_with_another_scheduler_has_root_causes() {
    let row = "Imitated: BTF with no `task_struct.se`, as under BMQ";
    assert_rooted(&files("bmq"), "bmq", row, 10);
}

#[test]
fn a_hook_that_never_fires_is_found_at_the_start() {
    let doctor = files("files").run.text("doctor.txt").unwrap();
    assert_says(&doctor, "app frames cannot see");
    for target in ["unix_sock_destructor", "update_process_times"] {
        assert_says(
            &doctor,
            &format!("the hook on {target} attaches and never fires"),
        );
    }
}

#[test]
fn waits_are_known_by_their_arguments_and_an_idle_ring_is_rest() {
    let row = "Imitated: Wine's sleep, a chain of 12, waits for the GPU, and rests in io_uring";
    let recording = waits("waits");
    assert_rooted(&recording, "waits", row, 17);
    assert_eq!(recording.truth("ring").frames.len(), 90);
}

#[test]
fn a_client_of_xwayland_satellites_socket_has_its_own_frames() {
    let recording = waits("satellite");
    let frames = recording.frames(recording.truth("game").pid, &[]);
    assert!(frames.len() >= 58, "{}", frames.len());
}

#[test]
fn under_an_xorg_that_commits_nothing_frames_and_stalls_are_seen() {
    let recording = under_xorg("bare");
    let (report, truth) = (recording.report(&[]), recording.truth("bare"));
    // Half a second may pass before the first vblank is asked for.
    let frames = recording.frames(truth.pid, &[]);
    assert!(frames.iter().filter(|it| it.present_ns.is_some()).count() + 30 >= truth.frames.len());
    let stalled = Vec::from_iter(truth.frames.iter().filter(|it| it.fault.is_some()));
    assert_eq!(
        report.hitches.len(),
        stalled.len(),
        "{}",
        recording.text(&[])
    );
    let kinds = [RootKind::Cpu, RootKind::Timer, RootKind::Cpu];
    for ((frame, hitch), kind) in stalled.iter().zip(&report.hitches).zip(kinds) {
        let root = &hitch.explanation.root_cause;
        assert!((frame.post_ns..frame.post_ns + 2 * PERIOD_NS).contains(&hitch.present_ns));
        assert_eq!((root.kind, root.pid), (kind, Some(truth.pid)));
    }
}

#[test]
fn an_xorg_with_no_commit_and_no_vblank_is_said_to_be_unseen() {
    let text = under_xorg("nvidia").text(&[]);
    assert_says(&text, "cannot see when the frames of X11 apps are shown");
}

//! What `capture` does when it cannot trace, cannot write, or is told to stop.

use frametrace::stats::Report;
use xtask::lab::{Guest, Kernel, Output};

use crate::support::{Recording, assert_says, shared_run};

const KERNEL: Kernel = Kernel::V6_12;
const SCRIPT: &str = r#"
# attempt NAME COMMAND...: keeps what it wrote, its exit code and what it left in the kernel.
attempt() {
    local name=$1 code=0
    shift
    "$@" >"$name.out" 2>"$name.err" || code=$?
    echo $code >"$name.code"
    bpftool link >"$name.links"
}
chmod 777 /out
attempt no-device frametrace capture --duration 1s --record never.ftr
modprobe vkms
chgrp video /dev/dri/card0
chmod 660 /dev/dri/card0
attempt no-privilege setpriv --reuid 1000 --clear-groups frametrace capture --duration 1s
attempt old-kernel strace -o /dev/null -e inject=bpf:error=EINVAL frametrace capture --duration 1s
attempt no-bpf strace -o /dev/null -e inject=bpf:error=ENOSYS frametrace capture --duration 1s
attempt not-btf frametrace capture --duration 1s --btf /etc/passwd
echo precious >kept.ftr
attempt existing frametrace capture --duration 1s --record kept.ftr

cat >/tmp/command.sh <<'END'
id -un >sudo-user.txt
id -Gn >sudo-groups.txt
echo "$HOME" >sudo-home.txt
grep -E '^(Uid|CapEff|CapPrm)' /proc/$PPID/status >sudo-status.txt
echo chatter
flipper frames=30 spin=2 frames=20
END
attempt sudo setpriv --reuid 1000 --regid 1000 --init-groups \
    sudo frametrace capture --record sudo.ftr --format json -- sh /tmp/command.sh
stat -c %U sudo.ftr >sudo-owner.txt

flipper --truth steady.json nap=1-9 frames=1000000 &
flipper=$!
echo old >interrupted.ftr
start_capture interrupted --force
grep CapEff /proc/$CAPTURE_PID/status >root-status.txt
sleep 1
kill -INT $CAPTURE_PID
attempt interrupted wait $CAPTURE_PID

start_capture killed
sleep 3.3
kill -9 $CAPTURE_PID
cut -d' ' -f1 /proc/uptime >killed-at.txt
wait $CAPTURE_PID || true

mkdir /tmp/small
mount -t tmpfs -o size=4k tmpfs /tmp/small
attempt full-disk frametrace capture --duration 5s --format json --record /tmp/small/full.ftr
cp /tmp/small/full.ftr .
kill $flipper
wait $flipper

echo confidentiality >/sys/kernel/security/lockdown
attempt lockdown frametrace capture --duration 1s
"#;

fn run() -> Output {
    shared_run(&Guest::new("bad-input", KERNEL).displays(0), SCRIPT)
}

fn text(file: &str) -> String {
    run().text(file).unwrap().trim().to_owned()
}

#[test]
fn each_refusal_is_one_message_with_the_cause_and_the_fix() {
    for (name, cause, fix) in [
        ("no-device", "no display device", "Load the driver"),
        ("no-privilege", "needs root", "sudo"),
        ("old-kernel", "too old", "Use Linux 5.17"),
        ("no-bpf", "no bpf() call", "CONFIG_BPF_SYSCALL"),
        ("lockdown", "confidentiality lockdown", "lockdown=integrity"),
        ("not-btf", "it is not BTF", "/etc/passwd"),
        ("existing", "kept.ftr exists", "--force"),
    ] {
        let message = text(&format!("{name}.err"));
        assert_eq!(message.lines().count(), 1, "{message}");
        assert_says(&message, cause);
        assert_says(&message, fix);
        assert_eq!(text(&format!("{name}.code")), "1", "{name}");
        assert_eq!(
            text(&format!("{name}.out")) + &text(&format!("{name}.links")),
            "",
            "{name}"
        );
    }
    assert!(!run().path("never.ftr").exists());
    assert_eq!(text("kept.ftr"), "precious");
}

#[test]
fn under_sudo_the_command_the_files_and_frametrace_itself_are_the_users() {
    assert_eq!(text("sudo.code"), "0", "{}", text("sudo.err"));
    assert_eq!(
        [text("sudo-user.txt"), text("sudo-owner.txt")],
        ["user", "user"]
    );
    assert_eq!(text("sudo-home.txt"), "/home/user");
    assert_says(&text("sudo-groups.txt"), "video");
    let none = "0000000000000000";
    let expected = format!("Uid: 1000 1000 1000 1000 CapPrm: {none} CapEff: {none}");
    assert_says(&text("sudo-status.txt"), &expected);
    assert_says(&text("root-status.txt"), none);
    assert_says(&text("sudo.err"), "chatter");
    assert_eq!(run().json::<Report>("sudo.out").unwrap().hitches.len(), 1);
}

#[test]
fn ctrl_c_reports_and_the_recording_gives_the_same_report() {
    assert_eq!(text("interrupted.code"), "0");
    let live: Report = run().json("interrupted.live.json").unwrap();
    assert!(live.displays[0].figures.frames >= Some(60));
    let replay = Recording::new(run(), KERNEL, "interrupted").text(&["--format", "json"]);
    assert_eq!(replay, run().text("interrupted.live.json").unwrap());
}

#[test]
fn kill_9_costs_at_most_the_last_second() {
    let recording = Recording::new(run(), KERNEL, "killed");
    let report = recording.report(&[]);
    assert_says(&report.warnings.join(" "), "cut short");
    let frames = recording.frames(recording.truth("steady").pid, &[]);
    let last_seconds = frames.iter().filter_map(|it| it.present_ns).max().unwrap() as f64 / 1e9;
    let killed_seconds: f64 = text("killed-at.txt").parse().unwrap();
    assert!(
        killed_seconds - last_seconds <= 1.0,
        "{killed_seconds} {last_seconds}"
    );
    assert_eq!(report.hitches.len(), 0);
}

#[test]
fn a_full_disk_ends_the_recording_and_not_the_report() {
    assert_eq!(text("full-disk.code"), "1");
    assert_says(&text("full-disk.err"), "No space left");
    let live: Report = run().json("full-disk.out").unwrap();
    assert!(live.displays[0].figures.frames >= Some(295));
    let kept = Recording::new(run(), KERNEL, "full").report(&[]);
    assert_says(&kept.warnings.join(" "), "cut short");
    assert!(kept.displays[0].figures.frames >= Some(30));
    assert_eq!(kept.hitches.len(), 0);
}

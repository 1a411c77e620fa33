//! Inputs as people save them, and outputs that fail on the way.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::desk::Desk;
use crate::support::gzip;
use crate::{FRAMETRACE, Trace, assert_has, stdout_of, text};

fn short_trace() -> Trace {
    let desk = Desk {
        vsyncs: 120,
        game_faults: vec![(70, 2)],
        ..Desk::smooth()
    };
    desk.record()
}

fn shell(trace: &Trace, script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", script, FRAMETRACE])
        .current_dir(trace.path(""));
    shell
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn names_in(trace: &Trace) -> Vec<String> {
    let entries = fs::read_dir(trace.path("")).unwrap();
    let mut names: Vec<_> = entries
        .map(|it| it.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn a_json_report_is_the_same_however_it_is_saved_or_given() {
    let trace = short_trace();
    let json = trace.report("--format json");
    fs::write(trace.path("clean"), &json).unwrap();
    let expected = stdout_of(&mut trace.command("diff clean clean"));
    let windows = format!("\u{feff}{}", json.replace('\n', "\r\n"));
    let titled = format!("\u{feff}Before the update {{draft}}\r\n\r\n{json}");
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    let forms = [
        utf16(&windows, u16::to_le_bytes),
        utf16(&titled, u16::to_be_bytes),
        gzip(&utf16(&windows, u16::to_le_bytes)),
        zstd(json.as_bytes()),
        json.replace('\n', "").into(),
        windows.into(),
        titled.into(),
    ];
    for (index, form) in forms.iter().enumerate() {
        fs::write(trace.path("saved"), form).unwrap();
        for script in [
            r#""$0" diff clean saved"#,
            r#""$0" diff - clean <saved"#,
            r#"cat saved | "$0" diff clean /dev/stdin"#,
        ] {
            assert_eq!(
                stdout_of(&mut shell(&trace, script)),
                expected,
                "{index}: {script}"
            );
        }
    }
    let refused = trace.command("report clean").output().unwrap();
    assert_has(&text(&refused.stderr), "frametrace diff");
}

#[test]
fn a_packed_recording_is_read_as_far_as_it_goes() {
    let trace = Desk::faulty().record();
    let (recording, expected) = (fs::read(trace.path("trace.ftr")).unwrap(), trace.report(""));
    for packed in [gzip(&recording), zstd(&recording)] {
        fs::write(trace.path("trace.ftr"), packed).unwrap();
        assert_eq!(trace.report(""), expected);
    }
    let packed = gzip(&recording);
    fs::write(trace.path("trace.ftr"), &packed[..packed.len() * 3 / 4]).unwrap();
    assert_has(&trace.report(""), "cut short");
}

#[test]
fn the_extension_chooses_the_format_unless_a_flag_does() {
    let trace = short_trace();
    for (flags, name, format) in [
        ("", "a.HTML", "html"),
        ("", "a.json", "json"),
        ("", "a.jsonl", "frames"),
        ("", "a.csv", "csv"),
        ("", "a.pftrace", "perfetto"),
        ("", "a.log", "text"),
        ("--format CSV", "b.html", "csv"),
    ] {
        trace.report(&format!("{flags} --output {name}"));
        let expected = trace.try_report(&format!("--format {format}")).stdout;
        assert!(fs::read(trace.path(name)).unwrap() == expected, "{name}");
    }
    assert_has(&text(&trace.try_report("-o a.pdf").stderr), "plain text");
}

#[test]
fn a_write_that_fails_leaves_the_old_file_whole_and_no_other() {
    let trace = short_trace();
    fs::write(trace.path("old.csv"), "precious").unwrap();
    for name in ["old.csv", "new.csv"] {
        let script =
            format!(r#"trap '' XFSZ; ulimit -f 4; "$0" report trace.ftr --force -o {name}"#);
        let output = shell(&trace, &script).output().unwrap();
        assert_has(&text(&output.stderr), &format!("cannot write {name}"));
        assert_eq!(output.status.code(), Some(1));
    }
    assert_eq!(fs::read(trace.path("old.csv")).unwrap(), b"precious");
    assert_eq!(names_in(&trace), ["old.csv", "trace.ftr"]);
}

#[test]
fn an_interrupted_write_leaves_the_old_file_whole() {
    let trace = short_trace();
    fs::write(trace.path("old.csv"), "precious").unwrap();
    for (name, signal) in [
        ("old.csv", Signal::TERM),
        ("old.csv", Signal::KILL),
        ("new.csv", Signal::TERM),
    ] {
        let mut command = trace.command(&format!("report - --force -o {name}"));
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        // Far more than a pipe holds, so rows have been written by the time it is all taken.
        let mut input = child.stdin.take().unwrap();
        input
            .write_all(b"# entries-in-buffer/entries-written: 1/1\n")
            .unwrap();
        for refresh in 0..15_000 {
            let time = format!("{}.{:02}", 10 + refresh / 100, refresh % 100);
            let event = format!("drm_vblank_event_delivered: file=00ab, crtc=0, seq={refresh}");
            writeln!(input, "<idle>-0 [000] {time}: {event}").unwrap();
        }
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert!(!child.wait().unwrap().success());
    }
    assert_eq!(fs::read(trace.path("old.csv")).unwrap(), b"precious");
    assert!(!trace.path("new.csv").exists());
}

#[test]
fn a_report_never_replaces_what_it_reads() {
    let trace = short_trace();
    let recording = fs::read(trace.path("trace.ftr")).unwrap();
    let mut command = trace.command("report - -o trace.ftr --force");
    let output = command
        .stdin(File::open(trace.path("trace.ftr")).unwrap())
        .output()
        .unwrap();
    assert_has(&text(&output.stderr), "the file being read");
    assert_eq!(fs::read(trace.path("trace.ftr")).unwrap(), recording);
}

#[test]
fn a_replaced_file_keeps_its_mode_and_the_links_to_it() {
    let trace = short_trace();
    fs::write(trace.path("private"), "old").unwrap();
    fs::set_permissions(trace.path("private"), fs::Permissions::from_mode(0o600)).unwrap();
    symlink("private", trace.path("latest")).unwrap();
    trace.report("--force -o latest");
    assert!(trace.path("latest").is_symlink());
    assert_eq!(
        fs::read_to_string(trace.path("private")).unwrap(),
        trace.report("")
    );
    let mode = fs::metadata(trace.path("private"))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);
    assert_eq!(names_in(&trace), ["latest", "private", "trace.ftr"]);
}

//! What needs a real terminal, which is tmux: `top` playing a recording, and binary output.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::desk::{Desk, hostile_trace};
use crate::{FRAMETRACE, Trace, assert_has, stdout_of, text};

const PATIENCE: Duration = Duration::from_secs(90);

/// A tmux server of its own, which runs frametrace and then says how it ended.
struct Terminal<'a>(&'a Trace, String);

impl<'a> Terminal<'a> {
    fn run(trace: &'a Trace, name: &str, arguments: &str) -> Self {
        Self::sized(trace, name, arguments, ["120", "32"])
    }

    fn sized(trace: &'a Trace, name: &str, arguments: &str, [columns, rows]: [&str; 2]) -> Self {
        let terminal = Self(trace, name.to_owned());
        let script = format!(
            "stty -g >{name}.stty; sh -c 'echo $$ >{name}.pid; exec \"$0\" {arguments}' \"$0\"; code=$?; \
             stty -g | cmp - {name}.stty && echo \"exit $code, modes restored\"; read _"
        );
        terminal.tmux(&[
            "new-session",
            "-d",
            "-x",
            columns,
            "-y",
            rows,
            "sh",
            "-c",
            &script,
            FRAMETRACE,
        ]);
        terminal
    }

    fn command(&self) -> Command {
        let mut tmux = Command::new("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"])
            .arg(self.0.path(&self.1));
        tmux.current_dir(self.0.path("")).env_remove("TMUX");
        tmux
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        stdout_of(self.command().args(arguments))
    }

    #[track_caller]
    fn wait_for(&self, phrase: &str) -> String {
        let started = Instant::now();
        loop {
            let screen = self.tmux(&["capture-pane", "-p"]);
            if screen.contains(phrase) {
                return screen;
            }
            assert!(started.elapsed() < PATIENCE, "no {phrase:?} in:\n{screen}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn pid(&self) -> String {
        let pid = std::fs::read_to_string(self.0.path(&format!("{}.pid", self.1)));
        pid.unwrap().trim().to_owned()
    }

    #[track_caller]
    fn assert_restored(&self, code: u8) -> String {
        let screen = self.wait_for(&format!("exit {code}, modes restored"));
        let state = self.tmux(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"]);
        assert_eq!(state.trim(), "0 1", "the main screen, with a cursor");
        screen
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        // A test may have ended the server already.
        let _ = self.command().arg("kill-server").output();
    }
}

#[test]
fn it_plays_a_recording_and_shows_rates_a_graph_and_the_hitches() {
    let trace = Desk::faulty().record();
    let terminal = Terminal::run(&trace, "play", "top trace.ftr --speed 20");
    terminal.wait_for("end of trace.ftr");
    let screen = terminal.wait_for("q quit");
    let row = |name: &str| {
        let line = screen.lines().find(|line| line.contains(name)).unwrap();
        line.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert_has(
        &row("NAME"),
        "FPS P50 MS P99 MS JANKY HITCHES INPUT MS SCROLL JANK",
    );
    assert_has(&row("card0/DP-1"), "60 Hz 60.0 16.7 16.7 1 4 - -");
    assert_has(&row("game (201)"), "app 60.0 16.7 16.7 4 3 - -");
    assert_has(&row("editor (202)"), "app 60.0 16.7 16.7 1 0 23.2 0%");
    assert_has(
        &row("+8.050 s"),
        "3 missed game (201): it was busy on the CPU",
    );
    assert_has(&screen, "Frame time of game (201)");
    assert_has(&screen, "████████");

    terminal.tmux(&["send-keys", "Up"]);
    terminal.wait_for("Frame time of card0/DP-1");
    for (columns, rows) in [("3", "2"), ("60", "20")] {
        terminal.tmux(&["resize-window", "-x", columns, "-y", rows]);
        std::thread::sleep(Duration::from_millis(300));
    }
    terminal.wait_for("Latest hitches");
    terminal.tmux(&["send-keys", "q"]);
    terminal.assert_restored(0);
}

#[test]
fn it_restores_the_terminal_however_it_ends() {
    let trace = Desk::smooth().record();
    for ending in ["C-c", "TERM", "INT", "QUIT", "HUP"] {
        let terminal = Terminal::run(&trace, ending, "top trace.ftr --speed 0.01");
        terminal.wait_for("playing trace.ftr at 0.01x");
        terminal.tmux(&["send-keys", "Space"]);
        terminal.wait_for("paused");
        match ending {
            "C-c" => terminal.tmux(&["send-keys", ending]),
            _ => {
                stdout_of(Command::new("sh").args(["-c", "kill -s $0 $1", ending, &terminal.pid()]))
            }
        };
        terminal.assert_restored(0);
    }
    let failing = Terminal::run(&trace, "missing", "top missing.ftr");
    assert_has(&failing.assert_restored(1), "cannot open missing.ftr");
}

#[test]
fn it_ends_when_its_terminal_does() {
    let trace = Desk::smooth().record();
    let terminal = Terminal::run(&trace, "gone", "top trace.ftr");
    terminal.wait_for("q quit");
    let (status, started) = (format!("/proc/{}/stat", terminal.pid()), Instant::now());
    drop(terminal);
    while std::fs::read_to_string(&status).is_ok_and(|stat| !stat.contains(") Z ")) {
        assert!(started.elapsed() < PATIENCE, "top outlived its terminal");
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn a_name_like_an_escape_stays_text() {
    let trace = hostile_trace();
    let terminal = Terminal::run(&trace, "hostile", "top trace.ftr --speed 100");
    terminal.wait_for("end of trace.ftr");
    terminal.wait_for("\\u{1b}]0;x\\u{7}");
    assert_ne!(
        terminal
            .tmux(&["display-message", "-p", "#{pane_title}"])
            .trim(),
        "x"
    );
}

#[test]
fn top_needs_a_terminal_and_a_binary_format_refuses_one() {
    let trace = Desk::smooth().record();
    let piped = trace.command("top trace.ftr").output().unwrap();
    assert_eq!(piped.status.code(), Some(1));
    assert_has(&text(&piped.stderr), "needs a terminal");
    for (name, flags) in [("plain", ""), ("named", "--output /dev/stdout")] {
        let terminal = Terminal::run(
            &trace,
            name,
            &format!("report trace.ftr --format perfetto {flags}"),
        );
        assert_has(&terminal.assert_restored(2), "add --output FILE");
    }
}

#[test]
fn it_seeks_both_ways_and_shows_the_figures_of_that_moment() {
    let trace = Desk::faulty().record();
    let terminal = Terminal::run(&trace, "seek", "top trace.ftr --speed 0.01");
    terminal.wait_for("playing");
    terminal.tmux(&["send-keys", "Space", "End"]);
    terminal.wait_for("end of trace.ftr");
    terminal.wait_for("+8.050 s");
    terminal.tmux(&["send-keys", "Home"]);
    terminal.wait_for("paused in trace.ftr  +0.");
    terminal.tmux(&["send-keys", "Right", "Right", "Left"]);
    let screen = terminal.wait_for("+3.900 s");
    assert!(
        screen.contains("game (201)") && !screen.contains("+8.050 s"),
        "{screen}"
    );
}

#[test]
fn the_text_fits_a_narrow_terminal_and_loses_no_word() {
    let trace = Desk::faulty().record();
    let terminal = Terminal::sized(&trace, "narrow", "report trace.ftr", ["44", "200"]);
    terminal.wait_for("modes restored");
    // This joins the lines that the terminal had to break.
    let screen = terminal.tmux(&["capture-pane", "-p", "-J"]);
    assert!(
        screen
            .lines()
            .all(|line| line.trim_end().chars().count() <= 44),
        "{screen}"
    );
    let shown: Vec<&str> = screen.split_whitespace().collect();
    for word in trace.report("").split_whitespace() {
        assert!(shown.contains(&word), "no {word} in:\n{screen}");
    }
}

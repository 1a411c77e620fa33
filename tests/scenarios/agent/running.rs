//! Servers that a test starts on loopback, and the requests that it makes of them.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::device::Device;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(180);

#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

pub fn deployed(name: &str) -> PathBuf {
    let deploy = xtask::host::workspace().join("frametrace-user/deploy");
    deploy.join(name)
}

pub fn frametrace() -> Command {
    let mut command = Command::new(xtask::lab::binary("frametrace").unwrap());
    command.env_remove("STATE_DIRECTORY");
    command.env_remove("NOTIFY_SOCKET");
    command
}

pub fn report_on(recording: &Path) -> Value {
    let mut report = frametrace();
    report.args(["report", "--format", "json"]).arg(recording);
    serde_json::from_str(&xtask::host::output(&mut report).unwrap()).unwrap()
}

pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn text(&self) -> String {
        String::from_utf8(self.body.clone()).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

/// A process with a folder of its own. Dropping it ends the process.
pub struct Server {
    pub child: Child,
    pub address: String,
    pub folder: TempDir,
}

impl Server {
    /// Starts `command`, and waits for its log to give its address after `announcement`.
    pub fn start(command: &mut Command, folder: TempDir, announcement: &str) -> Self {
        let log = File::create(folder.path().join("log")).unwrap();
        command.current_dir(&folder).stdin(Stdio::piped());
        let mut server = Self {
            child: command.stderr(log).spawn().unwrap(),
            address: String::new(),
            folder,
        };
        server.address = wait_for("the server to listen", || {
            let (has_exited, log) = (server.child.try_wait().unwrap(), server.log());
            assert!(has_exited.is_none(), "{log}");
            address_after(&log, announcement)
        });
        server
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// `line` is such as `GET /metrics`, and each header ends its own line.
    pub fn request(&self, line: &str, headers: &str) -> Answer {
        let (mut stream, mut bytes) = (self.connect(), Vec::new());
        let request = format!("{line} HTTP/1.0\r\n{headers}\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_end(&mut bytes).unwrap();
        let end = bytes.windows(4).position(|it| it == b"\r\n\r\n").unwrap();
        let head = String::from_utf8(bytes[..end].to_vec()).unwrap();
        Answer {
            status: head[9..12].parse().unwrap(),
            body: bytes.split_off(end + 4),
            head,
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        wait_for("the server to stop", || self.child.try_wait().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The address that follows the last `announcement`, once its line is whole.
pub fn address_after(log: &str, announcement: &str) -> Option<String> {
    let (line, _) = log.rsplit_once(announcement)?.1.split_once('\n')?;
    Some(line.split(['/', ' ']).next()?.to_owned())
}

/// An agent that replays what its device writes to it. It never attaches to this machine.
pub struct Agent {
    pub server: Server,
    device: Option<Device<ChildStdin>>,
}

impl std::ops::Deref for Agent {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl Agent {
    pub fn start(config: &str) -> Self {
        Self::start_in(TempDir::new().unwrap(), config, &[])
    }

    pub fn start_in(folder: TempDir, config: &str, flags: &[&str]) -> Self {
        write_config(folder.path(), config);
        let mut command = frametrace();
        command.args(["agent", "--replay", "-", "--config", "agent.toml"]);
        let mut server = Server::start(command.args(flags), folder, "serving http://");
        let device = server.child.stdin.take().map(Device::new);
        Self { server, device }
    }

    pub fn device(&mut self) -> &mut Device<ChildStdin> {
        self.device.as_mut().unwrap()
    }

    /// Ends the recording, and waits until all of it has been judged.
    pub fn finish_replay(&mut self) {
        self.device.take().unwrap().finish();
        wait_until("the replay to end", || self.log().contains("has ended"));
    }

    /// Rewrites the config file, and waits for the agent's word on it.
    pub fn reload(&self, config: &str) -> String {
        let before = self.log().len();
        write_config(self.folder.path(), config);
        self.signal(Signal::HUP);
        wait_for("the reload", || {
            let log = self.log().split_off(before);
            (log.contains("settings") && log.ends_with('\n')).then_some(log)
        })
    }

    pub fn metrics(&self) -> Scrape {
        Scrape(self.request("GET /metrics", "").text())
    }

    /// Memory that is the agent's own, not the pages of its program.
    pub fn anonymous_kibibytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let (_, rest) = status.split_once("RssAnon:").unwrap();
        rest.split_whitespace().next().unwrap().parse().unwrap()
    }
}

fn write_config(folder: &Path, config: &str) {
    let listen = match config.starts_with("listen") {
        true => "",
        false => "listen = '127.0.0.1:0'\n",
    };
    fs::write(folder.join("agent.toml"), format!("{listen}{config}")).unwrap();
}

/// Metrics in the text format.
pub struct Scrape(pub String);

impl Scrape {
    pub fn series(&self) -> impl Iterator<Item = (&str, f64)> {
        let samples = self.0.lines().filter(|line| !line.starts_with('#'));
        samples.map(|line| {
            let (series, value) = line.rsplit_once(' ').unwrap();
            (series, value.parse().unwrap())
        })
    }

    /// The sum of the series of this name, less its prefix, whose labels contain `labels`.
    pub fn sum(&self, name: &str, labels: &str) -> Option<f64> {
        let name = format!("frametrace_{name}");
        let matches = |series: &str| series.split('{').next() == Some(&name);
        let chosen = (self.series()).filter(|(it, _)| matches(it) && it.contains(labels));
        chosen.map(|(_, value)| value).reduce(|a, b| a + b)
    }

    #[track_caller]
    pub fn count(&self, name: &str, labels: &str) -> u64 {
        let sum = self.sum(name, labels);
        sum.unwrap_or_else(|| panic!("no {name}{{{labels}}} in\n{}", self.0)) as u64
    }
}

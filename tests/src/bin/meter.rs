//! Measures cost in a guest on virtual time, where a busy nanosecond is one instruction.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use frametrace_tests::clock::now_ns;

#[derive(Parser)]
enum Measure {
    /// Print the whole machine's instructions per second
    Busy {
        seconds: u64,
        /// Fetch /metrics from this address once meanwhile
        #[arg(long)]
        scrape: Option<String>,
    },
    /// Print the instructions of one 32-byte write to a unix socket, and of one read
    Socket,
    /// Print the machine's instructions and the nanoseconds until a command prints some text
    Start {
        text: String,
        #[arg(last = true)]
        command: Vec<String>,
    },
}

/// Needs one CPU, and a kernel that lists its idle time.
fn busy_ns() -> Result<u64> {
    let now_ns = now_ns();
    let timers = fs::read_to_string("/proc/timer_list")?;
    let line = timers.lines().find(|line| line.contains("idle_sleeptime"));
    let idle_ns = line.and_then(|line| {
        line.split_whitespace()
            .find_map(|word| word.parse::<u64>().ok())
    });
    Ok(now_ns - idle_ns.context("/proc/timer_list has no idle time")?)
}

fn busy(seconds: u64, scrape: Option<String>) -> Result<()> {
    let (start_ns, start_busy_ns) = (now_ns(), busy_ns()?);
    if let Some(address) = scrape {
        let mut stream = TcpStream::connect(address)?;
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
        let mut response = String::new();
        stream.read_to_string(&mut response)?;
        ensure!(
            response.contains("frametrace_frames_total"),
            "the scrape gave {response}"
        );
    }
    sleep(Duration::from_secs(seconds));
    let (end_ns, end_busy_ns) = (now_ns(), busy_ns()?);
    println!(
        "{:.0}",
        (end_busy_ns - start_busy_ns) as f64 * 1e9 / (end_ns - start_ns) as f64
    );
    Ok(())
}

fn socket() -> Result<()> {
    const BATCH: u64 = 100;
    let (mut writer, mut reader) = UnixStream::pair()?;
    let (mut writes_ns, mut reads_ns) = (Vec::new(), Vec::new());
    for _ in 0..101 {
        let start_ns = now_ns();
        (0..BATCH).try_for_each(|_| writer.write_all(&[0; 32]))?;
        let written_ns = now_ns();
        (0..BATCH).try_for_each(|_| reader.read_exact(&mut [0; 32]))?;
        reads_ns.push((now_ns() - written_ns) / BATCH);
        writes_ns.push((written_ns - start_ns) / BATCH);
    }
    let median = |mut times: Vec<u64>| *times.select_nth_unstable(50).1;
    println!("{} {}", median(writes_ns), median(reads_ns));
    Ok(())
}

fn start(text: &str, command: &[String]) -> Result<()> {
    let (start_ns, start_busy_ns) = (now_ns(), busy_ns()?);
    let (reader, writer) = std::io::pipe()?;
    let mut child = Command::new(&command[0])
        .args(&command[1..])
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()?;
    let mut lines = BufReader::new(reader).lines().map_while(Result::ok);
    lines
        .find(|line| line.contains(text))
        .context("the command never said that")?;
    println!("{} {}", busy_ns()? - start_busy_ns, now_ns() - start_ns);
    child.kill()?;
    child.wait()?;
    Ok(())
}

fn main() -> Result<()> {
    match Measure::parse() {
        Measure::Busy { seconds, scrape } => busy(seconds, scrape),
        Measure::Socket => socket(),
        Measure::Start { text, command } => start(&text, &command),
    }
}

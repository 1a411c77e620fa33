//! Loads the probes.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use frametrace_tests::clock::{now_ns, select_until, sleep_until, spin_until};
use frametrace_tests::crowd::Crowd;
use frametrace_tests::device::Device;

#[derive(Parser)]
enum Storm {
    /// Make and signal vgem fences; print the pid, their number and the nanoseconds taken
    Fences { per_second: u64, milliseconds: u64 },
    /// Every 400 ms, queue 600 labgpu jobs of 0.1 ms; print the pid and their number
    Jobs { bursts: u32 },
    /// Keep interrupting one thread's socket writes with another's, to make a probe re-enter
    Interruptions { count: u32 },
    /// Until killed, pass 5,000 messages over a unix socket and switch threads 100,000 times a second
    Server,
    /// Wake threads in turn until SIGTERM; print how often a second they woke
    Crowd { threads: usize, per_second: u64 },
    /// Wake every 5 ms. Every 6 s, do the next of `spin`, `locked-spin` and `locked-sleep` for 60 ms
    Napper { lock: PathBuf, deeds: Vec<String> },
}

/// The time between its deeds is longer than frametrace follows a thread.
fn napper(lock: &Path, deeds: &[String]) -> Result<()> {
    let lock = File::open(lock)?;
    println!("{}", std::process::id());
    for deed in deeds {
        (0..1200).for_each(|_| thread::sleep(Duration::from_millis(5)));
        let end_ns = now_ns() + 60_000_000;
        if deed.starts_with("locked-") {
            lock.lock()?;
        }
        match deed.as_str() {
            "spin" | "locked-spin" => spin_until(end_ns),
            "locked-sleep" => select_until(end_ns)?,
            other => bail!("`{other}` is unknown; see --help"),
        }
        lock.unlock()?;
    }
    // A process that has ended has no names for its functions.
    thread::sleep(Duration::from_secs(1));
    Ok(())
}

fn fences(per_second: u64, milliseconds: u64) -> Result<()> {
    let vgem = Device::render_node("vgem")?;
    let card = Device::card(0)?;
    let buffer = card.shared_buffer((64, 64))?;
    drm::Device::release_master_lock(&card).ok();
    let start_ns = now_ns();
    for millisecond in 0..milliseconds {
        sleep_until(start_ns + millisecond * 1_000_000);
        for _ in 0..per_second / 1000 {
            vgem.signal_fence(vgem.attach_fence(buffer.fd.as_fd())?)?;
        }
    }
    println!(
        "{} {} {}",
        std::process::id(),
        per_second / 1000 * milliseconds,
        now_ns() - start_ns
    );
    Ok(())
}

fn jobs(bursts: u32) -> Result<()> {
    const JOBS: u32 = 600;
    let gpu = Device::render_node("labgpu")?;
    for _ in 0..bursts {
        (0..JOBS).try_for_each(|_| gpu.submit_job(100_000, None).map(drop))?;
        thread::sleep(Duration::from_millis(400));
    }
    println!("{} {}", std::process::id(), bursts * JOBS);
    Ok(())
}

fn interruptions(count: u32) -> Result<()> {
    let exchange = |(writer, reader): &mut (UnixStream, UnixStream)| -> std::io::Result<()> {
        writer.write_all(&[0])?;
        reader.read_exact(&mut [0])
    };
    let (mut steady, mut urgent) = (UnixStream::pair()?, UnixStream::pair()?);
    let is_done = &AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(
            move || while !is_done.load(Ordering::Relaxed) && exchange(&mut steady).is_ok() {},
        );
        let priority = libc::sched_param { sched_priority: 1 };
        // SAFETY: the call only reads `priority`, and affects this thread alone.
        let is_real_time = unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &priority) } == 0;
        let outcome = (0..count).try_for_each(|_| {
            thread::sleep(Duration::from_nanos(fastrand::u64(50_000..100_000)));
            exchange(&mut urgent)
        });
        is_done.store(true, Ordering::Relaxed);
        ensure!(is_real_time, "cannot become a real-time thread");
        Ok(outcome?)
    })
}

fn server() -> Result<()> {
    const TURNS_PER_MILLISECOND: u32 = 49;
    let is_message = |turn: u32| turn.is_multiple_of(10);
    let (mut requests, mut server_requests) = UnixStream::pair()?;
    let (mut server_cues, mut cues) = std::io::pipe()?;
    let (mut replies, mut server_replies) = std::io::pipe()?;
    thread::spawn(move || {
        (0..TURNS_PER_MILLISECOND).cycle().try_for_each(|turn| {
            match is_message(turn) {
                true => server_requests.read_exact(&mut [0; 32])?,
                false => server_cues.read_exact(&mut [0])?,
            }
            server_replies.write_all(&[0])
        })
    });
    let mut due_ns = now_ns();
    loop {
        due_ns += 1_000_000;
        sleep_until(due_ns);
        for turn in 0..TURNS_PER_MILLISECOND {
            match is_message(turn) {
                true => requests.write_all(&[0; 32])?,
                false => cues.write_all(&[0])?,
            }
            replies.read_exact(&mut [0])?;
        }
    }
}

fn crowd(threads: usize, per_second: u64) -> Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([libc::SIGTERM])?;
    let crowd = Crowd::gather(threads, per_second)?;
    signals.forever().next();
    println!("{}", crowd.wakings_per_second());
    Ok(())
}

fn main() -> Result<()> {
    match Storm::parse() {
        Storm::Fences {
            per_second,
            milliseconds,
        } => fences(per_second, milliseconds),
        Storm::Interruptions { count } => interruptions(count),
        Storm::Jobs { bursts } => jobs(bursts),
        Storm::Napper { lock, deeds } => napper(&lock, &deeds),
        Storm::Server => server(),
        Storm::Crowd {
            threads,
            per_second,
        } => crowd(threads, per_second),
    }
}

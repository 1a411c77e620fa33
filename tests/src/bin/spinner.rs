//! Flips pages, and stalls in known functions: its own, a worker's and another process's.

use std::ffi::{CStr, CString};
use std::hint::black_box;
use std::io::{Read, Write, stdin, stdout};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use frametrace_tests::clock::{cpu_ns, now_ns};
use frametrace_tests::kms::Crtc;
use frametrace_tests::player::Screen;
use frametrace_tests::truth::{self, Spin};

/// Given when to stop.
type Work = extern "C" fn(u64);

#[derive(Clone, Copy, ValueEnum)]
enum Spinning {
    RustApp,
    RustWorker,
    RustProcess,
    CApp,
    CWorker,
    CProcess,
    /// Sleep in the app
    Nap,
}

#[derive(Parser)]
struct SpinnerArgs {
    /// Write each stall's thread and span here, as JSON
    #[arg(long, value_name = "FILE")]
    truth: Option<PathBuf>,
    /// spins.c, built as a library
    #[arg(long, value_name = "FILE")]
    c_library: Option<CString>,
    /// spins.c, built as a program
    #[arg(long, value_name = "FILE")]
    c_program: Option<PathBuf>,
    /// How often to make each stall
    #[arg(long, default_value_t = 1)]
    rounds: u32,
    /// The stalls' lengths, in turn. On a busy CPU, a spin in Rust goes on until it has run that long
    #[arg(long, default_value = "40", value_delimiter = ',')]
    stall_ms: Vec<u64>,
    #[arg(long, default_value_t = 6)]
    frames_between: u32,
    /// With none, be the other process. $SECRET is kept on the stack during each
    stalls: Vec<Spinning>,
}

/// A no-op takes a virtual nanosecond, yet costs the emulator almost nothing.
#[inline(never)]
fn rust_spin(end_ns: u64) {
    let end_cpu_ns = cpu_ns() + end_ns.saturating_sub(now_ns());
    while cpu_ns() < end_cpu_ns {
        for _ in 0..500 {
            // SAFETY: no-ops touch neither registers nor memory.
            unsafe { std::arch::asm!(".rept 400", "nop", ".endr", options(nomem, nostack)) };
        }
    }
}

#[inline(never)]
extern "C" fn rust_work(end_ns: u64) {
    rust_spin(end_ns);
    // This keeps the call from becoming a jump.
    black_box(());
}

#[inline(never)]
extern "C" fn rust_nap(end_ns: u64) {
    std::thread::sleep(Duration::from_nanos(end_ns.saturating_sub(now_ns())));
    black_box(());
}

/// Returns the process and thread that did it.
#[inline(never)]
fn with_secret(work: Work, end_ns: u64) -> (u32, u32) {
    let secret = std::env::var("SECRET").unwrap_or_default();
    let mut planted = [0; 256];
    (planted.iter_mut().zip(secret.bytes().cycle())).for_each(|(place, byte)| *place = byte);
    black_box(&planted);
    work(end_ns);
    black_box(&planted);
    let tid = rustix::thread::gettid().as_raw_pid();
    (std::process::id(), tid.cast_unsigned())
}

fn load_c_work(library: &CStr) -> Result<Work> {
    // SAFETY: the names are C strings, and the library is spins.c, where the function has this type.
    unsafe {
        let library = libc::dlopen(library.as_ptr(), libc::RTLD_NOW);
        ensure!(!library.is_null(), "cannot load the library");
        let work = libc::dlsym(library, c"c_work".as_ptr());
        std::mem::transmute::<*mut libc::c_void, Option<Work>>(work).context("no c_work")
    }
}

/// It reads when to stop, works until then, and answers with a byte.
struct SpinServer(Child);

impl SpinServer {
    fn start(program: PathBuf) -> Result<SpinServer> {
        let mut command = Command::new(program);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        Ok(SpinServer(command.spawn()?))
    }

    #[inline(never)]
    fn ask(&mut self, end_ns: u64) -> Result<(u32, u32)> {
        let pipes = self.0.stdin.as_mut().zip(self.0.stdout.as_mut());
        let (requests, answers) = pipes.context("no pipes")?;
        requests.write_all(&end_ns.to_ne_bytes())?;
        answers.read_exact(&mut [0])?;
        Ok((self.0.id(), self.0.id()))
    }

    fn serve() -> Result<()> {
        let mut end_ns = [0; 8];
        while stdin().read_exact(&mut end_ns).is_ok() {
            with_secret(rust_work, u64::from_ne_bytes(end_ns));
            stdout().write_all(b"\n")?;
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let args = SpinnerArgs::parse();
    if args.stalls.is_empty() {
        return SpinServer::serve();
    }
    let c_work = args.c_library.as_deref().map(load_c_work).transpose()?;
    let c_work = || c_work.context("this stall needs --c-library");
    let mut c_server = args.c_program.map(SpinServer::start).transpose()?;
    let mut rust_server = SpinServer::start(std::env::current_exe()?)?;
    let ((jobs, taken), (answers, answered)) = (mpsc::channel(), mpsc::channel());
    let worker = std::thread::Builder::new().name("worker".into());
    worker.spawn(move || {
        let mut jobs = taken.into_iter();
        jobs.try_for_each(|(work, end_ns)| answers.send(with_secret(work, end_ns)))
    })?;
    let on_worker = |work: Work, end_ns| -> Result<(u32, u32)> {
        jobs.send((work, end_ns))?;
        Ok(answered.recv()?)
    };

    let mut crtc = Crtc::open(0, 60.0, false)?;
    let mut animate =
        |frames| (0..frames).try_for_each(|_| crtc.post(None).and_then(|()| crtc.await_turn()));
    animate(30)?;
    let mut spins = Vec::new();
    let stalls = (0..args.rounds).flat_map(|_| &args.stalls);
    for (&stall, stall_ms) in stalls.zip(args.stall_ms.iter().cycle()) {
        let start_ns = now_ns();
        let end_ns = start_ns + stall_ms * 1_000_000;
        let (pid, tid) = match stall {
            Spinning::RustApp => with_secret(rust_work, end_ns),
            Spinning::CApp => with_secret(c_work()?, end_ns),
            Spinning::Nap => with_secret(rust_nap, end_ns),
            Spinning::RustWorker => on_worker(rust_work, end_ns)?,
            Spinning::CWorker => on_worker(c_work()?, end_ns)?,
            Spinning::RustProcess => rust_server.ask(end_ns)?,
            Spinning::CProcess => {
                (c_server.as_mut().context("it needs --c-program")?).ask(end_ns)?
            }
        };
        let name = stall.to_possible_value().context("a stall has no name")?;
        spins.push(Spin {
            kind: name.get_name().into(),
            app_pid: std::process::id(),
            pid,
            tid,
            start_ns,
            end_ns: now_ns(),
        });
        animate(args.frames_between)?;
    }
    animate(20)?;
    args.truth
        .map_or(Ok(()), |path| truth::write(&path, &spins))
}

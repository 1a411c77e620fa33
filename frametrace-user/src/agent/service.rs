//! The agent's main loop: events, signals, timers and requests, on one thread.

use std::io::{self, ErrorKind};
use std::net::TcpListener;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;
use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout};

use super::access::{Gate, Token, TokenFile};
use super::config::Config;
use super::feed::{Feed, Update};
use super::flight;
use super::http::{self, Handler, Query};
use super::pipeline::Pipeline;
use super::reporter::{Refusal, ReportTrigger};
use crate::event::Event;

/// `EX_TEMPFAIL`: the agent wants its supervisor to start it again.
const RESTART_EXIT_CODE: u8 = 75;
/// A disk that hangs must not keep the agent from stopping.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(5);
const TRIM_INTERVAL: Duration = Duration::from_secs(15);

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    reload: Signal,
    save_recording: Signal,
    report: Signal,
}

impl Signals {
    pub fn new() -> io::Result<Self> {
        // Handling it turns a file size limit into a failed write.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            reload: signal(SignalKind::hangup())?,
            save_recording: signal(SignalKind::user_defined1())?,
            report: signal(SignalKind::user_defined2())?,
        })
    }
}

pub struct Service<'a> {
    config: Config,
    load: &'a dyn Fn() -> anyhow::Result<Config>,
    feed: Feed,
    events: Vec<Event>,
    pipeline: Pipeline,
    queries: mpsc::Receiver<Query>,
    handler: Handler,
    token: watch::Sender<Option<Token>>,
    server: Option<JoinHandle<()>>,
    watchdog: Option<Watchdog>,
    trimmed: Instant,
}

impl<'a> Service<'a> {
    /// `replayer` is the user who started a replay.
    pub fn new(
        config: Config,
        token: Option<Token>,
        replayer: Option<u32>,
        feed: Feed,
        load: &'a dyn Fn() -> anyhow::Result<Config>,
    ) -> Self {
        let (asked, queries) = mpsc::channel(http::MAX_CONNECTIONS);
        let token = watch::Sender::new(token);
        Self {
            pipeline: Pipeline::new(&config, matches!(feed, Feed::Live(_))),
            config,
            load,
            feed,
            events: Vec::new(),
            queries,
            handler: Handler::new(asked, Gate::new(token.subscribe(), replayer)),
            token,
            server: None,
            watchdog: Watchdog::new(),
            trimmed: Instant::now(),
        }
    }

    /// With `reads_ahead`, serving starts only when the feed has ended.
    pub async fn run(
        mut self,
        listener: TcpListener,
        mut signals: Signals,
        reads_ahead: bool,
    ) -> anyhow::Result<ExitCode> {
        let mut listener = Some(listener);
        self.catch_up_with_probes();
        let exit_code = loop {
            let has_ended = matches!(self.feed, Feed::Ended);
            if let Some(listener) = listener.take_if(|_| has_ended || !reads_ahead) {
                self.serve(listener)?;
                notify(&[NotifyState::Ready]);
            }
            let timers = [
                self.pipeline.sinks.reporter.next_due().map(Instant::from),
                self.watchdog.as_ref().map(Watchdog::deadline),
            ];
            let timer = timers.into_iter().flatten().min();
            tokio::select! {
                // Events come before requests, however many of those there are.
                biased;
                _ = signals.terminate.recv() => break ExitCode::SUCCESS,
                _ = signals.interrupt.recv() => break ExitCode::SUCCESS,
                _ = signals.reload.recv() => self.reload(),
                _ = signals.save_recording.recv() => {
                    self.catch_up_with_probes();
                    self.pipeline.sinks.flight.save(flight::SaveTrigger::Signal);
                }
                _ = signals.report.recv() => self.report_on_signal(),
                update = self.feed.next(&mut self.events) => match update? {
                    Update::Events => self.pipeline.push(&mut self.events),
                    Update::Ended => {
                        self.pipeline.finish();
                        log::info!("the replay has ended; its metrics stay as they are");
                    }
                    Update::NewModule(module) => {
                        log::info!("the {module} module has appeared; exiting to be restarted");
                        break ExitCode::from(RESTART_EXIT_CODE);
                    }
                },
                Some(query) = self.queries.recv() => self.answer(query),
                () = async { sleep_until(timer.unwrap_or_else(Instant::now)).await },
                    if timer.is_some() => {}
            }
            // A feed that is always ready must not starve requests either.
            if let Ok(query) = self.queries.try_recv() {
                self.answer(query);
            }
            self.do_what_is_due();
        };
        self.shut_down().await;
        Ok(exit_code)
    }

    fn serve(&mut self, listener: TcpListener) -> anyhow::Result<()> {
        let address = listener.local_addr()?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let server = tokio::spawn(http::serve(listener, self.handler.clone()));
        if let Some(previous) = self.server.replace(server) {
            previous.abort();
        }
        log::info!("serving http://{address}/metrics");
        self.warn_if_exposed();
        Ok(())
    }

    fn warn_if_exposed(&self) {
        if !self.config.listen.ip().is_loopback() && self.config.token_file.is_none() {
            log::warn!(
                "anyone who can reach {} can read the metrics, and the names in them; \
                 require a token with --token-file",
                self.config.listen
            );
        }
    }

    fn catch_up_with_probes(&mut self) {
        self.feed.drain(&mut self.events);
        self.pipeline.push(&mut self.events);
    }

    fn do_what_is_due(&mut self) {
        if let Some(trigger) = self.pipeline.sinks.reporter.take_due() {
            // A report that finds the writer busy is counted as failed.
            let _ = self.pipeline.report(trigger);
        }
        if let Some(watchdog) = &mut self.watchdog {
            watchdog.pet();
        }
        if self.trimmed.elapsed() >= TRIM_INTERVAL {
            self.trimmed = Instant::now();
            give_back_free_memory();
        }
    }

    fn report_on_signal(&mut self) {
        self.catch_up_with_probes();
        match self.pipeline.report(ReportTrigger::Request) {
            Ok(_) | Err(Refusal::Busy) => {}
            Err(refusal) => log::warn!("{refusal}"),
        }
    }

    /// Work for a client that has already left is skipped; one that leaves later is ignored.
    fn answer(&mut self, query: Query) {
        match query {
            Query::Metrics(format, listed, reply) if !reply.is_closed() => {
                let _ = reply.send(self.pipeline.snapshot(listed).encode(format));
            }
            Query::Recent(viewer, reply) if !reply.is_closed() => {
                let _ = reply.send(self.pipeline.recent_report(viewer));
            }
            Query::Past(viewer, question, reply) if !reply.is_closed() => {
                // What went wrong a moment ago is the likeliest to be asked about.
                self.catch_up_with_probes();
                let _ = reply.send(self.pipeline.ask_of_past(viewer, question));
            }
            Query::Board(viewer, selection, reply) if !reply.is_closed() => {
                let _ = reply.send(self.pipeline.board(viewer, selection));
            }
            Query::Reporter(reply) => {
                let _ = reply.send(self.pipeline.report(ReportTrigger::Request));
            }
            Query::Metrics(..) | Query::Recent(..) | Query::Past(..) | Query::Board(..) => {}
        }
    }

    fn reload(&mut self) {
        if let Ok(now) = NotifyState::monotonic_usec_now() {
            notify(&[NotifyState::Reloading, now]);
        }
        let outcome = self.try_reload();
        self.pipeline.last_reload_succeeded = outcome.is_ok();
        match outcome {
            Ok(()) => log::info!("reloaded the settings"),
            Err(error) => log::error!("{error:#}; the old settings stay"),
        }
        notify(&[NotifyState::Ready]);
    }

    /// Applies all of the new settings or none.
    fn try_reload(&mut self) -> anyhow::Result<()> {
        let config = (self.load)()?;
        if let Some(part) = config.change_needing_restart(&self.config) {
            bail!("a change to {part} needs a restart of the agent");
        }
        if config.token_file.is_none() && self.config.token_file.is_some() {
            bail!("removing `token_file` needs a restart of the agent");
        }
        let load = |path| TokenFile::open(path)?.read();
        let token = match config.token_file.as_deref().map(load).transpose() {
            Err(error) if is_denied(&error) && config.token_file == self.config.token_file => {
                log::info!("only root can read the token file, so the token stays as it was");
                self.token.borrow().clone()
            }
            outcome => outcome?,
        };
        let has_moved = config.listen != self.config.listen;
        let listener = has_moved.then(|| http::bind(config.listen)).transpose()?;

        self.token.send_replace(token);
        self.pipeline.configure(&config);
        self.config = config;
        match listener {
            Some(listener) => self.serve(listener)?,
            None => self.warn_if_exposed(),
        }
        Ok(())
    }

    async fn shut_down(mut self) {
        notify(&[NotifyState::Stopping]);
        self.catch_up_with_probes();
        self.pipeline.finish();
        let finish = async {
            self.pipeline.sinks.reporter.catch_up().await;
            let _ = self.pipeline.report(ReportTrigger::Shutdown);
            self.pipeline.sinks.reporter.catch_up().await;
            self.pipeline.sinks.flight.catch_up().await;
        };
        // Saying so could block too, if it is the log that hangs.
        let _ = timeout(SHUTDOWN_PATIENCE, finish).await;
    }
}

/// glibc keeps what a burst of windows or a large report took, unless that lies at the heap's end.
fn give_back_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only memory that is free, under the allocator's own locks.
    unsafe {
        libc::malloc_trim(0);
    }
}

fn is_denied(error: &anyhow::Error) -> bool {
    let error = error.downcast_ref::<io::Error>();
    error.is_some_and(|error| error.kind() == ErrorKind::PermissionDenied)
}

/// Does nothing unless systemd started the agent.
fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        log::debug!("cannot notify systemd: {error}");
    }
}

/// Tells systemd that the loop is turning, on wake-ups that happen anyway where it can.
struct Watchdog {
    limit: Duration,
    petted: Instant,
}

impl Watchdog {
    fn new() -> Option<Self> {
        let (limit, petted) = (sd_notify::watchdog_enabled()?, Instant::now());
        Some(Self { limit, petted })
    }

    fn deadline(&self) -> Instant {
        self.petted + self.limit / 2
    }

    fn pet(&mut self) {
        if self.petted.elapsed() >= self.limit / 3 {
            self.petted = Instant::now();
            notify(&[NotifyState::Watchdog]);
        }
    }
}

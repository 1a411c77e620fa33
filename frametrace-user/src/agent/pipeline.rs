//! The way from events to everything that the agent keeps.

use super::access::{Shown, Viewer};
use super::board::Board;
use super::config::Config;
use super::flight::{Batch, FlightRecorder};
use super::metrics::{Metrics, Snapshot, describe_usage};
use super::owners::{OwnerFinder, Owners};
use super::past::{Chronicle, Historian, PendingAnswer, Question};
use super::recent::{PendingReport, RecentReports};
use super::reporter::{self, Completion, PeriodicReporter, Refusal};
use super::watchers::Watchers;
use crate::engine::Engine;
use crate::event::{self, Event};
use crate::export::printable;
use crate::model::Finding;
use crate::stats::Selection;

/// A log that nobody reads must not fill up and block tracing.
const MAX_LOGGED_WARNINGS: u32 = 50;

pub struct Pipeline {
    /// `None` once the trace has ended.
    engine: Option<Engine>,
    pub sinks: Sinks,
    recent: RecentReports,
    historian: Historian,
    /// A replay's processes are not this machine's.
    owner_finder: Option<OwnerFinder>,
    events: u64,
    pub last_reload_succeeded: bool,
}

pub struct Sinks {
    metrics: Metrics,
    pub flight: FlightRecorder,
    pub reporter: PeriodicReporter,
    chronicle: Chronicle,
    watchers: Watchers,
    logged_warnings: u32,
}

impl Sinks {
    fn observe(&mut self, finding: &Finding) {
        self.metrics.observe(finding);
        self.flight.observe(finding);
        self.reporter.observe(finding);
        self.chronicle.observe(finding);
        self.watchers.observe(finding);
        if let Finding::Warning(text) = finding
            && self.logged_warnings < MAX_LOGGED_WARNINGS
        {
            self.logged_warnings += 1;
            log::warn!("{:.1000}", printable(text));
        }
    }
}

impl Pipeline {
    pub fn new(config: &Config, is_live: bool) -> Self {
        let owners = Owners::default();
        Self {
            engine: Some(Engine::new(config.analysis.clone())),
            sinks: Sinks {
                metrics: Metrics::new(&config.metrics, owners.clone()),
                flight: FlightRecorder::new(&config.flight_recorder),
                reporter: PeriodicReporter::new(&config.reporter, &config.analysis.expected_rates),
                chronicle: Chronicle::new(owners.clone(), is_live),
                watchers: Watchers::new(owners.clone()),
                logged_warnings: 0,
            },
            recent: RecentReports::new(config.analysis.clone(), owners.clone()),
            historian: Historian::new(config.analysis.clone()),
            owner_finder: is_live.then(|| OwnerFinder::new(owners)).flatten(),
            events: 0,
            last_reload_succeeded: true,
        }
    }

    pub fn configure(&mut self, config: &Config) {
        self.sinks.metrics.configure(&config.metrics);
        self.sinks.flight.configure(&config.flight_recorder);
        self.sinks.reporter.configure(&config.reporter);
    }

    /// Takes all of `events`.
    pub fn push(&mut self, events: &mut Vec<Event>) {
        let Some(engine) = &mut self.engine else {
            return events.clear();
        };
        self.events += events.len() as u64;
        if let Some(finder) = &mut self.owner_finder {
            finder.observe(events);
        }
        self.sinks.chronicle.date_by(events);
        for batch in take_batches(events) {
            self.sinks.flight.record(batch.clone());
            engine.push_entries(&batch, &mut |finding| self.sinks.observe(finding));
        }
    }

    /// Judges what is still waiting, since no more events will come.
    pub fn finish(&mut self) {
        if let Some(engine) = self.engine.take() {
            engine.finish(&mut |finding| self.sinks.observe(finding));
            self.sinks.flight.save_pending();
            self.recent.forget();
        }
    }

    pub fn snapshot(&self, listed: Shown) -> Snapshot {
        let mut snapshot = Snapshot::default();
        let series = &mut snapshot.series();
        self.sinks.metrics.describe(series, listed);
        self.sinks.flight.describe(series);
        self.sinks.reporter.describe(series);
        describe_usage(series);
        series.counter("events", "Events judged.", self.events);
        let help = "Whether the config file was accepted when it was last read.";
        series.gauge("agent_config_accepted", help, self.last_reload_succeeded);
        let mut series = series.with("version", env!("CARGO_PKG_VERSION"));
        series.gauge("build_info", "Always 1.", 1);
        snapshot
    }

    pub fn report(&mut self, trigger: reporter::ReportTrigger) -> Result<Completion, Refusal> {
        let (snapshot, summary) = (self.snapshot(Shown::All), self.sinks.metrics.summary());
        self.sinks.reporter.report(trigger, snapshot, summary)
    }

    pub fn recent_report(&mut self, viewer: Viewer) -> Option<PendingReport> {
        self.recent.get(viewer, &mut self.sinks.flight)
    }

    pub fn ask_of_past(&mut self, viewer: Viewer, question: Question) -> Option<PendingAnswer> {
        let (chronicle, flight) = (&self.sinks.chronicle, &mut self.sinks.flight);
        self.historian.ask(viewer, question, chronicle, flight)
    }

    pub fn board(&mut self, viewer: Viewer, selection: Selection) -> Option<Board> {
        let ongoing = self.sinks.chronicle.ongoing();
        self.sinks.watchers.board(viewer, selection, ongoing)
    }
}

/// Cuts `events` after each watermark, and leaves room for as many as the first batch had.
fn take_batches(events: &mut Vec<Event>) -> impl Iterator<Item = Batch> + use<> {
    let mut batches = Vec::new();
    while let Some((_, earlier)) = events.split_last() {
        let mut batch = match earlier.iter().rposition(event::is_watermark) {
            Some(watermark) => events.split_off(watermark + 1),
            None => std::mem::replace(events, Vec::with_capacity(events.len() * 5 / 4)),
        };
        batch.shrink_to_fit();
        batches.push(batch);
    }
    batches.into_iter().rev().map(Batch::new)
}

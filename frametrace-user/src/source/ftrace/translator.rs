//! Sends each line to the part that understands it, and accounts for those that none does.

use std::io;

use anyhow::bail;
use memchr::memmem;

use super::backlog::Backlog;
use super::displays::Displays;
use super::gaps::{self, Gaps};
use super::gpu::{Gpu, Place};
use super::layout::{self, Record};
use super::remark::{self, Remark};
use super::tasks::Tasks;
use super::text::Line;
use super::tracepoint::{self, Tracepoint};
use crate::event::{self, Coverage, Event, Kind, Session, Warning, Watermark};

/// How far back a loss marker can still void events, and how far out of order lines may be.
const HOLD_NS: u64 = 10_000_000_000;
/// Input that has no event in this many bytes is not a trace.
const MAX_PREAMBLE_BYTES: u64 = 16 << 20;
const MAX_QUOTE_BYTES: usize = 120;

const HOW_TO_RECORD: &str = "record with `trace-cmd record -e drm -e dma_fence -e gpu_scheduler`, \
     then `trace-cmd report -t > trace.txt`";

/// Lines that were skipped for one reason.
#[derive(Default)]
struct Skipped {
    count: u64,
    first_number: u64,
    first_text: String,
}

impl Skipped {
    fn add(&mut self, number: u64, line: &[u8]) {
        if self.count == 0 {
            let line = line.trim_ascii();
            let quote = &line[..line.len().min(MAX_QUOTE_BYTES)];
            self.first_number = number;
            self.first_text = String::from_utf8_lossy(quote).into_owned();
        }
        self.count += 1;
    }

    /// `problem` completes "3 lines were ...".
    fn describe(&self, problem: &str) -> Option<String> {
        let (number, text) = (self.first_number, &self.first_text);
        match self.count {
            0 => None,
            1 => Some(format!("1 line was {problem}: line {number}, {text:?}")),
            count => Some(format!(
                "{count} lines were {problem}; the first is line {number}, {text:?}"
            )),
        }
    }
}

#[derive(Default)]
pub struct Translator {
    backlog: Backlog,
    displays: Displays,
    gpu: Gpu,
    tasks: Tasks,
    gaps: Gaps,

    line_number: u64,
    /// The times of the last two lines; one damaged time must not carry the trace forward.
    recent_ns: [u64; 2],
    end_ns: u64,
    /// An unreadable line since the last event may have been a flip.
    lost_display_lines: u64,
    unreadable: Skipped,
    out_of_order: Skipped,
    has_tick_clock: bool,
    has_graphics: bool,
    /// `None` until the session has been announced.
    coverage: Option<Coverage>,
}

impl Translator {
    pub fn translate(&mut self, line: Line) {
        self.line_number += 1;
        let (text, maybe_cut) = match line {
            Line::Whole(text) => (text, false),
            Line::Unterminated(text) => (text, true),
            Line::Overlong(text) => return self.skip_unreadable(text),
        };
        let is_comment = text.starts_with(b"#");
        if let Some(record) = layout::parse(text).filter(|_| !is_comment) {
            if self.record(&record, text, maybe_cut).is_none() {
                self.skip_unreadable(text);
            }
            return;
        }
        match remark::parse(text) {
            Some(Remark::Harmless) => {}
            Some(Remark::Overwritten { count }) => self.gaps.header_counts(count),
            Some(Remark::BufferStarted) => self.gaps.buffer_started(),
            Some(Remark::Lost { cpu, count }) => self.gaps.announce_loss(cpu, count),
            None => self.skip_unreadable(text),
        }
    }

    /// `None` if the record cannot be read after all.
    fn record(&mut self, record: &Record, text: &[u8], maybe_cut: bool) -> Option<()> {
        self.has_tick_clock |= record.time_ns.is_none();
        let (time_ns, cpu) = (record.time_ns?, record.cpu.unwrap_or(0));
        let point = tracepoint::parse(record.event, record.fields)?;
        if time_ns < self.backlog.released_ns {
            self.out_of_order.add(self.line_number, text);
            return Some(());
        }
        if let (true, Tracepoint::Display(point)) = (maybe_cut, &point) {
            self.displays.is_plausible(point, time_ns).then_some(())?;
        }
        let backlog = &mut self.backlog;
        if self.lost_display_lines > 0 {
            let count = std::mem::take(&mut self.lost_display_lines);
            let from_ns = self.gaps.start_ns.map_or(time_ns, |_| self.recent_ns[1]);
            backlog.push(from_ns.min(time_ns), gaps::loss(count, time_ns));
        }
        if let Tracepoint::Lost { count } = point {
            self.gaps.announce_loss(cpu, count);
        }
        self.gaps.from_perf = record.from_perf;
        let is_display = matches!(point, Tracepoint::Display(_));
        if self.gaps.line(cpu, time_ns, is_display, backlog) {
            self.gpu.forget_addresses();
        }
        self.recent_ns = [self.recent_ns[1], time_ns];
        self.end_ns = self.end_ns.max(time_ns);
        self.tasks.notice(&record.task, time_ns, backlog);
        match point {
            Tracepoint::Display(point) => self.displays.observe(point, time_ns, backlog),
            Tracepoint::Gpu(point) => {
                let submitter = |backlog: &mut _| self.tasks.owner(&record.task, time_ns, backlog);
                let tid = record.task.tid;
                self.gpu
                    .observe(point, Place { time_ns, cpu, tid }, backlog, submitter);
            }
            Tracepoint::Lost { .. } | Tracepoint::Other => return Some(()),
        }
        self.has_graphics = true;
        Some(())
    }

    fn skip_unreadable(&mut self, text: &[u8]) {
        self.unreadable.add(self.line_number, text);
        if self.gaps.start_ns.is_some() && memmem::find(text, b"drm_vblank").is_some() {
            self.lost_display_lines += 1;
        }
    }

    /// Appends the events that no later line can affect.
    pub fn release(&mut self, read_bytes: u64, events: &mut Vec<Event>) -> anyhow::Result<()> {
        if self.gaps.start_ns.is_none() && read_bytes > MAX_PREAMBLE_BYTES {
            bail!(self.why_not_a_trace());
        }
        if self.has_graphics && (!self.gaps.start_is_in_doubt() || self.backlog.is_full()) {
            let now_ns = self.recent_ns[0].min(self.recent_ns[1]);
            self.release_until(now_ns.saturating_sub(HOLD_NS), events);
        }
        Ok(())
    }

    pub fn finish(
        mut self,
        damage: Option<io::Error>,
        events: &mut Vec<Event>,
    ) -> anyhow::Result<()> {
        let damage = damage.map(|error| {
            let line = self.line_number;
            format!("the gzip data is cut short or damaged ({error}), so it ends at line {line}")
        });
        if !self.has_graphics {
            bail!(damage.unwrap_or_else(|| self.why_not_a_trace()));
        }
        let threads = self.tasks.used_threads.then(|| {
            "the trace does not say which process a thread belongs to, so threads are listed as \
             processes; set options/record-tgid in tracefs, or use `perf script -F +pid`"
                .to_owned()
        });
        let unreadable = self.unreadable.describe("unreadable");
        let out_of_order = self.out_of_order.describe("too far out of time order");
        for text in [damage, unreadable, out_of_order, threads]
            .into_iter()
            .flatten()
        {
            let warning = Kind::Warning(Warning { text });
            self.backlog.push(self.end_ns, warning);
        }
        self.gaps.finish(self.end_ns, &mut self.backlog);
        self.release_until(u64::MAX, events);
        events.push(event::at(self.end_ns, Kind::Watermark(Watermark {})));
        Ok(())
    }

    fn release_until(&mut self, horizon_ns: u64, events: &mut Vec<Event>) {
        let now_ns = self.gaps.start_ns.unwrap_or(0);
        let now_ns = now_ns.max(self.backlog.released_ns);
        if self.coverage.is_none() {
            let session = Session {
                frametrace_version: env!("CARGO_PKG_VERSION").to_owned(),
                trace_clock: true,
                ..Session::default()
            };
            events.push(event::at(now_ns, Kind::Session(Box::new(session))));
            self.gaps.judge_start(&mut self.backlog);
        }
        let coverage = Coverage {
            vblanks: self.displays.saw_vblanks,
            fences: self.gpu.saw_signals,
            gpu_scheduler: self.gpu.saw_jobs,
            ..Coverage::default()
        };
        if self.coverage.replace(coverage) != Some(coverage) {
            events.push(event::at(now_ns, Kind::Coverage(Box::new(coverage))));
        }
        self.backlog.release(horizon_ns, events);
    }

    fn why_not_a_trace(&self) -> String {
        let unreadable = self.unreadable.describe("unreadable");
        if self.gaps.start_ns.is_some() || (unreadable.is_none() && self.line_number > 0) {
            let unreadable = unreadable.map_or(String::new(), |text| format!(" ({text})"));
            return format!(
                "the trace has no graphics events{unreadable}: it needs drm_vblank_event and \
                 drm_vblank_event_delivered, or dma_fence_signaled; {HOW_TO_RECORD}"
            );
        }
        match unreadable {
            None => {
                format!("the input is empty; use `frametrace capture --record`, or {HOW_TO_RECORD}")
            }
            Some(_) if self.has_tick_clock => {
                "the trace's times are ticks of unknown length, not seconds; record with \
                 `trace-cmd record -C mono`, or set trace_clock to mono or local"
                    .to_owned()
            }
            Some(unreadable) => format!(
                "this is neither a frametrace recording nor the text of the kernel's `trace` \
                 file, `trace-cmd report` or `perf script` ({unreadable})"
            ),
        }
    }
}

//! Routes each finding to its tallies, and assembles the report.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::coverage::{self, CoverageTally};
use super::display::DisplayTally;
use super::marks::{MOST_MARKS, MarkTally};
use super::names::{MOST_SUGGESTIONS, Unmatched};
use super::patterns::{self, PlacedHitch};
use super::pauses::IfStalls;
use super::process::ProcessTally;
use super::report::{
    ExplanationReport, FullReport, HitchReport, PauseReport, ProcessName, RankedCause, Report,
    SCHEMA, StallReport,
};
use super::{Selection, milliseconds, seconds};
use crate::engine::ExpectedRate;
use crate::event::Session;
use crate::model::{
    Display, Finding, Frame, FrameKind, Hitch, InputFinding, Pause, Process, Stall,
};

/// Past this many, the quieter half of the processes is forgotten.
const MOST_PROCESSES: usize = 2048;
/// Past this many, forgotten processes are not counted.
const MOST_FORGOTTEN: usize = 100_000;
/// Past this many, the oldest hitches are counted but not listed.
const MOST_HITCHES: usize = 100_000;
/// Further displays are left out.
const MOST_DISPLAYS: usize = 256;
/// Drifts that wait for their hitch to end.
const MOST_PENDING_DRIFTS: usize = 64;
/// Past this many, the oldest pauses are counted for budgets but not listed.
const MOST_PAUSES: usize = 1 << 18;

/// Figures for a progress line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub elapsed_ns: u64,
    /// Display frames.
    pub frames: u64,
    pub hitches: u64,
    pub lost_events: u64,
}

/// Adds findings up. The report depends on them and on the selection, and on nothing else.
#[derive(Debug, Default)]
pub struct Aggregator {
    selection: Selection,
    start_ns: Option<u64>,
    end_ns: u64,
    session: Session,
    coverage: CoverageTally,
    displays: BTreeMap<u32, DisplayTally>,
    display_frames: u64,
    processes: FxHashMap<u64, Box<ProcessTally>>,
    /// By key. One that comes back has lost its earlier figures.
    forgotten_processes: FxHashSet<u64>,
    /// Chosen or not.
    display_names: BTreeSet<String>,
    unmatched_displays: Unmatched,
    unmatched_processes: Unmatched,
    unmatched_promises: Unmatched,
    marks: MarkTally,
    has_gpu_sums: bool,
    pauses_are_idle: bool,
    pauses: VecDeque<PauseReport>,
    /// Of the hitch that comes next.
    explanation: ExplanationReport,
    /// By the id of the frame that ended the drift.
    pending_drifts: VecDeque<(u64, f64)>,
    hitches: VecDeque<PlacedHitch>,
    /// How many hitches, and how many stalls, to keep.
    list_limit: Option<usize>,
    has_forgotten_hitches: bool,
    stalls: BTreeMap<(u64, u32), Stall>,
}

impl Aggregator {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with_selection(selection: Selection) -> Self {
        Self {
            unmatched_displays: Unmatched(selection.displays.clone()),
            unmatched_processes: Unmatched(selection.processes.clone()),
            selection,
            ..Self::default()
        }
    }

    /// Lists only the latest `limit` hitches and stalls, so that memory is bounded. Counts stay whole.
    pub fn with_list_limit(limit: usize) -> Self {
        Self {
            list_limit: Some(limit),
            ..Self::default()
        }
    }

    /// Warns of a rate that was promised for a process that shows no frame.
    pub(crate) fn expecting(mut self, rates: &[ExpectedRate]) -> Self {
        self.unmatched_promises.0 = rates
            .iter()
            .filter_map(|rate| rate.process.clone())
            .collect();
        self
    }

    /// Takes the user's word that pauses are idle, and leaves them out.
    pub(crate) fn with_idle_pauses(mut self, are_idle: bool) -> Self {
        self.pauses_are_idle = are_idle;
        self
    }

    /// Chooses the time that a mark names, if one is given.
    pub(crate) fn during(mut self, mark: Option<&str>) -> Self {
        mark.inspect(|name| self.marks.seek(name, &mut self.selection));
        self
    }

    /// A mark may have narrowed it.
    pub(crate) fn selection(&self) -> &Selection {
        &self.selection
    }

    /// Why nothing was chosen, if the mark that was to choose never came.
    pub(crate) fn missing_mark(&self) -> Option<String> {
        let names: BTreeSet<&String> = self.marks.names().collect();
        Unmatched(vec![self.marks.missing()?.into()]).complaint("--during", names.into_iter())
    }

    /// Returns whether the finding is on a chosen display and within the chosen time.
    pub fn observe(&mut self, finding: &Finding) -> bool {
        self.coverage.note_sight(finding);
        match finding {
            Finding::Display { display, .. } => {
                self.unmatched_displays
                    .strike(|wanted| Selection::names_display(wanted, display));
                if self.display_names.len() < MOST_SUGGESTIONS {
                    self.display_names.insert(display.name.clone());
                }
            }
            Finding::Frame(Frame {
                process: Some(process),
                ..
            }) => self
                .unmatched_promises
                .strike(|wanted| process.is_called(wanted)),
            Finding::Pause(_) if self.pauses_are_idle => return false,
            _ => {}
        }
        let trace_start_ns = self.start_ns.unwrap_or(0);
        if !self.selection.admits(finding, trace_start_ns) {
            return false;
        }
        match finding {
            Finding::Start { time_ns, session } => {
                self.start_ns = Some(*time_ns);
                self.session = session.clone();
            }
            Finding::Progress { time_ns } => self.end_ns = self.end_ns.max(*time_ns),
            Finding::Warning(text) => self.coverage.add_warning(text),
            Finding::Loss {
                start_ns,
                end_ns,
                count,
            } => self.coverage.add_loss(*start_ns, *end_ns, *count),
            Finding::Display { display, .. } => {
                if let Some(tally) = self.display(display) {
                    tally.display = display.clone();
                    tally.was_active |= display.active;
                }
            }
            Finding::Vblank(vblank) => {
                if let Some(tally) = self.display(&vblank.display) {
                    tally.add_vblank(vblank);
                }
            }
            Finding::Frame(frame) => self.add_frame(frame),
            Finding::Explanation(explanation) => self.explanation = explanation.into(),
            Finding::Hitch(hitch) => self.add_hitch(hitch),
            Finding::Pause(pause) => self.add_pause(pause),
            Finding::Stall(stall) => {
                let key = (stall.start_ns, stall.display.id);
                self.stalls.insert(key, stall.clone());
                if self
                    .list_limit
                    .is_some_and(|limit| self.stalls.len() > limit)
                {
                    self.stalls.pop_first();
                }
            }
            Finding::Fence { time_ns, work } => {
                self.coverage.add_fences(1);
                if let Some(work) = work {
                    self.process(&work.process).add_fence(*time_ns, work);
                }
            }
            Finding::GpuWork(work) => {
                if let Some(process) = &work.process {
                    self.process(process).add_gpu_work(work);
                }
            }
            Finding::ClientTrouble {
                process,
                trouble,
                count,
            } => self.process(process).add_trouble(*trouble, *count),
            Finding::Input(input) => {
                let (InputFinding::Scroll(span) | InputFinding::ScrollWindow(span)) = input;
                let tally = self.process(&span.process);
                tally.input.add_finding(input, trace_start_ns);
            }
            Finding::Regime(regime) => self.process(&regime.process).throughput.add_regime(regime),
            Finding::GpuSums(sums) => {
                self.has_gpu_sums = true;
                self.coverage.add_fences(sums.fence_count());
                self.process(&sums.process).add_gpu_sums(sums);
            }
            Finding::Mark(mark) => self.marks.add(mark, trace_start_ns, &mut self.selection),
            Finding::Launched(process) => self.process(process).is_launched = true,
            Finding::Coverage(_) | Finding::ProcessExit { .. } | Finding::GpuRun(_) => {}
        }
        true
    }

    fn display(&mut self, display: &Arc<Display>) -> Option<&mut DisplayTally> {
        if self.displays.len() >= MOST_DISPLAYS {
            return self.displays.get_mut(&display.id);
        }
        Some(self.displays.entry(display.id).or_insert_with(|| {
            let mut tally = DisplayTally::default();
            tally.display = display.clone();
            tally
        }))
    }

    fn process(&mut self, process: &Arc<Process>) -> &mut ProcessTally {
        if self.processes.len() >= MOST_PROCESSES && !self.processes.contains_key(&process.key) {
            self.forget_quiet_processes();
        }
        let tally = self.processes.entry(process.key).or_default();
        if !Arc::ptr_eq(&tally.process, process) {
            tally.process = process.clone();
            self.unmatched_processes
                .strike(|wanted| process.is_called(wanted));
        }
        tally
    }

    fn forget_quiet_processes(&mut self) {
        let mut tallies: Vec<_> = self.processes.drain().collect();
        let is_chosen = |tally: &ProcessTally| self.selection.has_process(Some(&tally.process));
        tallies.sort_by_cached_key(|(_, tally)| (is_chosen(tally), tally.importance()));
        let forgotten = tallies.len() / 2;
        let room = MOST_FORGOTTEN - self.forgotten_processes.len();
        let keys = tallies
            .iter()
            .map(|(key, _)| *key)
            .take(forgotten.min(room));
        self.forgotten_processes.extend(keys);
        self.processes.extend(tallies.into_iter().skip(forgotten));
    }

    fn add_frame(&mut self, frame: &Frame) {
        self.display_frames += u64::from(frame.kind == FrameKind::Display);
        if let Some(tally) = self.display(&frame.display) {
            tally.add_frame(frame);
        }
        if let Some(process) = &frame.process
            && let Some(drift) = self.process(process).add_frame(frame)
        {
            self.pending_drifts.truncate(MOST_PENDING_DRIFTS - 1);
            self.pending_drifts.push_front((frame.id, drift));
        }
    }

    fn add_hitch(&mut self, hitch: &Hitch) {
        let blame = &hitch.blame;
        if let Some(culprit) = &blame.culprit {
            let tally = self.process(culprit);
            tally.add_caused_hitch(blame.cause, blame.culprit_role);
        }
        for victim in &hitch.victims {
            self.process(victim).suffered_hitches += 1;
        }
        if !self.selection.has_hitch(hitch) {
            return;
        }
        let mut drifts = self.pending_drifts.iter();
        let drift = drifts.find_map(|&(id, drift)| (id == hitch.frame_id).then_some(drift));
        let Some(tally) = self.display(&hitch.display) else {
            return;
        };
        tally.hitches += 1;
        tally.hitch_missed_vsyncs += u64::from(hitch.missed_vsyncs);
        let period_ns = hitch.display.period_ns.unwrap_or(0);
        tally.hitch_refreshes += hitch
            .lost_ns()
            .checked_div(period_ns)
            .unwrap_or(hitch.missed_vsyncs.into());
        let active_vsyncs = tally.active_vsyncs();
        let own_vsyncs = u64::from(hitch.missed_vsyncs) + u64::from(hitch.frames);
        let explanation = std::mem::take(&mut self.explanation);
        self.hitches.push_back(PlacedHitch {
            report: HitchReport::new(hitch, &explanation, self.start_ns.unwrap_or(0), drift),
            explanation,
            lost_ns: hitch.lost_ns(),
            display: hitch.display.id,
            due_ns: hitch.start_ns,
            end_ns: hitch.end_ns,
            active_vsyncs_before: active_vsyncs.saturating_sub(own_vsyncs),
        });
        if self.hitches.len() > self.list_limit.unwrap_or(MOST_HITCHES) {
            self.hitches.pop_front();
            self.has_forgotten_hitches = true;
        }
    }

    fn add_pause(&mut self, pause: &Pause) {
        for process in &pause.processes {
            self.process(process).frames.pauses.add(pause);
        }
        if !self.selection.has_pause(pause) {
            return;
        }
        if let Some(tally) = self.display(&pause.display) {
            tally.frames.pauses.add(pause);
        }
        if self.pauses.len() >= self.list_limit.unwrap_or(MOST_PAUSES) {
            self.pauses.pop_front();
        }
        self.pauses.push_back(PauseReport {
            present_ns: pause.present_ns,
            at_seconds: seconds(pause.present_ns.saturating_sub(self.start_ns.unwrap_or(0))),
            display: pause.display.name.clone(),
            duration_ms: milliseconds(pause.duration_ns() as f64),
            processes: pause
                .processes
                .iter()
                .map(|process| (&**process).into())
                .collect(),
        });
    }

    pub fn progress(&self) -> Progress {
        Progress {
            elapsed_ns: self
                .end_ns
                .saturating_sub(self.start_ns.unwrap_or(u64::MAX)),
            frames: self.display_frames,
            hitches: self.displays.values().map(|tally| tally.hitches).sum(),
            lost_events: self.coverage.lost_events,
        }
    }

    /// The report so far, without its pauses and root causes.
    pub fn report(&self) -> Report {
        self.full_report().report
    }

    /// The report so far.
    pub fn full_report(&self) -> FullReport {
        let traced_ns = self.progress().elapsed_ns;
        let until_ns = traced_ns.min(self.selection.to_ns.unwrap_or(u64::MAX));
        let mut report = Report {
            schema: SCHEMA,
            duration_seconds: seconds(until_ns.saturating_sub(self.selection.from_ns)),
            start_ns: self.start_ns,
            started_unix_ns: Some(self.session.started_unix_ns).filter(|&unix_ns| unix_ns > 0),
            kernel_release: Some(self.session.kernel_release.clone()).filter(|r| !r.is_empty()),
            stalls: self.stall_reports(),
            ..Report::default()
        };
        if self.selection.from_ns > traced_ns {
            let ended = seconds(traced_ns);
            let warning = format!("--from lies after the end of the trace, at {ended:.3} s");
            report.warnings.push(warning);
        }
        if self.has_forgotten_hitches && self.list_limit.is_none() {
            report.warnings.push(format!(
                "only the last {MOST_HITCHES} hitches are listed and ranked; choose a part with --to"
            ));
        }
        let mut hitches: Vec<&PlacedHitch> = self.hitches.iter().collect();
        hitches.sort_by_key(|hitch| (hitch.report.present_ns, hitch.report.frame_id));
        let mut tallies: Vec<&ProcessTally> = self.processes.values().map(Box::as_ref).collect();
        tallies.retain(|tally| self.selection.displays.is_empty() || tally.is_on_screen());
        tallies.sort_by_cached_key(|tally| std::cmp::Reverse(tally.importance()));
        let mut chosen = tallies.clone();
        chosen.retain(|tally| self.selection.has_process(Some(&tally.process)));
        let if_stalls = [
            self.fill_displays(&hitches, &mut report),
            self.fill_processes(&chosen, &mut report),
        ];
        let process_names = || tallies.iter().map(|tally| &tally.process.name);
        let unmatched = [
            self.unmatched_displays
                .complaint("--display", self.display_names.iter()),
            self.unmatched_processes
                .complaint("--process", process_names()),
            self.unmatched_promises
                .complaint("--expect-fps", process_names()),
        ];
        let unmatched: Vec<String> = unmatched.into_iter().flatten().collect();
        report.warnings.extend_from_slice(&unmatched);
        report.hitches = hitches.iter().map(|hitch| hitch.report.clone()).collect();
        self.coverage.fill(&mut report);
        report.notes = coverage::notes(&report, !self.pauses.is_empty());
        if self.has_gpu_sums {
            let note = "past 2,000 a second, a process's fences and GPU jobs were summed in the \
                kernel: counts and means are exact, and other times within 6%";
            report.notes.push(note.into());
        }
        if let omitted @ 1.. = self.marks.omitted {
            let warning =
                format!("only the first {MOST_MARKS} marks are listed, and {omitted} are not");
            report.warnings.push(warning);
        }
        if let strays @ 1.. = self.marks.stray_ends {
            let warning = format!("{strays} of the marks ended a stretch that had not begun");
            report.warnings.push(warning);
        }
        let traced_ns = (self.start_ns.unwrap_or(0), self.end_ns);
        let launched = chosen
            .iter()
            .filter(|it| it.is_launched && it.is_on_screen());
        let roots = hitches
            .iter()
            .map(|it| (&it.report, &it.explanation.root_cause, it.lost_ns));
        let explanations = hitches
            .iter()
            .map(|it| (it.report.frame_id, it.explanation.clone()));
        FullReport {
            marks: self
                .marks
                .reports(traced_ns, &self.selection, &report.hitches),
            command_pids: launched.map(|tally| tally.process.pid).collect(),
            report,
            pauses: self.pauses.iter().cloned().collect(),
            root_causes: RankedCause::rank(roots),
            explanations: explanations.collect(),
            throughputs: chosen.iter().map(|tally| tally.throughput()).collect(),
            if_stalls,
            unmatched,
        }
    }

    /// Returns what the pauses would add to each.
    fn fill_displays(
        &self,
        hitches: &[&PlacedHitch],
        report: &mut Report,
    ) -> Vec<Option<IfStalls>> {
        let mut if_stalls = Vec::new();
        for (&id, tally) in &self.displays {
            let display = tally.report();
            let was_used = display.vblanks.or(display.figures.frames).is_some();
            if !(tally.was_active || was_used || display.hitches.is_some()) {
                continue;
            }
            // Forgotten hitches would look like a calm before an onset.
            if let Some(period_ns) = tally.period_ns().filter(|_| !self.has_forgotten_hitches) {
                let mut hitches = hitches.to_vec();
                hitches.retain(|hitch| hitch.display == id);
                let found = patterns::find(&hitches, period_ns, tally.active_vsyncs());
                report.patterns.extend(found);
            }
            let blind_spot =
                coverage::blind_spot(&tally.display, &display, self.selection.is_excerpt());
            report.warnings.extend(blind_spot);
            report.displays.push(display);
            if_stalls.push(tally.frames.if_stalls());
        }
        if_stalls
    }

    /// Returns what the pauses would add to each.
    fn fill_processes(
        &self,
        tallies: &[&ProcessTally],
        report: &mut Report,
    ) -> Vec<Option<IfStalls>> {
        let has_verdicts = report.has_verdicts();
        report.processes = tallies
            .iter()
            .map(|tally| tally.report(has_verdicts))
            .collect();
        if report.processes.is_empty() && !self.selection.processes.is_empty() {
            // No hitch can belong to nobody, so their absence is no all-clear.
            for display in &mut report.displays {
                display.hitches = None;
                display.hitch_missed_vsyncs = None;
                display.hitch_time_percent = None;
            }
        }
        if !self.forgotten_processes.is_empty() {
            let keys = self.processes.keys();
            let returned = keys
                .filter(|key| self.forgotten_processes.contains(key))
                .count();
            let left_out = self.forgotten_processes.len() - returned;
            let bound = if left_out + returned == MOST_FORGOTTEN {
                " or more"
            } else {
                ""
            };
            let partial = match returned {
                0 => String::new(),
                _ => format!(", and {returned} others lack their earlier figures"),
            };
            report.warnings.push(format!(
                "more than {MOST_PROCESSES} processes were seen; the {left_out}{bound} quietest are \
                 left out{partial}"
            ));
        }
        tallies
            .iter()
            .map(|tally| tally.frames.if_stalls())
            .collect()
    }

    fn stall_reports(&self) -> Vec<StallReport> {
        let trace_start_ns = self.start_ns.unwrap_or(0);
        let from_ns = trace_start_ns.saturating_add(self.selection.from_ns);
        let stalls = self.stalls.values();
        let stalls = stalls.filter(|stall| stall.end_ns.is_none_or(|end_ns| end_ns >= from_ns));
        let reports = stalls.map(|stall| {
            let until_ns = stall.end_ns.unwrap_or(self.end_ns);
            StallReport {
                start_ns: stall.start_ns,
                end_ns: stall.end_ns,
                at_seconds: seconds(stall.start_ns.saturating_sub(trace_start_ns)),
                duration_ms: milliseconds(until_ns.saturating_sub(stall.start_ns) as f64),
                display: stall.display.name.clone(),
                process: stall.process.as_deref().map(ProcessName::from),
                cause: stall.blame.cause,
                culprit: stall.blame.culprit.as_deref().map(ProcessName::from),
            }
        });
        reports.collect()
    }
}

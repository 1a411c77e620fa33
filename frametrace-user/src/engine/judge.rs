//! Holds each flip until enough has followed it, and has its frames judged in turn.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::analyses::input::InputJudge;
use super::demand::cadence::Setting;
use super::episodes::hangs::Hangs;
use super::episodes::hitches::Hitches;
use super::episodes::stalls::Stalls;
use super::episodes::{Episode, Outbox, pauses};
use super::facts::Facts;
use super::facts::journals::Journals;
use super::facts::records::{
    KmsCommit, Post, Presentation, SurfaceFrame, Work, signed_ns, unsigned_ns,
};
use super::producer::{Context, Judged, Producer};
use super::tuning::{LOOKAHEAD_NS, RECURRENCE_LOOKAHEAD_NS, STATIC_SURFACE_NS};
use super::{Options, blame};
use crate::bounded::give_back_room;
use crate::event::{Event, Kind};
use crate::model::{Finding, Frame, FrameKind, Process, Role};

/// Past this many waiting flips, the oldest is judged with less to go by.
const MAX_WAITING_FLIPS: usize = 8192;
/// Past this many surfaces, those with no frame waiting are forgotten.
const MAX_SURFACES: usize = 1024;
/// A surface that shows nothing for this long starts afresh.
const FORGET_NS: i64 = 600_000_000_000;
/// No flip shows a buffer of a connection that has been closed for this long.
const CLOSED_NS: i64 = 2_000_000_000;

pub struct Judge {
    options: Options,
    waiting: VecDeque<Presentation>,
    displays: FxHashMap<u32, Producer>,
    /// Boxed, since a producer takes 8 kB and a table never shrinks.
    surfaces: FxHashMap<u64, Box<Producer>>,
    /// The connections whose surfaces are yet to be forgotten, and when each was closed.
    closed: VecDeque<(u32, i64)>,
    hitches: Hitches,
    hangs: Hangs,
    stalls: Stalls,
    outbox: Outbox,
    input: InputJudge,
    frames: u64,
    next_sweep_ns: i64,
}

impl Judge {
    pub fn new(options: Options) -> Self {
        Self {
            hangs: Hangs::new(options.hang_ns),
            options,
            waiting: VecDeque::new(),
            displays: FxHashMap::default(),
            surfaces: FxHashMap::default(),
            closed: VecDeque::new(),
            hitches: Hitches::default(),
            stalls: Stalls::default(),
            outbox: Outbox::default(),
            input: InputJudge::default(),
            frames: 0,
            next_sweep_ns: 0,
        }
    }

    pub fn observe(&mut self, event: &Event) {
        self.hangs.observe(event);
        if let Some(Kind::SurfaceGone(gone)) = &event.kind
            && gone.surface == 0
            && self.closed.len() < MAX_SURFACES
        {
            (self.closed).push_back((gone.connection, signed_ns(event.time_ns)));
        }
        match &event.kind {
            Some(Kind::SkippedRuns(runs)) if runs.input => {
                self.input.go_blind(event.time_ns, runs.until_ns)
            }
            _ => self.input.observe(event),
        }
    }

    pub fn admit(&mut self, flip: Presentation) {
        if flip.commit.is_none() && flip.display.variable_refresh {
            // It took the flips before this one to show that the refresh varies.
            let earlier = self
                .waiting
                .iter_mut()
                .rev()
                .filter(|it| it.display.id == flip.display.id);
            for earlier in earlier.take_while(|it| !it.display.variable_refresh) {
                earlier.display = flip.display.clone();
            }
        }
        if !is_cursor_only(&flip) {
            self.displays
                .entry(flip.display.id)
                .or_default()
                .admit(&flip, None);
        }
        for surface in &flip.surfaces {
            self.surfaces
                .entry(surface.surface)
                .or_default()
                .admit(&flip, Some(surface));
        }
        self.waiting.push_back(flip);
    }

    /// Looks at what is still owed. This comes before the flips of that time are judged, since a hang
    /// bears on them.
    pub fn review(&mut self, now_ns: i64, is_end: bool, facts: &mut Facts, journals: &Journals) {
        let outbox = &mut self.outbox;
        self.stalls.review(now_ns, facts, journals, outbox);
        if is_end {
            self.stalls.finish(now_ns, journals, outbox);
        }
        self.hangs
            .review(now_ns, is_end, &mut facts.processes, journals, outbox);
    }

    /// Every flip that completed before `settled_ns` has been admitted.
    pub fn advance(
        &mut self,
        settled_ns: i64,
        journals: &mut Journals,
        sink: &mut dyn FnMut(&Finding),
    ) {
        while let Some(oldest) = self.waiting.front()
            && (self.waiting.len() > MAX_WAITING_FLIPS || self.is_ripe(oldest, settled_ns))
            && let Some(flip) = self.waiting.pop_front()
        {
            self.judge(&flip, journals, sink);
        }
        give_back_room(&mut self.waiting);
        let oldest_ns = self
            .waiting
            .front()
            .map_or(i64::MAX, |flip| flip.completed_ns);
        let judged_ns = oldest_ns.min(settled_ns - LOOKAHEAD_NS);
        self.close(
            unsigned_ns(judged_ns),
            unsigned_ns(settled_ns),
            journals,
            sink,
        );
        journals.forget_before(judged_ns - RECURRENCE_LOOKAHEAD_NS / 3);
        let untold_ns = self
            .hitches
            .open_since_ns()
            .into_iter()
            .chain(self.outbox.since_ns());
        let wanted_ns = untold_ns
            .map(signed_ns)
            .fold(judged_ns - RECURRENCE_LOOKAHEAD_NS, i64::min);
        journals.forget_samples_before(wanted_ns);
        self.forget_closed(judged_ns - CLOSED_NS);
        let is_overfull = self.surfaces.len() > MAX_SURFACES;
        if is_overfull || settled_ns >= self.next_sweep_ns {
            let forget_ns = if is_overfull {
                i64::MAX
            } else {
                settled_ns - FORGET_NS
            };
            self.surfaces.retain(|_, surface| {
                !surface.stream.is_drained() || surface.stream.newest_present_ns() > forget_ns
            });
            self.next_sweep_ns = settled_ns + FORGET_NS / 10;
        }
    }

    fn forget_closed(&mut self, before_ns: i64) {
        while let Some((connection, closed_ns)) = self.closed.pop_front_if(|it| it.1 < before_ns) {
            self.surfaces.retain(|key, surface| {
                key >> 32 != u64::from(connection)
                    || !surface.stream.is_drained()
                    || surface.stream.newest_present_ns() > closed_ns + CLOSED_NS / 2
            });
        }
    }

    pub fn finish(&mut self, journals: &Journals, sink: &mut dyn FnMut(&Finding)) {
        while let Some(flip) = self.waiting.pop_front() {
            self.judge(&flip, journals, sink);
        }
        self.close(u64::MAX, u64::MAX, journals, sink);
    }

    /// Every frame presented before `judged_ns` has been judged, and every stack up to `now_ns` has come.
    fn close(
        &mut self,
        judged_ns: u64,
        now_ns: u64,
        journals: &Journals,
        sink: &mut dyn FnMut(&Finding),
    ) {
        self.hitches.advance(judged_ns, &mut self.outbox);
        self.hangs.advance(judged_ns, &mut self.outbox);
        self.outbox.flush(now_ns, journals, sink);
        self.input.advance(judged_ns, sink);
    }

    fn is_ripe(&self, flip: &Presentation, settled_ns: i64) -> bool {
        let age_ns = settled_ns - flip.completed_ns;
        let display = self
            .displays
            .get(&flip.display.id)
            .filter(|_| !is_cursor_only(flip));
        let surfaces = flip
            .surfaces
            .iter()
            .filter_map(|it| self.surfaces.get(&it.surface).map(Box::as_ref));
        let by_flips_alone = flip
            .commit
            .as_ref()
            .is_none_or(|commit| commit.clients_unseen);
        let mut producers = display.into_iter().chain(surfaces);
        age_ns > LOOKAHEAD_NS && producers.all(|it| age_ns > it.stream.lookahead_ns(by_flips_alone))
    }

    fn judge(&mut self, flip: &Presentation, journals: &Journals, sink: &mut dyn FnMut(&Finding)) {
        let mut frame = self.display_frame(flip);
        let (mut judged, mut pause) = (Judged::default(), None);
        // With a little over, since 15 refreshes at 60 Hz never come to exactly 250 ms.
        let idle_gap_ns = signed_ns(self.options.idle_gap_ns) + 1_000_000;
        let display = self.displays.get(&flip.display.id);
        let flip_before = display.and_then(|display| display.history.last_flip);
        if !frame.cursor_only {
            let setting = self.setting(
                flip,
                frame.process.as_ref(),
                frame.role == Role::App,
                idle_gap_ns,
            );
            let context = Context {
                flip,
                journals,
                setting: setting.as_ref(),
                idle_gap_ns,
                flip_before,
            };
            judged = self
                .displays
                .entry(flip.display.id)
                .or_default()
                .judge(context, None, None, &mut frame);
            pauses::join(&mut pause, flip, &frame, &judged);
        }

        let mut all_rested = !flip.surfaces.is_empty();
        for surface in &flip.surfaces {
            let producer = self.surfaces.get(&surface.surface);
            let beat = producer.map(|it| it.stream.next_beat()).unwrap_or_default();
            for post in &surface.dropped {
                let mut dropped = self.surface_frame(flip, surface, post);
                dropped.was_shut_out = beat.was_shut_out;
                self.emit(dropped, &Judged::default(), journals, sink);
            }
            let mut surface_frame = Frame {
                shown_by: Some(frame.id),
                link: Some(surface.link),
                present_ns: frame.present_ns,
                sequence: frame.sequence,
                late_acquire: surface.late_acquire,
                direct_scanout: surface.direct_scanout,
                ..self.surface_frame(flip, surface, &surface.shown)
            };
            let setting = self.setting(
                flip,
                surface_frame.process.as_ref(),
                beat.interval_ns < STATIC_SURFACE_NS,
                idle_gap_ns,
            );
            let setting = setting.as_ref().filter(|_| !surface.is_partial);
            let context = Context {
                flip,
                journals,
                setting,
                idle_gap_ns,
                flip_before,
            };
            let producer = self.surfaces.entry(surface.surface).or_default();
            let own = producer.judge(
                context,
                Some(surface),
                judged.tail.as_ref(),
                &mut surface_frame,
            );
            if let Some(regime) = producer.meter.add(flip, Some(surface), &surface_frame) {
                sink(&Finding::Regime(regime));
            }
            frame.direct_scanout |= surface_frame.direct_scanout;
            all_rested &= surface_frame.interval_ns.is_none();
            pauses::join(&mut pause, flip, &surface_frame, &own);
            if let Some(late) = &own.lateness
                && let Some(shared) =
                    late.of_display(judged.spare_vsyncs, flip.period_ns().unwrap_or(0))
                && Some(shared.demand.missed) > frame.missed_vsyncs
            {
                judged.set_late(shared, &mut frame);
            }
            self.emit(surface_frame, &own, journals, sink);
        }
        if all_rested
            && judged.spare_vsyncs > 0
            && !frame.is_janky()
            && frame.missed_vsyncs.is_some()
        {
            (frame.interval_ns, frame.active_vsyncs) = (None, 1);
        }

        if let Some(display) = self.displays.get_mut(&flip.display.id) {
            display.history.fill_deadline(flip, &mut frame);
            if frame.role == Role::App
                && !frame.cursor_only
                && let Some(regime) = display.meter.add(flip, None, &frame)
            {
                sink(&Finding::Regime(regime));
            }
        }
        self.emit(frame, &judged, journals, sink);
        if let Some(pause) = pause.filter(|pause| !self.hangs.settle(pause)) {
            self.outbox.push(Episode::Pause(pause));
        }
    }

    /// `None` if the flip cannot be judged. `is_app` admits a rate that was promised for every app.
    fn setting(
        &self,
        flip: &Presentation,
        process: Option<&Arc<Process>>,
        is_app: bool,
        idle_gap_ns: i64,
    ) -> Option<Setting> {
        let rates = || self.options.expected_rates.iter().rev();
        let names = |wanted: &String| process.is_some_and(|process| process.is_called(wanted));
        let own_rate = rates().find(|rate| rate.process.as_ref().is_some_and(names));
        let rate = own_rate.or_else(|| rates().find(|rate| rate.process.is_none() && is_app));
        Some(Setting {
            period_ns: flip.period_ns().filter(|_| flip.scored)?,
            off_grid: flip.display.variable_refresh
                || flip.commit.as_ref().is_some_and(|commit| commit.tearing),
            promised_ns: rate.map(|rate| (1e9 / rate.fps.max(0.01)).round() as i64),
            idle_gap_ns,
        })
    }

    fn display_frame(&mut self, flip: &Presentation) -> Frame {
        let commit = flip.commit.as_deref();
        let is_scanout =
            |commit: &KmsCommit| commit.scanout_pid.is_some() && commit.role == Role::Compositor;
        Frame {
            role: commit.map_or(Role::App, |commit| commit.role),
            present_ns: Some(unsigned_ns(flip.present_ns)),
            sequence: flip.sequence,
            cursor_only: is_cursor_only(flip),
            direct_scanout: commit.is_some_and(is_scanout),
            ..self.new_frame(FrameKind::Display, flip, commit.map(|commit| &commit.work))
        }
    }

    fn surface_frame(&mut self, flip: &Presentation, surface: &SurfaceFrame, post: &Post) -> Frame {
        Frame {
            surface: Some(surface.surface),
            ..self.new_frame(FrameKind::Surface, flip, Some(&post.work))
        }
    }

    fn new_frame(&mut self, kind: FrameKind, flip: &Presentation, work: Option<&Work>) -> Frame {
        self.frames += 1;
        let tearing = flip.commit.as_ref().is_some_and(|commit| commit.tearing);
        Frame {
            process: work.and_then(|work| work.process.clone()),
            post_ns: work.map(|work| unsigned_ns(work.post_ns)),
            ready_ns: work.map(|work| unsigned_ns(work.ready_ns)),
            tearing,
            ..Frame::unjudged(self.frames, kind, flip.display.clone())
        }
    }

    #[inline(always)]
    fn emit(
        &mut self,
        mut frame: Frame,
        judged: &Judged,
        journals: &Journals,
        sink: &mut dyn FnMut(&Finding),
    ) {
        let (blame, explanation) = judged
            .lateness
            .as_ref()
            .map(|it| blame::charge(it, journals))
            .unzip();
        frame.blame = blame;
        self.input.judge(&mut frame, sink);
        if !frame.is_dropped() && !frame.cursor_only {
            self.hangs.see(&mut frame);
            self.hitches.add(
                &frame,
                judged,
                explanation.flatten().as_ref(),
                &mut self.outbox,
            );
        }
        sink(&Finding::Frame(frame));
    }
}

/// A small window may be shown on the cursor plane, and is content all the same.
fn is_cursor_only(flip: &Presentation) -> bool {
    flip.surfaces.is_empty()
        && flip
            .commit
            .as_ref()
            .is_some_and(|commit| commit.cursor_only)
}

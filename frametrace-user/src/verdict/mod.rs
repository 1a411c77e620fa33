//! Judges frames: was each on time, and if not, who held it up.

mod cadence;
mod display_frames;
mod hitches;
pub mod input;
mod latch;
mod phases;
mod recent;
mod stream;
mod surface_frames;
mod surface_stages;
mod suspect;
mod thread_time;

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::cadence::Setting;
use self::display_frames::{DisplayFrames, DisplayVerdict};
use self::hitches::Hitches;
use self::input::InputJudge;
use self::stream::Lateness;
use self::surface_frames::SurfaceFrames;
use self::surface_stages::Shown;
use self::suspect::Wait;
use crate::engine::Options;
use crate::event::Event;
use crate::model::{Finding, Frame, FrameKind, Process, Role, Stage};
use crate::timeline::records::{KmsCommit, Post, Presentation, Work, signed_ns, unsigned_ns};

/// A frame waits this long for those after it, which tell a hitch from a pause or a new rate.
const LOOKAHEAD_NS: i64 = 700_000_000;
/// Past this many waiting flips, the oldest is judged with less to go by.
const MAX_WAITING_FLIPS: usize = 8192;
/// Past this many surfaces, those with no frame waiting are forgotten.
const MAX_SURFACES: usize = 1024;
/// A surface that shows nothing for this long starts afresh.
const FORGET_NS: i64 = 600_000_000_000;
/// A rate promised for every app leaves out surfaces this slow: clocks, panels and wallpapers.
const STATIC_SURFACE_NS: i64 = 30_000_000_000;

pub(crate) struct Judge {
    options: Options,
    waiting: VecDeque<Presentation>,
    displays: FxHashMap<u32, DisplayFrames>,
    surfaces: FxHashMap<u64, SurfaceFrames>,
    hitches: Hitches,
    input: InputJudge,
    frames: u64,
    next_sweep_ns: i64,
}

impl Judge {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            waiting: VecDeque::new(),
            displays: FxHashMap::default(),
            surfaces: FxHashMap::default(),
            hitches: Hitches::default(),
            input: InputJudge::default(),
            frames: 0,
            next_sweep_ns: 0,
        }
    }

    pub fn observe(&mut self, event: &Event) {
        self.input.observe(event);
    }

    pub fn admit(&mut self, flip: Presentation) {
        if !is_cursor_only(&flip) {
            self.displays
                .entry(flip.display.id)
                .or_default()
                .admit(&flip);
        }
        for shown in surfaces_of(&flip) {
            self.surfaces
                .entry(shown.surface.surface)
                .or_default()
                .admit(shown);
        }
        self.waiting.push_back(flip);
    }

    /// Every flip that completed before `settled_ns` has been admitted.
    pub fn advance(&mut self, settled_ns: i64, sink: &mut dyn FnMut(&Finding)) {
        let judged_ns = settled_ns - LOOKAHEAD_NS;
        loop {
            let overfull = self.waiting.len() > MAX_WAITING_FLIPS;
            match self
                .waiting
                .pop_front_if(|flip| overfull || flip.completed_ns < judged_ns)
            {
                Some(flip) => self.judge(&flip, sink),
                None => break,
            }
        }
        self.hitches.advance(unsigned_ns(judged_ns), sink);
        self.input.advance(unsigned_ns(judged_ns), sink);
        if self.surfaces.len() > MAX_SURFACES || settled_ns >= self.next_sweep_ns {
            let forget_ns = if self.surfaces.len() > MAX_SURFACES {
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

    pub fn finish(&mut self, sink: &mut dyn FnMut(&Finding)) {
        while let Some(flip) = self.waiting.pop_front() {
            self.judge(&flip, sink);
        }
        self.hitches.advance(u64::MAX, sink);
        self.input.advance(u64::MAX, sink);
    }

    fn judge(&mut self, flip: &Presentation, sink: &mut dyn FnMut(&Finding)) {
        let idle_gap_ns = self.idle_gap_ns();
        let mut frame = self.display_frame(flip);
        let mut verdict = DisplayVerdict {
            lateness: None,
            hold_up: None,
            spare_vsyncs: 0,
        };
        let mut after_idle = false;
        if !frame.cursor_only {
            let setting = self.setting(flip, frame.process.as_ref(), frame.role == Role::App);
            let display = self.displays.entry(flip.display.id).or_default();
            verdict = display.judge(flip, setting.as_ref(), idle_gap_ns, &mut frame);
            after_idle = display.stream.is_waking();
        }

        for shown in surfaces_of(flip) {
            for post in &shown.surface.dropped {
                let dropped = self.surface_frame(shown, post);
                self.emit(dropped, false, sink);
            }
            let mut surface_frame = Frame {
                shown_by: Some(frame.id),
                link: Some(shown.surface.link),
                present_ns: frame.present_ns,
                sequence: frame.sequence,
                late_acquire: shown.surface.late_acquire,
                direct_scanout: shown.surface.direct_scanout,
                ..self.surface_frame(shown, &shown.surface.shown)
            };
            let interval_ns = self
                .surfaces
                .get(&shown.surface.surface)
                .map_or(0, |surface| surface.stream.next_interval_ns());
            let setting = self.setting(
                flip,
                surface_frame.process.as_ref(),
                interval_ns < STATIC_SURFACE_NS,
            );
            let surface = self.surfaces.entry(shown.surface.surface).or_default();
            let lateness = surface.judge(
                shown,
                verdict.hold_up.as_ref(),
                setting.as_ref(),
                idle_gap_ns,
                &mut surface_frame,
            );
            let after_idle = surface.stream.is_waking();
            frame.direct_scanout |= surface_frame.direct_scanout;
            if let Some(lateness) = lateness {
                share_with_display(lateness, flip, &mut verdict, &mut frame);
            }
            self.emit(surface_frame, after_idle, sink);
        }

        if let Some(display) = self.displays.get(&flip.display.id) {
            display.fill_deadline(flip, &mut frame);
        }
        self.emit(frame, after_idle, sink);
    }

    /// `None` if the flip cannot be judged. `is_app` admits a rate that was promised for every app.
    fn setting(
        &self,
        flip: &Presentation,
        process: Option<&Arc<Process>>,
        is_app: bool,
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
            idle_gap_ns: self.idle_gap_ns(),
        })
    }

    /// With a little over, since 15 refreshes at 60 Hz never come to exactly 250 ms.
    fn idle_gap_ns(&self) -> i64 {
        signed_ns(self.options.idle_gap_ns) + 1_000_000
    }

    fn display_frame(&mut self, flip: &Presentation) -> Frame {
        let commit = flip.commit.as_deref();
        let flag = |read: fn(&KmsCommit) -> bool| commit.is_some_and(read);
        Frame {
            role: commit.map_or(Role::App, |commit| commit.role),
            present_ns: Some(unsigned_ns(flip.present_ns)),
            sequence: flip.sequence,
            cursor_only: is_cursor_only(flip),
            direct_scanout: flag(|commit| {
                commit.scanout_pid.is_some() && commit.role == Role::Compositor
            }),
            ..self.new_frame(FrameKind::Display, flip, commit.map(|commit| &commit.work))
        }
    }

    fn surface_frame(&mut self, shown: Shown, post: &Post) -> Frame {
        Frame {
            surface: Some(shown.surface.surface),
            ..self.new_frame(FrameKind::Surface, shown.flip, Some(&post.work))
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

    fn emit(&mut self, mut frame: Frame, after_idle: bool, sink: &mut dyn FnMut(&Finding)) {
        self.input.judge(&mut frame, sink);
        if !frame.is_dropped() && !frame.cursor_only {
            self.hitches.add(&frame, after_idle, sink);
        }
        sink(&Finding::Frame(frame));
    }
}

/// A display frame is late if a buffer was waiting for it; an app's own gap is the app's alone.
fn share_with_display(
    lateness: Lateness,
    flip: &Presentation,
    verdict: &mut DisplayVerdict,
    frame: &mut Frame,
) {
    let missed = lateness.missed.min(verdict.spare_vsyncs);
    let compositors =
        lateness.suspect.wait != Wait::Producer && lateness.suspect.stage != Stage::AppGpu;
    if compositors && missed > verdict.lateness.as_ref().map_or(0, |own| own.missed) {
        let expected_ns = lateness.expected_ns
            + i64::from(lateness.missed - missed) * flip.period_ns().unwrap_or(0);
        verdict
            .lateness
            .insert(Lateness {
                missed,
                expected_ns,
                ..lateness
            })
            .mark(frame);
    }
}

fn surfaces_of(flip: &Presentation) -> impl Iterator<Item = Shown<'_>> {
    flip.commit.iter().flat_map(move |commit| {
        flip.surfaces.iter().map(move |surface| Shown {
            flip,
            commit,
            surface,
        })
    })
}

/// A small window may be shown on the cursor plane, and is content all the same.
fn is_cursor_only(flip: &Presentation) -> bool {
    flip.surfaces.is_empty()
        && flip
            .commit
            .as_ref()
            .is_some_and(|commit| commit.cursor_only)
}

//! Takes one producer's frames, a display's or a surface's, from demand and path to their verdicts.

use super::analyses::regime::Meter;
use super::demand::cadence::{Lesson, Setting};
use super::demand::{Arrival, Basis, Demand, Stream};
use super::facts::footprint::{Footprint, Hand};
use super::facts::journals::Journals;
use super::facts::records::{Presentation, SurfaceFrame, unsigned_ns};
use super::path::delay::{Delay, Inquiry};
use super::path::history::History;
use super::path::span::{Owner, Span};
use super::path::threads::conduct;
use super::path::threads::deeds::Deeds;
use super::path::{Path, forced};
use super::tuning::FULL_RATE_NS;
use super::verdict::{self, Lateness, Verdict};
use crate::model::{Frame, Role};

/// What the frames of one flip are judged by.
#[derive(Clone, Copy)]
pub struct Context<'p, 'a> {
    pub flip: &'p Presentation,
    pub journals: &'a Journals,
    /// `None` if the frame cannot be judged.
    pub setting: Option<&'p Setting>,
    pub idle_gap_ns: i64,
    /// The display's frame before, from its composition to its flip.
    pub flip_before: Option<Span>,
}

/// What is known of a judged frame beside its own fields.
#[derive(Default)]
pub struct Judged<'a> {
    pub lateness: Option<Lateness<'a>>,
    /// When the frame before was shown, if a pause lies between them, and what that likeliest went on.
    pub paused_since_ns: Option<i64>,
    pub deeds_of_pause: Option<Box<Deeds<'a>>>,
    pub after_idle: bool,
    /// For a display frame: what held it up once it was committed, and the most that it can have
    /// missed.
    pub tail: Option<Delay<'a>>,
    pub spare_vsyncs: u32,
}

#[derive(Default)]
pub struct Producer {
    pub stream: Stream,
    pub history: History,
    pub meter: Meter,
}

impl<'a> Judged<'a> {
    pub fn set_late(&mut self, lateness: Lateness<'a>, frame: &mut Frame) {
        let Demand { due_ns, missed, .. } = self.lateness.insert(lateness).demand;
        frame.missed_vsyncs = Some(missed);
        frame.expected_present_ns = Some(unsigned_ns(due_ns));
        frame.active_vsyncs = frame.active_vsyncs.max(missed.saturating_add(1));
    }
}

impl Producer {
    pub fn admit(&mut self, flip: &Presentation, surface: Option<&SurfaceFrame>) {
        let commit = flip.commit.as_deref();
        let work = surface
            .map(|it| &it.shown.work)
            .or(commit.map(|commit| &commit.work));
        let footprint = Footprint::new(flip, work, surface);
        self.stream
            .admit(footprint, flip.period_ns(), surface, |beat, previous| {
                let Some(commit) = commit.filter(|_| flip.period_ns().is_some()) else {
                    beat.forced = forced::by_last_job(flip, previous.present_ns, beat.hold);
                    return;
                };
                let path = Path {
                    flip,
                    commit,
                    surface,
                    previous: Some(previous),
                };
                let spent = path.spent(Hand::Poster);
                beat.busy = spent.is_some_and(|spent| spent.is_busy());
                beat.busy_ns = spent.map_or(0, |spent| spent.busy_ns());
                beat.fence_latency_ns = path.work().fence_latency_ns();
                // Posts that were dropped make the rest look uneven, or slower than they were.
                beat.post_interval_ns = previous
                    .post_ns
                    .map(|post_ns| path.work().post_ns - post_ns);
                if beat.hold > 1 {
                    beat.forced = self.history.forced_refreshes(&path, beat.hold);
                }
            });
    }

    /// Judges the oldest queued frame. For a surface's, `tail` is that of its display frame.
    pub fn judge<'a>(
        &mut self,
        context: Context<'_, 'a>,
        surface: Option<&SurfaceFrame>,
        tail: Option<&Delay<'a>>,
        frame: &mut Frame,
    ) -> Judged<'a> {
        let Context {
            flip,
            journals,
            setting,
            ..
        } = context;
        let arrival = self.stream.next_arrival(flip, surface, setting);
        let (beat, previous) = (&arrival.beat, arrival.previous());
        frame.was_shut_out = beat.was_shut_out;
        frame.is_strained = beat.is_strained();
        let path = flip.commit.as_deref().map(|commit| Path {
            flip,
            commit,
            surface,
            previous,
        });
        let spare_vsyncs = self
            .history
            .spare_vsyncs(flip, (!beat.opens).then_some(beat.hold));
        let own_tail =
            (path.zip(setting).filter(|_| surface.is_none())).and_then(|(path, setting)| {
                self.history
                    .tail(path, journals, setting.off_grid, spare_vsyncs)
            });
        let inquiry = path.map(|path| Inquiry {
            waits_for_clients: arrival.clients_decide,
            tail: tail.or(own_tail.as_ref()),
            flip_before: context.flip_before,
            ..self.history.inquiry(path, journals)
        });

        let demand = arrival.demand(flip, path.map(|it| it.work()), setting, context.idle_gap_ns);
        let of_gap = demand.map(|it| (it, delay_of_gap(&it, &arrival, inquiry.as_ref(), context)));
        let of_work = || {
            let (inquiry, setting) = inquiry.as_ref().zip(setting)?;
            let (missed, delay) = self.history.once_posted(
                inquiry,
                arrival.pipelined_latency_ns,
                setting.off_grid,
            )?;
            let missed = missed.min(spare_vsyncs);
            let due_ns = flip.present_ns - i64::from(missed) * setting.period_ns;
            (missed > 0).then(|| (Demand::of_pending(due_ns, missed), delay))
        };
        let ruling = verdict::rule(&arrival, flip.display.has_vblank, of_gap, of_work);

        let outcome = match ruling.gap {
            Verdict::OnTime => Lesson::OnTime,
            Verdict::Late(_) => Lesson::Late,
            Verdict::Released => Lesson::Idle,
            Verdict::Pause => Lesson::Unsettled,
        };
        match setting {
            Some(setting) => self.stream.conclude(&arrival, outcome, setting, frame),
            None => self.stream.pass(&arrival, context.idle_gap_ns, frame),
        }
        let mut judged = Judged {
            lateness: None,
            paused_since_ns: previous.filter(|_| ruling.is_pause).map(|it| it.present_ns),
            deeds_of_pause: (path.filter(|_| ruling.is_pause))
                .and_then(|path| conduct::likeliest(&path, journals).map(Box::new)),
            after_idle: self.stream.is_waking(),
            tail: own_tail,
            spare_vsyncs,
        };
        if let Some(lateness) = ruling.lateness {
            judged.set_late(lateness, frame);
        }
        if let Some(path) = &path {
            let kept_rhythm = outcome == Lesson::OnTime && arrival.due.is_some();
            let teaches = kept_rhythm || (surface.is_none() && outcome != Lesson::Late);
            if teaches && setting.is_some() && judged.lateness.is_none() {
                self.history.learn(path, kept_rhythm);
            }
            self.history.fill_life(path, frame);
        }
        self.history.pass(flip);
        judged
    }
}

/// Without an inquiry, only flips are seen.
fn delay_of_gap<'a>(
    demand: &Demand,
    arrival: &Arrival,
    inquiry: Option<&Inquiry<'_, 'a>>,
    context: Context<'_, 'a>,
) -> Delay<'a> {
    let (flip, is_paced) = (context.flip, demand.basis != Basis::Gap);
    match inquiry {
        Some(inquiry) if is_paced => inquiry.overdue(demand.due_ns),
        Some(inquiry) => inquiry.unpaced(),
        None if let Some(fence) = flip.last_job.as_deref().filter(|_| arrival.beat.forced > 0) => {
            let (process, fence) = (fence.owner.clone(), fence.clone());
            Delay::new(
                Owner::Gpu {
                    process,
                    role: Role::App,
                    fence,
                },
                flip.present_ns - demand.due_ns,
            )
        }
        None => {
            let from_ns = arrival
                .previous()
                .map_or(0, |previous| previous.completed_ns);
            let gap = Span {
                from_ns,
                to_ns: flip.completed_ns,
            };
            let late_ns = is_paced.then_some(flip.present_ns - demand.due_ns);
            Delay::of_flip(
                context.journals,
                gap,
                late_ns,
                flip.period_ns().unwrap_or(FULL_RATE_NS),
            )
        }
    }
}

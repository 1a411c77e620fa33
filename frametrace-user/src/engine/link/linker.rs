//! Finds the buffers that one flip showed.

use super::composition::Composition;
use crate::engine::facts::clients::{Clients, Connection};
use crate::engine::facts::compositors::{Compositor, Compositors};
use crate::engine::facts::fences::Fences;
use crate::engine::facts::records::{KmsCommit, Presentation, SurfaceFrame};
use crate::engine::facts::surface::{Answer, Surface, Waiting};
use crate::engine::facts::x11::is_x11;
use crate::engine::tuning::{
    COMPOSITIONS_TO_FLUSH, HARMLESS_OVERRUN, HIDDEN_NS, MOVED_NS, PROMPT_CALLBACK, PROMPT_READ,
    QUEUE_DEPTH, REPAINT_JITTER, SAME_FLIP_NS, UNRELATED_NS,
};
use crate::model::Link;

/// One flip by a compositor, some time after it completed.
pub struct Linker<'a> {
    pub flip: &'a Presentation,
    pub composition: Composition<'a>,
    /// The commit of the display's next flip, if that has come.
    pub next_commit: Option<&'a KmsCommit>,
    pub compositor_pid: u32,
    pub compositor: &'a Compositor,
    pub fences: &'a Fences,
    pub compositors: &'a Compositors,
    pub ignore_feedback: bool,
}

impl Linker<'_> {
    /// Whether feedback that may name this flip has yet to come.
    pub fn awaits_feedback(&self, clients: &Clients) -> bool {
        let mut waiting = self.served(clients).flat_map(|surface| &surface.waiting);
        !self.ignore_feedback
            && self.compositor.compositions_after(self.flip.completed_ns) < COMPOSITIONS_TO_FLUSH
            && waiting.any(|waiting| {
                matches!(waiting.answer, Answer::Awaited { .. })
                    && !waiting.passed_over
                    && self.was_read(waiting)
            })
    }

    pub fn answers_request(&self, clients: &Clients) -> bool {
        let since_ns = Some(self.composition.composed_ns - UNRELATED_NS);
        self.served(clients)
            .any(|surface| surface.empty_request_ns > since_ns)
    }

    fn served<'c>(&self, clients: &'c Clients) -> impl Iterator<Item = &'c Surface> {
        let connections = clients.connections.values();
        connections
            .filter(|connection| connection.compositor_pid == Some(self.compositor_pid))
            .flat_map(|connection| connection.surfaces.values())
    }

    pub fn link(&self, clients: &mut Clients) -> Vec<SurfaceFrame> {
        let mut frames = Vec::new();
        let is_served = |it: &Connection| it.compositor_pid == Some(self.compositor_pid);
        for (&id, connection) in clients
            .connections
            .iter_mut()
            .filter(|(id, _)| !is_x11(**id))
        {
            if is_served(connection) {
                self.link_connection(id, connection, true, &mut frames);
            }
        }
        let mut carriers = Vec::new();
        for (&id, connection) in clients
            .connections
            .iter_mut()
            .filter(|(id, _)| !is_x11(**id))
        {
            let server = connection.compositor_pid;
            let compositor = server.and_then(|pid| self.compositors.get(pid));
            // Two compositors may flip at the same instant. A nested one flips nothing itself.
            if is_served(connection) {
                continue;
            } else if compositor.is_some_and(|it| it.compositions_after(0) > 0) {
                let surfaces = connection.surfaces.values_mut();
                surfaces.for_each(|surface| self.let_hidden_go(surface));
            } else if self.link_nested(id, connection, &mut frames) {
                carriers.extend(server);
            }
        }
        // A frame that carries an app's counts as the app's alone.
        let is_carrier = |it: &mut SurfaceFrame| carriers.iter().any(|&pid| is_own_frame(it, pid));
        for frame in frames.extract_if(.., is_carrier) {
            let connection = clients.connections.get_mut(&((frame.surface >> 32) as u32));
            if let Some(surface) =
                connection.and_then(|it| it.surfaces.get_mut(&(frame.surface as u32)))
            {
                surface
                    .interrupted_ns
                    .get_or_insert(frame.shown.work.post_ns);
            }
        }
        frames
    }

    /// Without `may_infer`, only feedback links a buffer.
    fn link_connection(
        &self,
        connection_id: u32,
        connection: &mut Connection,
        may_infer: bool,
        frames: &mut Vec<SurfaceFrame>,
    ) {
        for (&surface_id, surface) in &mut connection.surfaces {
            if surface.waiting.is_empty() {
                if may_infer && self.ignores_request(surface) {
                    surface.interrupted_ns = Some(self.composition.composed_ns);
                }
                continue;
            }
            let reported = self.reported(surface).map(|it| (it, Link::Reported));
            let inferred = || Some((self.inferred(surface)?, Link::Inferred));
            let shown = reported.or_else(|| may_infer.then(inferred).flatten());
            let key = u64::from(connection_id) << 32 | u64::from(surface_id);
            if let Some((position, link)) = shown
                && let Some(frame) = self.take(key, surface, position, link)
            {
                frames.push(frame);
            }
            self.let_hidden_go(surface);
        }
    }

    /// For a client of a nested compositor, that one's post ends the composition. Returns whether
    /// such a post, among `frames`, carried any of the connection's buffers.
    fn link_nested(
        &self,
        id: u32,
        connection: &mut Connection,
        frames: &mut Vec<SurfaceFrame>,
    ) -> bool {
        let server = connection.compositor_pid;
        let own_frame = server.and_then(|pid| frames.iter().find(|it| is_own_frame(it, pid)));
        let Some(own_frame) = own_frame else {
            self.link_connection(id, connection, false, frames);
            return false;
        };
        let (work, carrier) = (
            own_frame.shown.work.clone(),
            own_frame.first_offer().clone(),
        );
        let nested = Linker {
            composition: self.composition.of_nested(&work),
            next_commit: None,
            ..*self
        };
        let first = frames.len();
        nested.link_connection(id, connection, true, frames);
        for frame in &mut frames[first..] {
            frame.carrier = Some(Box::new(carrier.clone()));
        }
        frames.len() > first
    }

    fn period_ns(&self) -> i64 {
        self.flip.period_ns().unwrap_or(0)
    }

    fn compositor_moved_on(&self) -> bool {
        self.compositor.compositions_after(self.flip.completed_ns) > 0
    }

    fn was_read(&self, waiting: &Waiting) -> bool {
        waiting
            .earliest_read_ns()
            .is_some_and(|read_ns| read_ns <= self.composition.composed_ns)
    }

    fn reported(&self, surface: &mut Surface) -> Option<usize> {
        let at_home = surface
            .display()
            .is_none_or(|display| display == self.flip.display.id);
        let exact = self.presented_within(surface, SAME_FLIP_NS);
        if exact.is_some() {
            surface.place_on(self.flip.display.id);
        }
        // Some compositors report a time of their own making.
        exact.or_else(|| {
            self.presented_within(surface, self.period_ns() / 2)
                .filter(|_| at_home)
        })
    }

    fn presented_within(&self, surface: &Surface, tolerance_ns: i64) -> Option<usize> {
        surface.waiting.iter().rposition(|waiting| {
            matches!(waiting.answer, Answer::Presented { present_ns, .. }
                if (present_ns - self.flip.present_ns).abs() <= tolerance_ns)
        })
    }

    fn inferred(&self, surface: &mut Surface) -> Option<usize> {
        let elsewhere = surface
            .display()
            .is_some_and(|display| display != self.flip.display.id);
        let oldest_read_ns = surface.waiting.front()?.earliest_read_ns()?;
        if self.composition.cursor_only
            || (elsewhere && self.composition.composed_ns - oldest_read_ns < MOVED_NS)
        {
            return None;
        }
        if self.is_neglected(surface) {
            surface.neglected_ns = Some(self.composition.composed_ns);
        }
        // Others' frames may come so densely for a while that it seems to be shown.
        let is_covered = surface
            .neglected_ns
            .is_some_and(|ns| self.composition.composed_ns - ns < HIDDEN_NS);
        let first_taken = surface.waiting.iter().position(|it| self.was_taken(it));
        // A queued buffer lets none behind it pass.
        let queued = surface
            .waiting
            .iter()
            .position(|it| it.is_queued && !self.is_known_not_shown(it));
        let eligible = surface
            .waiting
            .iter_mut()
            .take(queued.map_or(usize::MAX, |position| position + 1));
        for (position, waiting) in eligible.enumerate().rev() {
            let is_for_next = surface.called_back_before_flip
                && waiting.post.wants_callback
                && self.next_calls_back(waiting);
            let follows_taken = first_taken.is_some_and(|taken| taken < position);
            if !self.was_read(waiting)
                || self.is_known_not_shown(waiting)
                || is_for_next
                || self.missed_latch(waiting, follows_taken)
            {
                continue;
            }
            if !self.is_acquired(waiting) {
                waiting.late_acquire = true;
            } else if is_covered || self.is_withheld(waiting) {
                waiting.passed_over = true;
            } else {
                if !waiting.post.wants_callback {
                    surface.vote_for(self.flip.display.id);
                }
                return Some(position);
            }
        }
        None
    }

    /// Whether this picture was composed long after the surface asked for a callback, and still brought
    /// none. It has been covered since its last frame.
    fn ignores_request(&self, surface: &Surface) -> bool {
        let is_old = |asked_ns: i64| self.composition.composed_ns - asked_ns > UNRELATED_NS;
        surface.asked_ns.is_some_and(is_old)
            && !self.composition.cursor_only
            && surface
                .display()
                .is_none_or(|id| id == self.flip.display.id)
    }

    /// Whether the thread that composes read buffer after buffer at once, for longer than any repaint
    /// waits, and made no frame though the display was free. A covered window that waits for no
    /// callback shows so, however long ago its last request went unanswered.
    fn is_neglected(&self, surface: &Surface) -> bool {
        let (period_ns, mut since_ns) = (self.period_ns(), None);
        let read = surface.waiting.iter().take_while(|it| self.was_read(it));
        !self.composition.is_threaded
            && read.into_iter().any(|waiting| {
                let (post_ns, read_ns) = (
                    waiting.post.work.post_ns,
                    waiting.earliest_read_ns().unwrap_or(0),
                );
                let is_ignored = read_ns - post_ns < PROMPT_READ.ns(period_ns)
                    && waiting.callback_ns.is_none()
                    && waiting.answer == Answer::NotAsked
                    && self
                        .fences
                        .ready_ns(&waiting.fences)
                        .is_some_and(|ns| ns <= read_ns + period_ns)
                    && since_ns
                        .is_none_or(|(_, last_ns)| read_ns - last_ns < QUEUE_DEPTH.ns(period_ns));
                let first_ns = since_ns
                    .map_or(read_ns.max(self.flip.free_since_ns), |(first_ns, _)| {
                        first_ns
                    });
                since_ns = is_ignored.then_some((first_ns, read_ns));
                is_ignored
                    && read_ns - first_ns
                        > QUEUE_DEPTH.ns(period_ns) + HARMLESS_OVERRUN.ns(period_ns)
            })
    }

    /// Whether a compositor with a thread of its own for composing had answered it by the commit.
    fn was_taken(&self, waiting: &Waiting) -> bool {
        let is_before_commit = |callback_ns| callback_ns <= self.composition.accepted_ns;
        self.composition.is_threaded
            && !self.is_known_not_shown(waiting)
            && (matches!(waiting.answer, Answer::Forecast { .. })
                || (waiting.post.wants_callback
                    && waiting.callback_ns.is_some_and(is_before_commit)))
    }

    /// Such a compositor goes on reading buffers while it composes.
    fn missed_latch(&self, waiting: &Waiting, follows_taken: bool) -> bool {
        self.composition.is_threaded
            && !self.was_taken(waiting)
            && (follows_taken || waiting.earliest_read_ns() > Some(self.composition.latch_ns))
    }

    /// Whether it took the next composition to bring the callback. This flip then showed nothing new,
    /// as when Weston flips only to learn the time of a vblank.
    fn next_calls_back(&self, waiting: &Waiting) -> bool {
        let times = self.next_commit.zip(waiting.callback_ns);
        times.is_some_and(|(next, callback_ns)| {
            next.composed_ns > self.flip.completed_ns
                && (0..REPAINT_JITTER.ns(self.period_ns()))
                    .contains(&(callback_ns - next.composed_ns))
        })
    }

    fn is_known_not_shown(&self, waiting: &Waiting) -> bool {
        match waiting.answer {
            Answer::Discarded => true,
            // A time that lies far ahead, or that no flip has matched, is on some other clock.
            Answer::Presented { present_ns, .. } => {
                (-self.period_ns()..HIDDEN_NS).contains(&(present_ns - self.flip.present_ns))
            }
            // A nested compositor only guesses at the vblank, but it too answers before it posts.
            Answer::Forecast {
                sent_ns,
                present_ns,
            } => {
                let ahead_ns = present_ns - self.flip.present_ns;
                sent_ns > self.composition.accepted_ns
                    && ((self.period_ns() / 2..HIDDEN_NS).contains(&ahead_ns)
                        || (self.composition.is_nested && sent_ns < present_ns))
            }
            Answer::NotAsked | Answer::Awaited { .. } => false,
        }
    }

    /// A compositor either waits for a buffer's fences, or its own frame does. One that calls back
    /// before then has taken the buffer all the same.
    fn is_acquired(&self, waiting: &Waiting) -> bool {
        let ready_ns = self.fences.ready_ns(&waiting.fences);
        let own_work = self.composition.work;
        let needed_ns = if own_work.fence.is_some() {
            own_work.ready_ns
        } else {
            self.composition.composed_ns
        };
        // In a queue of frames, the callback for a later one comes before this one's flip.
        let queued = self.composition.composed_ns < own_work.post_ns;
        let answered_ns = if queued {
            self.composition.composed_ns + PROMPT_CALLBACK.ns(self.period_ns())
        } else {
            self.flip.present_ns
        };
        ready_ns.is_some_and(|ready_ns| ready_ns <= needed_ns)
            || waiting
                .callback_ns
                .is_some_and(|callback_ns| callback_ns <= answered_ns)
    }

    /// Whether the compositor went on without answering, as it does for a hidden surface.
    fn is_withheld(&self, waiting: &Waiting) -> bool {
        let awaits_feedback =
            matches!(waiting.answer, Answer::Awaited { .. }) && !self.ignore_feedback;
        if awaits_feedback && self.compositor_moved_on() {
            return true;
        }
        if !waiting.post.wants_callback {
            // A hidden window may go on posting, while its last request goes unanswered.
            let is_ignored = |asked_ns: i64| self.composition.composed_ns - asked_ns > UNRELATED_NS;
            return waiting.passed_over
                || (waiting.callback_ns.is_none() && waiting.asked_ns.is_some_and(is_ignored));
        }
        let read_ns = waiting.earliest_read_ns().unwrap_or(0);
        let unrelated =
            waiting.passed_over || self.composition.composed_ns - read_ns > UNRELATED_NS;
        match waiting.callback_ns {
            Some(callback_ns) => {
                unrelated && callback_ns > self.flip.completed_ns + self.period_ns() / 2
            }
            None => unrelated || self.compositor.compositions_after(self.flip.completed_ns) >= 2,
        }
    }

    fn take(
        &self,
        key: u64,
        surface: &mut Surface,
        position: usize,
        link: Link,
    ) -> Option<SurfaceFrame> {
        let oldest = surface.waiting.front()?;
        let was_hidden = surface
            .waiting
            .range(..=position)
            .any(|waiting| waiting.passed_over);
        let oldest_post_ns = oldest.post.work.post_ns;
        let resolve = |waiting: &mut Waiting| {
            let (fences, work) = (&waiting.fences, &mut waiting.post.work);
            self.fences.resolve(fences, self.flip.present_ns, work);
        };
        let mut dropped = Vec::with_capacity(position);
        for _ in 0..position {
            let mut older = surface.waiting.pop_front()?;
            if !was_hidden && older.post.work.post_ns > surface.untraced_until_ns {
                resolve(&mut older);
                dropped.push(older.post);
            }
        }
        resolve(surface.waiting.front_mut()?);
        let shown = surface.waiting.pop_front()?;
        surface.called_back_before_flip = shown
            .callback_ns
            .is_some_and(|callback_ns| callback_ns < self.flip.present_ns);
        // Each frame up to the first one posted after the interruption starts afresh.
        let interrupted = surface.interrupted_ns.is_some();
        surface.interrupted_ns = surface
            .interrupted_ns
            .filter(|&time_ns| time_ns >= oldest_post_ns);
        let is_partial = surface
            .partial_until_ns
            .is_some_and(|until_ns| oldest_post_ns <= until_ns);
        let own_pid = shown.post.work.process.as_ref().map(|process| process.pid);
        let on_plane = own_pid.is_some() && own_pid == self.composition.scanout_pid;
        Some(SurfaceFrame {
            surface: key,
            dropped,
            link: if on_plane && link == Link::Inferred {
                Link::Scanout
            } else {
                link
            },
            resumes: was_hidden || interrupted || is_partial,
            was_hidden,
            is_partial,
            late_acquire: shown.late_acquire,
            direct_scanout: on_plane
                || matches!(
                    shown.answer,
                    Answer::Presented {
                        zero_copy: true,
                        ..
                    }
                ),
            shown: shown.post,
            carrier: None,
        })
    }

    fn let_hidden_go(&self, surface: &mut Surface) {
        let expired_ns = self.flip.present_ns - HIDDEN_NS;
        while let Some(oldest) = surface.waiting.front()
            && oldest
                .earliest_read_ns()
                .is_some_and(|read_ns| read_ns < expired_ns)
            && self.fences.pending(&oldest.fences).is_none()
        {
            surface.interrupted_ns = Some(oldest.post.work.post_ns);
            surface.waiting.pop_front();
        }
    }
}

/// Whether the process drew the frame, and did not just relay it.
fn is_own_frame(frame: &SurfaceFrame, pid: u32) -> bool {
    let process = frame.shown.work.process.as_ref();
    process.is_some_and(|process| process.pid == pid)
        && frame.shown.relay_tid.is_none()
        && frame.carrier.is_none()
}

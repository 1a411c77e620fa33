//! What a client tells the compositor.

use core::mem::take;

use super::framing::{Message, is_object_id, shape};
use super::objects::{Feedback, Place, Role, SHARED_MEMORY, surface_flag};
use super::{Commit, Connection, MAX_COMMITS_PER_WINDOW, TROUBLE_WINDOW_NS, Write};
use crate::apart;
use crate::record::{self, attach};

/// While records pile up, a connection keeps this many commits a window: 1,000 a second.
const COMMITS_WHILE_CONGESTED: u32 = 100;

/// Of `wl_surface`, `wl_buffer`, `wl_subsurface` and most others; also `wp_fifo_v1.set_barrier`.
const DESTROY: u32 = shape(0, 8);
/// `wl_surface.attach`, and also `wl_subcompositor.get_subsurface` and
/// `wp_linux_drm_syncobj_surface_v1.set_acquire_point`.
const ATTACH: u32 = shape(1, 20);
const DAMAGE: u32 = shape(2, 24);
/// Also `wl_subsurface.place_below`.
const FRAME: u32 = shape(3, 12);
const COMMIT: u32 = shape(6, 8);
const DAMAGE_BUFFER: u32 = shape(9, 24);
/// Also `wl_subsurface.set_position`, and `get_surface` of explicit sync.
const PRESENTATION_FEEDBACK: u32 = shape(1, 16);
const SUBSURFACE_SET_SYNC: u32 = shape(4, 8);
const SUBSURFACE_SET_DESYNC: u32 = shape(5, 8);
/// Also `wl_registry.bind`, which has text for the width.
const POOL_CREATE_BUFFER: u32 = shape(0, 32);
/// Also `lock_pointer` and `create_u32_rgba_buffer`, which have a new id for the plane.
const DMA_BUF_ADD_PLANE: u32 = shape(1, 28);
const DMA_BUF_CREATE_IMMEDIATELY: u32 = shape(3, 28);
/// Also `wl_data_device.start_drag`.
const POINTER_SET_CURSOR: u32 = shape(0, 24);
const FIFO_WAIT_BARRIER: u32 = shape(1, 8);
/// Also `wl_shm_pool.resize` and others, which pass no timeline.
const IMPORT_TIMELINE: u32 = shape(2, 12);
const MAX_PLANES: u32 = 4;
const MAX_WIDTH: u32 = 1 << 16;

impl Connection {
    #[inline(always)]
    pub(super) fn request(&mut self, message: Message, write: &mut impl Write) {
        let (object, first) = (message.object(), message.argument(0));
        match message.shape() {
            COMMIT => self.commit(object, write),
            ATTACH if self.is_get_subsurface(message) => self.add_subsurface(message, write),
            ATTACH | DAMAGE | DAMAGE_BUFFER | FRAME => self.prepare(message, write.time_ns()),
            PRESENTATION_FEEDBACK => self.request_feedback(message),
            IMPORT_TIMELINE => write.import_timeline(object, first),
            DESTROY => self.destroy(object, write),
            FIFO_WAIT_BARRIER if object == self.barrier_object => self.is_queued = 1,
            mode @ (SUBSURFACE_SET_SYNC | SUBSURFACE_SET_DESYNC) => {
                self.set_synchronized(object, mode == SUBSURFACE_SET_SYNC, write);
            }
            POOL_CREATE_BUFFER if self.is_create_buffer(message) => {
                self.objects
                    .add_buffer(first, SHARED_MEMORY, write.time_ns());
            }
            DMA_BUF_ADD_PLANE if first < MAX_PLANES => {
                let dma_buf = write.next_dma_buf();
                if first == 0 {
                    (self.objects.next_dma_buf, self.objects.dma_buf_maker) = (dma_buf, object);
                }
            }
            DMA_BUF_CREATE_IMMEDIATELY => self.finish_dma_buf(object, first, write.time_ns()),
            POINTER_SET_CURSOR if self.input.may_set_cursor(object, first) => {
                self.set_cursor(message.argument(1), write.time_ns());
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn is_create_buffer(&self, message: Message) -> bool {
        let (id, width) = (message.argument(0), message.argument(2));
        is_object_id(id) && width <= MAX_WIDTH && self.objects.find(id).is_nowhere()
    }

    /// The place of `id`, which is taken for a surface if it has no role yet.
    #[inline(never)]
    fn find_or_guess_surface(&mut self, id: u32, now_ns: u64) -> Place {
        let mut place = self.objects.find(id);
        if place.is_nowhere() {
            place = self.objects.add_surface(id, now_ns);
            self.table_full = self.table_full.saturating_add(place.is_nowhere().into());
        }
        place
    }

    /// Notes state that the next commit applies.
    #[inline(always)]
    fn prepare(&mut self, message: Message, now_ns: u64) {
        let place = self.find_or_guess_surface(message.object(), now_ns);
        let Some(surface) = self.objects.surface(place) else {
            return;
        };
        if message.shape() == ATTACH {
            surface.flags |= surface_flag::ATTACHED;
            surface.next_buffer = message.argument(0);
            // A timeline point's high half is 0 and its low half is not.
            let is_confirmed = surface.flags & surface_flag::CONFIRMED != 0;
            if !is_confirmed && message.argument(1) == 0 && message.argument(2) != 0 {
                self.objects.explicit_sync = 1;
                let (timeline, point) = (message.argument(0), message.argument(2));
                self.timelines.set_point(message.object(), timeline, point);
            }
        } else {
            surface.flags |= surface_flag::DRAWN;
            if message.shape() == FRAME {
                surface.next_callback = message.argument(0);
            }
        }
    }

    #[inline(always)]
    fn request_feedback(&mut self, message: Message) {
        self.timelines.note_extension(message);
        let (surface, id) = (message.argument(0), message.argument(1));
        if !is_object_id(surface)
            || !is_object_id(id)
            || !self.objects.find(message.object()).is_nowhere()
        {
            return;
        }
        let known = self.objects.find(id);
        if known.is(Role::FEEDBACK) {
            self.objects.remove(known);
        } else if !known.is_nowhere() {
            return;
        }
        match self.objects.surface(self.objects.find(surface)) {
            Some(surface) => surface.next_feedback = id,
            None => self.objects.early_feedback = Feedback { id, surface },
        }
    }

    #[inline(always)]
    fn destroy(&mut self, id: u32, write: &mut impl Write) {
        let place = self.objects.find(id);
        if place.is_nowhere() {
            self.barrier_object = id;
        } else if let Some(surface) = self.objects.surface(place) {
            if surface.flags & surface_flag::CONFIRMED != 0 {
                write.record(record::SurfaceGone { surface: id });
            }
        } else {
            self.release_child(place, write);
        }
        self.objects.remove(place);
    }

    /// A commit proves a surface, whatever its id was taken for.
    #[inline(always)]
    fn find_committer(&mut self, id: u32, now_ns: u64) -> Place {
        let place = self.objects.find(id);
        if place.is(Role::SURFACE) {
            return place;
        }
        self.objects.remove(place);
        self.find_or_guess_surface(id, now_ns)
    }

    /// Each part is a call that leaves its result in the connection. The verifier then follows each
    /// once, and not once for every way through the parts before it.
    #[inline(always)]
    fn commit(&mut self, id: u32, write: &mut impl Write) {
        if !self.apply_state(id, write.time_ns()) {
            return;
        }
        if self.is_flooding(write) {
            self.flood = self.flood.saturating_add(1);
            return;
        }
        if self.commit.feedback != 0 {
            self.await_feedback(write.time_ns());
        }
        self.acquire.point = 0;
        if self.commit.buffer != 0 {
            self.find_fences(write.time_ns());
        }
        self.input.note_commit();
        if self.was_queued != 0 {
            let surface = self.commit.surface;
            write.record(record::QueuedCommit { surface });
        }
        write.set_acquire_point(self.acquire);
        write.commit(self.commit);
    }

    #[inline(never)]
    fn is_flooding(&mut self, write: &impl Write) -> bool {
        if write.time_ns().wrapping_sub(self.window_start_ns) >= TROUBLE_WINDOW_NS {
            (self.window_start_ns, self.commits_in_window) = (write.time_ns(), 0);
        }
        self.commits_in_window = self.commits_in_window.saturating_add(1);
        self.commits_in_window > COMMITS_WHILE_CONGESTED
            && (self.commits_in_window > MAX_COMMITS_PER_WINDOW || write.is_congested())
    }
}

apart!(
    /// The parts that need nothing of the write.
    impl Connection {
        /// Fills in `self.commit`. False if it is not to be passed on.
        fn apply_state(&mut self, id: u32, now_ns: u64) -> bool {
            use surface_flag::{ATTACHED, CONFIRMED, CURSOR, DRAWN};
            (self.was_queued, self.barrier_object) = (take(&mut self.is_queued), 0);
            let early_feedback = if self.objects.early_feedback.surface == id {
                take(&mut self.objects.early_feedback.id)
            } else {
                0
            };
            let place = self.find_committer(id, now_ns);
            let Some(surface) = self.objects.surface(place) else {
                return false;
            };
            let flags = surface.flags;
            // Eight bytes do not prove that a socket speaks Wayland. A whole frame does.
            if self.confirmed == 0 && flags & (ATTACHED | DRAWN) != ATTACHED | DRAWN {
                return false;
            }
            surface.flags = flags & CURSOR | CONFIRMED;
            self.commit = Commit {
                surface: id,
                attach: attach::BUFFER,
                buffer: take(&mut surface.next_buffer),
                callback: take(&mut surface.next_callback),
                feedback: take(&mut surface.next_feedback).max(early_feedback),
                fences: 0,
                guess_fence_after_ns: core::mem::replace(&mut surface.committed_ns, now_ns),
            };
            self.objects.note_use(place, now_ns);
            if flags & CURSOR != 0 {
                return false;
            }
            self.confirmed = 1;
            self.has_new_surface |= !flags & CONFIRMED;
            if self.commit.callback != 0 {
                self.objects.add_callback(self.commit.callback, place);
            }
            if self.commit.buffer == 0 {
                self.commit.guess_fence_after_ns = u64::MAX;
                self.commit.attach = match flags & ATTACHED {
                    0 => attach::NOTHING,
                    _ => attach::NULL,
                };
            }
            true
        }

        fn await_feedback(&mut self, now_ns: u64) {
            let (feedback, surface) = (self.commit.feedback, self.commit.surface);
            self.objects.add_feedback(feedback, surface, now_ns);
        }

        fn find_fences(&mut self, now_ns: u64) {
            self.acquire = self.timelines.take_point(self.commit.surface);
            let commit = &mut self.commit;
            let place = self.objects.find(commit.buffer);
            let Some(&mut dma_buf) = self.objects.dma_buf(place) else {
                return self.objects.add_buffer(commit.buffer, 0, now_ns);
            };
            self.objects.note_use(place, now_ns);
            if dma_buf != SHARED_MEMORY {
                commit.fences = dma_buf;
            }
            if dma_buf == SHARED_MEMORY || (dma_buf != 0 && self.objects.explicit_sync == 0) {
                commit.guess_fence_after_ns = u64::MAX;
            }
        }

        pub(super) fn finish_dma_buf(&mut self, maker: u32, id: u32, now_ns: u64) {
            if maker == self.objects.dma_buf_maker && is_object_id(id) {
                self.objects.dma_buf_maker = 0;
                self.objects
                    .add_buffer(id, self.objects.next_dma_buf, now_ns);
            }
        }

        fn set_cursor(&mut self, id: u32, now_ns: u64) {
            if id == 0 {
                return;
            }
            let place = self.find_or_guess_surface(id, now_ns);
            if let Some(surface) = self.objects.surface(place) {
                surface.flags |= surface_flag::CURSOR;
                self.objects.note_use(place, now_ns);
            }
        }
    }
);

//! What a client tells the compositor.

use core::mem::take;

use zerocopy::FromZeros;

use super::framing::{Message, is_object_id, shape};
use super::objects::{Buffer, Feedback, Subsurface, surface_flag};
use super::{Commit, Connection, MAX_COMMITS_PER_WINDOW, TROUBLE_WINDOW_NS, Write};
use crate::record::{self, attach};

/// While records pile up, a connection keeps this many commits a window: 1,000 a second.
const COMMITS_WHILE_CONGESTED: u32 = 100;

/// Of `wl_surface`, `wl_buffer`, `wl_subsurface` and most others.
const DESTROY: u32 = shape(0, 8);
/// `wl_surface.attach`, and also `wl_subcompositor.get_subsurface` and
/// `wp_linux_drm_syncobj_surface_v1.set_acquire_point`.
const ATTACH: u32 = shape(1, 20);
const DAMAGE: u32 = shape(2, 24);
const FRAME: u32 = shape(3, 12);
const COMMIT: u32 = shape(6, 8);
const DAMAGE_BUFFER: u32 = shape(9, 24);
const PRESENTATION_FEEDBACK: u32 = shape(1, 16);
const SUBSURFACE_SET_SYNC: u32 = shape(4, 8);
const SUBSURFACE_SET_DESYNC: u32 = shape(5, 8);
const POOL_CREATE_BUFFER: u32 = shape(0, 32);
const DMA_BUF_ADD_PLANE: u32 = shape(1, 28);
const DMA_BUF_CREATE_IMMEDIATELY: u32 = shape(3, 28);
const POINTER_SET_CURSOR: u32 = shape(0, 24);

impl Connection {
    #[inline(always)]
    pub(super) fn request(&mut self, message: Message, write: &mut impl Write) {
        let (object, first) = (message.object(), message.argument(0));
        match message.shape() {
            COMMIT => self.commit(object, write),
            ATTACH if self.is_get_subsurface(message) => self.add_subsurface(message, write),
            ATTACH | DAMAGE | DAMAGE_BUFFER | FRAME => self.prepare(message, write.time_ns()),
            PRESENTATION_FEEDBACK => self.request_feedback(message),
            DESTROY => self.destroy(object, write),
            mode @ (SUBSURFACE_SET_SYNC | SUBSURFACE_SET_DESYNC) => {
                if let Some(subsurface) = self.objects.subsurface(object) {
                    write.record(record::Subsurface {
                        surface: subsurface.surface,
                        parent: subsurface.parent,
                        synchronized: u32::from(mode == SUBSURFACE_SET_SYNC),
                    });
                }
            }
            POOL_CREATE_BUFFER if is_object_id(first) => self.objects.add_buffer(Buffer {
                id: first,
                is_shared_memory: 1,
                dma_buf: 0,
            }),
            DMA_BUF_ADD_PLANE => {
                let dma_buf = write.next_dma_buf();
                if first == 0 {
                    (self.objects.next_dma_buf, self.objects.dma_buf_maker) = (dma_buf, object);
                }
            }
            DMA_BUF_CREATE_IMMEDIATELY => self.finish_dma_buf(object, first),
            POINTER_SET_CURSOR if self.input.is_pointer(object) && message.argument(1) != 0 => {
                if let Some(surface) = self.objects.surface(message.argument(1)) {
                    surface.flags |= surface_flag::CURSOR;
                }
            }
            _ => {}
        }
    }

    /// It takes three object ids, where `attach` takes one and an offset that is nearly always 0.
    #[inline(always)]
    fn is_get_subsurface(&mut self, message: Message) -> bool {
        let (surface, parent) = (message.argument(1), message.argument(2));
        is_object_id(surface)
            && is_object_id(parent)
            && is_object_id(message.argument(0))
            && surface != parent
            && self.objects.surface(message.object()).is_none()
    }

    #[inline(always)]
    fn add_subsurface(&mut self, message: Message, write: &mut impl Write) {
        if self.confirmed == 0 {
            return;
        }
        let (id, surface, parent) = (
            message.argument(0),
            message.argument(1),
            message.argument(2),
        );
        self.objects.add_subsurface(Subsurface {
            id,
            surface,
            parent,
        });
        write.record(record::Subsurface {
            surface,
            parent,
            synchronized: 1,
        });
    }

    /// Notes state that the next commit applies.
    #[inline(always)]
    fn prepare(&mut self, message: Message, now_ns: u64) {
        let object = message.object();
        if self.objects.surface(object).is_none() {
            self.objects.add_surface(object, now_ns);
        }
        let Some(surface) = self.objects.surface(object) else {
            self.table_full = self.table_full.saturating_add(1);
            return;
        };
        if message.shape() == ATTACH {
            surface.flags |= surface_flag::ATTACHED;
            surface.next_buffer = message.argument(0);
            // A timeline point's high half is 0 and its low half is not.
            if !surface.is_confirmed() && message.argument(1) == 0 && message.argument(2) != 0 {
                self.objects.explicit_sync = 1;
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
        let (surface, id) = (message.argument(0), message.argument(1));
        // `wl_subsurface.set_position` has the same shape.
        let is_position = self.objects.subsurface(message.object()).is_some();
        if is_position || !is_object_id(surface) || !is_object_id(id) {
            return;
        }
        match self.objects.surface(surface) {
            Some(surface) => surface.next_feedback = id,
            None => self.objects.early_feedback = Feedback { id, surface },
        }
    }

    #[inline(always)]
    pub(super) fn finish_dma_buf(&mut self, maker: u32, id: u32) {
        if maker == self.objects.dma_buf_maker && is_object_id(id) {
            self.objects.dma_buf_maker = 0;
            let dma_buf = self.objects.next_dma_buf;
            self.objects.add_buffer(Buffer {
                id,
                is_shared_memory: 0,
                dma_buf,
            });
        }
    }

    #[inline(always)]
    fn destroy(&mut self, id: u32, write: &mut impl Write) {
        if let Some(surface) = self.objects.surface(id) {
            if surface.is_confirmed() {
                write.record(record::SurfaceGone { surface: id });
            }
            surface.zero();
        } else if let Some(buffer) = self.objects.buffer(id) {
            buffer.id = 0;
        } else if let Some(subsurface) = self.objects.subsurface(id) {
            subsurface.id = 0;
        }
    }

    #[inline(always)]
    fn commit(&mut self, id: u32, write: &mut impl Write) {
        use surface_flag::{ATTACHED, CONFIRMED, CURSOR, DRAWN};
        let early_feedback = if self.objects.early_feedback.surface == id {
            take(&mut self.objects.early_feedback.id)
        } else {
            0
        };
        let Some(surface) = self.objects.surface(id) else {
            return;
        };
        let flags = surface.flags;
        if flags & CONFIRMED == 0 && flags & (ATTACHED | DRAWN) != ATTACHED | DRAWN {
            return;
        }
        surface.flags = flags & CURSOR | CONFIRMED;
        let mut commit = Commit {
            surface: id,
            attach: attach::NOTHING,
            buffer: take(&mut surface.next_buffer),
            callback: take(&mut surface.next_callback),
            feedback: take(&mut surface.next_feedback).max(early_feedback),
            fences: 0,
            guess_fence_after_ns: core::mem::replace(&mut surface.committed_ns, write.time_ns()),
        };
        if flags & CURSOR != 0 {
            return;
        }
        if commit.callback != 0 {
            surface.callbacks = [commit.callback, surface.callbacks[0]];
            self.objects.link_callback(commit.callback, id);
        }
        self.confirmed = 1;
        if self.is_flooding(write) {
            self.flood = self.flood.saturating_add(1);
            return;
        }
        if commit.feedback != 0 {
            self.objects.add_feedback(Feedback {
                id: commit.feedback,
                surface: id,
            });
        }
        if commit.buffer != 0 {
            commit.attach = attach::BUFFER;
            self.find_fences(&mut commit);
        } else {
            commit.guess_fence_after_ns = u64::MAX;
            if flags & ATTACHED != 0 {
                commit.attach = attach::NULL;
            }
        }
        self.input.note_commit();
        write.commit(commit);
    }

    #[inline(always)]
    fn find_fences(&mut self, commit: &mut Commit) {
        let explicit_sync = self.objects.explicit_sync != 0;
        let Some(buffer) = self.objects.buffer(commit.buffer) else {
            self.objects.add_buffer(Buffer {
                id: commit.buffer,
                is_shared_memory: 0,
                dma_buf: 0,
            });
            return;
        };
        commit.fences = buffer.dma_buf;
        if buffer.is_shared_memory != 0 || (buffer.dma_buf != 0 && !explicit_sync) {
            commit.guess_fence_after_ns = u64::MAX;
        }
    }

    #[inline(always)]
    fn is_flooding(&mut self, write: &impl Write) -> bool {
        if write.time_ns().wrapping_sub(self.window_start_ns) >= TROUBLE_WINDOW_NS {
            (self.window_start_ns, self.commits_in_window) = (write.time_ns(), 0);
        }
        self.commits_in_window = self.commits_in_window.saturating_add(1);
        self.commits_in_window > COMMITS_WHILE_CONGESTED
            && (self.commits_in_window > MAX_COMMITS_PER_WINDOW || write.is_congested())
    }
}

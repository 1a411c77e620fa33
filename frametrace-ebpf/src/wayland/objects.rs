//! The objects of one connection, in tables of a fixed size. An id has one role at a time.

use zerocopy::FromZeros;

use super::directory::{Directory, NOWHERE};
use crate::apart;
use crate::verifier::opaque;

/// The most surfaces of one connection that are followed at a time.
pub const MAX_SURFACES: usize = 32;
pub const MAX_SUBSURFACES: usize = 32;
const MAX_BUFFERS: usize = 64;
const MAX_FEEDBACKS: usize = 128;
const PLACES: usize = MAX_SURFACES + MAX_SUBSURFACES + MAX_BUFFERS + MAX_FEEDBACKS;
/// A surface that has not committed for this long, 2 s, gives its place to a new one.
const SURFACE_IDLE_TICKS: u32 = ticks(2_000_000_000);
/// What only looks like a surface counts as unused for this long, so that it gives way first.
const GUESS_AGE_TICKS: u32 = 1 << 30;

/// A search for a place looks at this many, from where the last one ended. A loop over them all,
/// inside the loop over messages, takes recent verifiers many seconds.
const SEARCHED_PLACES: usize = 8;

/// About a millisecond each. They wrap.
const fn ticks(time_ns: u64) -> u32 {
    (time_ns >> 20) as u32
}

/// Bits of [`Surface::flags`].
pub mod surface_flag {
    /// It has committed, which nothing but a surface does.
    pub const CONFIRMED: u32 = 1;
    pub const ATTACHED: u32 = 2;
    pub const DRAWN: u32 = 4;
    pub const CURSOR: u32 = 8;
}

/// A `wl_surface`, or an object that has so far behaved like one.
#[repr(C)]
#[derive(FromZeros)]
pub struct Surface {
    pub flags: u32,
    pub next_buffer: u32,
    pub next_callback: u32,
    pub next_feedback: u32,
    pub committed_ns: u64,
}

/// A `wl_subsurface` or, until `parent` commits, anything else that is made from two objects.
#[repr(C)]
#[derive(FromZeros, Clone, Copy)]
pub struct Subsurface {
    pub surface: u32,
    pub parent: u32,
    pub is_synchronized: u16,
    pub is_confirmed: u16,
}

/// In place of a buffer's dma-buf: it is shared memory, which has no fences.
pub const SHARED_MEMORY: u64 = 1;

#[repr(C)]
#[derive(FromZeros)]
pub struct Feedback {
    pub id: u32,
    pub surface: u32,
}

/// A run of places. It starts at a multiple of its length.
#[derive(Clone, Copy)]
pub struct Role {
    first: usize,
    count: usize,
    cursor: usize,
}

impl Role {
    pub const SURFACE: Role = Role {
        first: 0,
        count: MAX_SURFACES,
        cursor: 0,
    };
    pub const SUBSURFACE: Role = Role::SURFACE.followed_by(MAX_SUBSURFACES);
    pub const BUFFER: Role = Role::SUBSURFACE.followed_by(MAX_BUFFERS);
    pub const FEEDBACK: Role = Role::BUFFER.followed_by(MAX_FEEDBACKS);

    const fn followed_by(self, count: usize) -> Role {
        let first = self.first + self.count;
        let cursor = self.cursor + 1;
        Role {
            first,
            count,
            cursor,
        }
    }

    #[inline(always)]
    pub fn place(self, index: usize) -> Place {
        Place(self.first + index % self.count)
    }
}

/// Where an object is kept, if anywhere.
#[derive(Clone, Copy)]
pub struct Place(usize);

impl Place {
    #[inline(always)]
    pub fn is_nowhere(self) -> bool {
        self.0 == NOWHERE
    }

    #[inline(always)]
    pub fn is(self, role: Role) -> bool {
        self.0.wrapping_sub(role.first) < role.count
    }

    #[inline(always)]
    fn index(self, role: Role) -> Option<usize> {
        self.is(role)
            .then(|| opaque(self.0 as u64) as usize % role.count)
    }
}

#[repr(C)]
#[derive(FromZeros)]
pub struct Objects {
    /// A request for feedback on a surface that was not yet known.
    pub early_feedback: Feedback,
    /// The first plane of the dma-buf buffer that is being made, and the object that makes it.
    pub next_dma_buf: u64,
    pub dma_buf_maker: u32,
    /// If not 0, the client passes its fences on timelines and not in its dma-bufs.
    pub explicit_sync: u32,
    /// By role, where the next search starts: past the last one, or where a buffer was freed.
    cursors: [u32; 4],
    /// The best place of the last search, and how long it has been unused.
    oldest: u32,
    oldest_ticks: u32,
    surfaces: [Surface; MAX_SURFACES],
    subsurfaces: [Subsurface; MAX_SUBSURFACES],
    /// 0 if it is not known.
    dma_bufs: [u64; MAX_BUFFERS],
    feedback_surfaces: [u32; MAX_FEEDBACKS],
    used_ticks: [u32; PLACES],
    directory: Directory<PLACES>,
    /// Each surface's two newest frame callbacks that are committed and not yet done.
    callbacks: Directory<{ 2 * MAX_SURFACES }>,
    callbacks_made: [u8; MAX_SURFACES],
}

impl Objects {
    /// `id` must not be 0.
    #[inline(always)]
    pub fn find(&self, id: u32) -> Place {
        Place(self.directory.find(id))
    }

    #[inline(always)]
    pub fn is_free(&self, place: Place) -> bool {
        self.directory.id(place.0) == 0
    }

    #[inline(always)]
    pub fn surface(&mut self, place: Place) -> Option<&mut Surface> {
        Some(&mut self.surfaces[place.index(Role::SURFACE)?])
    }

    #[inline(always)]
    pub fn is_confirmed_surface(&mut self, id: u32) -> bool {
        let surface = self.surface(self.find(id));
        surface.is_some_and(|surface| surface.flags & surface_flag::CONFIRMED != 0)
    }

    #[inline(always)]
    pub fn subsurface(&mut self, place: Place) -> Option<&mut Subsurface> {
        Some(&mut self.subsurfaces[place.index(Role::SUBSURFACE)?])
    }

    #[inline(always)]
    pub fn dma_buf(&mut self, place: Place) -> Option<&mut u64> {
        Some(&mut self.dma_bufs[place.index(Role::BUFFER)?])
    }

    #[inline(always)]
    pub fn feedback_surface(&mut self, place: Place) -> Option<&mut u32> {
        Some(&mut self.feedback_surfaces[place.index(Role::FEEDBACK)?])
    }

    #[inline(always)]
    pub fn note_use(&mut self, place: Place, now_ns: u64) {
        self.used_ticks[opaque(place.0 as u64) as usize % PLACES] = ticks(now_ns);
    }

    #[inline(always)]
    pub fn remove(&mut self, place: Place) {
        if place.is(Role::BUFFER) {
            self.cursors[Role::BUFFER.cursor] = place.0 as u32;
        }
        if !place.is_nowhere() {
            self.directory.remove(place.0);
        }
    }

    /// Follows `id`, which has no place, as a guess. Nowhere if each place tried holds a surface in use.
    #[inline(never)]
    pub fn add_surface(&mut self, id: u32, now_ns: u64) -> Place {
        self.search(Role::SURFACE, now_ns);
        if self.oldest_ticks <= SURFACE_IDLE_TICKS {
            return Place(NOWHERE);
        }
        let index = self.oldest as usize % MAX_SURFACES;
        self.surfaces[index].zero();
        self.callbacks.remove(2 * index);
        self.callbacks.remove(2 * index + 1);
        self.used_ticks[index] = ticks(now_ns).wrapping_sub(GUESS_AGE_TICKS);
        self.directory.insert(id, index);
        Place(index)
    }

    #[inline(never)]
    pub fn add_subsurface(&mut self, id: u32, subsurface: &Subsurface, now_ns: u64) {
        let index = self.add(id, Role::SUBSURFACE, now_ns);
        self.subsurfaces[index] = *subsurface;
    }

    #[inline(always)]
    pub fn add_feedback(&mut self, id: u32, surface: u32, now_ns: u64) {
        let index = self.add(id, Role::FEEDBACK, now_ns);
        self.feedback_surfaces[index] = surface;
    }

    /// Gives `id` a free place, or else one long unused. Returns its index within the role.
    #[inline(always)]
    fn add(&mut self, id: u32, role: Role, now_ns: u64) -> usize {
        self.search(role, now_ns);
        let place = role.place(self.oldest as usize);
        self.directory.insert(id, place.0);
        self.note_use(place, now_ns);
        opaque(place.0 as u64) as usize % role.count
    }

    #[inline(always)]
    fn search(&mut self, role: Role, now_ns: u64) {
        let start = self.cursors[role.cursor];
        self.cursors[role.cursor] =
            self.search_from(start, role.first as u32, role.count as u32 - 1, now_ns);
    }

    #[inline(never)]
    fn consider(&mut self, place: usize, now_ticks: u32) {
        let place = opaque(place as u64) as usize % PLACES;
        let unused_ticks = match self.directory.id(place) {
            0 => u32::MAX,
            _ => now_ticks.wrapping_sub(self.used_ticks[place]),
        };
        if unused_ticks >= self.oldest_ticks {
            (self.oldest, self.oldest_ticks) = (place as u32, unused_ticks);
        }
    }

    #[inline(never)]
    pub fn add_callback(&mut self, id: u32, surface: Place) {
        let index = opaque(surface.0 as u64) as usize % MAX_SURFACES;
        let made = &mut self.callbacks_made[index];
        *made = made.wrapping_add(1);
        let place = 2 * index + usize::from(*made % 2);
        self.callbacks.insert(id, place);
    }

    /// Forgets a frame callback. Returns its surface's id, which is 0 if that has gone.
    #[inline(always)]
    pub fn take_callback(&mut self, id: u32) -> Option<u32> {
        let place = self.callbacks.find(id);
        (place != NOWHERE).then(|| {
            self.callbacks.remove(place);
            self.directory.id(place / 2)
        })
    }
}

apart!(
    /// The parts that several messages lead to.
    impl Objects {
        /// Returns where it ended.
        fn search_from(&mut self, start: u32, first: u32, mask: u32, now_ns: u64) -> u32 {
            let mut next = start;
            self.oldest_ticks = 0;
            for _ in 0..SEARCHED_PLACES {
                self.consider((first + (next & mask)) as usize, ticks(now_ns));
                next = next.wrapping_add(1);
                if self.oldest_ticks == u32::MAX {
                    break;
                }
            }
            next
        }

        pub fn add_buffer(&mut self, id: u32, dma_buf: u64, now_ns: u64) {
            self.remove(self.find(id));
            let index = self.add(id, Role::BUFFER, now_ns);
            self.dma_bufs[index] = dma_buf;
        }
    }
);

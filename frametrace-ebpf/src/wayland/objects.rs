//! The objects of one connection, in tables of a fixed size.

use zerocopy::FromZeros;

/// The most surfaces of one connection that are followed at a time.
pub const MAX_SURFACES: usize = 32;
const MAX_BUFFERS: usize = 64;
const MAX_FEEDBACKS: usize = 128;
const MAX_SUBSURFACES: usize = 32;
const DIRECTORY_ENTRIES: usize = 1024;
/// A surface that has not committed for this long gives its place to a new one.
const SURFACE_IDLE_NS: u64 = 2_000_000_000;

/// Bits of [`Surface::flags`].
pub mod surface_flag {
    /// Attached, and damaged or given a frame callback, then committed: nothing else does that.
    pub const CONFIRMED: u32 = 1;
    pub const ATTACHED: u32 = 2;
    pub const DRAWN: u32 = 4;
    pub const CURSOR: u32 = 8;
}

/// A `wl_surface`, or an object that has so far behaved like one.
#[repr(C)]
#[derive(FromZeros)]
pub struct Surface {
    pub id: u32,
    pub flags: u32,
    pub next_buffer: u32,
    pub next_callback: u32,
    pub next_feedback: u32,
    /// The two newest frame callbacks that are committed and not yet done.
    pub callbacks: [u32; 2],
    pub committed_ns: u64,
}

#[repr(C)]
#[derive(FromZeros)]
pub struct Buffer {
    pub id: u32,
    /// If not 0, it is known to be shared memory, which has no fences.
    pub is_shared_memory: u32,
    pub dma_buf: u64,
}

#[repr(C)]
#[derive(FromZeros)]
pub struct Feedback {
    pub id: u32,
    pub surface: u32,
}

#[repr(C)]
#[derive(FromZeros)]
pub struct Subsurface {
    pub id: u32,
    pub surface: u32,
    pub parent: u32,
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
    next_surface: u32,
    next_buffer: u32,
    next_feedback: u32,
    next_subsurface: u32,
    surfaces: [Surface; MAX_SURFACES],
    buffers: [Buffer; MAX_BUFFERS],
    feedbacks: [Feedback; MAX_FEEDBACKS],
    subsurfaces: [Subsurface; MAX_SUBSURFACES],
    /// By id, the place that an object was last given in the table of its kind.
    directory: [u8; DIRECTORY_ENTRIES],
}

/// The compositor's ids start at 0xff000000, and so take the last quarter of the directory.
#[inline(always)]
fn directory_entry(id: u32) -> usize {
    id.wrapping_add((id >> 24) * 3) as usize % DIRECTORY_ENTRIES
}

/// A table in which a new object replaces the oldest.
macro_rules! rotating_table {
    ($type:ident, $table:ident, $next:ident, $find:ident, $add:ident) => {
        #[inline(always)]
        pub fn $find(&mut self, id: u32) -> Option<&mut $type> {
            let place = self.place(id) % self.$table.len();
            Some(&mut self.$table[place]).filter(|object| object.id == id)
        }

        #[inline(always)]
        pub fn $add(&mut self, object: $type) {
            let place = self.$next as usize % self.$table.len();
            self.$next = self.$next.wrapping_add(1);
            self.directory[directory_entry(object.id)] = place as u8;
            self.$table[place] = object;
        }
    };
}

impl Objects {
    rotating_table!(Buffer, buffers, next_buffer, buffer, add_buffer);
    rotating_table!(Feedback, feedbacks, next_feedback, feedback, add_feedback);
    rotating_table!(
        Subsurface,
        subsurfaces,
        next_subsurface,
        subsurface,
        add_subsurface
    );

    #[inline(always)]
    fn place(&self, id: u32) -> usize {
        usize::from(self.directory[directory_entry(id)])
    }

    #[inline(always)]
    pub fn surface(&mut self, id: u32) -> Option<&mut Surface> {
        let place = self.place(id) % MAX_SURFACES;
        Some(&mut self.surfaces[place]).filter(|surface| surface.id == id)
    }

    /// Starts following `id`, unless every place holds a surface in use.
    #[inline(never)]
    pub fn add_surface(&mut self, id: u32, now_ns: u64) {
        for _ in 0..MAX_SURFACES {
            let place = self.next_surface as usize % MAX_SURFACES;
            self.next_surface = self.next_surface.wrapping_add(1);
            let surface = &mut self.surfaces[place];
            if now_ns.wrapping_sub(surface.committed_ns) > SURFACE_IDLE_NS {
                surface.zero();
                surface.id = id;
                self.directory[directory_entry(id)] = place as u8;
                return;
            }
        }
    }

    /// Lets [`Self::surface_awaiting`] find `surface` by `callback`.
    #[inline(always)]
    pub fn link_callback(&mut self, callback: u32, surface: u32) {
        self.directory[directory_entry(callback)] = self.directory[directory_entry(surface)];
    }

    #[inline(always)]
    pub fn surface_awaiting(&mut self, callback: u32) -> Option<&mut Surface> {
        let place = self.place(callback) % MAX_SURFACES;
        Some(&mut self.surfaces[place])
            .filter(|surface| surface.callbacks[0] == callback || surface.callbacks[1] == callback)
    }
}

impl Surface {
    #[inline(always)]
    pub fn is_confirmed(&self) -> bool {
        self.flags & surface_flag::CONFIRMED != 0
    }

    #[inline(always)]
    pub fn forget_callback(&mut self, callback: u32) {
        self.callbacks[usize::from(self.callbacks[0] != callback)] = 0;
    }
}

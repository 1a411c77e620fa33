//! `PutImage` and `ShmPutImage`, through which software renderers post their frames.

use zerocopy::FromZeros;

use super::framing::X11Stream;
use super::{HABIT_NS, Post, X11Connection, is_resource};
use crate::apart;
use crate::verifier::opaque;

const Z_PIXMAP: u32 = 2;
/// The opcode, and the format that follows it.
const PUT_IMAGE: u32 = Z_PIXMAP << 8 | 72;
const PUT_IMAGE_BYTES: u32 = 24;
/// Any extension's opcode, minor 3 and 10 words. No other common extension has such a request.
const SHM_PUT_IMAGE: u32 = 10 << 16 | 3 << 8 | 0x80;
const SHM_PUT_IMAGE_BYTES: u32 = 40;
const MAX_DRAWABLES: usize = 4;
/// An image that is too long for one request comes as strips, each within this of the last.
const STRIP_NS: u64 = 50_000_000;

#[repr(C)]
#[derive(FromZeros)]
struct Drawable {
    id: u32,
    /// Where the frame's first image went, and where a strip below its last would go.
    first_place: u32,
    next_place: u32,
    drawn_ns: u64,
}

#[repr(C)]
#[derive(FromZeros)]
pub struct Images {
    drawables: [Drawable; MAX_DRAWABLES],
    /// Of the drawable in hand.
    index: u64,
    posted_ns: u64,
}

/// How much of a request is needed, going by its header; 0 if it puts no image.
#[inline(always)]
pub fn head_bytes(request: &X11Stream) -> u32 {
    if request.word(0) & !0x7f == SHM_PUT_IMAGE {
        SHM_PUT_IMAGE_BYTES
    } else if request.word(0) & 0xffff == PUT_IMAGE && request.size > PUT_IMAGE_BYTES {
        PUT_IMAGE_BYTES
    } else {
        0
    }
}

/// Where an image in colour goes, as `y << 16 | x`, and its height.
#[inline(always)]
fn measure(request: &X11Stream) -> Option<(u32, u32)> {
    let (extent, place, depth, is_sound);
    match head_bytes(request) {
        SHM_PUT_IMAGE_BYTES => {
            (extent, place, depth) = (request.word(20), request.word(24), request.word(28) & 0xff);
            is_sound = request.word(28) >> 8 & 0xfeff == Z_PIXMAP && is_resource(request.word(32));
        }
        PUT_IMAGE_BYTES => {
            (extent, place, depth) = (
                request.word(12),
                request.word(16),
                request.word(20) >> 8 & 0xff,
            );
            let width = extent & 0xffff;
            let row_words = if depth > 16 { width } else { width.div_ceil(2) };
            is_sound = row_words * (extent >> 16) == (request.size - PUT_IMAGE_BYTES) / 4;
        }
        _ => return None,
    }
    let has_resources = is_resource(request.word(4)) && is_resource(request.word(8));
    (is_sound && has_resources && (15..=32).contains(&depth)).then_some((place, extent >> 16))
}

impl Images {
    #[inline(always)]
    pub fn is_in_use(&self, now_ns: u64) -> bool {
        self.posted_ns != 0 && now_ns < self.posted_ns + HABIT_NS
    }

    /// Chooses the drawable's place, or else the one longest unused.
    #[inline(never)]
    fn choose(&mut self, id: u32) {
        let mut oldest_ns = u64::MAX;
        for (index, drawable) in self.drawables.iter().enumerate() {
            if drawable.id == id {
                self.index = index as u64;
                return;
            }
            if drawable.drawn_ns < oldest_ns {
                (self.index, oldest_ns) = (index as u64, drawable.drawn_ns);
            }
        }
    }
}

impl X11Connection {
    #[inline(never)]
    fn place_image(&mut self, place: u32, height: u32, now_ns: u64) {
        let id = self.requests.word(4);
        self.images.choose(id);
        let drawable =
            &mut self.images.drawables[opaque(self.images.index) as usize % MAX_DRAWABLES];
        let since_ns = now_ns.wrapping_sub(drawable.drawn_ns);
        // Several rectangles of one frame come in one packet.
        let goes_on = (place == drawable.next_place && since_ns < STRIP_NS)
            || (place != drawable.first_place && since_ns == 0);
        if drawable.id != id {
            (drawable.id, drawable.first_place) = (id, place);
        } else if !goes_on {
            (drawable.first_place, self.images.posted_ns) = (place, now_ns);
            self.post = Post {
                window: id,
                ..Post::default()
            };
        }
        (drawable.next_place, drawable.drawn_ns) = (place.wrapping_add(height << 16), now_ns);
    }
}

apart!(
    /// What a request means to its images.
    impl X11Connection {
        pub(super) fn note_image(&mut self, now_ns: u64) {
            if let Some((place, height)) = measure(&self.requests) {
                self.requests.vouch_for_image();
                if !self.present.is_in_use(now_ns)
                    && !self.drawings.is_offscreen(self.requests.word(4))
                {
                    self.place_image(place, height, now_ns);
                }
            }
        }
    }
);

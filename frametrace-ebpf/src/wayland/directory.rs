//! Finds an object's place by its id, in a fixed number of steps whatever ids a client chooses.

use zerocopy::FromZeros;

use crate::verifier::opaque;

/// How many followed objects may have ids that are a multiple of the directory's size apart.
const WAYS: usize = 4;
pub const NOWHERE: usize = 256;

/// `PLACES` is a power of two, up to [`NOWHERE`].
#[repr(C)]
#[derive(FromZeros)]
pub struct Directory<const PLACES: usize> {
    /// By place; 0 if it is free.
    ids: [u32; PLACES],
    /// By id, the places to look in. Some are left over from objects that have gone.
    hints: [[u8; WAYS]; PLACES],
}

impl<const PLACES: usize> Directory<PLACES> {
    #[inline(always)]
    pub fn id(&self, place: usize) -> u32 {
        self.ids[Self::index(place)]
    }

    #[inline(always)]
    fn index(place: usize) -> usize {
        opaque(place as u64) as usize % PLACES
    }

    /// `id` must not be 0.
    #[inline(never)]
    pub fn find(&self, id: u32) -> usize {
        let hints = self.hints[id as usize % PLACES].iter();
        let mut places = hints.map(|&place| usize::from(place));
        let place = places.find(|&place| self.ids[place % PLACES] == id);
        place.unwrap_or(NOWHERE)
    }

    #[inline(never)]
    pub fn insert(&mut self, id: u32, place: usize) {
        self.remove(place);
        let set = id as usize % PLACES;
        let [first, second, third, _] = self.hints[set];
        let is_spare = |hint: u8| {
            let holder = self.id(hint.into());
            holder == 0 || holder as usize % PLACES != set
        };
        let way = if is_spare(first) {
            0
        } else if second == first || is_spare(second) {
            1
        } else if third == first || third == second || is_spare(third) {
            2
        } else {
            3
        };
        self.hints[set][opaque(way) as usize % WAYS] = place as u8;
        self.ids[Self::index(place)] = id;
    }

    #[inline(always)]
    pub fn remove(&mut self, place: usize) {
        self.ids[Self::index(place)] = 0;
    }
}

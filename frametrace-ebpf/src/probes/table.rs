//! A table by address or id that takes no lock, and costs a fifth of what the kernel's hash maps do.

use crate::kernel::opaque;
use crate::shared::Shared;

const WAYS: usize = 4;

#[repr(C)]
struct Set<V> {
    /// 0 marks a free place.
    keys: [u64; WAYS],
    values: [V; WAYS],
}

/// Has four places for each of `SETS` hashes, a power of two. A fifth key displaces another.
pub struct Table<V, const SETS: usize>(Shared<[Set<V>; SETS]>);

pub struct Entry<V: 'static> {
    key: &'static mut u64,
    pub value: &'static mut V,
}

impl<V> Entry<V> {
    #[inline(always)]
    pub fn remove(self) {
        *self.key = 0;
    }
}

impl<V> Set<V> {
    /// The place that has this key, if one does. With no branch, the verifier has one path to follow.
    #[inline(always)]
    fn place(&self, key: u64) -> usize {
        let differs = |way: usize| {
            let difference = self.keys[way] ^ key;
            opaque(opaque(difference.wrapping_neg()) | difference) >> 63
        };
        let (first, second, third) = (differs(0), differs(1), differs(2));
        opaque(first + (first & second) + (first & second & third)) as usize % WAYS
    }

    #[inline(always)]
    fn take_place(&mut self, key: u64) -> usize {
        let mut place = self.place(0);
        if !self.claim(place, key) {
            // Another CPU was first, or the set is full.
            place = self.place(0);
            self.keys[place] = key;
        }
        place
    }

    #[inline(always)]
    fn claim(&mut self, place: usize, key: u64) -> bool {
        let mut before = 0u64;
        // SAFETY: the word is valid and aligned. `core` offers no atomics for this target.
        unsafe {
            core::arch::asm!(
                "r0 = cmpxchg_64({0} + 0, r0, {1})",
                in(reg) &raw mut self.keys[place % WAYS],
                in(reg) key,
                inout("r0") before,
            );
        }
        before == 0 || before == key
    }
}

impl<V: 'static, const SETS: usize> Table<V, SETS> {
    pub const fn new() -> Self {
        Self(Shared::new())
    }

    #[inline(always)]
    fn set(&self, key: u64) -> Option<&'static mut Set<V>> {
        let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SETS.ilog2());
        (key != 0).then(|| &mut self.0.get()[hash as usize])
    }

    #[inline(always)]
    pub fn find(&self, key: u64) -> Option<&'static mut V> {
        let set = self.set(key)?;
        let place = set.place(key);
        (set.keys[place] == key).then(|| &mut set.values[place])
    }

    /// For a hook that fires by the thousand. It is quick where the key has the first place or none, as is
    /// usual, and gives the verifier more paths.
    #[inline(always)]
    pub fn find_quickly(&self, key: u64) -> Option<Entry<V>> {
        let set = self.set(key)?;
        let is_at = |way: usize| set.keys[way] == key;
        let place = if is_at(0) {
            0
        } else if is_at(1) || is_at(2) || is_at(3) {
            set.place(key)
        } else {
            return None;
        };
        let (key, value) = (&mut set.keys[place], &mut set.values[place]);
        Some(Entry { key, value })
    }

    /// The key must not be there.
    #[inline(always)]
    pub fn add_quickly(&self, key: u64, new: V) {
        if let Some(set) = self.set(key) {
            let place = if set.claim(0, key) {
                0
            } else {
                set.take_place(key)
            };
            set.values[place] = new;
        }
    }

    /// Replaces what the key had.
    #[inline(always)]
    pub fn insert(&self, key: u64, new: V) -> Option<&'static mut V> {
        let set = self.set(key)?;
        let mut place = set.place(key);
        if set.keys[place] != key {
            place = set.take_place(key);
        }
        set.values[place] = new;
        Some(&mut set.values[place])
    }

    /// False if it was not there.
    #[inline(always)]
    pub fn remove(&self, key: u64) -> bool {
        self.set(key).is_some_and(|set| {
            let found = &mut set.keys[set.place(key)];
            let was_there = *found == key;
            if was_there {
                *found = 0;
            }
            was_there
        })
    }
}

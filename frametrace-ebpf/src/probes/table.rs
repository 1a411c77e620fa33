//! A table by address or id that takes no lock, and costs a fifth of what the kernel's hash maps do.

use aya_ebpf::maps::Array;

use crate::kernel::{opaque, value};

const WAYS: usize = 4;

#[repr(C)]
struct Set<V> {
    /// 0 marks a free place.
    keys: [u64; WAYS],
    values: [V; WAYS],
}

/// Has four places for each of 2 to the power of `BITS` hashes. A fifth key displaces another.
#[repr(transparent)]
pub struct Table<V, const BITS: u32>(Array<Set<V>>);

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

impl<V: 'static, const BITS: u32> Table<V, BITS> {
    pub const fn new() -> Self {
        Self(Array::with_max_entries(1 << BITS, 0))
    }

    #[inline(always)]
    fn set(&self, key: u64) -> Option<&'static mut Set<V>> {
        let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - BITS);
        value(self.0.get_ptr_mut(hash as u32)).filter(|_| key != 0)
    }

    #[inline(always)]
    pub fn find(&self, key: u64) -> Option<&'static mut V> {
        let set = self.set(key)?;
        let place = set.place(key);
        (set.keys[place] == key).then(|| &mut set.values[place])
    }

    /// Replaces what the key had.
    #[inline(always)]
    pub fn insert(&self, key: u64, new: V) -> Option<&'static mut V> {
        let set = self.set(key)?;
        let mut place = set.place(key);
        if set.keys[place] != key {
            place = set.place(0);
            if !set.claim(place, key) {
                // Another CPU was first, or the set is full.
                place = set.place(0);
                set.keys[place] = key;
            }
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

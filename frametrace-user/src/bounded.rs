//! Keeps in bounds whatever the traced system can make without limit.

use std::collections::VecDeque;
use std::hash::Hash;
use std::ops::{Deref, DerefMut};

use hashlink::LruCache;
use rustc_hash::FxBuildHasher;

/// Past `MOST` entries, the one that has gone unused for longest is forgotten. A `peek` is no use.
pub struct BoundedMap<K, V, const MOST: usize>(LruCache<K, V, FxBuildHasher>);

impl<K: Hash + Eq, V, const MOST: usize> BoundedMap<K, V, MOST> {
    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        // The cache's own `entry` would let it grow by one.
        if self.0.len() == MOST && !self.0.contains_key(&key) {
            self.0.remove_lru();
        }
        self.0.entry(key).or_insert_with(make)
    }

    pub fn get_or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        self.get_or_insert_with(key, V::default)
    }
}

impl<K: Hash + Eq, V, const MOST: usize> Default for BoundedMap<K, V, MOST> {
    fn default() -> Self {
        Self(LruCache::with_hasher(MOST, FxBuildHasher))
    }
}

impl<K: std::fmt::Debug, V: std::fmt::Debug, const MOST: usize> std::fmt::Debug
    for BoundedMap<K, V, MOST>
{
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

impl<K, V, const MOST: usize> Deref for BoundedMap<K, V, MOST> {
    type Target = LruCache<K, V, FxBuildHasher>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K, V, const MOST: usize> DerefMut for BoundedMap<K, V, MOST> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// A queue keeps the room that a burst once took. This gives most back, once it is three quarters empty.
pub fn give_back_room<T>(queue: &mut VecDeque<T>) {
    const LEAST_ROOM: usize = 64;
    if queue.capacity() > LEAST_ROOM.max(4 * queue.len()) {
        queue.shrink_to(LEAST_ROOM.max(2 * queue.len()));
    }
}

#[cfg(test)]
mod tests {
    use super::BoundedMap;

    #[test]
    fn the_entry_longest_unused_gives_way() {
        let mut map = BoundedMap::<u8, u8, 2>::default();
        for key in [1, 2, 1, 3] {
            *map.get_or_default(key) += 1;
        }
        assert_eq!(Vec::from_iter(map.iter()), [(&1, &2), (&3, &1)]);
    }
}

//! The part of a writer's memory that is being copied into one packet.

use frametrace_ebpf::layout::Field;
use frametrace_ebpf::wayland::Chunk;

use crate::kernel::{Address, Excerpt, has_field, layout, read_at, read_user};

#[repr(C)]
pub struct Cursor {
    /// The next `struct iovec`.
    vector: Address,
    /// What is left of the current segment of the writer's memory.
    segment: u64,
    segment_left: u64,
    left: u64,
}

impl Cursor {
    /// False if the bytes do not come from the writer's memory.
    #[inline(always)]
    pub fn begin(&mut self, iterator: Address, length: u32) -> bool {
        self.left = length.into();
        let iterator = Excerpt::<5>::of(iterator, 0);
        let kind = u64::from(iterator.read::<u8>(Field::IteratorType));
        let done: u64 = iterator.read(Field::IteratorOffset);
        if kind == layout(Field::IteratorTypeVector) {
            self.vector = iterator.read(Field::IteratorVector);
            self.next_segment();
            self.segment_left -= done;
        } else if has_field(Field::IteratorBuffer) && kind == layout(Field::IteratorTypeBuffer) {
            (self.segment, self.segment_left) = (iterator.read(Field::IteratorBuffer), self.left);
        } else {
            return false;
        }
        self.segment += done;
        true
    }

    /// Passes over up to `skip` bytes, deducting them, or else copies up to `limit`.
    #[inline(always)]
    pub fn read<const N: usize>(
        &mut self,
        skip: &mut u32,
        limit: u32,
        into: &mut [u8; N],
    ) -> Chunk {
        if self.left == 0 {
            return Chunk::End;
        }
        if self.segment_left == 0 {
            self.next_segment();
        }
        let available = self.segment_left.min(self.left);
        if *skip != 0 {
            let skipped = available.min((*skip).into());
            *skip -= skipped as u32;
            self.advance(skipped);
            return Chunk::Copied(0);
        }
        let count = available.min(limit.into());
        if !read_user(self.segment, count, into) {
            return Chunk::Unreadable;
        }
        self.advance(count);
        Chunk::Copied(count as u32)
    }

    #[inline(always)]
    fn next_segment(&mut self) {
        [self.segment, self.segment_left] = read_at(self.vector);
        self.vector += size_of::<[u64; 2]>() as u64;
    }

    #[inline(always)]
    fn advance(&mut self, count: u64) {
        self.segment += count;
        self.segment_left -= count;
        self.left -= count;
    }
}

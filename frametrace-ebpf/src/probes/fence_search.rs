//! Lists the fences that a frame is waiting for.

use frametrace_ebpf::apart;
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::record::{MAX_FENCES, PendingFence, Record};
use frametrace_ebpf::sync::FenceKind as Kind;

use crate::fences::{FENCES, Fence, has_signalled, kind_of, latest, new_id};
use crate::kernel::{Address, Serial, follow, has_field, offset, opaque, read, read_at, repeat};
use crate::ring::{self, Framed};

/// Bounds on the search through arrays and chains of fences.
const SEARCH_DEPTH: usize = 16;
const SEARCH_STEPS: u32 = 128;
/// The low bits of a reservation's entries hold their use; those above `USAGE_WRITE` are reads.
const USAGE_MASK: u64 = 3;
const USAGE_WRITE: u64 = 1;

/// A commit of either kind, directly followed by the fences found for it.
#[repr(C)]
pub struct WithFences<R> {
    pub record: Framed<R>,
    pub fences: FenceSearch,
}

impl<R: Record> WithFences<R> {
    #[inline(always)]
    pub fn send(&mut self, time_ns: u64, subject: u32, is_from_process: bool) {
        if is_from_process {
            ring::end_idling();
        }
        let count = opaque(self.fences.count()).min(MAX_FENCES as u64) as usize;
        self.record
            .send_with(time_ns, subject, count * size_of::<PendingFence>());
    }
}

/// Finds the fences of work, not yet signalled, inside a frame's fences.
#[repr(C)]
pub struct FenceSearch {
    /// First, since these end the frame's record.
    found: [PendingFence; MAX_FENCES],
    count: u64,
    /// The rest of an array of fence pointers.
    members: Address,
    members_left: u64,
    depth: u64,
    /// Links of a chain that come after this point are passed over.
    last_point: u64,
    unvisited: [Address; SEARCH_DEPTH],
}

impl FenceSearch {
    #[inline(always)]
    pub fn clear(&mut self) {
        (self.count, self.members_left, self.depth) = (0, 0, 0);
        self.last_point = u64::MAX;
    }

    #[inline(always)]
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Adds a timeline's fences, as far as `point` needs them.
    #[inline(always)]
    pub fn add_up_to(&mut self, newest: Address, point: u64) {
        self.last_point = point;
        self.add(newest);
    }

    /// Lists a fence that does not exist yet, in a search that is empty. Returns its id.
    #[inline(always)]
    pub fn add_unsubmitted(&mut self) -> u64 {
        let fence = new_id(Serial::OlderFence);
        self.found[0] = PendingFence {
            fence,
            created_ns: 0,
            pid: 0,
        };
        self.count = 1;
        fence
    }

    /// Adds the fences that a reader of a dma-buf must wait for.
    #[inline(always)]
    pub fn add_reservation(&mut self, reservation: Address) {
        if has_field(Field::ReservationFences) && has_field(Field::FenceListTable) {
            let list = follow(reservation, Field::ReservationFences);
            self.members = list + offset(Field::FenceListTable);
            self.members_left = read::<u32>(list, Field::FenceListCount).into();
        }
    }

    #[inline(always)]
    pub fn run(&mut self) {
        if self.depth | self.members_left != 0 {
            self.take_steps();
        }
    }

    #[inline(always)]
    fn step(&mut self) -> bool {
        if self.members_left != 0 {
            let member: Address = read_at(self.members);
            self.members += size_of::<Address>() as u64;
            self.members_left -= 1;
            if member & USAGE_MASK <= USAGE_WRITE {
                self.add(member & !USAGE_MASK);
            }
            return true;
        }
        if self.depth == 0 {
            return false;
        }
        self.depth -= 1;
        let fence = self.unvisited[self.depth as usize % SEARCH_DEPTH];
        match kind_of(fence) {
            Kind::Array => {
                self.members = follow(fence, Field::FenceArrayMembers);
                self.members_left = read::<u32>(fence, Field::FenceArrayCount).into();
            }
            Kind::Chain => {
                self.add(follow(fence, Field::FenceChainPrevious));
                let point_before: u64 = read(fence, Field::ChainPreviousSeqno);
                if point_before < self.last_point {
                    self.add(follow(fence, Field::FenceChainFence));
                }
            }
            kind => self.await_fence(fence, kind == Kind::Auxiliary),
        }
        self.count < MAX_FENCES as u64
    }
}

apart!(
    /// The parts that have many paths.
    impl FenceSearch {
        pub fn add(&mut self, fence: Address) {
            if fence != 0 && self.depth < SEARCH_DEPTH as u64 && !has_signalled(fence) {
                self.unvisited[opaque(self.depth) as usize % SEARCH_DEPTH] = fence;
                self.depth += 1;
            }
        }

        /// Adds the latest fence of a process, if it is newer than `after_ns`.
        pub fn add_latest(&mut self, pid: u32, after_ns: u64) {
            let address = *latest(pid);
            if FENCES
                .find(address)
                .is_some_and(|it| it.pid == pid && it.created_ns > after_ns)
            {
                self.add(address);
            }
        }

        fn take_steps(&mut self) {
            repeat(SEARCH_STEPS, move |_| self.step());
        }

        fn await_fence(&mut self, address: Address, is_auxiliary: bool) {
            let is_new = FENCES.find(address).is_none();
            if is_new {
                let unowned = Fence {
                    auxiliary: is_auxiliary.into(),
                    ..Fence::default()
                };
                FENCES.insert(address, unowned);
            }
            let Some(fence) = FENCES.find(address) else {
                return;
            };
            fence.awaited = 1;
            let pending = PendingFence {
                fence: fence.number(Serial::OlderFence),
                created_ns: fence.created_ns,
                pid: fence.pid.into(),
            };
            // The flag is set before the tracepoint fires, so from here on its end cannot be missed.
            if has_signalled(address) {
                if is_new {
                    FENCES.remove(address);
                }
                return;
            }
            self.found[self.count as usize % MAX_FENCES] = pending;
            self.count += 1;
        }
    }
);

//! Explicit sync: from a commit's timeline point to the fences behind it.
//!
//! A timeline is known by the file that its client passed. One that is older than the trace is
//! known once the compositor has waited for a point that only one commit named.

use aya_ebpf::macros::{kprobe, map};
use aya_ebpf::maps::{LruHashMap, PerCpuArray};
use aya_ebpf::programs::ProbeContext;
use frametrace_ebpf::apart;
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::sync::PointSubmitted;
use frametrace_ebpf::wayland::AcquirePoint;

use crate::fence_search::{FenceSearch, WithFences};
use crate::kernel::{
    Address, argument, current_ids, follow, has_field, now_ns, opaque, read, read_at, repeat, value,
};
use crate::tasks::{self, Caller};

const MAX_TIMELINES: u32 = 512;
/// How many points of one timeline may await their work at once.
const UNSUBMITTED: usize = 4;
/// A compositor that waits for points at all does so as it reads the commit.
const MATCH_NS: u64 = 100_000_000;
/// Each level of the kernel's table of handles has 64 slots, so three hold 262,144.
const TABLE_LEVELS: usize = 3;
const TABLE_SLOTS: u64 = 64;
const TABLE_NODE: u64 = 2;

/// A point that a frame waits for, and that has no fence yet.
#[repr(C)]
#[derive(Clone, Copy)]
struct Unsubmitted {
    /// 0 if the place is free.
    point: u64,
    /// What the frame listed instead.
    fence: u64,
}

#[repr(C)]
struct Timeline {
    /// The point last added, and its fence. The probe runs a moment before the timeline has them.
    newest_point: u64,
    newest_fence: Address,
    next: u64,
    unsubmitted: [Unsubmitted; UNSUBMITTED],
}

/// The commits that named one point, on timelines that are not known.
#[repr(C)]
struct Unmatched {
    /// Of the last, as in [`key`].
    object: u64,
    time_ns: u64,
    pid: u32,
    is_ambiguous: u32,
}

/// By [`key`].
#[map]
static TIMELINE_OBJECTS: LruHashMap<u64, Address> = LruHashMap::with_max_entries(MAX_TIMELINES, 0);
#[map]
static TIMELINES: LruHashMap<Address, Timeline> = LruHashMap::with_max_entries(MAX_TIMELINES, 0);
/// By point.
#[map]
static UNMATCHED_POINTS: LruHashMap<u64, Unmatched> = LruHashMap::with_max_entries(256, 0);
#[map]
static POINT_SCRATCH: PerCpuArray<WithFences<PointSubmitted>> = PerCpuArray::with_max_entries(1, 0);

static NEW_TIMELINE: Timeline = Timeline {
    newest_point: 0,
    newest_fence: 0,
    next: 0,
    unsubmitted: [Unsubmitted { point: 0, fence: 0 }; UNSUBMITTED],
};

#[inline(always)]
fn key(connection: u32, object: u32) -> u64 {
    u64::from(connection) << 32 | u64::from(object)
}

#[inline(always)]
fn remember(object: u64, timeline: Address) {
    // Without them, its fences are only guessed.
    let _ = TIMELINE_OBJECTS.insert(object, timeline, 0);
    let _ = TIMELINES.insert(timeline, &NEW_TIMELINE, 0);
}

/// Ties a Wayland object to the timeline in `file`. False if that is some other kind of file.
#[inline(always)]
fn import(connection: u32, object: u32, file: Address) -> bool {
    let name: Address = follow(follow(file, Field::FileEntry), Field::EntryName);
    let is_timeline = read_at::<u64>(name) == u64::from_le_bytes(*b"syncobj_");
    if is_timeline {
        remember(key(connection, object), follow(file, Field::FilePrivate));
    }
    is_timeline
}

apart!(
    /// Adds to `search` what a commit's point waits for. False if its timeline is not known.
    pub fn add_point(
        search: &mut FenceSearch,
        connection: u32,
        acquire: &mut AcquirePoint,
    ) -> bool {
        let (object, point) = (key(connection, acquire.timeline), u64::from(acquire.point));
        if point == 0 || !has_field(Field::TimelineFence) {
            return false;
        }
        let address = value(TIMELINE_OBJECTS.get_ptr_mut(object)).map_or(0, |address| *address);
        let Some(timeline) = value(TIMELINES.get_ptr_mut(address)) else {
            await_match(object, point);
            return false;
        };
        let newest: Address = read(address, Field::TimelineFence);
        let is_submitted = read::<u64>(newest, Field::FenceSeqno) >= point;
        if is_submitted || timeline.newest_point >= point {
            let fence = if is_submitted {
                newest
            } else {
                timeline.newest_fence
            };
            search.add_up_to(fence, point);
        } else {
            let fence = search.add_unsubmitted();
            timeline.next += 1;
            timeline.unsubmitted[opaque(timeline.next) as usize % UNSUBMITTED] =
                Unsubmitted { point, fence };
        }
        true
    }
);

#[inline(always)]
fn await_match(object: u64, point: u64) {
    let time_ns = now_ns();
    let is_ambiguous = value(UNMATCHED_POINTS.get_ptr_mut(point))
        .is_some_and(|other| time_ns.wrapping_sub(other.time_ns) < MATCH_NS);
    let unmatched = Unmatched {
        object,
        time_ns,
        pid: current_ids().0,
        is_ambiguous: is_ambiguous.into(),
    };
    // The timeline's next point gets another chance.
    let _ = UNMATCHED_POINTS.insert(point, &unmatched, 0);
}

/// On `drm_syncobj_eventfd_ioctl(device, request, file)`.
#[kprobe]
fn point_awaited(context: ProbeContext) -> u32 {
    match_timeline(argument(&context, 1), argument(&context, 2));
    0
}

#[inline(always)]
fn match_timeline(request: Address, file: Address) -> Option<()> {
    // `struct drm_syncobj_eventfd` is part of the kernel's fixed interface.
    let [handle_and_flags, point] = read_at::<[u64; 2]>(request);
    let unmatched = value(UNMATCHED_POINTS.get_ptr_mut(point))?;
    let waiter = current_ids().0;
    let is_fresh = now_ns().wrapping_sub(unmatched.time_ns) < MATCH_NS;
    if !is_fresh || unmatched.is_ambiguous != 0 || unmatched.pid == waiter {
        return None;
    }
    tasks::process(waiter).filter(|process| process.is_compositor())?;
    let timeline = timeline_of(file, handle_and_flags as u32)?;
    // One that is known has merely reached the same point.
    if TIMELINES.get_ptr(timeline).is_none() {
        remember(unmatched.object, timeline);
        // It was there a moment ago.
        let _ = UNMATCHED_POINTS.remove(point);
    }
    Some(())
}

/// Reads the file's own table. A hook on the kernel's lookup would run for every job of a game.
#[inline(always)]
fn timeline_of(file: Address, handle: u32) -> Option<Address> {
    let first: u32 = match has_field(Field::FileFirstTimeline) {
        true => read(file, Field::FileFirstTimeline),
        false => 0,
    };
    let index = u64::from(handle.checked_sub(first)?);
    let mut entry: Address = read(file, Field::FileTimelines);
    for _ in 0..TABLE_LEVELS {
        if entry & 3 != TABLE_NODE {
            break;
        }
        let node = entry - TABLE_NODE;
        let shift = read::<u8>(node, Field::NodeShift) % 64;
        entry = follow(node + (index >> shift) % TABLE_SLOTS * 8, Field::NodeSlots);
    }
    (entry != 0 && entry & 3 == 0).then_some(entry)
}

/// On `drm_syncobj_add_point(timeline, link, fence, point)`.
#[kprobe]
fn point_added(context: ProbeContext) -> u32 {
    submit(
        argument(&context, 0),
        argument(&context, 2),
        argument(&context, 3),
    );
    0
}

#[inline(always)]
fn submit(address: Address, fence: Address, point: u64) -> Option<()> {
    let timeline = value(TIMELINES.get_ptr_mut(address))?;
    (timeline.newest_fence, timeline.newest_point) = (fence, point);
    let is_reached = move |waiting: &Unsubmitted| waiting.point.wrapping_sub(1) < point;
    if !timeline.unsubmitted.iter().any(is_reached) {
        return None;
    }
    let scratch = value(POINT_SCRATCH.get_ptr_mut(0))?;
    scratch.fences.clear();
    // A point is reached only after all those before it.
    scratch.fences.add(read(address, Field::TimelineFence));
    scratch.fences.add(fence);
    scratch.fences.run();
    let time_ns = now_ns();
    let pid = tasks::current_pid(Caller::Kms, time_ns);
    repeat(UNSUBMITTED as u32, move |index| {
        let waiting = &mut timeline.unsubmitted[opaque(index.into()) as usize % UNSUBMITTED];
        if is_reached(waiting) {
            (scratch.record.body.fence, waiting.point) = (waiting.fence, 0);
            scratch.send(time_ns, pid, false);
        }
        true
    });
    Some(())
}

/// The files that came with a packet, of which each `import_timeline` takes the next timeline.
#[repr(C)]
pub struct Imports {
    /// Other requests have the same shape and take no file, so each object counts from the first.
    manager: u32,
    files_seen: u32,
    object: u32,
}

impl Imports {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.manager = 0;
    }
}

apart!(
    /// The part that reads the kernel.
    impl Imports {
        pub fn take(&mut self, files: Address, connection: u32, manager: u32, object: u32) {
            if core::mem::replace(&mut self.manager, manager) != manager {
                self.files_seen = 0;
            }
            self.object = object;
            let count = u32::from(read::<u16>(files, Field::FileListCount));
            repeat(count.saturating_sub(self.files_seen), move |_| {
                let file = follow(files + u64::from(self.files_seen) * 8, Field::FileListFiles);
                self.files_seen += 1;
                !import(connection, self.object, file)
            });
        }
    }
);

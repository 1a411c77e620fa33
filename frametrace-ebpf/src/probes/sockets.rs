//! Wayland traffic on unix sockets.
//!
//! A write is seen as its bytes are copied into a packet. By then it cannot be refused, so no
//! retry is counted twice, and the other end cannot have read it yet.

use aya_ebpf::macros::{fentry, kprobe, map};
use aya_ebpf::maps::{LruHashMap, PerCpuArray};
use aya_ebpf::programs::{FEntryContext, ProbeContext};
use frametrace_ebpf::apart;
use frametrace_ebpf::control::{check, feature};
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::record::{self, Record, Task};
use frametrace_ebpf::wayland::{
    AcquirePoint, CHUNK_BYTES, Chunk, Commit, Connection, Direction, Window, Write,
};

use crate::admission::{self, Client};
use crate::cursor::Cursor;
use crate::fence_search::WithFences;
use crate::files::DMA_BUF_MAGIC;
use crate::kernel::{
    Address, Typed, argument, current_ids, follow, has_feature, now_ns, offset, read, repeat,
    untyped, value,
};
use crate::ring;
use crate::stacks;
use crate::syncobj::{self, Imports};
use crate::tasks::{self, Caller};
use crate::x11;
use crate::{checks, connections};

/// More than the smallest messages, and the segments, that one packet can hold.
const MAX_STEPS: u32 = 16_384;
/// The most files that libwayland passes at once.
const MAX_FILES: u32 = 28;

/// The write being read.
#[repr(C)]
struct WaylandWrite {
    commit: WithFences<record::SurfaceCommit>,
    /// The writer; its `tid` is 0 until it is needed.
    task: Task,
    time_ns: u64,
    address: Address,
    client_socket: Address,
    cursor: Cursor,
    connection: u32,
    files_seen: u32,
    has_commit: u32,
    /// 0 unless a commit had a buffer.
    buffers_posted: u32,
    acquire: AcquirePoint,
    imports: Imports,
}

#[repr(C)]
struct WriteScratch {
    packet: WaylandWrite,
    window: Window,
}

#[repr(C)]
struct DmaBufOwner {
    socket: Address,
    connection: u64,
}

#[map]
static WRITE_SCRATCH: PerCpuArray<WriteScratch> = PerCpuArray::with_max_entries(1, 0);
/// By the reservation object, which all imports of a dma-buf share.
#[map]
static DMA_BUF_OWNERS: LruHashMap<Address, DmaBufOwner> = LruHashMap::with_max_entries(1024, 0);

apart!(
    /// The client that gave the compositor this dma-buf and is still connected; 0 if there is none.
    pub fn owner_of_dma_buf(reservation: Address) -> u32 {
        let client = value(DMA_BUF_OWNERS.get_ptr_mut(reservation)).and_then(|owner| {
            admission::client(owner.socket)
                .filter(|client| u64::from(client.id) == owner.connection)
        });
        client.map_or(0, |client| client.connection.pid)
    }
);

/// Not fentry, which is cheaper but can be preempted: while one client's long write stood
/// interrupted, the kernel would skip this program for every other write on that CPU.
#[kprobe]
fn socket_write(context: ProbeContext) -> u32 {
    write(
        argument(&context, 0),
        argument(&context, 2),
        argument(&context, 3) as u32,
    );
    0
}

#[fentry]
fn socket_read(context: FEntryContext) -> u32 {
    let packet = Typed::argument(&context, 0);
    let writer = packet.follow(offset(Field::PacketSocket)).address();
    receive(writer, packet.address(), context.arg(1), context.arg(2));
    0
}

#[kprobe]
fn socket_read_kprobe(context: ProbeContext) -> u32 {
    let packet = argument(&context, 0);
    receive(
        follow(packet, Field::PacketSocket),
        packet,
        argument(&context, 1) as u32,
        argument(&context, 2) as u32,
    );
    0
}

#[fentry]
fn socket_freed(context: FEntryContext) -> u32 {
    free(untyped(context.arg(0)));
    0
}

#[kprobe]
fn socket_freed_kprobe(context: ProbeContext) -> u32 {
    free(argument(&context, 0));
    0
}

#[inline(always)]
fn free(socket: Address) {
    checks::note(check::SOCKET_FREED);
    if !admission::is_dismissed(socket) {
        x11::release(socket);
    }
    admission::reconsider(socket);
    admission::release(socket);
}

#[inline(always)]
fn write(address: Address, iterator: Address, length: u32) {
    checks::note(check::SOCKET_WRITE);
    let socket = follow(address, Field::PacketSocket);
    if admission::is_dismissed(socket) {
        return;
    }
    let mut found = admission::connection(socket);
    if found.is_none() {
        if admission::consider(socket) {
            return x11::write(socket, address, iterator, length);
        }
        found = admission::connection(socket);
    }
    let (Some((client, client_socket)), Some(scratch)) =
        (found, value(WRITE_SCRATCH.get_ptr_mut(0)))
    else {
        return;
    };
    scratch.window.clear();
    scratch.packet.client_socket = client_socket;
    if !scratch.packet.begin(address, iterator, length, client.id) {
        return;
    }
    if client_socket == socket {
        follow_requests(client, scratch);
    } else if client.connection.confirmed != 0 {
        follow_events(client, scratch);
    }
    if client.connection.is_foreign() {
        admission::give_up(scratch.packet.client_socket);
    }
}

#[inline(always)]
fn follow_requests(client: &mut Client, scratch: &mut WriteScratch) {
    // The socket may have been handed to another process.
    if client.connection.pid != current_ids().0 {
        client.connection.pid = tasks::current_pid(Caller::SocketWrite, scratch.packet.time_ns);
    }
    let (connection, state) = (&mut client.connection, &mut *scratch);
    repeat(MAX_STEPS, move |_| step_through_requests(connection, state));
    end_requests(client, &mut scratch.packet);
}

#[inline(always)]
fn follow_events(client: &mut Client, scratch: &mut WriteScratch) {
    let (connection, state) = (&mut client.connection, &mut *scratch);
    repeat(MAX_STEPS, move |_| step_through_events(connection, state));
    end_events(client, &mut scratch.packet);
}

apart!(
    fn end_requests(client: &mut Client, packet: &mut WaylandWrite) {
        client.connection.end_write(Direction::Requests, packet);
        if packet.has_commit != 0 {
            client.unread_commit = packet.address;
        }
        if packet.buffers_posted != 0 {
            stacks::note_post(&mut packet.task, packet.time_ns);
        }
    }

    fn end_events(client: &mut Client, packet: &mut WaylandWrite) {
        client.connection.end_write(Direction::Events, packet);
    }

    fn step_through_requests(connection: &mut Connection, state: &mut WriteScratch) -> bool {
        connection.step(Direction::Requests, &mut state.window, &mut state.packet)
    }

    fn step_through_events(connection: &mut Connection, state: &mut WriteScratch) -> bool {
        connection.step(Direction::Events, &mut state.window, &mut state.packet)
    }
);

/// The reader is given `length` bytes of a packet, from `skip` past those already taken.
#[inline(always)]
fn receive(writer: Address, packet: Address, skip: u32, length: u32) {
    checks::note(check::SOCKET_READ);
    if admission::is_dismissed(writer) {
        return;
    }
    let Some((client, client_socket)) = admission::connection(writer) else {
        return x11::receive(writer, packet, skip, length);
    };
    if client_socket == writer {
        if client.unread_commit != packet {
            return;
        }
        if connections::ends_packet(packet, skip, length) {
            client.unread_commit = 0;
            let now_ns = now_ns();
            let task = tasks::current(Caller::SocketRead, now_ns);
            ring::send(now_ns, client.id, record::CompositorRead { task });
            admission::note_reader(client, task.pid);
        }
    } else {
        connections::note_client_read(client.id, client.connection.client_reads());
    }
}

impl WaylandWrite {}

impl Write for WaylandWrite {
    #[inline(always)]
    fn time_ns(&self) -> u64 {
        self.time_ns
    }

    #[inline(always)]
    fn task(&mut self) -> Task {
        if self.task.tid == 0 {
            self.task = tasks::current(Caller::SocketWrite, self.time_ns);
        }
        self.task
    }

    #[inline(always)]
    fn read(&mut self, skip: &mut u32, into: &mut [u8; CHUNK_BYTES]) -> Chunk {
        self.cursor.read(skip, CHUNK_BYTES as u32, into)
    }

    #[inline(always)]
    fn next_dma_buf(&mut self) -> u64 {
        self.find_dma_buf()
    }

    #[inline(always)]
    fn import_timeline(&mut self, manager: u32, timeline: u32) {
        let scratch = self.address + offset(Field::PacketScratch);
        let files = follow(scratch, Field::UnixPacketFiles);
        self.imports.take(files, self.connection, manager, timeline);
    }

    #[inline(always)]
    fn set_acquire_point(&mut self, acquire: AcquirePoint) {
        self.acquire = acquire;
    }

    #[inline(always)]
    fn is_congested(&self) -> bool {
        ring::is_half_full()
    }

    #[inline(always)]
    fn writer(&self) -> (u32, u32) {
        current_ids()
    }

    #[inline(always)]
    fn wants_input(&self) -> bool {
        has_feature(feature::INPUT)
    }

    #[inline(always)]
    fn commit(&mut self, commit: Commit) {
        let record = &mut self.commit.record.body;
        (record.surface, record.attach, record.buffer) =
            (commit.surface, commit.attach, commit.buffer);
        (record.callback, record.feedback, record.fences_inferred) =
            (commit.callback, commit.feedback, 0);
        self.commit.record.body.task = self.task();
        self.send_commit(commit.fences, commit.guess_fence_after_ns);
    }

    #[inline(always)]
    fn record<R: Record>(&mut self, record: R) {
        connections::send(self.time_ns, self.connection, record);
    }
}

apart!(
    /// The parts that read the kernel.
    impl WaylandWrite {
        /// False if the bytes do not come from the writer's memory.
        fn begin(
            &mut self,
            address: Address,
            iterator: Address,
            length: u32,
            connection: u32,
        ) -> bool {
            (self.time_ns, self.address, self.connection) = (now_ns(), address, connection);
            (self.task.tid, self.files_seen) = (0, 0);
            (self.has_commit, self.buffers_posted) = (0, 0);
            self.imports.clear();
            self.cursor.begin(iterator, length)
        }

        /// A timeline that is known settles the matter. Otherwise the dma-buf's fences count, or else
        /// the process's latest.
        fn send_commit(&mut self, reservation: Address, guess_fence_after_ns: u64) {
            let fences = &mut self.commit.fences;
            fences.clear();
            let is_explicit = syncobj::add_point(fences, self.connection, &mut self.acquire);
            if !is_explicit && reservation != 0 {
                fences.add_reservation(reservation);
            }
            fences.run();
            if !is_explicit && fences.count() == 0 && guess_fence_after_ns != u64::MAX {
                fences.add_latest(self.task.pid, guess_fence_after_ns);
                fences.run();
                self.commit.record.body.fences_inferred = fences.count() as u32;
            }
            self.has_commit = 1;
            self.buffers_posted |= self.commit.record.body.buffer;
            self.commit.send(self.time_ns, self.connection, true);
        }

        /// Files arrive in the order of the messages that take them, but other kinds come between.
        fn find_dma_buf(&mut self) -> u64 {
            let list = follow(
                self.address + offset(Field::PacketScratch),
                Field::UnixPacketFiles,
            );
            let count = u32::from(read::<u16>(list, Field::FileListCount));
            for _ in 0..MAX_FILES {
                if self.files_seen >= count {
                    break;
                }
                let file = follow(list + u64::from(self.files_seen) * 8, Field::FileListFiles);
                self.files_seen += 1;
                let filesystem = follow(follow(file, Field::FileInode), Field::InodeFilesystem);
                if read::<u64>(filesystem, Field::FilesystemMagic) == DMA_BUF_MAGIC {
                    let reservation =
                        follow(follow(file, Field::FilePrivate), Field::DmaBufReservation);
                    let owner = DmaBufOwner {
                        socket: self.client_socket,
                        connection: self.connection.into(),
                    };
                    // Without it, a buffer that is scanned out only goes unnamed.
                    let _ = DMA_BUF_OWNERS.insert(reservation, &owner, 0);
                    return reservation;
                }
            }
            0
        }
    }
);

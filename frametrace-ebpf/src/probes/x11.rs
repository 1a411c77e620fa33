//! X11 traffic on unix sockets.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, PerCpuArray};
use frametrace_ebpf::apart;
use frametrace_ebpf::control::feature;
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::record::{self, Record, Task};
use frametrace_ebpf::wayland::{Chunk, Direction};
use frametrace_ebpf::x11::{self, CONNECTION_FLAG, HEAD_BYTES, X11Connection};

use crate::cursor::Cursor;
use crate::kernel::{Address, current_ids, follow, has_feature, now_ns, repeat, value};
use crate::tasks::{self, Caller};
use crate::{connections, ring, stacks};

const MAX_CONNECTIONS: u32 = 256;
/// More than twice the smallest requests that one packet can hold.
const MAX_STEPS: u32 = 20_000;
/// A packet's read may go unseen, so after this long a later one is watched instead.
const UNREAD_NS: u64 = 100_000_000;

#[repr(C)]
struct X11Client {
    id: u32,
    /// The process whose share of the table this takes.
    owner: u32,
    /// The oldest packet with a frame that the server has yet to read. A server that a client
    /// keeps busy may never get to the newest.
    unread_frame: Address,
    unread_since_ns: u64,
    connection: X11Connection,
}

/// The packet being read.
#[repr(C)]
struct X11Write {
    cursor: Cursor,
    /// The writer; its `tid` is 0 until it is needed.
    task: Task,
    time_ns: u64,
    connection: u32,
}

/// By the client's socket.
#[map]
static X11_CLIENTS: HashMap<Address, X11Client> = HashMap::with_max_entries(MAX_CONNECTIONS, 0);
/// All zeros, and too large for the stack.
#[map]
static NEW_X11_CLIENT: Array<X11Client> = Array::with_max_entries(1, 0);
#[map]
static X11_PACKET: PerCpuArray<X11Write> = PerCpuArray::with_max_entries(1, 0);

#[inline(always)]
fn client(socket: Address) -> Option<&'static mut X11Client> {
    value(X11_CLIENTS.get_ptr_mut(socket))
}

#[inline(always)]
pub fn is_followed(socket: Address, peer: Address) -> bool {
    client(socket).is_some() || client(peer).is_some()
}

/// `length` bytes are being copied into the packet at `address`.
#[inline(always)]
pub fn write(socket: Address, address: Address, iterator: Address, length: u32) {
    let Some(packet) = value(X11_PACKET.get_ptr_mut(0)) else {
        return;
    };
    if !begin_write(packet, iterator, length) {
        return;
    }
    if let Some(client) = client(socket) {
        // The socket may have been handed to another process.
        client.connection.pid = current_ids().0;
        parse::<true>(client, packet, length);
        end_requests(client, packet, address);
    } else if let Some(client) = client(follow(socket, Field::UnixPeer)) {
        parse::<false>(client, packet, length);
    }
}

apart!(
    /// Begins to follow the socket that the current process, a client, is writing to.
    pub fn admit(socket: Address) -> bool {
        let pid = tasks::current_pid(Caller::SocketWrite, now_ns());
        let (Some(process), Some(new)) = (tasks::process(pid), NEW_X11_CLIENT.get(0)) else {
            return false;
        };
        let id = connections::next_id() | CONNECTION_FLAG;
        let is_added = process.connections < connections::MAX_PER_PROCESS
            && X11_CLIENTS.insert(socket, new, BPF_NOEXIST.into()).is_ok();
        // Another thread may have added it at the same moment.
        let Some(client) = client(socket) else {
            connections::report_full_table(id, pid);
            return false;
        };
        if is_added {
            process.connections += 1;
            (client.id, client.owner, client.connection.pid) = (id, pid, pid);
        }
        true
    }

    /// Stops following the connection of a client's socket.
    pub fn release(socket: Address) {
        let Some(client) = client(socket) else {
            return;
        };
        if let Some(trouble) = client.connection.take_trouble() {
            ring::send(now_ns(), client.id, trouble);
        }
        if client.connection.has_posted() {
            ring::send(now_ns(), client.id, record::SurfaceGone { surface: 0 });
        }
        if let Some(process) = tasks::process(client.owner) {
            process.connections = process.connections.saturating_sub(1);
        }
        // It was there a moment ago.
        let _ = X11_CLIENTS.remove(socket);
    }
);

#[inline(always)]
fn parse<const IS_REQUEST: bool>(client: &mut X11Client, packet: &mut X11Write, length: u32) {
    let direction = || match IS_REQUEST {
        true => Direction::Requests,
        false => Direction::Events,
    };
    packet.connection = client.id;
    let connection = &mut client.connection;
    if connection.begin_packet(direction(), length, packet) {
        repeat(MAX_STEPS, move |_| match IS_REQUEST {
            true => step_through_requests(connection, packet),
            false => step_through_events(connection, packet),
        });
    }
}

apart!(
    fn begin_write(packet: &mut X11Write, iterator: Address, length: u32) -> bool {
        (packet.time_ns, packet.task.tid) = (now_ns(), 0);
        packet.cursor.begin(iterator, length)
    }

    fn end_requests(client: &mut X11Client, packet: &mut X11Write, address: Address) {
        if client.connection.end_requests(packet) {
            if client.unread_frame == 0 || packet.time_ns > client.unread_since_ns + UNREAD_NS {
                (client.unread_frame, client.unread_since_ns) = (address, packet.time_ns);
            }
            ring::end_idling();
            stacks::note_post(&mut packet.task, packet.time_ns);
        }
    }

    fn step_through_requests(connection: &mut X11Connection, packet: &mut X11Write) -> bool {
        connection.step(Direction::Requests, packet)
    }

    fn step_through_events(connection: &mut X11Connection, packet: &mut X11Write) -> bool {
        connection.step(Direction::Events, packet)
    }

    /// The reader is given `length` bytes of a packet, from `skip` past those already taken.
    pub fn receive(writer: Address, packet: Address, skip: u32, length: u32) {
        if let Some(client) = client(writer) {
            if client.unread_frame == packet && connections::ends_packet(packet, skip, length) {
                client.unread_frame = 0;
                let now_ns = now_ns();
                let task = tasks::current(Caller::SocketRead, now_ns);
                ring::send(now_ns, client.id, record::CompositorRead { task });
            }
        } else if let Some(client) = client(follow(writer, Field::UnixPeer)) {
            connections::note_client_read(client.id, client.connection.client_reads());
        }
    }
);

impl x11::Packet for X11Write {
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
    fn read(&mut self, skip: &mut u32, limit: u32, into: &mut [u8; HEAD_BYTES]) -> Chunk {
        self.cursor.read(skip, limit, into)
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
    fn record<R: Record>(&mut self, record: R) {
        connections::send(self.time_ns, self.connection, record);
    }
}

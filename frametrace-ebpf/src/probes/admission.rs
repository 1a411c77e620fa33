//! Which unix sockets are Wayland or X11 connections. The rest are dismissed by one comparison.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use frametrace_ebpf::apart;
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::record::SurfaceGone;
use frametrace_ebpf::wayland::Connection;

use crate::kernel::{Address, current_ids, follow, now_ns, offset, read, read_at, value};
use crate::shared::Shared;
use crate::tasks::{self, Caller};
use crate::x11;
use crate::{connections, ring};

const MAX_CONNECTIONS: u32 = 256;
const HINT_BITS: u32 = 12;
const AF_UNIX: u16 = 1;
const SOCK_STREAM: u16 = 1;
const MAX_ADDRESS_BYTES: u32 = 110;
/// What a socket's name says that it speaks.
const OTHER: u32 = 0;
const WAYLAND: u32 = 1;
const X11: u32 = 2;

#[repr(C)]
pub struct Client {
    pub id: u32,
    /// The process whose share of the table this takes.
    owner: u32,
    /// The packet that holds the newest commit, until the compositor has read it.
    pub unread_commit: Address,
    /// The compositor's end; 0 until that has written.
    server_socket: Address,
    /// The process that last read a commit.
    reader: u32,
    pub connection: Connection,
}

#[repr(C)]
struct Hint {
    dismissed: u64,
    /// The other end of a compositor's socket with this hash, or 0.
    client_socket: Address,
}

/// By the client's socket.
#[map]
static CLIENTS: HashMap<Address, Client> = HashMap::with_max_entries(MAX_CONNECTIONS, 0);
/// All zeros, and too large for the stack.
#[map]
static NEW_CLIENT: Array<Client> = Array::with_max_entries(1, 0);
/// By the hash of a socket.
static HINTS: Shared<[Hint; 1 << HINT_BITS]> = Shared::new();
/// Added to each dismissed socket, so that changing it makes them all stale.
static GENERATION: Shared<u64> = Shared::new();

#[inline(always)]
fn hint(socket: Address) -> &'static mut Hint {
    let hash = socket.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - HINT_BITS);
    &mut HINTS.get()[hash as usize]
}

#[inline(always)]
pub fn is_dismissed(socket: Address) -> bool {
    socket + *GENERATION.get() == hint(socket).dismissed
}

#[inline(always)]
fn dismiss(socket: Address) {
    hint(socket).dismissed = socket + *GENERATION.get();
}

#[inline(always)]
pub fn reconsider(socket: Address) {
    *hint(socket) = Hint {
        dismissed: 0,
        client_socket: 0,
    };
}

/// A new compositor has shown itself, and its sockets may have been dismissed.
#[inline(always)]
pub fn reconsider_all() {
    *GENERATION.get() += 1;
}

#[inline(always)]
pub fn client(socket: Address) -> Option<&'static mut Client> {
    value(CLIENTS.get_ptr_mut(socket))
}

/// The connection of which `socket` is either end, and its client's end.
#[inline(always)]
pub fn connection(socket: Address) -> Option<(&'static mut Client, Address)> {
    let hinted = hint(socket).client_socket;
    if hinted != 0
        && let Some(client) = client(hinted)
        && client.server_socket == socket
    {
        return Some((client, hinted));
    }
    if let Some(client) = client(socket) {
        return Some((client, socket));
    }
    let peer = follow(socket, Field::UnixPeer);
    let client = client(peer)?;
    (client.server_socket, hint(socket).client_socket) = (socket, peer);
    Some((client, peer))
}

/// A process that reads another's commits is a compositor, though a nested one never commits to KMS.
#[inline(always)]
pub fn note_reader(client: &mut Client, pid: u32) {
    if core::mem::replace(&mut client.reader, pid) != pid
        && pid != client.connection.pid
        && let Some(process) = tasks::process(pid)
        && !process.is_compositor()
    {
        process.serves_clients = 1;
        reconsider_all();
    }
}

apart!(
    /// Judges a socket that the current task is writing to, and that is neither dismissed nor a
    /// Wayland connection. Returns whether it is an X11 connection that was followed before.
    pub fn consider(socket: Address) -> bool {
        // Other families come this way too, and nothing would say when their address is reused.
        if read::<u16>(socket, Field::SocketFamily) != AF_UNIX {
            return false;
        }
        let peer = follow(socket, Field::UnixPeer);
        let is_x11 = x11::is_followed(socket, peer);
        if !is_x11 {
            admit_or_dismiss(socket, peer);
        }
        is_x11
    }

    fn admit_or_dismiss(socket: Address, peer: Address) {
        if read::<u16>(socket, Field::SocketType) != SOCK_STREAM || peer == 0 {
            return dismiss(socket);
        }
        // An accepted socket has its listener's address, so a socket with an address is a server's.
        let own_address = follow(socket, Field::UnixAddress);
        let is_server = own_address != 0;
        let address = if is_server {
            own_address
        } else {
            follow(peer, Field::UnixAddress)
        };
        let name = name_of(address);
        if name == X11 {
            // The client's first write begins it. On a new connection, that is the greeting.
            return match !is_server && x11::admit(socket) {
                true => reconsider(peer),
                false => dismiss(socket),
            };
        }
        let is_named = name == WAYLAND;
        // The credentials are those of the other end or, for a socket pair, of its maker.
        let other = follow(socket, Field::SocketPeerPid);
        let other_pid: u32 = read(other, Field::PidNumber);
        let leads_to_compositor = !is_server
            && other_pid != current_ids().0
            && tasks::process(other_pid).is_some_and(|process| process.is_compositor());
        if !is_named && !leads_to_compositor {
            return dismiss(socket);
        }
        let (client, server, pid) = if is_server {
            let task = follow(other, Field::PidTasks);
            if task == 0 {
                // The process that connected is gone. Whoever has the socket now will write to it.
                return dismiss(socket);
            }
            tasks::describe(
                Caller::SocketWrite as u32,
                now_ns(),
                other_pid,
                task - offset(Field::TaskPidLinks),
            );
            (peer, socket, other_pid)
        } else {
            (
                socket,
                peer,
                tasks::current_pid(Caller::SocketWrite, now_ns()),
            )
        };
        if admit(client, pid, is_named) {
            reconsider(server);
        } else {
            dismiss(socket);
        }
    }

    /// By whether the path holds `wayland-`, `gamescope-`, xwayland-satellite's `/xwls-` or the end of `.X11-unix/X`. No address has no length.
    fn name_of(address: Address) -> u32 {
        let length = read::<u32>(address, Field::UnixAddressLength).min(MAX_ADDRESS_BYTES);
        let name = address + offset(Field::UnixAddressName);
        // From the end, where it usually is, and one byte at a time, so as to stay inside the name.
        let mut recent = 0u64;
        for back in 1..=MAX_ADDRESS_BYTES.min(32) {
            if back > length {
                break;
            }
            recent = recent << 8 | u64::from(read_at::<u8>(name + u64::from(length - back)));
            if recent == u64::from_le_bytes(*b"wayland-")
                || recent == u64::from_le_bytes(*b"mescope-")
                || recent << 16 == u64::from_le_bytes(*b"\0\0/xwls-")
            {
                return WAYLAND;
            }
            if recent == u64::from_le_bytes(*b"1-unix/X") {
                return X11;
            }
        }
        OTHER
    }

    fn admit(socket: Address, pid: u32, is_named: bool) -> bool {
        let (Some(process), Some(new)) = (tasks::process(pid), NEW_CLIENT.get(0)) else {
            return false;
        };
        let id = connections::next_id();
        let is_added = process.connections < connections::MAX_PER_PROCESS
            && CLIENTS.insert(socket, new, BPF_NOEXIST.into()).is_ok();
        // The other end may have added it at the same moment.
        let Some(client) = client(socket) else {
            if is_named {
                connections::report_full_table(id, pid);
            }
            return false;
        };
        if is_added {
            process.connections += 1;
            (client.id, client.owner) = (id, pid);
            (client.connection.pid, client.connection.confirmed) = (pid, is_named.into());
        }
        true
    }

    /// Dismisses both ends of a client's socket that speaks something else.
    pub fn give_up(socket: Address) {
        dismiss(socket);
        dismiss(follow(socket, Field::UnixPeer));
        release(socket);
    }

    /// Stops following the connection of a client's socket.
    pub fn release(socket: Address) {
        let Some(client) = client(socket) else {
            return;
        };
        if let Some(trouble) = client.connection.take_trouble() {
            ring::send(now_ns(), client.id, trouble);
        }
        if client.connection.confirmed != 0 {
            ring::send(now_ns(), client.id, SurfaceGone { surface: 0 });
        }
        if let Some(process) = tasks::process(client.owner) {
            process.connections = process.connections.saturating_sub(1);
        }
        // It was there a moment ago.
        let _ = CLIENTS.remove(socket);
    }
);

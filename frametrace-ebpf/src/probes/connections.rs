//! What Wayland's and X11's connections have in common.

use frametrace_ebpf::apart;
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::record::{self, ClientTrouble, Record};
use frametrace_ebpf::wayland::unread;
use frametrace_ebpf::x11::CONNECTION_FLAG;

use crate::kernel::{Address, Serial, next_serial, now_ns, offset, read};
use crate::tasks::{self, Caller};
use crate::{ring, stacks};

pub const MAX_PER_PROCESS: u32 = 64;

#[inline(always)]
pub fn next_id() -> u32 {
    next_serial(Serial::Connection) as u32 & !CONNECTION_FLAG
}

#[inline(always)]
pub fn report_full_table(connection: u32, pid: u32) {
    let trouble = ClientTrouble {
        pid,
        unreadable: 0,
        flood: 0,
        table_full: 1,
    };
    ring::send(now_ns(), connection, trouble);
}

/// The current thread reads from its display server, and may get its cue to draw, or [`unread`] input.
#[inline(always)]
pub fn note_client_read(connection: u32, (has_cue, input): (bool, u32)) {
    if has_cue || input != 0 {
        report_client_read(connection, has_cue, input);
    }
}

apart!(
    fn report_client_read(connection: u32, has_cue: bool, input: u32) {
        let now_ns = now_ns();
        let task = tasks::current(Caller::SocketRead, now_ns);
        if has_cue {
            ring::send(now_ns, connection, record::ClientWake { task });
        }
        if input != 0 {
            ring::send(now_ns, connection, record::InputRead { task });
        }
        if input & unread::PRESS != 0 {
            stacks::note_press(task.pid, task.tid, now_ns);
        }
    }
);

/// Input may be the start of a hang, which a reader that idles would hear of too late.
#[inline(always)]
pub fn send<R: Record>(time_ns: u64, connection: u32, record: R) {
    if R::KIND == record::InputDelivery::KIND {
        ring::end_idling();
    }
    ring::send(time_ns, connection, record);
}

#[inline(always)]
pub fn ends_packet(packet: Address, skip: u32, length: u32) -> bool {
    let taken: u32 = read(
        packet + offset(Field::PacketScratch),
        Field::UnixPacketConsumed,
    );
    taken + skip + length >= read(packet, Field::PacketLength)
}

//! Whole messages between two of frametrace's own processes.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

/// Less than a socket's default buffer.
pub const MAX_MESSAGE_BYTES: usize = 160 << 10;

pub struct Channel {
    socket: OwnedFd,
    message: Vec<u8>,
}

pub enum Received<'a> {
    Message(&'a [u8]),
    Nothing,
    Closed,
}

impl Channel {
    pub fn pair() -> io::Result<(Channel, Channel)> {
        let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
        let (one, other) = net::socketpair(family, kind, SocketFlags::CLOEXEC, None)?;
        let end = |socket| Channel {
            socket,
            message: Vec::new(),
        };
        Ok((end(one), end(other)))
    }

    /// Never waits. False if the other end has gone, or has left too much unread.
    pub fn send(&self, message: &[u8]) -> bool {
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        net::send(&self.socket, message, flags).is_ok()
    }

    pub fn receive(&mut self) -> Received<'_> {
        self.receive_with(RecvFlags::empty())
    }

    pub fn try_receive(&mut self) -> Received<'_> {
        self.receive_with(RecvFlags::DONTWAIT)
    }

    fn receive_with(&mut self, flags: RecvFlags) -> Received<'_> {
        self.message.clear();
        self.message.reserve(MAX_MESSAGE_BYTES);
        match retry_on_intr(|| net::recv(&self.socket, spare_capacity(&mut self.message), flags)) {
            Err(Errno::AGAIN) => Received::Nothing,
            Err(_) | Ok((0, _)) => Received::Closed,
            Ok(_) => Received::Message(&self.message),
        }
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

//! Wayland messages on a socket.

use std::collections::{HashMap, VecDeque};
use std::env;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, poll};

use crate::accomplice::send_with_fd;

/// The opcodes of the requests in use.
pub mod request {
    pub const DISPLAY_SYNC: u16 = 0;
    pub const DISPLAY_GET_REGISTRY: u16 = 1;
    pub const REGISTRY_BIND: u16 = 0;
    pub const COMPOSITOR_CREATE_SURFACE: u16 = 0;
    pub const SHM_CREATE_POOL: u16 = 0;
    pub const POOL_CREATE_BUFFER: u16 = 0;
    pub const SURFACE_ATTACH: u16 = 1;
    pub const SURFACE_FRAME: u16 = 3;
    pub const SURFACE_COMMIT: u16 = 6;
    pub const SURFACE_DAMAGE_BUFFER: u16 = 9;
    pub const WM_BASE_GET_XDG_SURFACE: u16 = 2;
    pub const WM_BASE_PONG: u16 = 3;
    pub const XDG_SURFACE_GET_TOPLEVEL: u16 = 1;
    pub const XDG_SURFACE_ACK_CONFIGURE: u16 = 4;
    pub const TOPLEVEL_SET_FULLSCREEN: u16 = 11;
    pub const PRESENTATION_FEEDBACK: u16 = 1;
}

const DISPLAY: u32 = 1;
const DISPLAY_ERROR: u16 = 0;
const HEADER_BYTES: usize = 8;

pub struct Message {
    pub object: u32,
    pub opcode: u16,
    pub words: Vec<u32>,
}

impl Message {
    /// The string whose length is the word at `index`.
    fn text(&self, index: usize) -> String {
        let bytes = self.words[index + 1..].iter().flat_map(|w| w.to_ne_bytes());
        let bytes: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

pub struct Connection {
    socket: UnixStream,
    registry: u32,
    globals: HashMap<String, u32>,
    next_id: u32,
    free_ids: Vec<u32>,
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
    unhandled: VecDeque<Message>,
    /// Chooses where to cut writes, if they are to be cut.
    splitter: Option<fastrand::Rng>,
}

impl Connection {
    pub fn open() -> Result<Connection> {
        let name = env::var("WAYLAND_DISPLAY").unwrap_or("wayland-0".into());
        let path = Path::new(&env::var("XDG_RUNTIME_DIR")?).join(name);
        let mut connection = Connection {
            socket: UnixStream::connect(&path).context(path.display().to_string())?,
            registry: 0,
            globals: HashMap::new(),
            next_id: DISPLAY + 1,
            free_ids: Vec::new(),
            outgoing: Vec::new(),
            incoming: Vec::new(),
            unhandled: VecDeque::new(),
            splitter: None,
        };
        connection.registry = connection.create(DISPLAY, request::DISPLAY_GET_REGISTRY, &[]);
        connection.roundtrip()?;
        Ok(connection)
    }

    /// From now on, sends a few bytes a write, cutting through headers and arguments.
    pub fn split_writes(&mut self) {
        self.splitter = Some(fastrand::Rng::with_seed(1));
    }

    /// An unused object id. Like libwayland, it reuses those that the compositor has released.
    pub fn new_id(&mut self) -> u32 {
        self.free_ids.pop().unwrap_or_else(|| {
            self.next_id += 1;
            self.next_id - 1
        })
    }

    pub fn send(&mut self, object: u32, opcode: u16, words: &[u32]) {
        let bytes = (HEADER_BYTES + 4 * words.len()) as u32;
        let header = [object, bytes << 16 | u32::from(opcode)];
        let words = header.iter().chain(words);
        self.outgoing.extend(words.flat_map(|w| w.to_ne_bytes()));
    }

    /// Sends a request whose first argument is a new object, and returns that.
    pub fn create(&mut self, object: u32, opcode: u16, rest: &[u32]) -> u32 {
        let id = self.new_id();
        self.send(object, opcode, &[&[id], rest].concat());
        id
    }

    pub fn send_text(&mut self, object: u32, opcode: u16, text: &str) {
        self.send(object, opcode, &string(text));
    }

    pub fn send_raw(&mut self, bytes: &[u8]) {
        self.outgoing.extend(bytes);
    }

    pub fn bind(&mut self, interface: &str, version: u32) -> Result<u32> {
        let name = self.globals.get(interface);
        let name = *name.with_context(|| format!("the compositor has no {interface}"))?;
        let id = self.new_id();
        let words = [&[name], string(interface).as_slice(), &[version, id]].concat();
        self.send(self.registry, request::REGISTRY_BIND, &words);
        Ok(id)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.flush_with(None)
    }

    pub fn flush_with(&mut self, mut fd: Option<BorrowedFd>) -> Result<()> {
        let mut rest = self.outgoing.as_slice();
        while !rest.is_empty() {
            let limit = self.splitter.as_mut().map_or(4096, |cut| cut.usize(1..=40));
            let (part, tail) = rest.split_at(limit.min(rest.len()));
            send_with_fd(self.socket.as_fd(), part, fd.take())?;
            rest = tail;
        }
        self.outgoing.clear();
        Ok(())
    }

    /// Returns once the compositor has handled every request so far.
    pub fn roundtrip(&mut self) -> Result<()> {
        let callback = self.create(DISPLAY, request::DISPLAY_SYNC, &[]);
        loop {
            self.read(None)?;
            let done = self.unhandled.iter().rposition(|m| m.object == callback);
            if let Some(index) = done {
                self.unhandled.remove(index);
                return Ok(());
            }
        }
    }

    /// The messages that have come, waiting up to `timeout` if there are none. A signal ends the wait.
    pub fn receive(&mut self, timeout: Option<Duration>) -> Result<VecDeque<Message>> {
        if self.unhandled.is_empty() {
            self.read(timeout)?;
        }
        Ok(std::mem::take(&mut self.unhandled))
    }

    fn read(&mut self, timeout: Option<Duration>) -> Result<()> {
        self.flush()?;
        let timeout = timeout.map(TryInto::try_into).transpose()?;
        let readable = &mut [PollFd::new(&self.socket, PollFlags::IN)];
        if poll(readable, timeout.as_ref()) != Ok(1) {
            return Ok(());
        }
        let mut buffer = [0; 4096];
        let length = self.socket.read(&mut buffer)?;
        ensure!(length > 0, "the compositor hung up");
        self.incoming.extend(&buffer[..length]);
        while let Some(message) = self.take_message() {
            match (message.object, message.opcode) {
                (DISPLAY, DISPLAY_ERROR) => bail!("the compositor says: {}", message.text(2)),
                (DISPLAY, _) => self.free_ids.push(message.words[0]),
                (object, 0) if object == self.registry => {
                    self.globals.insert(message.text(1), message.words[0]);
                }
                _ => self.unhandled.push_back(message),
            }
        }
        Ok(())
    }

    fn take_message(&mut self) -> Option<Message> {
        let (words, _) = self.incoming.as_chunks::<4>();
        let mut words = words.iter().map(|&word| u32::from_ne_bytes(word));
        let (object, second) = (words.next()?, words.next()?);
        let bytes = (second >> 16) as usize;
        if bytes < HEADER_BYTES || self.incoming.len() < bytes {
            return None;
        }
        let words = words.take((bytes - HEADER_BYTES) / 4).collect();
        self.incoming.drain(..bytes);
        Some(Message {
            object,
            opcode: second as u16,
            words,
        })
    }
}

fn string(text: &str) -> Vec<u32> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(4), 0);
    let words = bytes.as_chunks::<4>().0.iter();
    let words = words.map(|&word| u32::from_ne_bytes(word));
    [text.len() as u32 + 1].into_iter().chain(words).collect()
}

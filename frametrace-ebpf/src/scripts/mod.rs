//! Names the functions of scripts on a thread's stack, at the moment that it is copied.
//!
//! Nothing tells this where to read. Each path starts at the thread's own registers or stack, every
//! step is checked against the type that it should lead to, and what comes out is a function's name,
//! its script's and a line. This runs in the kernel and is tested outside it.
//!
//! A runtime is one file, with a function that adds the frames which it recognises.

mod hotspot;
mod lines;
mod memos;
mod python;
mod qml;
mod reader;
mod scan;
mod sightings;
mod spidermonkey;
mod v8;
mod wine;

use zerocopy::FromBytes;

use reader::DONE;
pub use reader::Reader;

pub const MAX_FRAMES: usize = 32;
const ADDRESS_BITS: u64 = (1 << 48) - 1;
const MAX_NAME_BYTES: usize = 128;
const MAX_SCRIPT_BYTES: usize = 320;

/// Values of [`Frame::runtime`].
pub mod runtime {
    pub const PYTHON: u8 = 1;
    pub const V8: u8 = 2;
    pub const SPIDERMONKEY: u8 = 3;
    pub const HOTSPOT: u8 = 4;
    pub const QML: u8 = 5;
}

/// Values of [`Frame::proof`]: why the frame is believed to be live.
pub mod proof {
    /// The runtime's own list has it.
    pub const LISTED: u8 = 0;
    /// The frame pointer leads to it.
    pub const CHAINED: u8 = 1;
    /// It only lies on the stack, where a call that has returned may have left it.
    pub const SEEN: u8 = 2;
}

/// Values of [`Text::encoding`].
pub mod encoding {
    pub const UTF_8: u16 = 0;
    /// These give the bytes of one unit.
    pub const LATIN_1: u16 = 1;
    pub const UTF_16: u16 = 2;
    pub const UTF_32: u16 = 4;
}

/// The start of a string.
#[repr(C)]
#[derive(Clone, Copy, FromBytes)]
pub struct Text<const N: usize> {
    pub length_bytes: u16,
    pub encoding: u16,
    pub bytes: [u8; N],
}

impl<const N: usize> Text<N> {
    /// The string may go on.
    pub fn is_cut(&self) -> bool {
        usize::from(self.length_bytes) >= N
    }
}

#[repr(C)]
#[derive(Clone, Copy, FromBytes)]
pub struct Frame {
    /// An address in the native frame that runs it, and that frame's pointer unless it is
    /// [listed](proof::LISTED). 0 if it shares the next one's.
    pub place: u64,
    /// 0 if it is not known.
    pub line: u32,
    pub runtime: u8,
    pub proof: u8,
    /// Not 0 if its author gave it no name. Otherwise an empty name is one that could not be read.
    pub is_anonymous: u16,
    pub name: Text<MAX_NAME_BYTES>,
    /// A path or a URL. For Java, the class.
    pub script: Text<MAX_SCRIPT_BYTES>,
}

/// Where the paths start.
#[repr(C)]
#[derive(Clone, Copy, Default, FromBytes)]
pub struct Thread {
    /// Differs between all threads that there have been.
    pub identity: u64,
    pub stack: u64,
    pub frame: u64,
    /// The register that JIT code keeps its runtime's data in: `r13`, or `x26`.
    pub root: u64,
    /// The thread pointer, and on x86-64 the base of `gs`.
    pub storage: u64,
    pub windows_storage: u64,
}

impl Reader {
    /// Leaves the frames in [`Reader::frames`]: for each runtime, the innermost first.
    #[inline(always)]
    pub fn read_frames(&mut self) {
        self.begin();
        python::read(self);
        scan::find_sightings(self);
        spidermonkey::sight_distant(self);
        self.walk(self.scan.count(), |reader, index| {
            examine(reader, index);
            DONE.filter(|_| !reader.is_full())
        });
    }
}

#[inline(always)]
fn examine(reader: &mut Reader, index: u64) -> Option<u64> {
    let sighting = reader.scan.sighting(index);
    let (place, proof) = (sighting.place(), sighting.proof().into());
    if sighting.is_interpreter_state() {
        return spidermonkey::read_interpreted(reader, place);
    }
    if qml::read(reader, place).is_some() || sighting.is_outermost() {
        return None;
    }
    reader.load_surroundings(place).then_some(())?;
    v8::read(reader, place, proof)
        .or_else(|| spidermonkey::read_compiled(reader, place, proof))
        .or_else(|| hotspot::read(reader, place, proof))
}

//! Unpacks a stream if it is gzip or zstd, and passes any other through.

use std::io::{self, BufReader, Chain, Cursor, ErrorKind, Read, Take};

use flate2::read::MultiGzDecoder;

/// Real traces unpack to between 5 and 30 times their size.
const MAX_RATIO: u64 = 200;
const RATIO_FROM_BYTES: u64 = 16 << 20;

/// `Take` serves to count the packed bytes.
type Packed<R> = Take<Chain<Cursor<Vec<u8>>, R>>;

enum Stream<R> {
    /// Nothing has been read. `None` only after that first read has failed.
    Unopened(Option<R>),
    Plain(Packed<R>),
    Gzip(Box<MultiGzDecoder<Packed<R>>>),
    Zstd(Box<zstd::Decoder<'static, BufReader<Packed<R>>>>),
}

/// A stream that is cut short or corrupt gives an error of the kind `InvalidData`.
pub struct Unpacker<R> {
    stream: Stream<R>,
    unpacked_bytes: u64,
    /// Once it has been met, every read gives it again.
    damage: Option<String>,
}

impl<R> Unpacker<R> {
    pub fn new(input: R) -> Self {
        Self {
            stream: Stream::Unopened(Some(input)),
            unpacked_bytes: 0,
            damage: None,
        }
    }
}

fn open<R: Read>(mut input: R) -> io::Result<Stream<R>> {
    let mut magic = Vec::new();
    input.by_ref().take(4).read_to_end(&mut magic)?;
    let input = Cursor::new(magic.clone()).chain(input).take(u64::MAX);
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => Stream::Gzip(Box::new(MultiGzDecoder::new(input))),
        // The second is a skippable frame, with which pzstd begins.
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            Stream::Zstd(Box::new(zstd::Decoder::new(input)?))
        }
        _ => Stream::Plain(input),
    })
}

impl<R: Read> Read for Unpacker<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(damage) = &self.damage {
            return Err(io::Error::new(ErrorKind::InvalidData, damage.clone()));
        }
        let (outcome, packed, format, tool) = match &mut self.stream {
            Stream::Unopened(input) => {
                let Some(input) = input.take() else {
                    return Ok(0);
                };
                self.stream = open(input)?;
                return self.read(buffer);
            }
            Stream::Plain(input) => return input.read(buffer),
            Stream::Gzip(gzip) => (gzip.read(buffer), gzip.get_ref(), "gzip", "zcat"),
            Stream::Zstd(zstd) => (
                zstd.read(buffer),
                zstd.get_ref().get_ref(),
                "zstd",
                "zstdcat",
            ),
        };
        let count = outcome.map_err(|error| match error.raw_os_error() {
            None if error.kind() != ErrorKind::Interrupted => {
                let text = format!("the {format} data is cut short or damaged ({error})");
                io::Error::new(ErrorKind::InvalidData, self.damage.insert(text).clone())
            }
            _ => error,
        })?;
        self.unpacked_bytes += count as u64;
        let packed_bytes = u64::MAX - packed.limit();
        if self.unpacked_bytes > RATIO_FROM_BYTES.max(packed_bytes * MAX_RATIO) {
            return Err(io::Error::other(format!(
                "the {format} data unpacks to over {MAX_RATIO} times its size, as no trace does; \
                 if it is one, use `{tool} FILE | frametrace report -`"
            )));
        }
        Ok(count)
    }
}

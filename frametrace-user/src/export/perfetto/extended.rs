//! Fields of Perfetto's messages that the released types of `frametrace-proto` lack and cannot gain.
//! Encoded after a message, each of these becomes part of it.

use prost::Message;

/// More of a `TrackEvent`.
#[derive(Message)]
pub(super) struct Flows {
    /// An arrow joins the two slices that have the same id.
    #[prost(fixed64, repeated, packed = "false", tag = "47")]
    pub ids: Vec<u64>,
}

/// More of a `TrackDescriptor`.
#[derive(Message)]
pub(super) struct ThreadTrack {
    #[prost(message, required, tag = "4")]
    pub thread: ThreadDescriptor,
}

#[derive(Message)]
pub(super) struct ThreadDescriptor {
    #[prost(uint32, required, tag = "1")]
    pub pid: u32,
    #[prost(uint32, required, tag = "2")]
    pub tid: u32,
    #[prost(string, required, tag = "5")]
    pub name: String,
}

/// The `data` of a `TracePacket`, already encoded.
#[derive(Message)]
pub(super) struct EncodedData {
    #[prost(bytes, optional, tag = "11")]
    pub track_event: Option<Vec<u8>>,
    #[prost(bytes, optional, tag = "60")]
    pub track_descriptor: Option<Vec<u8>>,
}

/// A `Trace` of one packet, already encoded.
#[derive(Message)]
pub(super) struct EncodedTrace {
    #[prost(bytes, required, tag = "1")]
    pub packet: Vec<u8>,
}

pub(super) fn joined(message: &impl Message, more: &impl Message) -> Vec<u8> {
    [message.encode_to_vec(), more.encode_to_vec()].concat()
}

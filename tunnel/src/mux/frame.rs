//! The frames on a tunnel: a byte for the kind, four for the stream, two for the payload's length, and the payload.

use bytes::BufMut;

const HEADER_BYTES: usize = 7;
/// The most bytes in one frame's payload.
pub const MAX_DATA: usize = u16::MAX as usize;

/// One frame. Those for the whole tunnel have the stream number zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// Opens a stream, with an encoded [`Open`](crate::messages::Open).
    Open(&'a [u8]),
    /// The pod has accepted the stream.
    Accept,
    /// The stream leads nowhere, for the reason that has this number.
    Refuse(u8),
    /// The next bytes of a stream.
    Data(&'a [u8]),
    /// The next bytes of a stream, with which the sender has used up its credit.
    LastCredit(&'a [u8]),
    /// The receiver of this frame may send this many more bytes.
    Credit(u32),
    /// The sender has no more bytes.
    Finish,
    /// The stream has failed. The bytes before this frame still count.
    Reset,
    /// The sender is alive.
    Heartbeat,
    /// An encoded [`Notice`](crate::messages::Notice).
    Notice(&'a [u8]),
    /// A frame from a later release, which is skipped.
    Unknown,
}

/// The peer has broken the protocol, so the tunnel must end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the other end has broken the tunnel's protocol: {0}")]
pub struct Violation(pub &'static str);

impl<'a> Frame<'a> {
    /// Appends the frame. A payload is cut at [`MAX_DATA`].
    pub fn encode(self, stream: u32, out: &mut Vec<u8>) {
        let (kind, payload): (u8, &[u8]) = match self {
            Self::Open(open) => (1, open),
            Self::Accept => (2, &[]),
            Self::Refuse(reason) => (3, &[reason]),
            Self::Data(bytes) => (4, bytes),
            Self::LastCredit(bytes) => (5, bytes),
            Self::Credit(bytes) => (6, &bytes.to_be_bytes()),
            Self::Finish => (7, &[]),
            Self::Reset => (8, &[]),
            Self::Heartbeat => (9, &[]),
            Self::Notice(notice) => (10, notice),
            Self::Unknown => (0, &[]),
        };
        let length = u16::try_from(payload.len()).unwrap_or(u16::MAX);
        out.put_u8(kind);
        out.put_u32(stream);
        out.put_u16(length);
        out.put_slice(&payload[..length.into()]);
    }

    /// Takes the first frame off `input`, with its stream. `None` if the frame is not complete yet.
    pub fn decode(input: &mut &'a [u8]) -> Result<Option<(u32, Self)>, Violation> {
        let Some((&[kind, a, b, c, d, high, low], rest)) = input.split_first_chunk::<HEADER_BYTES>() else {
            return Ok(None);
        };
        let Some((payload, rest)) = rest.split_at_checked(u16::from_be_bytes([high, low]).into()) else {
            return Ok(None);
        };
        let short = Violation("a frame is too short");
        let frame = match kind {
            1 => Self::Open(payload),
            2 => Self::Accept,
            3 => Self::Refuse(*payload.first().ok_or(short)?),
            4 => Self::Data(payload),
            5 => Self::LastCredit(payload),
            6 => Self::Credit(u32::from_be_bytes(*payload.first_chunk().ok_or(short)?)),
            7 => Self::Finish,
            8 => Self::Reset,
            9 => Self::Heartbeat,
            10 => Self::Notice(payload),
            _ => Self::Unknown,
        };
        *input = rest;
        Ok(Some((u32::from_be_bytes([a, b, c, d]), frame)))
    }
}

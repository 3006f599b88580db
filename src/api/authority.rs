//! Lets gRPC clients dial a Unix socket with their default settings.
//!
//! Several send the socket's path as `:authority`, and h2 resets a stream whose authority is not a
//! host. Nothing here needs the authority, so it is overwritten as it is read. Its length on the
//! wire stays the same, so no frame changes size. Decoded it can only shrink, so h2's header table
//! keeps every entry that the client's does.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, ReadBuf};

use super::connection::HTTP2_PREFACE as PREFACE;

const AUTHORITY: &[u8] = b":authority";
const AUTHORITY_INDEX: usize = 1;

// Frame types and flags, from RFC 9113.
const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;
const PRIORITY_BYTES: usize = 5;

/// The reading half of a connection. It leaves all but HTTP/2 alone.
pub struct AnyAuthority<R> {
    reader: R,
    frames: Frames,
    field: Field,
}

/// Where the next byte stands among the frames.
enum Frames {
    Preface {
        seen: usize,
    },
    NotHttp2,
    Head {
        bytes: [u8; 9],
        seen: usize,
    },
    PadLength {
        payload: usize,
        skip: usize,
    },
    /// Bytes to pass, then bytes of a header block, then bytes to pass.
    Payload {
        skip: usize,
        block: usize,
        padding: usize,
    },
}

/// Where the next byte stands in a header block (RFC 7541).
#[derive(Clone, Copy)]
enum Field {
    Start,
    Integer { meaning: Integer, value: usize, shift: u32 },
    StringStart(Text),
    String { text: Text, left: usize },
}

#[derive(Clone, Copy)]
enum Integer {
    WholeField,
    NameIndex,
    Length(Text),
}

#[derive(Clone, Copy, PartialEq)]
enum Text {
    Name { may_be_authority: bool },
    Value { is_authority: bool },
}

impl<R> AnyAuthority<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, frames: Frames::Preface { seen: 0 }, field: Field::Start }
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for AnyAuthority<R> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (this, start) = (self.get_mut(), buffer.filled().len());
        ready!(Pin::new(&mut this.reader).poll_read(context, buffer))?;
        for byte in &mut buffer.filled_mut()[start..] {
            if this.frames.is_in_block(*byte) {
                this.field = this.field.step(byte);
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl Frames {
    const NEXT: Self = Self::Head { bytes: [0; 9], seen: 0 };

    /// Takes one byte in, and says whether it belongs to a header block.
    fn is_in_block(&mut self, byte: u8) -> bool {
        let in_block = matches!(self, Self::Payload { skip: 0, block: 1.., .. });
        match self {
            Self::NotHttp2 => {}
            Self::Preface { seen } if PREFACE[*seen] != byte => *self = Self::NotHttp2,
            Self::Preface { seen } if *seen + 1 == PREFACE.len() => *self = Self::NEXT,
            Self::Preface { seen } => *seen += 1,
            Self::Head { bytes, seen } => {
                bytes[*seen] = byte;
                *seen += 1;
                if *seen == bytes.len() {
                    *self = Self::after(*bytes);
                }
            }
            Self::PadLength { payload, skip } => *self = Self::block(*payload, *skip, byte.into()),
            Self::Payload { skip: left @ 1.., .. }
            | Self::Payload { block: left @ 1.., .. }
            | Self::Payload { padding: left, .. } => *left -= 1,
        }
        if matches!(self, Self::Payload { skip: 0, block: 0, padding: 0 }) {
            *self = Self::NEXT;
        }
        in_block
    }

    fn after([high, middle, low, kind, flags, ..]: [u8; 9]) -> Self {
        let payload = u32::from_be_bytes([0, high, middle, low]) as usize;
        let skip = if flags & PRIORITY == 0 { 0 } else { PRIORITY_BYTES };
        match kind {
            HEADERS if flags & PADDED != 0 && payload > 0 => {
                Self::PadLength { payload: payload - 1, skip }
            }
            HEADERS => Self::block(payload, skip, 0),
            CONTINUATION => Self::block(payload, 0, 0),
            _ => Self::block(payload, payload, 0),
        }
    }

    /// h2 closes the connection if the parts do not fit the payload.
    fn block(payload: usize, skip: usize, padding: usize) -> Self {
        Self::Payload { skip, block: payload.saturating_sub(skip + padding), padding }
    }
}

impl Field {
    const AUTHORITY_VALUE: Text = Text::Value { is_authority: true };
    /// Also marks a whole field from the table, a Huffman-coded string, and an integer that goes on.
    const HIGH_BIT: u8 = 0x80;

    fn step(self, byte: &mut u8) -> Self {
        match self {
            Self::Start => match byte.leading_zeros() {
                0 => Self::integer(Integer::WholeField, *byte, 0x7f),
                1 => Self::integer(Integer::NameIndex, *byte, 0x3f),
                2 => Self::integer(Integer::WholeField, *byte, 0x1f),
                _ => Self::integer(Integer::NameIndex, *byte, 0x0f),
            },
            Self::Integer { meaning, value, shift } => {
                let value = value.saturating_add(usize::from(*byte & 0x7f).unbounded_shl(shift));
                match *byte & Self::HIGH_BIT {
                    0 => Self::after(meaning, value),
                    _ => Self::Integer { meaning, value, shift: shift.saturating_add(7) },
                }
            }
            Self::StringStart(text) => {
                if text == Self::AUTHORITY_VALUE {
                    *byte &= !Self::HIGH_BIT;
                }
                Self::integer(Integer::Length(text), *byte, 0x7f)
            }
            Self::String { mut text, left } => {
                match &mut text {
                    Text::Name { may_be_authority: same @ true } => {
                        *same = AUTHORITY[AUTHORITY.len() - left] == *byte;
                    }
                    Text::Value { is_authority: true } => *byte = b'x',
                    _ => {}
                }
                Self::string(text, left - 1)
            }
        }
    }

    fn integer(meaning: Integer, byte: u8, mask: u8) -> Self {
        match byte & mask {
            value if value < mask => Self::after(meaning, value.into()),
            value => Self::Integer { meaning, value: value.into(), shift: 0 },
        }
    }

    fn after(meaning: Integer, value: usize) -> Self {
        match (meaning, value) {
            (Integer::WholeField, _) => Self::Start,
            (Integer::NameIndex, 0) => Self::StringStart(Text::Name { may_be_authority: true }),
            (Integer::NameIndex, index) => {
                Self::StringStart(Text::Value { is_authority: index == AUTHORITY_INDEX })
            }
            (Integer::Length(Text::Name { .. }), length) => {
                Self::string(Text::Name { may_be_authority: length == AUTHORITY.len() }, length)
            }
            (Integer::Length(text), length) => Self::string(text, length),
        }
    }

    fn string(text: Text, left: usize) -> Self {
        match (text, left) {
            (_, 1..) => Self::String { text, left },
            (Text::Name { may_be_authority }, 0) => {
                Self::StringStart(Text::Value { is_authority: may_be_authority })
            }
            (Text::Value { .. }, 0) => Self::Start,
        }
    }
}

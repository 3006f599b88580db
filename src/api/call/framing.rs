//! gRPC's envelope around a message: a compression flag and a length.

use std::{borrow::Cow, io::Read};

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use http::{HeaderMap, HeaderValue};
use prost::Message;

use crate::api::status::{MAX_MESSAGE_BYTES, Refusal};

pub const HEADER_BYTES: usize = 5;
const PLAIN: u8 = 0;
const COMPRESSED: u8 = 1;

pub fn frame(message: &[u8]) -> Bytes {
    [&[PLAIN][..], &(message.len() as u32).to_be_bytes(), message].concat().into()
}

pub fn append_frame(message: &impl Message, frames: &mut Vec<u8>) {
    frames.push(PLAIN);
    frames.extend((message.encoded_len() as u32).to_be_bytes());
    message.encode(frames).expect("a vector grows");
}

/// Whether a request with this `grpc-encoding` may have compressed messages.
pub fn is_gzip(headers: &HeaderMap) -> Result<bool, Refusal> {
    match headers.get("grpc-encoding").map(HeaderValue::as_bytes) {
        None | Some(b"identity") => Ok(false),
        Some(b"gzip") => Ok(true),
        Some(other) => Err(Refusal::UnknownEncoding(String::from_utf8_lossy(other).into())),
    }
}

/// The message of a request that has one.
pub fn only_message(body: &[u8], is_gzip: bool) -> Result<Vec<u8>, Refusal> {
    match split_header(body) {
        Some((flag, length, rest)) if rest.len() == length => {
            unpack(flag, rest, is_gzip).map(Cow::into_owned)
        }
        _ => Err(malformed()),
    }
}

/// The flag, the length and all that follows.
pub fn split_header(bytes: &[u8]) -> Option<(u8, usize, &[u8])> {
    let (&[flag, length @ ..], rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
    Some((flag, u32::from_be_bytes(length) as usize, rest))
}

pub fn unpack(flag: u8, message: &[u8], is_gzip: bool) -> Result<Cow<'_, [u8]>, Refusal> {
    match flag {
        PLAIN => Ok(message.into()),
        COMPRESSED if is_gzip => gunzip(message).map(Cow::Owned),
        COMPRESSED => Err(Refusal::Compression("names no grpc-encoding".to_owned())),
        _ => Err(malformed()),
    }
}

fn malformed() -> Refusal {
    Refusal::Malformed("must be exactly one gRPC message".to_owned())
}

fn gunzip(compressed: &[u8]) -> Result<Vec<u8>, Refusal> {
    let mut message = Vec::new();
    let mut decoder = MultiGzDecoder::new(compressed).take(MAX_MESSAGE_BYTES as u64 + 1);
    match decoder.read_to_end(&mut message) {
        Ok(..=MAX_MESSAGE_BYTES) => Ok(message),
        Ok(_) => Err(Refusal::TooLarge),
        Err(error) => Err(Refusal::Compression(format!("is not gzip: {error}"))),
    }
}

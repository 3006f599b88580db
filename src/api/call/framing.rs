//! gRPC's envelope around a message: a compression flag and a length.

use std::io::Read;

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use http::HeaderValue;

use crate::api::status::{MAX_MESSAGE_BYTES, Refusal};

pub const HEADER_BYTES: usize = 5;
const PLAIN: u8 = 0;
const COMPRESSED: u8 = 1;

pub fn frame(message: &[u8]) -> Bytes {
    [&[PLAIN][..], &(message.len() as u32).to_be_bytes(), message].concat().into()
}

/// The message of a request, whose `grpc-encoding` is `encoding`.
pub fn only_message(body: Vec<u8>, encoding: Option<&HeaderValue>) -> Result<Vec<u8>, Refusal> {
    let is_gzip = match encoding.map(HeaderValue::as_bytes) {
        None | Some(b"identity") => false,
        Some(b"gzip") => true,
        Some(other) => return Err(Refusal::UnknownEncoding(String::from_utf8_lossy(other).into())),
    };
    match unframe(&body) {
        Some((PLAIN, message)) => Ok(message.to_vec()),
        Some((COMPRESSED, message)) if is_gzip => gunzip(message),
        Some((COMPRESSED, _)) => Err(Refusal::Compression("names no grpc-encoding".to_owned())),
        _ => Err(Refusal::Malformed("must be exactly one gRPC message".to_owned())),
    }
}

/// The flag and the message, if nothing follows them.
fn unframe(body: &[u8]) -> Option<(u8, &[u8])> {
    let (&[flag, length @ ..], message) = body.split_first_chunk::<HEADER_BYTES>()?;
    (message.len() == u32::from_be_bytes(length) as usize).then_some((flag, message))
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

//! What must hold of `AnyAuthority` for any bytes, with h2's own parser as the judge.
//! The fuzzer and `tests/api/authority.rs` share it.

use std::{
    pin::pin,
    task::{Context, Poll, Waker},
};

use tokio::io::{AsyncRead, AsyncReadExt, duplex, join};

use super::AnyAuthority;

/// The preface and empty settings.
pub const OPENING: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
const RESET: u8 = 0x3;
const GO_AWAY: u8 = 0x7;

pub fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// What comes out when `sent` arrives in two reads.
pub fn rewrite(sent: &[u8], split: usize) -> Vec<u8> {
    let (first, second) = sent.split_at(split);
    read_all(AnyAuthority::new(first.chain(second)))
}

pub fn check(sent: &[u8], split: usize) {
    let rewritten = rewrite(sent, split);
    assert_eq!(rewritten.len(), sent.len());
    assert_eq!(rewritten, rewrite(sent, 0), "the result depends on how the bytes arrive");
    if let Some(requests) = requests(sent) {
        assert_eq!(self::requests(&rewritten), Some(requests), "more than the authority changed");
    }
}

/// All that h2 reads of each request but its authority, or `None` if h2 refuses anything.
pub fn requests(sent: &[u8]) -> Option<Vec<String>> {
    let (silence, _open) = duplex(1);
    let (mut requests, mut written) = (Vec::new(), Vec::new());
    let handshake = h2::server::handshake(join(sent.chain(silence), &mut written));
    let mut connection = now(handshake)?.ok()?;
    while let Some(accepted) = now(connection.accept()) {
        requests.push(accepted?.ok()?);
    }
    let described = requests.iter_mut().map(|(request, _)| {
        let body: Vec<_> = std::iter::from_fn(|| now(request.body_mut().data())??.ok()).collect();
        let (verb, path, headers) = (request.method(), request.uri().path(), request.headers());
        format!("{verb} {path} {headers:?} {body:?}")
    });
    let described = described.collect();
    drop(connection);
    (!has_refusal(&written)).then_some(described)
}

fn has_refusal(mut frames: &[u8]) -> bool {
    while let [high, middle, low, kind, ..] = *frames {
        if [RESET, GO_AWAY].contains(&kind) {
            return true;
        }
        frames = &frames[9 + u32::from_be_bytes([0, high, middle, low]) as usize..];
    }
    false
}

fn read_all(reader: impl AsyncRead) -> Vec<u8> {
    let mut read = Vec::new();
    now(pin!(reader).read_to_end(&mut read)).expect("slices never wait").expect("nor fail");
    read
}

fn now<T>(future: impl Future<Output = T>) -> Option<T> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

//! Short ways to make gRPC calls and to check their errors.

use std::{fmt::Debug, time::Duration};

pub use sidelock::internals::proto::*;
use tonic::{Code, Status, Streaming};
use tonic_types::{ErrorInfo, StatusExt};

use crate::support::{Sidecar, eventually, in_time};

pub const HOSTILE: &str = "\u{1b}[2J\"quoted\"\nERROR forged line\r\u{9b}";

pub fn millis(count: u64) -> Option<prost_types::Duration> {
    Duration::from_millis(count).try_into().ok()
}

/// With a ttl that no test outlasts.
pub fn request(name: &str) -> LockRequest {
    LockRequest { name: name.into(), ttl: millis(300_000), ..Default::default() }
}

pub fn try_once(name: &str) -> LockRequest {
    LockRequest { wait: millis(0), ..request(name) }
}

pub fn semaphore(name: &str, limit: u32) -> LockRequest {
    LockRequest { mode: Mode::Semaphore.into(), limit, ..request(name) }
}

pub fn hold_request(lock: LockRequest) -> HoldRequest {
    HoldRequest { target: Some(hold_request::Target::Lock(lock)) }
}

pub async fn lock(sidecar: &Sidecar, request: LockRequest) -> Grant {
    let reply = in_time("the lock is granted", sidecar.locks().lock(request)).await;
    reply.unwrap().into_inner().grant.unwrap()
}

pub async fn unlock(sidecar: &Sidecar, grant: &Grant) -> bool {
    let request = UnlockRequest { handle: grant.handle.clone() };
    sidecar.locks().unlock(request).await.unwrap().into_inner().was_held
}

pub async fn hold(sidecar: &Sidecar, request: LockRequest) -> Streaming<HoldResponse> {
    sidecar.locks().hold(hold_request(request)).await.unwrap().into_inner()
}

/// Returns once the call stands in the queue.
pub async fn wait_in_line(sidecar: &Sidecar, request: LockRequest) -> Streaming<HoldResponse> {
    let mut stream = hold(sidecar, request).await;
    assert!(matches!(next(&mut stream).await.event, Some(hold_response::Event::Queued(_))));
    stream
}

pub async fn granted(stream: &mut Streaming<HoldResponse>) -> Grant {
    loop {
        if let Some(hold_response::Event::Granted(grant)) = next(stream).await.event {
            return grant;
        }
    }
}

pub async fn next<T>(stream: &mut Streaming<T>) -> T {
    in_time("a message comes", stream.message()).await.unwrap().expect("the stream is open")
}

/// Skips the messages that are left.
pub async fn ending<T>(stream: &mut Streaming<T>) -> Result<(), Status> {
    in_time("the stream ends", async {
        while stream.message().await?.is_some() {}
        Ok(())
    })
    .await
}

pub async fn queue(sidecar: &Sidecar, name: &str) -> Queue {
    let request = GetQueueRequest { name: name.into(), after_token: 0 };
    sidecar.inspect().get_queue(request).await.unwrap().into_inner().queue.unwrap()
}

pub async fn until_queue_has(sidecar: &Sidecar, name: &str, length: u32) {
    let what = format!("{name} has {length} tickets");
    eventually(&what, async || queue(sidecar, name).await.length == length).await;
}

/// Checks that a call failed in this way, and returns the message and the `ErrorInfo`.
#[track_caller]
pub fn failure<T: Debug>(
    result: Result<T, Status>,
    code: Code,
    reason: &str,
) -> (String, ErrorInfo) {
    let status = result.unwrap_err();
    let info = status.get_details_error_info().unwrap_or_else(|| panic!("no reason: {status:?}"));
    assert_eq!(
        (status.code(), &*info.reason, &*info.domain),
        (code, reason, "sidelock"),
        "{status}"
    );
    (status.message().to_owned(), info)
}

//! Reads a request whole, within a size and a time.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use tokio::time::timeout;

use super::{Call, Concern, ConcernLayer, Encoding, Next, Pending};
use crate::api::status::{MAX_MESSAGE_BYTES, Refusal};

/// How long the headers, and then the body, of an HTTP request may take.
pub const HTTP_PATIENCE: Duration = Duration::from_secs(5);
/// gRPC starts a message with a compression flag and a length.
const FRAME_HEADER_BYTES: usize = 5;

pub fn size_limit() -> ConcernLayer<SizeLimit> {
    ConcernLayer(SizeLimit)
}

/// A gRPC request gets all of `app_timeout`, because it may queue behind a burst on its connection.
pub fn stall_limit(app_timeout: Duration) -> ConcernLayer<StallLimit> {
    ConcernLayer(StallLimit { app_timeout })
}

/// A message as gRPC sends it.
pub fn frame(message: &[u8]) -> Bytes {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat().into()
}

/// The message of a body that holds exactly one, uncompressed.
pub fn unframe(body: &[u8]) -> Result<&[u8], Refusal> {
    match body.split_first_chunk::<FRAME_HEADER_BYTES>() {
        Some(([0, length @ ..], message))
            if u32::from_be_bytes(*length) as usize == message.len() =>
        {
            Ok(message)
        }
        _ => Err(Refusal::Malformed("must be exactly one uncompressed gRPC message".to_owned())),
    }
}

#[derive(Clone)]
pub struct SizeLimit;

#[derive(Clone)]
pub struct StallLimit {
    app_timeout: Duration,
}

impl Concern<Incoming> for SizeLimit {
    type Body = Limited<Incoming>;

    fn around(&self, call: Call<Incoming>, next: impl Next<Self::Body>) -> Pending {
        let limit = match call.encoding {
            Encoding::Grpc => MAX_MESSAGE_BYTES + FRAME_HEADER_BYTES,
            Encoding::Json => MAX_MESSAGE_BYTES,
        };
        if http_body::Body::size_hint(call.request.body()).lower() > limit as u64 {
            return Box::pin(async { Err(Refusal::TooLarge.into()) });
        }
        next.run(call.map(|body| Limited::new(body, limit)))
    }
}

impl Concern<Limited<Incoming>> for StallLimit {
    type Body = Bytes;

    fn around(&self, mut call: Call<Limited<Incoming>>, next: impl Next<Bytes>) -> Pending {
        let patience = match call.encoding {
            Encoding::Grpc => self.app_timeout,
            Encoding::Json => HTTP_PATIENCE,
        };
        Box::pin(async move {
            let body = timeout(patience, read(call.request.body_mut())).await;
            let body = body.map_err(|_| Refusal::Stalled)??;
            next.run(call.map(|_| body)).await
        })
    }
}

async fn read(body: &mut Limited<Incoming>) -> Result<Bytes, Refusal> {
    match body.collect().await {
        Ok(whole) => Ok(whole.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(Refusal::TooLarge),
        Err(error) => Err(Refusal::Malformed(format!("could not be read: {error}"))),
    }
}

//! Ends a call at its `grpc-timeout`, also if its caller never cancels it.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use axum::body::Body;
use bytes::Bytes;
use futures_util::FutureExt;
use http::HeaderMap;
use http_body::Frame;
use tokio::time::{Instant, Sleep, sleep_until};
use tonic::Status;

use super::Answering;
use crate::api::status::Refusal;

pub fn of(headers: &HeaderMap) -> Result<Option<Instant>, Refusal> {
    let Some(header) = headers.get("grpc-timeout") else { return Ok(None) };
    let timeout = header.to_str().ok().and_then(parse).ok_or_else(|| {
        Refusal::Malformed(format!("has the grpc-timeout {header:?}, not one such as 500m or 30S"))
    })?;
    Ok(Instant::now().checked_add(timeout))
}

/// Dropping the call, or its stream, has the effect of a cancellation by the caller.
pub fn within(deadline: Option<Instant>, mut answer: Answering) -> Answering {
    let Some(deadline) = deadline else { return answer };
    Box::pin(async move {
        let mut timer = Box::pin(sleep_until(deadline));
        let response = std::future::poll_fn(|context| match has_passed(&mut timer, context) {
            true => Poll::Ready(Err(Refusal::Deadline.into())),
            false => answer.poll_unpin(context),
        });
        let response = response.await?;
        Ok(response.map(|body| Body::new(TimedBody { body: Some(body), timer })))
    })
}

fn parse(text: &str) -> Option<Duration> {
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let count: u64 = digits.parse().ok()?;
    Some(match unit {
        "H" => Duration::from_secs(count.saturating_mul(3600)),
        "M" => Duration::from_secs(count.saturating_mul(60)),
        "S" => Duration::from_secs(count),
        "m" => Duration::from_millis(count),
        "u" => Duration::from_micros(count),
        "n" => Duration::from_nanos(count),
        _ => return None,
    })
}

/// Asks the clock too: after a pause of the process, a grant can be ready before the timer fires.
fn has_passed(timer: &mut Pin<Box<Sleep>>, context: &mut Context<'_>) -> bool {
    timer.poll_unpin(context).is_ready() || Instant::now() >= timer.deadline()
}

struct TimedBody {
    /// `None` once the deadline has ended it.
    body: Option<Body>,
    timer: Pin<Box<Sleep>>,
}

impl http_body::Body for TimedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let this = self.get_mut();
        let Some(body) = &mut this.body else { return Poll::Ready(None) };
        if !has_passed(&mut this.timer, context) {
            return Pin::new(body).poll_frame(context);
        }
        this.body = None;
        let mut trailers = HeaderMap::new();
        let written = Status::from(Refusal::Deadline).add_header(&mut trailers);
        Poll::Ready(Some(written.map(|()| Frame::trailers(trailers)).map_err(axum::Error::new)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }
}

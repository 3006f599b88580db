//! Ends a call at its `grpc-timeout`, also if its caller never cancels it.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, stream};
use http::HeaderMap;
use tokio::time::{Instant, Sleep, sleep_until};
use tonic::Status;

use super::Replies;
use crate::api::status::Refusal;

/// Drops the call, or its stream, which has the effect of a cancellation by the caller.
pub struct Deadline(Pin<Box<Sleep>>);

impl Deadline {
    pub fn of(headers: &HeaderMap) -> Result<Option<Self>, Refusal> {
        let Some(header) = headers.get("grpc-timeout") else { return Ok(None) };
        let timeout = header.to_str().ok().and_then(parse).ok_or_else(|| {
            let problem = format!("has the grpc-timeout {header:?}, not one such as 500m or 30S");
            Refusal::Malformed(problem)
        })?;
        Ok(Instant::now().checked_add(timeout).map(|end| Self(Box::pin(sleep_until(end)))))
    }

    pub async fn limit_call<T>(
        &mut self,
        mut call: impl Future<Output = Result<T, Status>> + Unpin,
    ) -> Result<T, Status> {
        poll_fn(|context| match self.has_passed(context) {
            true => Poll::Ready(Err(Refusal::Deadline.into())),
            false => call.poll_unpin(context),
        })
        .await
    }

    pub fn limit_stream<T: 'static>(mut self, replies: Replies<T>) -> Replies<T> {
        let mut replies = Some(replies);
        Box::pin(stream::poll_fn(move |context| {
            let Some(open) = &mut replies else { return Poll::Ready(None) };
            if !self.has_passed(context) {
                return open.poll_next_unpin(context);
            }
            replies = None;
            Poll::Ready(Some(Err(Refusal::Deadline.into())))
        }))
    }

    /// Asks the clock too: after a pause of the process, a grant can be ready before the timer fires.
    fn has_passed(&mut self, context: &mut Context<'_>) -> bool {
        self.0.poll_unpin(context).is_ready() || Instant::now() >= self.0.deadline()
    }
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

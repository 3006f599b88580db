//! Tells metrics and traces how a call ended, which for a stream is long after its answer began.

use std::{
    borrow::Cow,
    task::{Poll, ready},
};

use futures_util::{FutureExt, StreamExt, stream};
use tonic::{Code, Status};

use super::{Answer, Replies};
use crate::api::{method::Method, status::error_info};

pub struct CallEnd {
    pub code: Code,
    /// `OK`, `CANCELLED`, or the reason of the error.
    pub reason: Cow<'static, str>,
}

impl CallEnd {
    pub const OK: Self = Self { code: Code::Ok, reason: Cow::Borrowed("OK") };
    pub const CANCELLED: Self = Self { code: Code::Cancelled, reason: Cow::Borrowed("CANCELLED") };

    pub fn failed(status: &Status) -> Self {
        Self { code: status.code(), reason: error_info(status).reason.into() }
    }
}

/// Calls `report` exactly once, also if the caller hangs up.
pub fn on_end(
    method: &Method,
    answer: Answer,
    report: impl FnOnce(CallEnd) + Send + 'static,
) -> Answer {
    let (mut reporter, streams) = (EndReporter(Some(report)), method.streams);
    Box::pin(answer.map(move |answer| match answer {
        Ok(replies) if streams => Ok(report_end_of(replies, reporter)),
        answer => {
            reporter.report(answer.as_ref().err());
            answer
        }
    }))
}

/// Also sees to it that nothing follows a failure.
fn report_end_of<F: FnOnce(CallEnd) + Send + 'static>(
    mut replies: Replies,
    mut reporter: EndReporter<F>,
) -> Replies {
    Box::pin(stream::poll_fn(move |context| {
        if reporter.0.is_none() {
            return Poll::Ready(None);
        }
        let reply = ready!(replies.poll_next_unpin(context));
        match &reply {
            Some(Ok(_)) => {}
            Some(Err(status)) => reporter.report(Some(status)),
            None => reporter.report(None),
        }
        Poll::Ready(reply)
    }))
}

struct EndReporter<F: FnOnce(CallEnd)>(Option<F>);

impl<F: FnOnce(CallEnd)> EndReporter<F> {
    fn report(&mut self, error: Option<&Status>) {
        self.end(error.map_or(CallEnd::OK, CallEnd::failed));
    }

    fn end(&mut self, end: CallEnd) {
        if let Some(report) = self.0.take() {
            report(end);
        }
    }
}

impl<F: FnOnce(CallEnd)> Drop for EndReporter<F> {
    fn drop(&mut self) {
        self.end(CallEnd::CANCELLED);
    }
}

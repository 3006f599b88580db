//! Tells metrics and traces how a call ended, which for a stream is long after its answer began.

use std::borrow::Cow;

use axum::body::Body;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use tonic::{Code, Status};

use super::{Answering, framing};
use crate::api::{method::Method, status::error_info};

pub struct CallEnd {
    pub code: Code,
    /// `OK`, `CANCELLED`, or the reason of the error.
    pub reason: Cow<'static, str>,
}

/// Calls `report` exactly once, also if the caller hangs up.
pub fn on_end(
    method: &Method,
    answer: Answering,
    report: impl FnOnce(CallEnd) + Send + 'static,
) -> Answering {
    let (mut reporter, streams) = (EndReporter(Some(report)), method.streams);
    Box::pin(answer.map(move |answer| match answer {
        Ok(response) if streams => Ok(response.map(|body| report_trailers(body, reporter))),
        answer => {
            reporter.report(answer.as_ref().err());
            answer
        }
    }))
}

fn report_trailers<F: FnOnce(CallEnd) + Send + 'static>(
    body: Body,
    mut reporter: EndReporter<F>,
) -> Body {
    Body::new(body.map_frame(move |frame| {
        if let Some(trailers) = frame.trailers_ref() {
            reporter.report(framing::failure(trailers).as_ref());
        }
        frame
    }))
}

struct EndReporter<F: FnOnce(CallEnd)>(Option<F>);

impl<F: FnOnce(CallEnd)> EndReporter<F> {
    fn report(&mut self, error: Option<&Status>) {
        self.end(match error {
            Some(status) => {
                CallEnd { code: status.code(), reason: error_info(status).reason.into() }
            }
            None => CallEnd { code: Code::Ok, reason: "OK".into() },
        });
    }

    fn end(&mut self, end: CallEnd) {
        if let Some(report) = self.0.take() {
            report(end);
        }
    }
}

impl<F: FnOnce(CallEnd)> Drop for EndReporter<F> {
    fn drop(&mut self) {
        self.end(CallEnd { code: Code::Cancelled, reason: "CANCELLED".into() });
    }
}

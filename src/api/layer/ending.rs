//! Tells metrics and traces how a call ended, which for a stream is long after its answer began.

use std::borrow::Cow;

use futures_util::FutureExt;
use http_body_util::BodyExt;
use tonic::{Code, Status, body::Body};

use super::{Answer, Pending};
use crate::api::{method::Method, status::error_info};

pub struct Ending {
    pub code: Code,
    /// `OK`, `CANCELLED`, or the reason of the error.
    pub reason: Cow<'static, str>,
}

/// Calls `report` exactly once, also if the caller hangs up.
pub fn on_ending(
    method: &Method,
    answer: impl Future<Output = Answer> + Send + 'static,
    report: impl FnOnce(Ending) + Send + 'static,
) -> Pending {
    let (mut reporter, streams) = (Reporter(Some(report)), method.streams);
    Box::pin(answer.map(move |answer| match answer {
        Ok(response) if streams => Ok(response.map(|body| report_trailers(body, reporter))),
        answer => {
            reporter.report(answer.as_ref().err());
            answer
        }
    }))
}

fn report_trailers<F: FnOnce(Ending) + Send + 'static>(
    body: Body,
    mut reporter: Reporter<F>,
) -> Body {
    Body::new(body.map_frame(move |frame| {
        if let Some(trailers) = frame.trailers_ref() {
            let status = Status::from_header_map(trailers);
            reporter.report(status.as_ref().filter(|status| status.code() != Code::Ok));
        }
        frame
    }))
}

struct Reporter<F: FnOnce(Ending)>(Option<F>);

impl<F: FnOnce(Ending)> Reporter<F> {
    fn report(&mut self, error: Option<&Status>) {
        self.end(match error {
            Some(status) => {
                Ending { code: status.code(), reason: error_info(status).reason.into() }
            }
            None => Ending { code: Code::Ok, reason: "OK".into() },
        });
    }

    fn end(&mut self, ending: Ending) {
        if let Some(report) = self.0.take() {
            report(ending);
        }
    }
}

impl<F: FnOnce(Ending)> Drop for Reporter<F> {
    fn drop(&mut self) {
        self.end(Ending { code: Code::Cancelled, reason: "CANCELLED".into() });
    }
}

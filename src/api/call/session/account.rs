//! Counts and traces a command as the call that it stands for.

use std::{
    mem,
    sync::{Arc, LazyLock},
    time::Instant,
};

use http::HeaderMap;
use opentelemetry::Context;
use tonic::Status;

use crate::{
    api::{
        call::{Pipeline, ending::CallEnd, traces},
        method::Method,
        status::Refusal,
    },
    engine::{Answer, LockRequest},
    proto::{Failure, command::Action},
    session::Observer,
};

pub struct Account {
    method: &'static Method,
    pipeline: Arc<Pipeline>,
    /// With its start.
    span: Option<Box<(Context, Instant)>>,
    end: CallEnd,
}

impl Account {
    pub fn new(method: &'static Method, traceparent: &str, pipeline: &Arc<Pipeline>) -> Self {
        let span = pipeline.spans.as_ref().map(|spans| {
            let mut headers = HeaderMap::new();
            if let Ok(value) = traceparent.parse() {
                headers.insert("traceparent", value);
            }
            Box::new((spans.start(method, &headers), Instant::now()))
        });
        Self { method, pipeline: pipeline.clone(), span, end: CallEnd::CANCELLED }
    }

    pub fn method_of(action: &Action) -> &'static Method {
        static METHODS: LazyLock<[&Method; 4]> = LazyLock::new(|| {
            [
                "LockService/Hold",
                "ElectionService/Campaign",
                "LockService/Extend",
                "LockService/Unlock",
            ]
            .map(|name| Method::named(&format!("sidelock.v1.{name}")).expect("it exists"))
        });
        let [hold, campaign, extend, unlock] = *METHODS;
        match action {
            Action::Campaign(_) => campaign,
            Action::Extend(_) => extend,
            Action::Release(_) => unlock,
            _ => hold,
        }
    }

    pub fn describe(&self, request: &LockRequest) {
        self.span.iter().for_each(|span| traces::describe_span(&span.0, request));
    }

    pub fn refuse(mut self, refusal: Refusal) -> Failure {
        let status = Status::from(refusal);
        self.end = CallEnd::failed(&status);
        status.into()
    }
}

impl Observer for Account {
    type Failure = Failure;

    fn hear(&mut self, answer: &Answer) {
        let span = self.span.as_deref();
        match answer {
            Answer::Queued(blocker) => {
                span.iter().for_each(|(span, _)| traces::describe_blocker(span, blocker));
            }
            Answer::Granted(grant) if self.method.streams => {
                span.iter().for_each(|(span, asked)| traces::describe_grant(span, grant, *asked));
            }
            Answer::Renewed(_) => {}
            Answer::Failed(error) => self.end = CallEnd::failed(&error.clone().into()),
            _ => self.end = CallEnd::OK,
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.span.iter().for_each(|span| traces::end_span(&span.0, &self.end));
        self.pipeline.counts.count(self.method, mem::replace(&mut self.end, CallEnd::OK));
    }
}

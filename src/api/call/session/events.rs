//! A session's events as messages.

use std::time::Instant;

use tonic::Status;

use crate::{
    api::status::error_info,
    engine::Error,
    proto::{self, Failure, event::Event as Kind},
    session::{Event, Id},
};

/// `seq` is the latest that was read, which was at the moment `read`. The client sent it no later.
pub fn to_proto(id: Id, event: Event<Failure>, (seq, read): (u64, Instant)) -> proto::Event {
    // One that ended before `read` gives a deadline that has passed by the time that it arrives.
    let validity =
        |until: Instant| proto::Validity { seq, valid_for: (until - read).try_into().ok() };
    let kind = match event {
        Event::Queued(blocker) => Kind::Queued(blocker.into()),
        Event::Granted(grant) => Kind::Granted(proto::Granted {
            validity: Some(validity(grant.valid_until)),
            grant: Some(grant.into()),
        }),
        Event::Valid(until) => Kind::Valid(validity(until)),
        Event::Released(outcome) => {
            Kind::Released(proto::Released { was_held: outcome == Ok(true), error: outcome.err() })
        }
        Event::Failed(failure) if failure.reason == "LOCK_LOST" => Kind::Lost(failure),
        Event::Failed(failure) => Kind::Error(failure),
        Event::Pong => Kind::Pong(proto::Pong {}),
    };
    proto::Event { id, event: Some(kind) }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        let info = error_info(&status);
        let (code, message) = (status.code().into(), status.message().into());
        Self { code, reason: info.reason, message, metadata: info.metadata }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Status::from(error).into()
    }
}

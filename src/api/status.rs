//! The one place where errors become gRPC statuses.

use std::{collections::HashMap, sync::Arc};

use tonic::{Code, Status, metadata::MetadataValue};
use tonic_types::{ErrorDetails, ErrorInfo, StatusExt};

use super::parse::{MAX_ID_BYTES, MAX_NOTE_BYTES};
use crate::{
    engine::{Blocker, Error, format::MAX_OWNER_BYTES},
    inspect, layers,
    queueing::State,
    time::UnixMillis,
};

pub const MAX_MESSAGE_BYTES: usize = 64 * 1024;
/// Keeps a status within the 8 KiB of trailers that gRPC clients accept, however it is escaped.
const MAX_STATUS_TEXT_BYTES: usize = 1024;
const MAX_QUOTED_NOTE_BYTES: usize = 128;

/// Why a call was turned away before it reached the engine.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("`{field}` {problem}")]
    Field { field: String, problem: String },
    #[error("{0}")]
    UnknownField(String),
    #[error("the request {0}")]
    Malformed(String),
    #[error("the request is larger than {MAX_MESSAGE_BYTES} bytes")]
    TooLarge,
    #[error("the request stalled before it was complete; send all of it at once")]
    Stalled,
    #[error("too many requests are unfinished or not yet started; send each at once, and retry")]
    Unfinished,
    #[error(
        "this sidecar has no room for a new call's connection; retry, share a connection over \
         HTTP/2, or raise its limit on open files and --max-connections"
    )]
    Connections,
    #[error("this session has too many open commands and unread events; keep reading it")]
    SessionBacklog,
    #[error("the call's grpc-timeout has passed")]
    Deadline,
    #[error("this sidecar cannot read the grpc-encoding {0:?}; use gzip or identity")]
    UnknownEncoding(String),
    #[error("the request is marked as compressed, but {0}")]
    Compression(String),
    #[error("this version of sidelock has no method {0:?}; check the name, or upgrade the sidecar")]
    UnknownMethod(String),
    #[error("{0}")]
    Browser(String),
    #[error("there is no such path; there are {0}")]
    Path(String),
    #[error("this path takes only {0} requests")]
    Verb(http::Method),
    #[error(
        "this sidecar does not force releases or forget records; start it with --allow-release"
    )]
    ReleaseDisabled,
}

/// The `ErrorInfo` of a status. One that tonic itself made has the reason `OTHER`.
pub fn error_info(status: &Status) -> ErrorInfo {
    status.get_details_error_info().unwrap_or_else(|| ErrorInfo::new("OTHER", "sidelock", []))
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match &error {
            Error::Busy(blocker) => busy(blocker),
            Error::Lost(loss) => {
                status(Code::FailedPrecondition, "LOCK_LOST", &error, &[("cause", loss.cause())])
            }
            Error::StoreUnavailable(_) => {
                status(Code::Unavailable, "STORE_UNAVAILABLE", &error, &[])
            }
            Error::NoToken(_) => status(Code::Unavailable, "NO_TOKEN", &error, &[]),
            Error::ShuttingDown => status(Code::Unavailable, "SHUTTING_DOWN", &error, &[]),
            Error::Invalid { field, .. } => invalid(field, &error),
            Error::Exhausted(limit) => status(Code::ResourceExhausted, limit.reason(), &error, &[]),
        }
    }
}

impl From<inspect::Error> for Status {
    fn from(error: inspect::Error) -> Self {
        match &error {
            inspect::Error::Store(error) => Error::StoreUnavailable(error.to_string()).into(),
            inspect::Error::PageToken => invalid("page_token", &error),
            inspect::Error::NotRecallable(_) => {
                status(Code::FailedPrecondition, "NOT_RECALLABLE", &error, &[])
            }
            inspect::Error::UnfairToken { sidecar, .. } => {
                let metadata = [("sidecar", clip(sidecar, MAX_ID_BYTES))];
                status(Code::InvalidArgument, "UNFAIR_TOKEN", &error, &metadata)
            }
            inspect::Error::Followers | inspect::Error::Relays => {
                status(Code::ResourceExhausted, "MAX_FOLLOWERS", &error, &[])
            }
        }
    }
}

impl From<layers::Error> for Status {
    fn from(error: layers::Error) -> Self {
        match error {
            layers::Error::Lock(error) => error.into(),
            layers::Error::Records(_) => {
                status(Code::ResourceExhausted, "MAX_RECORDS", &error, &[])
            }
            layers::Error::ResultDropped => invalid("result", &error),
        }
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let (code, reason) = match &refusal {
            Refusal::Field { field, .. } => (Code::InvalidArgument, &*field.to_uppercase()),
            Refusal::UnknownField(_) => (Code::InvalidArgument, "UNKNOWN_FIELD"),
            Refusal::Malformed(_) => (Code::InvalidArgument, "MALFORMED_REQUEST"),
            Refusal::TooLarge => (Code::ResourceExhausted, "MESSAGE_SIZE"),
            Refusal::Stalled => (Code::DeadlineExceeded, "STALLED_REQUEST"),
            Refusal::Unfinished => (Code::ResourceExhausted, "UNFINISHED_REQUESTS"),
            Refusal::Connections => (Code::ResourceExhausted, "MAX_CONNECTIONS"),
            Refusal::SessionBacklog => (Code::ResourceExhausted, "SESSION_BACKLOG"),
            Refusal::Deadline => (Code::DeadlineExceeded, "GRPC_TIMEOUT"),
            // gRPC's specification of compression chooses these two codes.
            Refusal::UnknownEncoding(_) => (Code::Unimplemented, "UNKNOWN_ENCODING"),
            Refusal::Compression(_) => (Code::Internal, "MALFORMED_REQUEST"),
            Refusal::UnknownMethod(_) => (Code::Unimplemented, "UNKNOWN_METHOD"),
            Refusal::Browser(_) => (Code::PermissionDenied, "BROWSER_REQUEST"),
            Refusal::Path(_) => (Code::NotFound, "UNKNOWN_PATH"),
            Refusal::Verb(_) => (Code::Unimplemented, "WRONG_METHOD"),
            Refusal::ReleaseDisabled => (Code::PermissionDenied, "RELEASE_DISABLED"),
        };
        let mut status = status(code, reason, &refusal, &[]);
        if matches!(refusal, Refusal::UnknownEncoding(_)) {
            let accepted = MetadataValue::from_static("gzip,identity");
            status.metadata_mut().insert("grpc-accept-encoding", accepted);
        }
        status.set_source(Arc::new(refusal));
        status
    }
}

impl Refusal {
    /// The refusal that `status` was made from.
    pub fn behind(status: &Status) -> Option<&Self> {
        std::error::Error::source(status)?.downcast_ref()
    }

    pub fn field(field: &str, problem: impl ToString) -> Self {
        Self::Field { field: field.to_owned(), problem: problem.to_string() }
    }
}

fn invalid(field: &str, message: &impl ToString) -> Status {
    status(Code::InvalidArgument, &field.to_uppercase(), message, &[])
}

fn busy(blocker: &Blocker) -> Status {
    let holder = blocker.holder.as_ref();
    let mut quoted = blocker.clone();
    if let Some(label) = &mut quoted.holder {
        label.note = clip(&label.note, MAX_QUOTED_NOTE_BYTES).to_owned();
    }
    let error = Error::Busy(Box::new(quoted));
    let ahead = blocker.ahead.to_string();
    let mut metadata = vec![
        ("name", blocker.name.as_str()),
        ("ahead", &ahead),
        ("holder", clip(holder.map_or("", |label| &label.sidecar), MAX_ID_BYTES)),
        ("holder_note", clip(holder.map_or("", |label| &label.note), MAX_NOTE_BYTES)),
    ];
    let time = |millis: Option<u64>| millis.map(|millis| UnixMillis(millis).to_string());
    let owner = holder.map(|label| clip(&label.owner, MAX_OWNER_BYTES).to_owned());
    let if_known = [
        ("holder_owner", owner.filter(|owner| !owner.is_empty())),
        ("holder_request_time", time(holder.map(|label| label.asked_at))),
        ("holder_grant_time", time(holder.and_then(|label| label.granted_at))),
        ("linger_end_time", time(holder.filter(|label| label.ended).and_then(|label| label.until))),
        ("holder_state", (blocker.state != State::Holding).then(|| blocker.state.word().into())),
        ("holder_waits_for", blocker.waits_for.first().cloned()),
        ("other_limit", blocker.other_limit.map(|limit| limit.to_string())),
    ];
    metadata.extend(if_known.iter().filter_map(|(key, value)| Some((*key, value.as_deref()?))));
    status(Code::Aborted, "LOCK_BUSY", &error, &metadata)
}

fn status(code: Code, reason: &str, message: &impl ToString, metadata: &[(&str, &str)]) -> Status {
    let metadata: HashMap<String, String> =
        metadata.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
    let details = ErrorDetails::with_error_info(reason, "sidelock", metadata);
    Status::with_error_details(code, clip(&message.to_string(), MAX_STATUS_TEXT_BYTES), details)
}

/// The longest start of `text` that fits in `bytes`.
pub fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

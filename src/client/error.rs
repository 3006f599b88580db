use tonic::{Code, Status};
use tonic_types::StatusExt as _;

use crate::proto::Failure;

/// Why a call failed or a hold ended. The messages are for people, and may change.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// `wait` ran out. The message names the holder.
    #[error("{0}")]
    Busy(String),
    /// The hold or the place in the queue is gone. Stop the work.
    #[error("{message}")]
    #[non_exhaustive]
    Lost {
        /// The sidecar's word for why, such as `key_removed`; `expired` if the client's own
        /// deadline came first; or `closed` if the runtime that renewed the hold has shut down.
        cause: String,
        /// The same as a sentence.
        message: String,
    },
    /// The sidecar or its etcd could not be reached, though the client retried.
    #[error("{0}")]
    Unavailable(String),
    /// A bad address or request. The message names the field.
    #[error("{0}")]
    Invalid(String),
    /// The sidecar is at one of its limits, or does not allow or know the call.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    /// Makes an [`Error::Lost`], as for a test. The other variants need no constructor.
    pub fn lost(cause: &str, why: &str) -> Self {
        Self::Lost { cause: cause.to_owned(), message: format!("the lock is lost: {why}") }
    }

    pub(super) fn from_status(status: &Status, address: &str) -> Self {
        let (reason, metadata) = match (status.code(), status.get_details_error_info()) {
            // A broken connection shows as any of these, depending on the moment.
            (Code::Unavailable, None)
            | (Code::Unknown | Code::Cancelled | Code::Internal | Code::DeadlineExceeded, _) => {
                return Self::unreachable(address, &root_cause(status));
            }
            (_, info) => info.map(|info| (info.reason, info.metadata)).unwrap_or_default(),
        };
        let (code, message) = (status.code().into(), status.message().to_owned());
        Self::from_failure(Failure { code, reason, message, metadata })
    }

    pub(super) fn from_failure(Failure { code, reason, message, mut metadata }: Failure) -> Self {
        match Code::from(code) {
            Code::Aborted => Self::Busy(message),
            Code::FailedPrecondition if reason != "NOT_RECALLABLE" => {
                let cause = metadata.remove("cause").unwrap_or_else(|| "ended".into());
                Self::Lost { cause, message }
            }
            Code::InvalidArgument | Code::OutOfRange => Self::Invalid(message),
            Code::Unavailable => Self::Unavailable(message),
            code if message.is_empty() => Self::Refused(code.description().to_owned()),
            _ => Self::Refused(message),
        }
    }

    /// What this error means for a hold, which is no longer renewed after it.
    pub(super) fn into_loss(self) -> Self {
        match self {
            Self::Lost { .. } => self,
            other => Self::lost("ended", &other.to_string()),
        }
    }

    pub(super) fn no_runtime() -> Self {
        Self::Unavailable("the runtime that made the call has shut down".into())
    }

    pub(super) fn unreachable(address: &str, why: &str) -> Self {
        Self::Unavailable(format!("cannot reach the sidecar at {address}: {why}"))
    }

    pub(super) fn expired(was_paused: bool) -> Self {
        let why = match was_paused {
            true => "its validity ran out while this process was paused or its runtime was blocked",
            false => "its validity ran out without a renewal",
        };
        Self::lost("expired", why)
    }
}

fn root_cause(status: &Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(status), |error| error.source());
    causes.last().map_or_else(|| status.message().to_owned(), ToString::to_string)
}

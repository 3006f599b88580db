//! What each failure says about whether the call was applied.

use std::{error::Error as _, iter, time::Duration};

use etcd_client::Error;
use tonic::{Code, ConnectError, Status};

use super::endpoint::Endpoint;
use crate::store::StoreError;

pub const PERMISSION_DENIED: &str = "permission denied";
pub const NO_LEADER: &str = "no leader";
pub const LEADER_CHANGED: &str = "leader changed";
pub const NO_USER: &str = "user name is empty";

/// Only what etcd is known to reject before applying counts as not applied.
pub fn classify(error: Error) -> StoreError {
    let status = match error {
        Error::GRpcStatus(status) => status,
        Error::LeaseKeepAliveError(why) if why == "lease not found" => {
            return StoreError::LeaseNotFound;
        }
        other => return StoreError::Unknown(other.to_string()),
    };
    // A status with a source was made on this side of the connection.
    let causes = || iter::successors(status.source(), |&cause| cause.source());
    if let Some(root) = causes().last() {
        let never_sent = causes().any(|cause| cause.is::<ConnectError>());
        let kind = if never_sent { StoreError::Unavailable } else { StoreError::Unknown };
        return kind(root.to_string());
    }
    let message = status.message();
    match (status.code(), message.strip_prefix("etcdserver: ")) {
        (_, Some("requested lease not found")) => StoreError::LeaseNotFound,
        (_, Some("mvcc: database space exceeded")) => StoreError::QuotaFull,
        (_, Some("too many operations in txn request" | "request is too large")) => {
            StoreError::RequestTooLarge
        }
        (_, None) if message.starts_with("grpc: received message larger") => {
            StoreError::RequestTooLarge
        }
        (Code::OutOfRange, None) if message.contains("decoded message length too large") => {
            StoreError::ReplyTooLarge
        }
        (_, Some(why @ (NO_LEADER | "too many requests" | "rpc not supported for learner"))) => {
            StoreError::Unavailable(why.into())
        }
        (_, Some(why @ "lease already exists"))
        | (Code::InvalidArgument | Code::PermissionDenied | Code::OutOfRange, Some(why)) => {
            StoreError::Refused(why.into())
        }
        (_, why) if needs_login(&status) => StoreError::Refused(why.unwrap_or(message).into()),
        (_, why) => StoreError::Unknown(why.unwrap_or(message).into()),
    }
}

/// Whether etcd turned the call away, unapplied, for want of a current token.
pub fn needs_login(status: &Status) -> bool {
    // Older versions send these under other codes and prefixes.
    const CAUSES: [&str; 4] = [
        "invalid auth token",
        "revision of auth store is old",
        "revision in header is old",
        NO_USER,
    ];
    CAUSES.iter().any(|cause| status.message().ends_with(cause))
}

pub fn no_answer(timeout: Duration) -> StoreError {
    StoreError::Unknown(format!("no answer within {timeout:?}"))
}

pub fn says(error: &StoreError, cause: &str) -> bool {
    error.to_string().contains(cause)
}

/// Names the member in the message.
pub fn at(endpoint: &Endpoint, mut error: StoreError) -> StoreError {
    if let StoreError::Unavailable(why) | StoreError::Unknown(why) | StoreError::Refused(why) =
        &mut error
    {
        *why = format!("etcd at {endpoint}: {why}");
    }
    error
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_may_have_been_applied_is_unknown() {
        for status in [
            Status::unavailable("etcdserver: request timed out"),
            Status::unavailable("etcdserver: request timed out, possibly due to connection lost"),
            Status::unavailable("etcdserver: leader changed"),
            Status::unavailable("etcdserver: server stopped"),
            Status::unavailable("transport is closing"),
            Status::cancelled("context canceled"),
            Status::failed_precondition("etcdserver: something new"),
            Status::from_error(Box::new(std::io::Error::other("connection reset"))),
        ] {
            let error = classify(status.clone().into());
            assert!(matches!(error, StoreError::Unknown(_)), "{status} became {error:?}");
        }
    }
}

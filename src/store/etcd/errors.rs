//! What each failure says: whether the call was applied, and what is wrong.
//!
//! etcd tells its errors apart only by their text, and this is the one place that reads it.

use std::{error::Error as _, io, iter, time::Duration};

use etcd_client::Error;
use tonic::{Code, ConnectError, Status};

use super::endpoint::Endpoint;
use crate::store::StoreError;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{error}")]
pub struct Fault {
    pub kind: FaultKind,
    /// What the store's user is told.
    pub error: StoreError,
}

/// The causes that the store acts on, or has advice for.
#[derive(Clone, Debug, PartialEq)]
pub enum FaultKind {
    NoAnswer,
    NoLeader,
    LeaderChanged,
    Learner,
    GrpcProxy,
    OtherCluster,
    NoClusterChosen,
    NoUser,
    OldToken,
    WrongPassword,
    AuthDisabled,
    PermissionDenied,
    Compacted,
    /// A file that a flag names cannot be used.
    BadFile,
    Tls(rustls::Error),
    Other,
}

impl Fault {
    pub fn no_answer(timeout: Duration) -> Self {
        FaultKind::NoAnswer.with(StoreError::Unknown(format!("no answer within {timeout:?}")))
    }

    pub fn grpc_proxy() -> Self {
        let why = "it is etcd's grpc-proxy, or an etcd before 3.4, and cannot keep locks";
        FaultKind::GrpcProxy.with(StoreError::Refused(why.into()))
    }

    /// A file may be unreadable just for a moment, while it is replaced.
    pub fn bad_file(error: anyhow::Error) -> Self {
        FaultKind::BadFile.with(StoreError::Unavailable(format!("{error:#}")))
    }

    /// Whether etcd turned the call away, unapplied, for want of a current token.
    pub fn needs_login(&self) -> bool {
        matches!(self.kind, FaultKind::NoUser | FaultKind::OldToken)
    }

    pub fn is_election(&self) -> bool {
        matches!(self.kind, FaultKind::NoLeader | FaultKind::LeaderChanged)
    }

    /// For a caller whose own request was never sent, whatever befell this one.
    pub fn before_sending(self) -> Self {
        match self.error {
            StoreError::Unavailable(_) | StoreError::Refused(_) => self,
            other => self.kind.with(StoreError::Unavailable(other.to_string())),
        }
    }

    /// The error, with the member named in its message.
    pub fn at(mut self, endpoint: &Endpoint) -> StoreError {
        if let StoreError::Unavailable(why) | StoreError::Unknown(why) | StoreError::Refused(why) =
            &mut self.error
        {
            *why = format!("etcd at {endpoint}: {why}");
        }
        self.error
    }
}

impl FaultKind {
    pub fn with(self, error: StoreError) -> Fault {
        Fault { kind: self, error }
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        FaultKind::Other.with(error)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::GRpcStatus(status) if status.source().is_some() => from_transport(&status),
            Error::GRpcStatus(status) => from_etcd(&status),
            other => StoreError::Unknown(other.to_string()).into(),
        }
    }
}

/// A status with a source was made on this side of the connection.
fn from_transport(status: &Status) -> Fault {
    let causes = || iter::successors(status.source(), |&cause| cause.source());
    if let Some(of_the_gate) = causes().find_map(|cause| cause.downcast_ref::<Fault>()) {
        return of_the_gate.clone();
    }
    let tls = causes()
        .find_map(|cause| cause.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref().cloned());
    let why = causes().last().map(ToString::to_string).unwrap_or_default();
    let never_sent = causes().any(|cause| cause.is::<ConnectError>());
    let error = if never_sent { StoreError::Unavailable(why) } else { StoreError::Unknown(why) };
    tls.map_or(FaultKind::Other, FaultKind::Tls).with(error)
}

/// Only what etcd is known to reject before applying counts as not applied.
fn from_etcd(status: &Status) -> Fault {
    use {FaultKind::*, StoreError::*};

    let of_etcd = status.message().strip_prefix("etcdserver: ");
    let message = of_etcd.unwrap_or(status.message());
    let why = || message.to_owned();
    // Older versions send some of these under other codes and prefixes.
    match (status.code(), message.strip_prefix("auth: ").unwrap_or(message)) {
        (_, "requested lease not found") => LeaseNotFound.into(),
        (_, "mvcc: database space exceeded") => QuotaFull.into(),
        (_, "too many operations in txn request" | "request is too large") => {
            RequestTooLarge.into()
        }
        (_, grpc) if grpc.starts_with("grpc: received message larger") => RequestTooLarge.into(),
        (_, tonic) if tonic.contains("decoded message length too large") => ReplyTooLarge.into(),
        (_, "too many requests") => Unavailable(why()).into(),
        (_, "no leader") => NoLeader.with(Unavailable(why())),
        (_, "leader changed") => LeaderChanged.with(Unknown(why())),
        (_, "rpc not supported for learner") => {
            Learner.with(Unavailable("it is a learner, which serves no locks".into()))
        }
        (_, "user name is empty") => NoUser.with(Refused(why())),
        (
            _,
            "invalid auth token" | "revision of auth store is old" | "revision in header is old",
        ) => OldToken.with(Refused(why())),
        (_, "authentication failed, invalid user ID or password") => {
            WrongPassword.with(Refused(why()))
        }
        (_, "authentication is not enabled") => AuthDisabled.with(Refused(why())),
        (_, "permission denied") => PermissionDenied.with(Refused(why())),
        (_, "mvcc: required revision has been compacted") => Compacted.with(Refused(why())),
        (_, "lease already exists") => Refused(why()).into(),
        (Code::InvalidArgument | Code::PermissionDenied | Code::OutOfRange, _)
            if of_etcd.is_some() =>
        {
            Refused(why()).into()
        }
        _ => Unknown(why()).into(),
    }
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
            Status::out_of_range("said by something other than etcd"),
            Status::failed_precondition("etcdserver: something new"),
            Status::from_error(Box::new(io::Error::other("connection reset"))),
        ] {
            let Fault { error, .. } = Error::from(status.clone()).into();
            assert!(matches!(error, StoreError::Unknown(_)), "{status} became {error:?}");
        }
    }
}

//! Partitions and once. Both are made of ordinary locks, which the app takes as it takes any other,
//! so the engine knows nothing of them. These modules add what the locks cannot say: which
//! partitions to take, and whether a piece of work is done.

mod once;
mod partitions;

pub use once::{Done, Records};
pub use partitions::{MAX_PARTITIONS, Share, follow_share, membership_of};

use crate::{
    engine::{
        self, Limit, Loss,
        format::{Handle, Label},
    },
    store::{Record, StoreError},
};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Lock(#[from] engine::Error),
    #[error(
        "there is no room to record this work as done, so it must not start; use a shorter `keep`, \
         or raise --max-records from {0}"
    )]
    Records(u32),
    #[error(
        "the work is done, but its `result` was over {} bytes and is not kept",
        once::MAX_RESULT_BYTES
    )]
    ResultDropped,
}

impl Error {
    fn bad_handle(problem: &str) -> Self {
        engine::Error::Invalid { field: "handle", problem: problem.into() }.into()
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Lock(match error {
            StoreError::QuotaFull => engine::Error::Exhausted(Limit::Quota),
            other => engine::Error::StoreUnavailable(other.to_string()),
        })
    }
}

/// The label of a handle's hold, given what its first key holds now.
fn label_of(handle: &Handle, key: Option<&Record>) -> Result<Label, Error> {
    let key = key.filter(|key| key.created == handle.created);
    let label = Label::of(key.ok_or(engine::Error::Lost(Loss::Ended))?);
    let forged = || Error::bad_handle("is not the one that was issued for this hold");
    label.filter(|label| handle.opens(label)).ok_or_else(forged)
}

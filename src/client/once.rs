//! Work that runs once, as `docs/clients/session.md` describes it.

use std::time::Duration;

use super::{Client, Error, Guard, Lock, moment::Moment, request::to_proto};
use crate::proto::{
    FinishRequest, GetRecordRequest, Mode, OnceRecord, once_service_client::OnceServiceClient,
};

/// Enough for the sidecar to see that a result is too large, and to record the work without it.
const MOST_SENT: usize = 4097;

/// The outcome of [`Client::once`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Once {
    /// Whether this call did the work. If not, it was already done.
    pub ran: bool,
    /// What the work returned, whoever did it.
    pub result: Vec<u8>,
}

pub(crate) enum Turn {
    Done(OnceRecord),
    Yours(Guard),
}

impl Client {
    /// Runs `work` unless it has succeeded within the last `keep`, and waits for whoever is running
    /// it now. It gets the fencing token, and returns up to 4,096 bytes for all callers. If it fails
    /// or is dropped, or the lock is lost, nothing is recorded, and the next caller runs it.
    ///
    /// A crash between the work and its record also runs it again.
    pub async fn once<F, E>(
        &self,
        lock: impl Into<Lock>,
        keep: Duration,
        work: impl FnOnce(i64) -> F,
    ) -> Result<Once, E>
    where
        F: Future<Output = Result<Vec<u8>, E>>,
        E: From<Error>,
    {
        let lock = lock.into();
        if lock.request.mode() != Mode::Unspecified || !lock.request.reentry_key.is_empty() {
            let problem = "`mode` and `reentry_key` would let the work run twice; leave them out";
            return Err(Error::Invalid(problem.into()).into());
        }
        let guard = match self.turn(lock, keep).await? {
            Turn::Done(record) => return Ok(Once { ran: false, result: record.result }),
            Turn::Yours(guard) => guard,
        };
        let outcome = async {
            // In a block, so that even the call of `work` follows a check.
            let result = guard.protect(async { work(guard.token()).await }).await??;
            guard.finish(keep, &result).await?;
            Ok(Once { ran: true, result })
        }
        .await;
        let _ = guard.unlock().await;
        outcome
    }

    pub(crate) async fn turn(&self, mut lock: Lock, keep: Duration) -> Result<Turn, Error> {
        let request =
            GetRecordRequest { name: lock.request.name.clone(), keep: Some(to_proto(keep)) };
        let wait_end = lock.waiting.limit.map(|wait| Moment::now() + wait);
        let wait_left = || wait_end.map(|end| end.left());
        let look = || async {
            let get = |channel| async {
                OnceServiceClient::new(channel).get_record(request.clone()).await
            };
            self.sidecar.with_wait(wait_left()).call(get).await
        };
        if let Some(record) = look().await?.record {
            return Ok(Turn::Done(record));
        }
        lock.waiting.limit = wait_left();
        let guard = self.lock(lock.etcd_guard(true)).await?;
        // Whoever held the lock before may have done the work.
        Ok(look().await?.record.map_or(Turn::Yours(guard), Turn::Done))
    }
}

impl Guard {
    pub(crate) async fn finish(&self, keep: Duration, result: &[u8]) -> Result<(), Error> {
        let request = FinishRequest {
            handle: self.handle.clone(),
            keep: Some(to_proto(keep)),
            result: result[..result.len().min(MOST_SENT)].into(),
        };
        let finish =
            |channel| async { OnceServiceClient::new(channel).finish(request.clone()).await };
        self.sidecar.call(finish).await.map(drop)
    }
}

use std::time::SystemTime;

use tonic::{Request, Response};

use super::{Served, Services, with_owner};
use crate::{
    api::{parse, status::Refusal},
    layers::Done,
    proto::{self, once_response::Outcome, once_service_server::OnceService},
    time::UnixMillis,
};

#[tonic::async_trait]
impl OnceService for Services {
    async fn once(&self, request: Request<proto::OnceRequest>) -> Served<proto::OnceResponse> {
        let (headers, _, proto::OnceRequest { name, keep, ttl, wait, request_id, note }) =
            request.into_parts();
        let rest = proto::LockRequest { guard: true, ..Default::default() };
        let lock = parse::lock(proto::LockRequest { name, ttl, wait, request_id, note, ..rest })?;
        let (name, lock) = (lock.names[0].clone(), with_owner(lock, &headers)?);
        parse::keep(keep)?;

        let answer = |outcome| Ok(Response::new(proto::OnceResponse { outcome: Some(outcome) }));
        if let Some(done) = self.records.get_or_admit(&name).await? {
            return answer(Outcome::Record(done.into()));
        }
        let grant = self.locks.lock(lock).await?;
        // Whoever held the lock before may have done the work.
        let Some(found) = self.records.get_or_admit(&name).await.transpose() else {
            return answer(Outcome::Grant(grant.into()));
        };
        // If this fails, the hold runs out.
        let _ = self.locks.unlock(parse::handle(&grant.handle)?).await;
        answer(Outcome::Record(found?.into()))
    }

    async fn finish(
        &self,
        request: Request<proto::FinishRequest>,
    ) -> Served<proto::FinishResponse> {
        let proto::FinishRequest { handle, keep, result } = request.into_inner();
        self.records.finish(&parse::handle(&handle)?, parse::keep(keep)?, result.into()).await?;
        Ok(Response::new(proto::FinishResponse {}))
    }

    async fn get_record(
        &self,
        request: Request<proto::GetRecordRequest>,
    ) -> Served<proto::GetRecordResponse> {
        let proto::GetRecordRequest { name, keep } = request.into_inner();
        let name = parse::name(&name)?;
        let done = match keep.map(|keep| parse::keep(Some(keep))).transpose()? {
            Some(_) => self.records.get_or_admit(&name).await?,
            None => self.records.get(&name).await?,
        };
        Ok(Response::new(proto::GetRecordResponse { record: done.map(Into::into) }))
    }

    async fn forget(
        &self,
        request: Request<proto::ForgetRequest>,
    ) -> Served<proto::ForgetResponse> {
        if !self.allow_release {
            return Err(Refusal::ReleaseDisabled.into());
        }
        let done = self.records.forget(&parse::name(&request.get_ref().name)?).await?;
        Ok(Response::new(proto::ForgetResponse { record: done.map(Into::into) }))
    }
}

impl From<Done> for proto::OnceRecord {
    fn from(done: Done) -> Self {
        let time = |millis| Some(SystemTime::from(UnixMillis(millis)).into());
        Self {
            result: done.result.into(),
            fencing_token: done.token,
            sidecar: done.id,
            owner: done.owner,
            finish_time: time(done.at),
            expire_time: time(done.until),
            result_dropped: done.dropped,
        }
    }
}

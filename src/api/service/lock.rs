use std::time::{Instant, SystemTime};

use futures_util::{StreamExt, TryStreamExt};
use opentelemetry::Context;
use tonic::{Request, Response, Status};

use super::{Replies, Served, Services, with_owner};
use crate::{
    api::{
        call::{describe_events, describe_grant},
        parse,
        status::Refusal,
    },
    driver::HoldEvent,
    engine::{Blocker, Grant},
    proto::{self, hold_request::Target, hold_response::Event, lock_service_server::LockService},
};

#[tonic::async_trait]
impl LockService for Services {
    type HoldStream = Replies<proto::HoldResponse>;

    async fn lock(&self, request: Request<proto::LockRequest>) -> Served<proto::LockResponse> {
        // In a block, so that a call that waits does not keep its headers.
        let request = {
            let (headers, _, request) = request.into_parts();
            with_owner(parse::lock(request)?, &headers)?
        };
        let asked = Instant::now();
        let grant = self.locks.lock(request).await?;
        describe_grant(&Context::current(), &grant, asked);
        Ok(Response::new(proto::LockResponse { grant: Some(grant.into()) }))
    }

    async fn keep_alive(
        &self,
        request: Request<proto::KeepAliveRequest>,
    ) -> Served<proto::KeepAliveResponse> {
        let grant = self.locks.keep_alive(parse::handle(&request.get_ref().handle)?).await?;
        Ok(Response::new(proto::KeepAliveResponse { grant: Some(grant.into()) }))
    }

    async fn extend(
        &self,
        request: Request<proto::ExtendRequest>,
    ) -> Served<proto::ExtendResponse> {
        let request = request.get_ref();
        let (handle, extension) = (parse::handle(&request.handle)?, parse::extension(request)?);
        let grant = self.locks.extend(handle, extension).await?;
        Ok(Response::new(proto::ExtendResponse { grant: Some(grant.into()) }))
    }

    async fn unlock(
        &self,
        request: Request<proto::UnlockRequest>,
    ) -> Served<proto::UnlockResponse> {
        let was_held = self.locks.unlock(parse::handle(&request.get_ref().handle)?).await?;
        Ok(Response::new(proto::UnlockResponse { was_held }))
    }

    async fn hold(&self, request: Request<proto::HoldRequest>) -> Served<Self::HoldStream> {
        let (headers, _, request) = request.into_parts();
        let events = match request.target {
            Some(Target::Lock(lock)) => self.locks.hold(with_owner(parse::hold(lock)?, &headers)?),
            Some(Target::Handle(handle)) => self.locks.resume(parse::handle(&handle)?),
            None => return Err(Refusal::field("target", "needs `lock` or `handle`").into()),
        };
        let messages = events.inspect_ok(describe_events()).map_ok(|event| proto::HoldResponse {
            event: Some(match event {
                HoldEvent::Queued(blocker) => Event::Queued(blocker.into()),
                HoldEvent::Granted(grant) => Event::Granted(grant.into()),
                HoldEvent::Renewed(grant) => Event::Renewed(grant.into()),
            }),
        });
        Ok(Response::new(messages.map_err(Status::from).boxed()))
    }
}

impl From<Grant> for proto::Grant {
    /// Reads the clocks, so convert a grant only as it is sent.
    fn from(grant: Grant) -> Self {
        // In this order, a pause between the two readings can only shorten the validity.
        let (wall_clock, now) = (SystemTime::now(), crate::time::now());
        let valid_for = grant.valid_until.saturating_duration_since(now);
        Self {
            handle: grant.handle.to_string(),
            fencing_token: grant.token,
            valid_for: valid_for.try_into().ok(),
            expire_time: Some((wall_clock + valid_for).into()),
            guard: grant.guard.map(|guard| proto::Guard {
                keys: guard.keys.iter().map(|key| String::from_utf8_lossy(key).into()).collect(),
                create_revision: guard.created,
            }),
        }
    }
}

impl From<Blocker> for proto::Queued {
    fn from(blocker: Blocker) -> Self {
        let holder = blocker.holder.as_ref();
        Self {
            name: blocker.name,
            ahead: blocker.ahead as u32,
            holder: holder.map(|label| label.sidecar.to_string()).unwrap_or_default(),
            holder_note: holder.map(|label| label.note.clone()).unwrap_or_default(),
            holder_owner: holder.map(|label| label.owner.clone()).unwrap_or_default(),
            other_limit: blocker.other_limit.unwrap_or_default(),
        }
    }
}

//! Locks and elections behind one set of calls. It uses the bare stubs, because the Rust client
//! would hide the answers that are to be checked.

use futures_util::{StreamExt, stream::BoxStream};
use sidelock::internals::proto::{
    self, Grant, campaign_request, campaign_response, command::Action,
    election_service_client::ElectionServiceClient, hold_request, hold_response,
    lock_service_client::LockServiceClient,
};
use tonic::{Code, Request, Status, transport::Channel};
use tonic_types::StatusExt;

use super::{plan::Plan, session::Session};
use crate::{
    history::{CallId, Micros, Mode, Way, duration},
    support::Sidecar,
};

/// Each message is a validity, or `None` for `queued`.
pub type Messages = BoxStream<'static, Result<Option<Grant>, Failure>>;

pub struct Api {
    channel: Channel,
    /// If set, it takes the place of `Hold`, `Campaign` and their unlocks.
    session: Option<Session>,
}

pub enum Failure {
    Busy,
    Lost(String),
    /// Worth another try.
    Unavailable(String),
    Unexpected(String),
}

impl Api {
    pub fn new(sidecar: &Sidecar, session: Option<Session>) -> Self {
        Self { channel: sidecar.channel(), session }
    }

    pub fn has_session(&self) -> bool {
        self.session.is_some()
    }

    /// A unary call is a stream of one message.
    pub async fn ask(&self, call: CallId, plan: &Plan, id: &str) -> Result<Messages, Failure> {
        let request = lock_request(plan, id);
        match plan.ask.way {
            Way::Stream => self.hold(hold_request::Target::Lock(request), Some(call)).await,
            Way::Campaign => {
                let candidate = proto::Candidate {
                    name: request.name,
                    value: call.to_string().into(),
                    ttl: request.ttl,
                    wait: request.wait,
                    request_id: request.request_id,
                    release_on_disconnect: request.release_on_disconnect,
                };
                self.campaign(campaign_request::Target::Candidate(candidate), Some(call)).await
            }
            _ => {
                let grant = self.locks().lock(owned(request, Some(call))).await?.into_inner().grant;
                Ok(futures_util::stream::iter([Ok(grant)]).boxed())
            }
        }
    }

    pub async fn resume(&self, way: Way, handle: &str) -> Result<Messages, Failure> {
        match way {
            Way::Campaign => {
                self.campaign(campaign_request::Target::Handle(handle.into()), None).await
            }
            _ => self.hold(hold_request::Target::Handle(handle.into()), None).await,
        }
    }

    pub async fn keep_alive(&self, handle: &str) -> Result<Option<Grant>, Failure> {
        let request = proto::KeepAliveRequest { handle: handle.into() };
        Ok(self.locks().keep_alive(request).await?.into_inner().grant)
    }

    pub async fn proclaim(&self, call: CallId, handle: &str) -> Result<(), Failure> {
        let value = format!("{call} again").into();
        self.elections().proclaim(proto::ProclaimRequest { handle: handle.into(), value }).await?;
        Ok(())
    }

    /// Says whether it was held.
    pub async fn unlock(&self, way: Way, handle: &str) -> Result<bool, Failure> {
        if let Some(session) = self.session.as_ref().filter(|_| way != Way::Unary) {
            return session.release(handle).await;
        }
        let handle = handle.into();
        Ok(if way == Way::Campaign {
            self.elections().resign(proto::ResignRequest { handle }).await?.get_ref().was_held
        } else {
            self.locks().unlock(proto::UnlockRequest { handle }).await?.get_ref().was_held
        })
    }

    async fn hold(
        &self,
        target: hold_request::Target,
        owner: Option<CallId>,
    ) -> Result<Messages, Failure> {
        use hold_response::Event::{Granted, Renewed};
        if let Some(session) = &self.session {
            let action = match target {
                hold_request::Target::Lock(request) => Action::Lock(request),
                hold_request::Target::Handle(handle) => Action::Resume(handle),
            };
            return Ok(session.hold(action, owner.map(|it| it.to_string()).unwrap_or_default()));
        }
        let request = owned(proto::HoldRequest { target: Some(target) }, owner);
        let stream = self.locks().hold(request).await?;
        let messages = stream.into_inner().map(|message| match message?.event {
            Some(Granted(grant) | Renewed(grant)) => Ok(Some(grant)),
            _ => Ok(None),
        });
        Ok(messages.boxed())
    }

    async fn campaign(
        &self,
        target: campaign_request::Target,
        owner: Option<CallId>,
    ) -> Result<Messages, Failure> {
        use campaign_response::Event::{Granted, Renewed};
        if let Some(session) = &self.session {
            let action = match target {
                campaign_request::Target::Candidate(candidate) => Action::Campaign(candidate),
                campaign_request::Target::Handle(handle) => Action::Resume(handle),
            };
            return Ok(session.hold(action, owner.map(|it| it.to_string()).unwrap_or_default()));
        }
        let request = owned(proto::CampaignRequest { target: Some(target) }, owner);
        let stream = self.elections().campaign(request).await?;
        let messages = stream.into_inner().map(|message| match message?.event {
            Some(Granted(grant) | Renewed(grant)) => Ok(Some(grant)),
            _ => Ok(None),
        });
        Ok(messages.boxed())
    }

    fn locks(&self) -> LockServiceClient<Channel> {
        LockServiceClient::new(self.channel.clone())
    }

    fn elections(&self) -> ElectionServiceClient<Channel> {
        ElectionServiceClient::new(self.channel.clone())
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        let Some(info) = status.get_details_error_info() else {
            return match status.code() {
                Code::Unavailable | Code::Unknown | Code::Cancelled | Code::Internal => {
                    Self::Unavailable("connection broke".into())
                }
                _ => Self::Unexpected(status.to_string()),
            };
        };
        let (code, message) = (status.code().into(), status.message().into());
        proto::Failure { code, reason: info.reason, message, metadata: info.metadata }.into()
    }
}

impl From<proto::Failure> for Failure {
    fn from(mut info: proto::Failure) -> Self {
        match info.reason.as_str() {
            "LOCK_BUSY" => Self::Busy,
            "LOCK_LOST" => Self::Lost(info.metadata.remove("cause").unwrap_or_default()),
            "STORE_UNAVAILABLE" | "SHUTTING_DOWN" => Self::Unavailable(info.reason),
            reason => Self::Unexpected(format!("{reason}: {}", info.message)),
        }
    }
}

fn owned<T>(message: T, owner: Option<CallId>) -> Request<T> {
    let mut request = Request::new(message);
    if let Some(owner) = owner {
        request.metadata_mut().insert("sidelock-owner", owner.into());
    }
    request
}

fn lock_request(plan: &Plan, request_id: &str) -> proto::LockRequest {
    let ask = &plan.ask;
    let span = |span: Micros| duration(span).try_into().unwrap();
    let (mode, limit) = match ask.mode {
        Mode::Exclusive => (proto::Mode::Exclusive, 0),
        Mode::Shared => (proto::Mode::Shared, 0),
        Mode::Semaphore(limit) => (proto::Mode::Semaphore, limit),
    };
    proto::LockRequest {
        name: ask.names[0].clone(),
        extra_names: ask.names[1..].to_vec(),
        ttl: Some(span(ask.ttl)),
        wait: plan.wait.map(span),
        request_id: request_id.into(),
        release_on_disconnect: ask.release_on_disconnect,
        note: format!("caller {}", ask.caller),
        mode: mode.into(),
        limit,
        reentry_key: ask.family.map(|family| format!("family {family}")).unwrap_or_default(),
        max_hold: ask.max_hold.map(span),
        min_hold: ask.min_hold.map(span),
        lock_delay: ask.lock_delay.map(span),
        guard: ask.guard,
        unfair: ask.unfair,
        partitions: 0,
    }
}

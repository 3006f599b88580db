//! The gRPC side of a fake sidecar. It needs no socket, and none of tonic's server features.

use std::{future, time::Duration};

use prost::Message;
use tokio::{sync::mpsc::unbounded_channel, time::sleep};
use tonic::{
    Request, Response, Status,
    body::Body,
    codegen::{http, tokio_stream::wrappers::UnboundedReceiverStream},
    server::{Grpc, ServerStreamingService},
};
use tonic_prost::ProstCodec;

use super::FakeSidecar;
use crate::proto::{
    CampaignRequest, CheckTokenRequest, CheckTokenResponse, HoldRequest, HoldResponse,
    KeepAliveRequest, KeepAliveResponse, UnlockRequest, UnlockResponse, campaign_request,
    hold_request,
};

type Answers<T> = UnboundedReceiverStream<Result<T, Status>>;

/// Answers one request with a stream. On the wire, a unary answer is a stream of one.
struct FakeMethod<F>(F);

impl FakeSidecar {
    /// An election's answers, and `Resign`'s request, have the same encoding as a lock's. `Extend`
    /// is `KeepAlive` with more fields.
    pub(in crate::client) async fn serve(self, call: http::Request<Body>) -> http::Response<Body> {
        if self.queues().is_unavailable {
            return Status::unavailable("it was made unavailable").into_http();
        }
        match call.uri().path().rsplit('/').next() {
            Some("Hold") => respond(call, |request| self.hold(request)).await,
            Some("Campaign") => respond(call, |request| self.campaign(request)).await,
            Some("KeepAlive" | "Extend") => respond(call, |request| self.keep_alive(request)).await,
            Some("Unlock" | "Resign") => respond(call, |request| self.unlock(request)).await,
            Some("CheckToken") => respond(call, |request| self.check(request)).await,
            _ => Status::unimplemented("the fake serves only lock, campaign and check").into_http(),
        }
    }

    fn hold(&self, request: HoldRequest) -> Answers<HoldResponse> {
        match request.target {
            Some(hold_request::Target::Lock(lock)) => self.wait_for(&lock.name, lock.wait),
            _ => once(Err(Status::unimplemented("the fake's streams never break"))),
        }
    }

    fn campaign(&self, request: CampaignRequest) -> Answers<HoldResponse> {
        match request.target {
            Some(campaign_request::Target::Candidate(it)) => self.wait_for(&it.name, it.wait),
            _ => self.hold(HoldRequest::default()),
        }
    }

    fn wait_for(&self, name: &str, wait: Option<prost_types::Duration>) -> Answers<HoldResponse> {
        let wait = wait.and_then(|wait| Duration::try_from(wait).ok());
        let (sender, events) = unbounded_channel();
        let token = self.queues().enqueue(name, wait != Some(Duration::ZERO), sender);
        if let Some(wait) = wait {
            let fake = self.clone();
            tokio::spawn(async move {
                sleep(wait).await;
                fake.queues().refuse(token);
            });
        }
        events.into()
    }

    fn keep_alive(&self, request: KeepAliveRequest) -> Answers<KeepAliveResponse> {
        let grant = self.queues().renew(&request.handle);
        once(grant.map(|grant| KeepAliveResponse { grant: Some(grant) }))
    }

    fn unlock(&self, request: UnlockRequest) -> Answers<UnlockResponse> {
        once(Ok(UnlockResponse { was_held: self.queues().unlock(&request.handle) }))
    }

    fn check(&self, request: CheckTokenRequest) -> Answers<CheckTokenResponse> {
        let held = self.queues().token(&request.name) == Some(request.fencing_token);
        once(Ok(CheckTokenResponse { held }))
    }
}

impl<Asked, Answer, F> ServerStreamingService<Asked> for FakeMethod<F>
where
    F: FnMut(Asked) -> Answers<Answer>,
{
    type Response = Answer;
    type ResponseStream = Answers<Answer>;
    type Future = future::Ready<Result<Response<Answers<Answer>>, Status>>;

    fn call(&mut self, request: Request<Asked>) -> Self::Future {
        future::ready(Ok(Response::new(self.0(request.into_inner()))))
    }
}

async fn respond<Asked: Message + Default + 'static, Answer: Message + 'static>(
    call: http::Request<Body>,
    method: impl FnMut(Asked) -> Answers<Answer>,
) -> http::Response<Body> {
    Grpc::new(ProstCodec::<Answer, Asked>::default())
        .server_streaming(FakeMethod(method), call)
        .await
}

fn once<T>(answer: Result<T, Status>) -> Answers<T> {
    let (sender, answers) = unbounded_channel();
    let _ = sender.send(answer);
    answers.into()
}

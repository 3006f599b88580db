//! The gRPC side of a fake sidecar. It needs no socket, and none of tonic's server features.

use std::{
    future::ready,
    pin::Pin,
    task::{Context, Poll},
};

use prost::Message;
use tonic::{
    Request, Response, Status, Streaming,
    body::Body,
    codegen::{
        BoxFuture, http,
        tokio_stream::{Once, Stream, once},
    },
    server::{Grpc, StreamingService},
};
use tonic_prost::ProstCodec;
use tonic_types::{ErrorDetails, StatusExt as _};

use super::{
    FakeSidecar,
    layers::{FakeShares, finish, get_record},
    queues::FakeQueues,
    refusals::{self, outage, refuse_if},
    session::FakeSession,
};
use crate::proto::{
    CheckTokenRequest, CheckTokenResponse, ElectionState, Failure, LeaderRequest, LeaderResponse,
    ObserveRequest, ObserveResponse, ProclaimRequest, ProclaimResponse, WatchShareRequest,
};

/// On the wire, a single message is a stream of one.
struct FakeMethod<F>(Option<F>);

struct FakeObserver {
    fake: FakeSidecar,
    name: String,
    last: Option<ObserveResponse>,
}

impl FakeSidecar {
    pub(in crate::client) async fn serve(self, call: http::Request<Body>) -> http::Response<Body> {
        match call.uri().path().rsplit('/').next() {
            Some("Session") => {
                let open = |commands| ready(Ok(FakeSession::new(self, commands)));
                respond(call, open).await
            }
            Some("Observe") => respond(call, |request| self.observe(request)).await,
            Some("Leader") => respond(call, |request| self.answer(request, leader)).await,
            Some("Proclaim") => respond(call, |request| self.answer(request, proclaim)).await,
            Some("CheckToken") => respond(call, |request| self.answer(request, check)).await,
            Some("WatchShare") => respond(call, |request| self.watch_share(request)).await,
            Some("GetRecord") => respond(call, |request| self.answer(request, get_record)).await,
            Some("Finish") => respond(call, |request| self.answer(request, finish)).await,
            _ => Status::unimplemented("the fake does not serve this call").into_http(),
        }
    }

    async fn answer<Asked: Default, Answer>(
        self,
        mut request: Streaming<Asked>,
        method: fn(&mut FakeQueues, Asked) -> Result<Answer, Failure>,
    ) -> Result<Once<Result<Answer, Status>>, Status> {
        let request = request.message().await?.unwrap_or_default();
        let answer = self.change(|queues| match queues.is_unavailable {
            true => Err(outage()),
            false => method(queues, request),
        });
        Ok(once(answer.map_err(status)))
    }

    async fn watch_share(
        self,
        mut call: Streaming<WatchShareRequest>,
    ) -> Result<FakeShares, Status> {
        let WatchShareRequest { handle } = call.message().await?.unwrap_or_default();
        Ok(FakeShares { fake: self, handle, last: None })
    }

    async fn observe(self, mut request: Streaming<ObserveRequest>) -> Result<FakeObserver, Status> {
        let ObserveRequest { name } = request.message().await?.unwrap_or_default();
        refusals::name("name", &name).map_err(status)?;
        Ok(FakeObserver { fake: self, name, last: None })
    }
}

impl Stream for FakeObserver {
    type Item = Result<ObserveResponse, Status>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        let mut queues = this.fake.queues();
        queues.wake_on_change(context.waker());
        let (state, leader) = match queues.leader(&this.name) {
            _ if queues.is_unavailable => (ElectionState::Unsure, None),
            None => (ElectionState::Vacant, None),
            leader => (ElectionState::Led, leader),
        };
        let news = ObserveResponse { state: state.into(), leader };
        if this.last.as_ref() == Some(&news) {
            return Poll::Pending;
        }
        Poll::Ready(Some(Ok(this.last.insert(news).clone())))
    }
}

impl<Asked, Answer, Answers, F, Opening> StreamingService<Asked> for FakeMethod<F>
where
    F: FnOnce(Streaming<Asked>) -> Opening,
    Answers: Stream<Item = Result<Answer, Status>>,
    Opening: Future<Output = Result<Answers, Status>> + Send + 'static,
{
    type Response = Answer;
    type ResponseStream = Answers;
    type Future = BoxFuture<Response<Answers>, Status>;

    fn call(&mut self, request: Request<Streaming<Asked>>) -> Self::Future {
        let opening = self.0.take().expect("it serves one call")(request.into_inner());
        Box::pin(async { opening.await.map(Response::new) })
    }
}

fn leader(queues: &mut FakeQueues, request: LeaderRequest) -> Result<LeaderResponse, Failure> {
    refusals::name("name", &request.name)?;
    Ok(LeaderResponse { leader: queues.leader(&request.name) })
}

fn proclaim(
    queues: &mut FakeQueues,
    request: ProclaimRequest,
) -> Result<ProclaimResponse, Failure> {
    refusals::value(&request.value)?;
    queues.hold(&request.handle)?.value = Some(request.value);
    Ok(ProclaimResponse {})
}

fn check(
    queues: &mut FakeQueues,
    request: CheckTokenRequest,
) -> Result<CheckTokenResponse, Failure> {
    refusals::name("name", &request.name)?;
    refuse_if(request.fencing_token <= 0, "fencing_token", "must be positive")?;
    let held = queues.holders(&request.name).any(|it| it.token == request.fencing_token);
    Ok(CheckTokenResponse { held })
}

async fn respond<Asked, Answer, Answers, Opening>(
    call: http::Request<Body>,
    method: impl FnOnce(Streaming<Asked>) -> Opening + Send,
) -> http::Response<Body>
where
    Asked: Message + Default + 'static,
    Answer: Message + 'static,
    Answers: Stream<Item = Result<Answer, Status>> + Send + 'static,
    Opening: Future<Output = Result<Answers, Status>> + Send + 'static,
{
    Grpc::new(ProstCodec::<Answer, Asked>::default())
        .streaming(FakeMethod(Some(method)), call)
        .await
}

pub fn status(Failure { code, reason, message, metadata }: Failure) -> Status {
    let details = ErrorDetails::with_error_info(reason, "sidelock", metadata);
    Status::with_error_details(code.into(), message, details)
}

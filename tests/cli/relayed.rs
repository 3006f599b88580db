//! `run` behind a relay that notes each owner and makes the sidecar's wall clock look wrong.

use std::sync::{Arc, Mutex};

use futures_util::{StreamExt as _, TryStreamExt as _};
use sidelock::internals::proto::{
    ExtendRequest, ExtendResponse, Grant, HoldRequest, HoldResponse, KeepAliveRequest,
    KeepAliveResponse, LockRequest, LockResponse, UnlockRequest, UnlockResponse,
    hold_response::Event,
    lock_service_client::LockServiceClient,
    lock_service_server::{LockService, LockServiceServer},
};
use tonic::{
    Request, Response, Status,
    codegen::BoxStream,
    transport::{Channel, Server, server::TcpIncoming},
};

use crate::{
    harness::*,
    support::{Process, Sidecar},
};

#[tokio::test]
async fn a_run_waits_and_is_renewed_whatever_the_sidecars_clock_shows() {
    let sidecar = Sidecar::dev().await;
    let run_with = async |skew| {
        let (address, _) = Relay::start(&sidecar, skew);
        let name = format!("job{skew}");
        let rival = client(&sidecar).lock(&*name).await.unwrap();
        let words = format!("run --addr {address} --ttl 4s {name} sleep 4");
        let mut run = Process::spawn(cli(&sidecar, &words));
        // By now the request says little about when its grant is sent.
        run.wait_for_log("waited").await;

        rival.unlock().await.unwrap();

        assert_eq!(exit_code(&mut run).await, 0, "{skew}: {}", run.logs());
    };

    tokio::join!(run_with(-60), run_with(-8), run_with(8), run_with(60));
}

#[tokio::test]
async fn a_run_names_its_owner() {
    let sidecar = Sidecar::dev().await;
    let (address, owners) = Relay::start(&sidecar, 0);

    finish(cli(&sidecar, &format!("run --addr {address} job /bin/true"))).await.success();
    finish(cli(&sidecar, &format!("run --addr {address} --owner né job true"))).await.success();

    let owners = owners.lock().unwrap();
    assert!(owners[0].starts_with("pid%20") && owners[0].ends_with("/true"), "{owners:?}");
    assert_eq!(owners[1], "n%C3%A9");
}

type Owners = Arc<Mutex<Vec<String>>>;
type Reply<T> = Result<Response<T>, Status>;

struct Relay {
    sidecar: LockServiceClient<Channel>,
    skew_seconds: i64,
    owners: Owners,
}

impl Relay {
    /// Returns its address. It ends with the test's runtime.
    fn start(sidecar: &Sidecar, skew_seconds: i64) -> (String, Owners) {
        let calls = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap().with_nodelay(Some(true));
        let (address, owners) = (calls.local_addr().unwrap().to_string(), Owners::default());
        let relay = Self { sidecar: sidecar.locks(), skew_seconds, owners: owners.clone() };
        tokio::spawn(Server::builder().serve_with_incoming(LockServiceServer::new(relay), calls));
        (address, owners)
    }
}

#[tonic::async_trait]
impl LockService for Relay {
    type HoldStream = BoxStream<HoldResponse>;

    async fn lock(&self, _: Request<LockRequest>) -> Reply<LockResponse> {
        Err(Status::unimplemented("the client only holds"))
    }

    async fn keep_alive(&self, request: Request<KeepAliveRequest>) -> Reply<KeepAliveResponse> {
        let mut reply = self.sidecar.clone().keep_alive(request.into_inner()).await?.into_inner();
        shift(reply.grant.as_mut().unwrap(), self.skew_seconds);
        Ok(Response::new(reply))
    }

    async fn extend(&self, _: Request<ExtendRequest>) -> Reply<ExtendResponse> {
        Err(Status::unimplemented("`run` never extends"))
    }

    async fn unlock(&self, request: Request<UnlockRequest>) -> Reply<UnlockResponse> {
        Ok(Response::new(self.sidecar.clone().unlock(request.into_inner()).await?.into_inner()))
    }

    async fn hold(&self, request: Request<HoldRequest>) -> Reply<Self::HoldStream> {
        let owner = request.metadata().get("sidelock-owner");
        self.owners.lock().unwrap().extend(owner.map(|it| it.to_str().unwrap().to_owned()));
        let events = self.sidecar.clone().hold(request.into_inner()).await?.into_inner();
        let skew_seconds = self.skew_seconds;
        let shifted = events.map_ok(move |mut reply| {
            if let Some(Event::Granted(grant) | Event::Renewed(grant)) = &mut reply.event {
                shift(grant, skew_seconds);
            }
            reply
        });
        Ok(Response::new(shifted.boxed()))
    }
}

fn shift(grant: &mut Grant, seconds: i64) {
    grant.expire_time.as_mut().unwrap().seconds += seconds;
}

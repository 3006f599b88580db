//! `run` behind a relay that notes each owner and makes the sidecar's wall clock look wrong.

use std::{
    future::ready,
    sync::{Arc, Mutex},
};

use futures_util::{StreamExt as _, TryStreamExt as _};
use sidelock::internals::proto::{
    Command, Event, Granted,
    command::Action,
    event,
    session_service_client::SessionServiceClient,
    session_service_server::{SessionService, SessionServiceServer},
};
use tonic::{
    Request, Response, Status, Streaming,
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
    assert!(owners[0].starts_with("pid ") && owners[0].ends_with("/true"), "{owners:?}");
    assert_eq!(owners[1], "né");
}

type Owners = Arc<Mutex<Vec<String>>>;

struct Relay {
    sidecar: SessionServiceClient<Channel>,
    skew_seconds: i64,
    owners: Owners,
}

impl Relay {
    /// Returns its address. It ends with the test's runtime.
    fn start(sidecar: &Sidecar, skew_seconds: i64) -> (String, Owners) {
        let calls = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap().with_nodelay(Some(true));
        let (address, owners) = (calls.local_addr().unwrap().to_string(), Owners::default());
        let upstream = Channel::from_shared(format!("http://{}", sidecar.address())).unwrap();
        let sidecar = SessionServiceClient::new(upstream.connect_lazy());
        let relay = Self { sidecar, skew_seconds, owners: owners.clone() };
        tokio::spawn(
            Server::builder().serve_with_incoming(SessionServiceServer::new(relay), calls),
        );
        (address, owners)
    }
}

#[tonic::async_trait]
impl SessionService for Relay {
    type SessionStream = BoxStream<Event>;

    async fn session(
        &self,
        request: Request<Streaming<Command>>,
    ) -> Result<Response<Self::SessionStream>, Status> {
        let (owners, skew_seconds) = (self.owners.clone(), self.skew_seconds);
        let commands = request.into_inner().scan((), |(), command| ready(command.ok()));
        let commands = commands.inspect(move |command| {
            if let Some(Action::Lock(_)) = command.action {
                owners.lock().unwrap().push(command.owner.clone());
            }
        });
        let events = self.sidecar.clone().session(commands).await?.into_inner();
        let shifted = events.map_ok(move |mut reply| {
            if let Some(event::Event::Granted(Granted { grant: Some(grant), .. })) =
                &mut reply.event
            {
                grant.expire_time.as_mut().unwrap().seconds += skew_seconds;
            }
            reply
        });
        Ok(Response::new(shifted.boxed()))
    }
}

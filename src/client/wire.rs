//! What carries the calls: a connection for each runtime that makes them, or a fake.

use std::{
    sync::{Arc, Mutex, OnceLock},
    task::{Context, Poll},
    time::Duration,
};

use tokio::{runtime, sync::oneshot, task::JoinHandle, time::Instant};
use tonic::{
    Request,
    body::Body,
    client::Grpc,
    codegen::{BoxFuture, Service, http},
    transport::{self, Channel, Endpoint},
};
use tonic_prost::ProstCodec;

use super::testing::FakeSidecar;

/// How often those who have no deadline look whether the sidecar is frozen.
pub const PROBE_PERIOD: Duration = Duration::from_secs(1);

const PING_PERIOD: Duration = Duration::from_secs(2);
/// h2 closes a connection whose unread small frames, at 256 bytes each, fill half this window.
const CONNECTION_WINDOW_BYTES: u32 = 256 << 20;

#[derive(Clone, Debug)]
pub enum Wire {
    Socket(Channel),
    Fake(FakeSidecar),
}

#[derive(Debug)]
pub enum Destination {
    Socket(Box<Endpoint>),
    Fake(FakeSidecar),
}

/// A connection lives on the runtime that made it, so it would hang another's calls while that
/// runtime is idle, and fail them once it has shut down.
#[derive(Debug)]
pub struct Switchboard {
    destination: Destination,
    lines: Mutex<Vec<Arc<Line>>>,
}

/// One runtime's way to the sidecar.
#[derive(Debug)]
struct Line {
    runtime: runtime::Id,
    /// Closes when the runtime drops its tasks.
    runtime_lives: oneshot::Sender<()>,
    plain: Wire,
    pinged: OnceLock<Wire>,
    probe: Mutex<Option<(Instant, JoinHandle<()>)>>,
}

impl Switchboard {
    pub fn new(destination: Destination) -> Self {
        Self { destination, lines: Mutex::default() }
    }

    /// Sends no pings: hanging up would cost a waiter its place and trigger
    /// `release_on_disconnect`.
    pub fn plain(&self) -> Wire {
        self.line().plain.clone()
    }

    /// Breaks when the sidecar is frozen.
    pub fn pinged(&self) -> Wire {
        let ping = |to: Endpoint| {
            to.http2_keep_alive_interval(PING_PERIOD).keep_alive_timeout(PING_PERIOD)
        };
        self.line().pinged.get_or_init(|| self.destination.connect(ping)).clone()
    }

    /// Whether the last probe was answered, or is still young. Ask every [`PROBE_PERIOD`].
    pub fn is_answering(&self) -> bool {
        let line = self.line();
        let mut last = line.probe.lock().expect("nothing panics under this lock");
        match &*last {
            Some((sent_at, _)) if sent_at.elapsed() < PROBE_PERIOD / 2 => {}
            Some((_, unanswered)) if !unanswered.is_finished() => return false,
            _ => {
                let wire = line.plain.clone();
                let probe = async {
                    let _ = wire.probe().await;
                };
                *last = Some((Instant::now(), tokio::spawn(probe)));
            }
        }
        true
    }

    fn line(&self) -> Arc<Line> {
        let runtime = runtime::Handle::current().id();
        let mut lines = self.lines.lock().expect("nothing panics under this lock");
        lines.retain(|line| !line.runtime_lives.is_closed());
        if let Some(line) = lines.iter().find(|line| line.runtime == runtime) {
            return line.clone();
        }
        let (runtime_lives, sentinel) = oneshot::channel();
        tokio::spawn(sentinel);
        let plain = self.destination.connect(|to| to);
        let (pinged, probe) = Default::default();
        let line = Arc::new(Line { runtime, runtime_lives, plain, pinged, probe });
        lines.push(line.clone());
        line
    }
}

impl Destination {
    pub fn parse(address: &str) -> Option<Self> {
        let endpoint = endpoint(address)?.initial_connection_window_size(CONNECTION_WINDOW_BYTES);
        Some(Self::Socket(endpoint.into()))
    }

    fn connect(&self, adjust: impl FnOnce(Endpoint) -> Endpoint) -> Wire {
        match self {
            Self::Socket(endpoint) => Wire::Socket(adjust(*endpoint.clone()).connect_lazy()),
            Self::Fake(fake) => Wire::Fake(fake.clone()),
        }
    }
}

impl Wire {
    /// A question that the sidecar answers without etcd.
    pub async fn probe(self) -> Result<(), tonic::Status> {
        let mut grpc = Grpc::new(self);
        grpc.ready().await.map_err(|error| tonic::Status::from_error(error.into()))?;
        let path = http::uri::PathAndQuery::from_static("/grpc.health.v1.Health/Check");
        grpc.unary(Request::new(()), path, ProstCodec::<(), ()>::default()).await.map(drop)
    }
}

impl Service<http::Request<Body>> for Wire {
    type Response = http::Response<Body>;
    type Error = transport::Error;
    type Future = BoxFuture<Self::Response, Self::Error>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        match self {
            Self::Socket(channel) => channel.poll_ready(context),
            Self::Fake(_) => Poll::Ready(Ok(())),
        }
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        match self {
            Self::Socket(channel) => Box::pin(channel.call(request)),
            Self::Fake(fake) => {
                let fake = fake.clone();
                Box::pin(async move { Ok(fake.serve(request).await) })
            }
        }
    }
}

fn endpoint(address: &str) -> Option<Endpoint> {
    if let Some(path) = address.strip_prefix("unix:") {
        return address.parse().ok().filter(|_| !path.is_empty());
    }
    let authority = address.strip_prefix("http://").unwrap_or(address).trim_end_matches('/');
    let (host, port) = authority.rsplit_once(':')?;
    let port: u16 = port.parse().ok()?;
    let host = if host.is_empty() { "localhost" } else { host };
    format!("http://{host}:{port}").parse().ok().filter(|_| !host.contains('/'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::{Error, sidecar::Sidecar};

    #[test]
    fn addresses_are_taken_as_people_type_them() {
        for address in ["localhost:7", " http://localhost:7/ ", ":7"] {
            assert_eq!(endpoint(address.trim()).unwrap().uri(), "http://localhost:7/");
        }
        for address in ["[::1]:7", "unix:/run/s.sock", "unix:///run/s.sock", "unix:s.sock", ""] {
            assert!(Sidecar::new(address).is_ok(), "{address}");
        }
    }

    #[test]
    fn a_bad_address_is_refused_before_any_call() {
        for address in ["localhost", "https://localhost:7", "a b:7", "localhost:70000", "unix:"] {
            assert!(matches!(Sidecar::new(address), Err(Error::Invalid(_))), "{address}");
        }
    }
}

//! Load balancers: one for TCP connections, and one for single calls.

use std::convert::Infallible;

use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;
use tonic::{Status, body::Body, transport::Channel};
use tower::ServiceExt;

/// Hands each TCP connection to the next of some servers. Closes them when it is dropped.
pub struct Relay {
    pub address: String,
    targets: watch::Sender<Vec<String>>,
    _accepting: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn to(targets: &[String]) -> Self {
        Self::at("127.0.0.1:0", targets.to_vec()).await
    }

    pub async fn at(address: &str, targets: Vec<String>) -> Self {
        let listener = TcpListener::bind(address).await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (targets, mut latest) = watch::channel(targets);
        let accepting = tokio::spawn(async move {
            loop {
                let targets = latest.borrow_and_update().clone();
                tokio::select! {
                    biased;
                    Ok(()) = latest.changed() => {}
                    () = hand_out(&listener, targets) => {}
                }
            }
        });
        Self { address, targets, _accepting: AbortOnDropHandle::new(accepting) }
    }

    /// Closes the open connections.
    pub fn lead_to(&self, targets: &[String]) {
        self.targets.send_replace(targets.to_vec());
    }
}

async fn hand_out(listener: &TcpListener, targets: Vec<String>) {
    let mut connections = JoinSet::new();
    for target in targets.into_iter().cycle() {
        let (mut client, _) = listener.accept().await.unwrap();
        connections.spawn(async move {
            let mut server = TcpStream::connect(target).await?;
            client.set_nodelay(true).and(server.set_nodelay(true))?;
            copy_bidirectional(&mut client, &mut server).await
        });
    }
}

/// Routes each gRPC call by itself, as a service mesh does.
pub struct Router {
    pub address: String,
    _accepting: AbortOnDropHandle<()>,
}

impl Router {
    /// `route` gives the address for a method's path, or the error to answer with.
    pub async fn by(
        route: impl Fn(&str) -> Result<String, Status> + Clone + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let service = service_fn(move |call: http::Request<Incoming>| {
            let forwarded = forward(route(call.uri().path()), call);
            async { Ok::<_, Infallible>(forwarded.await.unwrap_or_else(Status::into_http)) }
        });
        let accepting = tokio::spawn(async move {
            let (server, mut connections) =
                (http2::Builder::new(TokioExecutor::new()), JoinSet::new());
            while let Ok((client, _)) = listener.accept().await {
                client.set_nodelay(true).unwrap();
                connections.spawn(server.serve_connection(TokioIo::new(client), service.clone()));
            }
        });
        Self { address, _accepting: AbortOnDropHandle::new(accepting) }
    }
}

async fn forward(
    target: Result<String, Status>,
    call: http::Request<Incoming>,
) -> Result<http::Response<Body>, Status> {
    let channel = Channel::from_shared(format!("http://{}", target?)).unwrap().connect_lazy();
    channel.oneshot(call.map(Body::new)).await.map_err(|it| Status::unavailable(it.to_string()))
}

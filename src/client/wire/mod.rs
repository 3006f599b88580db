//! What carries the calls: a connection, or a fake.

mod socket;
mod tasks;

use std::{
    task::{Context, Poll},
    time::Duration,
};

use tonic::{
    body::Body,
    codegen::{BoxFuture, Service, http},
    transport::{self, Channel, Endpoint},
};

use self::socket::Connector;
pub use self::tasks::Tasks;
use super::testing::FakeSidecar;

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
    Socket(Box<Endpoint>, Connector),
    Fake(FakeSidecar),
}

impl Destination {
    pub fn parse(address: &str) -> Option<Self> {
        let (endpoint, connector) = match address.strip_prefix("unix:") {
            Some(path) => {
                let path = Some(path.strip_prefix("//").unwrap_or(path));
                let path = path.filter(|path| !path.is_empty())?.to_owned();
                (Endpoint::from_static("http://localhost"), Connector::Unix(path))
            }
            None => {
                let authority = authority(address)?;
                (format!("http://{authority}").parse().ok()?, Connector::Tcp(authority))
            }
        };
        let endpoint = endpoint.initial_connection_window_size(CONNECTION_WINDOW_BYTES);
        Some(Self::Socket(endpoint.into(), connector))
    }

    /// Never hangs up on silence, which would cost a waiter its place and trigger
    /// `release_on_disconnect`.
    pub fn plain(&self, tasks: &Tasks) -> Wire {
        self.connect(|to| to.executor(tasks.clone()))
    }

    /// Breaks when the sidecar is frozen.
    pub fn pinged(&self) -> Wire {
        self.connect(|to| to.http2_keep_alive_interval(PING_PERIOD).keep_alive_timeout(PING_PERIOD))
    }

    fn connect(&self, adjust: impl FnOnce(Endpoint) -> Endpoint) -> Wire {
        match self {
            Self::Socket(endpoint, connector) => {
                let endpoint = adjust(*endpoint.clone());
                Wire::Socket(endpoint.connect_with_connector_lazy(connector.clone()))
            }
            Self::Fake(fake) => Wire::Fake(fake.clone()),
        }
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

fn authority(address: &str) -> Option<String> {
    let authority = address.strip_prefix("http://").unwrap_or(address).trim_end_matches('/');
    let (host, port) = authority.rsplit_once(':')?;
    let port: u16 = port.parse().ok()?;
    let host = if host.is_empty() { "localhost" } else { host };
    (!host.contains('/')).then(|| format!("{host}:{port}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::{Error, sidecar::Sidecar};

    #[test]
    fn addresses_are_taken_as_people_type_them() {
        for address in ["localhost:7", " http://localhost:7/ ", ":7"] {
            assert_eq!(authority(address.trim()).unwrap(), "localhost:7");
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

//! Lets a line's calls out only on a connection that is known to lead to the session's cluster.
//!
//! After a break, the same address may lead anywhere. So each new connection is vetted first.

use std::sync::{Arc, Mutex, OnceLock, atomic::AtomicU64};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio::sync::watch;
use tonic::{body::Body, transport};
use tower::{BoxError, ServiceExt};

use super::{
    census::{Census, mismatch},
    connection::{Connection, with_headers},
    errors::{Fault, FaultKind},
    login::Token,
};
use crate::store::{Cluster, StoreError};

/// What the lines of a session share.
pub struct Destination {
    pub census: Arc<Census>,
    pub member: usize,
    pub token: watch::Sender<Token>,
    /// Of the first connection. A session never goes over to another cluster.
    cluster: OnceLock<u64>,
}

pub struct Gate {
    destination: Arc<Destination>,
    transport: transport::Endpoint,
    reads: Arc<AtomicU64>,
    latest: Mutex<Option<Attempt>>,
}

/// All calls that wait for a connection share one attempt, which outlives any of them.
type Attempt = Shared<BoxFuture<'static, Result<Connection, Fault>>>;

impl Destination {
    pub fn new(census: Arc<Census>, member: usize) -> Arc<Self> {
        Arc::new(Self { census, member, token: watch::Sender::new(None), cluster: OnceLock::new() })
    }

    pub fn cluster(&self) -> u64 {
        *self.cluster.get().expect("a session opens with a connection")
    }

    /// For every reply too, since a proxy may route each call by itself.
    pub fn expect_cluster(&self, id: u64) -> Result<(), Fault> {
        if id == self.cluster() {
            return Ok(());
        }
        let why = mismatch(Cluster { id, members: None }, self.cluster());
        Err(FaultKind::OtherCluster.with(StoreError::Unknown(why)))
    }

    async fn connect(
        self: Arc<Self>,
        transport: transport::Endpoint,
        reads: Arc<AtomicU64>,
    ) -> Result<Connection, Fault> {
        let token = self.token.borrow().clone();
        let connection =
            Connection::open(&self.census.settings, transport, token.clone(), reads).await?;
        let Connection { cluster, new_token, .. } = &connection;
        self.census.vet(self.member, *cluster, new_token.clone().or(token)).await?;
        self.cluster.get_or_init(|| cluster.id);
        self.expect_cluster(cluster.id)?;
        if new_token.is_some() {
            self.token.send_replace(new_token.clone());
        }
        Ok(connection)
    }
}

impl Gate {
    /// Counts in `reads` whenever bytes come.
    pub fn new(
        destination: Arc<Destination>,
        transport: transport::Endpoint,
        reads: Arc<AtomicU64>,
    ) -> Arc<Self> {
        Arc::new(Self { destination, transport, reads, latest: Mutex::default() })
    }

    pub async fn pass(
        self: Arc<Self>,
        request: http::Request<Body>,
    ) -> Result<http::Response<Body>, BoxError> {
        let channel = self.connection().await?.socket.channel();
        let request = with_headers(request, self.destination.token.borrow().clone());
        Ok(channel.oneshot(request).await?)
    }

    pub async fn connection(&self) -> Result<Connection, Fault> {
        self.attempt().await.map_err(Fault::before_sending)
    }

    fn attempt(&self) -> Attempt {
        let is_usable = |connection: &Connection| {
            connection.socket.is_open() && self.destination.census.admits(connection.cluster)
        };
        let mut latest = self.latest.lock().expect("no panic while locked");
        latest.take_if(|it| it.peek().is_some_and(|ended| !ended.as_ref().is_ok_and(is_usable)));
        let connect = || {
            let destination = self.destination.clone();
            destination.connect(self.transport.clone(), self.reads.clone()).boxed().shared()
        };
        latest.get_or_insert_with(connect).clone()
    }
}

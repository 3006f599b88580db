//! Makes one connection to an endpoint, and asks what is at its other end.

use std::{
    error::Error as _,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use etcd_client::{Channel, Client, Error, MemberListResponse};
use http::HeaderValue;
use tokio::time::timeout;
use tonic::{body::Body, transport};
use tower::{BoxError, ServiceExt, util::BoxCloneSyncService};

use super::{
    errors::{Fault, FaultKind},
    login::{self, Token},
    settings::Settings,
    socket::Socket,
};
use crate::store::{Cluster, StoreError};

/// What etcd may send on one stream ahead of its reader.
const STREAM_WINDOW: u32 = 256 << 10;
/// Never filled, since each stream has its own. h2 closes a connection once its unread frames,
/// at up to 256 bytes each however small, come to half of this, and a mass delete sends many.
const CONNECTION_WINDOW: u32 = 1 << 30;
const LOGIN_PATH: &str = "/etcdserverpb.Auth/Authenticate";

/// Leads to one process for as long as it lasts.
#[derive(Clone)]
pub struct Connection {
    pub socket: Socket,
    pub cluster: Cluster,
    /// From a login that it had to make. It is of use only in that cluster.
    pub new_token: Token,
}

impl Connection {
    /// Counts in `reads` whenever bytes come.
    pub async fn open(
        settings: &Settings,
        transport: transport::Endpoint,
        token: Token,
        reads: Arc<AtomicU64>,
    ) -> Result<Self, Fault> {
        // No HTTP/2 pings: etcd punishes frequent ones, and they say nothing about its health.
        let transport = transport
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            // The rest of a reply that we gave up on counts as such an error.
            .http2_max_local_error_reset_streams(None);
        let socket = Socket::new(&transport, settings.dial_timeout, reads);
        let mut client = client_on(channel(&socket, token.clone())).await;
        let mut members = within(settings.dial_timeout, client.member_list()).await?;
        let mut new_token = None;
        if members.as_ref().is_err_and(|error| calls_for_login(error, &token))
            && let Some(granted) = login::log_in(settings, &client).await?
        {
            new_token = Some(granted);
            client = client_on(channel(&socket, new_token.clone())).await;
            members = within(settings.command_timeout, client.member_list()).await?;
        }
        let cluster = match members.map_err(Fault::from) {
            Err(fault) if fault.kind == FaultKind::PermissionDenied => {
                within(settings.command_timeout, hidden_cluster(settings, &client)).await??
            }
            members => cluster_of(&members?)?,
        };
        Ok(Self { socket, cluster, new_token })
    }
}

pub fn cluster_of(list: &MemberListResponse) -> Result<Cluster, Fault> {
    // The proxy makes up a list of its own, without a header.
    let id = list.header().ok_or_else(Fault::grpc_proxy)?.cluster_id();
    Ok(Cluster { id, members: Some(list.members().len()) })
}

pub async fn client_on(channel: Channel) -> Client {
    Client::from_channel(channel, None).await.expect("without a user, making a client calls nobody")
}

pub fn with_headers(mut request: http::Request<Body>, token: Token) -> http::Request<Body> {
    // A member without a leader then says so, instead of keeping the call waiting.
    request.headers_mut().insert("hasleader", HeaderValue::from_static("true"));
    // Some versions refuse a login that bears an expired token.
    if request.uri().path() != LOGIN_PATH
        && let Some(token) = token
    {
        request.headers_mut().insert("token", token);
    }
    request
}

fn channel(socket: &Socket, token: Token) -> Channel {
    let channel = socket.channel().map_request(move |request| with_headers(request, token.clone()));
    Channel::Custom(BoxCloneSyncService::new(channel.map_err(BoxError::from)))
}

/// Without a token, etcd goes by the name in a client certificate, and may refuse that in any way.
fn calls_for_login(error: &Error, token: &Token) -> bool {
    matches!(error, Error::GRpcStatus(status) if status.source().is_none()
        && (token.is_none() || Fault::from(Error::GRpcStatus(status.clone())).needs_login()))
}

/// 3.4.42, 3.5.28 and 3.6.9 show their members to root alone. Even a refused watch has a header.
async fn hidden_cluster(settings: &Settings, client: &Client) -> Result<Cluster, Fault> {
    let mut watch = client.watch_client().watch(settings.probe_key(), None).await?;
    let id = watch.message().await?.and_then(|reply| Some(reply.header()?.cluster_id()));
    let id = id.ok_or_else(|| StoreError::Unavailable("it does not name its cluster".into()))?;
    Ok(Cluster { id, members: None })
}

async fn within<T>(limit: Duration, call: impl Future<Output = T>) -> Result<T, Fault> {
    timeout(limit, call).await.map_err(|_| Fault::no_answer(limit))
}

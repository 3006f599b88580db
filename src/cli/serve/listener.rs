//! Binds an address and accepts its connections.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use anyhow::Context;
use rustix::io::Errno;
use socket2::{Domain, Socket, Type};
use tokio::{net::TcpListener, task::JoinSet, time::sleep};

use super::{address::Address, unix::UnixSocket};
use crate::{
    api::{AnyAuthority, ConnectionLimit, Connections, Handler},
    hosts::Hosts,
};

/// The kernel lowers this to its own limit.
pub const BACKLOG: i32 = 65_535;
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

pub struct Listener {
    /// `api`, `admin` or `elect`.
    role: &'static str,
    /// With the real port, if port 0 was asked for.
    pub address: Address,
    sockets: Sockets,
}

enum Sockets {
    Tcp(Vec<TcpListener>),
    Unix(UnixSocket),
}

impl Listener {
    pub fn bind(role: &'static str, asked: &Address, socket_mode: u32) -> anyhow::Result<Self> {
        let mut address = asked.clone();
        let sockets = match &mut address {
            Address::Tcp { ips, port, .. } => bind_all(ips, port).map(Sockets::Tcp),
            Address::Unix(path) => UnixSocket::bind(path, socket_mode).map(Sockets::Unix),
        };
        let sockets = sockets.with_context(|| format!("cannot listen on {asked}"))?;
        Ok(Self { role, address, sockets })
    }

    pub fn hosts(&self) -> Hosts {
        match self.address {
            Address::Unix(_) => Hosts::Any,
            _ if self.address.is_remote() => Hosts::Private,
            _ => Hosts::Local,
        }
    }

    /// Accepts connections, and keeps the address, until `tasks` is dropped.
    pub fn serve(
        self,
        handler: Handler,
        limit: &ConnectionLimit,
        connections: &Connections,
        tasks: &mut JoinSet<()>,
    ) {
        let address = match &self.address {
            Address::Tcp { ips, port, .. } => SocketAddr::new(ips[0], *port).to_string(),
            unix => unix.to_string(),
        };
        tracing::info!(listener = %self.role, %address, "listening");
        match self.sockets {
            Sockets::Tcp(sockets) => {
                for socket in sockets {
                    tasks.spawn(accept_tcp(
                        socket,
                        handler.clone(),
                        limit.clone(),
                        connections.clone(),
                    ));
                }
            }
            Sockets::Unix(socket) => {
                tasks.spawn(accept_unix(socket, handler, limit.clone(), connections.clone()));
            }
        }
    }
}

async fn accept_tcp(
    socket: TcpListener,
    handler: Handler,
    limit: ConnectionLimit,
    connections: Connections,
) {
    loop {
        match socket.accept().await {
            Ok((stream, _)) => {
                // Fails only on a connection that is already gone.
                let _ = stream.set_nodelay(true);
                let (reader, writer) = stream.into_split();
                connections.serve(reader, writer, limit.take().await, handler.clone());
            }
            Err(error) => pause(error).await,
        }
    }
}

async fn accept_unix(
    socket: UnixSocket,
    handler: Handler,
    limit: ConnectionLimit,
    connections: Connections,
) {
    loop {
        match socket.listener.accept().await {
            Ok((stream, _)) => {
                let (reader, writer) = stream.into_split();
                connections.serve(
                    AnyAuthority::new(reader),
                    writer,
                    limit.take().await,
                    handler.clone(),
                );
            }
            Err(error) => pause(error).await,
        }
    }
}

async fn pause(error: io::Error) {
    tracing::warn!(%error, "cannot accept a connection");
    sleep(ACCEPT_PAUSE).await;
}

/// Binds one port on every address, and fills in `port` if it is 0.
fn bind_all(ips: &[IpAddr], port: &mut u16) -> io::Result<Vec<TcpListener>> {
    let asked = *port;
    let mut sockets: Vec<TcpListener> = Vec::new();
    for &ip in ips {
        match bind_one(SocketAddr::new(ip, *port), ips.len() > 1) {
            Ok(socket) => {
                *port = socket.local_addr()?.port();
                sockets.push(socket);
            }
            Err(error) if sockets.is_empty() => return Err(error),
            Err(error) => match Errno::from_io_error(&error) {
                Some(Errno::AFNOSUPPORT | Errno::ADDRNOTAVAIL) if ip.is_ipv6() => {}
                // The port that the kernel chose is free in one family only.
                Some(Errno::ADDRINUSE) if asked == 0 => {
                    *port = 0;
                    return bind_all(ips, port);
                }
                _ => return Err(error),
            },
        }
    }
    Ok(sockets)
}

fn bind_one(address: SocketAddr, own_family_only: bool) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(own_family_only)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

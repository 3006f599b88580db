//! Loopback ports that stay ours while a process restarts on them.

use std::{
    net::{Ipv4Addr, SocketAddr, UdpSocket},
    ops::Range,
};

use tokio::net::TcpSocket;

/// Below the range from which the kernel serves port 0 and outgoing connections.
const PORTS: Range<u16> = 12_000..30_000;

/// A claim on a TCP port. Holding the UDP port of the same number keeps off every other test, in
/// this process or another, and leaves nothing behind.
pub struct Port(UdpSocket);

impl Port {
    pub fn claim() -> Self {
        PORTS.into_iter().find_map(|_| Self::try_claim(fastrand::u16(PORTS))).expect("a free port")
    }

    pub fn number(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }

    /// As `127.0.0.1:PORT`.
    pub fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }

    fn try_claim(number: u16) -> Option<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let claim = UdpSocket::bind(address).ok()?;
        let trial = TcpSocket::new_v4().ok()?;
        trial.set_reuseaddr(true).ok()?;
        trial.bind(address).ok()?;
        Some(Self(claim))
    }
}

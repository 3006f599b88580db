//! Where to listen, as people type it.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket},
    path::{self, PathBuf},
    str::FromStr,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// `ips` is what `host` stands for, IPv4 first.
    Tcp {
        host: String,
        ips: Vec<IpAddr>,
        port: u16,
    },
    Unix(PathBuf),
}

impl Address {
    /// Whether another host could connect.
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Tcp { ips, .. } if !ips.iter().all(IpAddr::is_loopback))
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Some(path) = text.strip_prefix("unix:") {
            let path = path::absolute(path.strip_prefix("//").unwrap_or(path));
            return path.map(Self::Unix).map_err(|_| "needs a path after `unix:`".to_owned());
        }
        let text = text.strip_prefix("http://").unwrap_or(text).trim_end_matches('/');
        let (host, port) = text.rsplit_once(':').unwrap_or(("localhost", text));
        let port = port.parse().map_err(|_| "must be HOST:PORT, :PORT or unix:PATH".to_owned())?;
        Ok(Self::Tcp { host: host.to_owned(), ips: resolve(host)?, port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port, .. } => write!(formatter, "{host}:{port}"),
            Self::Unix(path) => write!(formatter, "unix:{}", path.display()),
        }
    }
}

/// Whether this network namespace has `ip` itself. Nothing is sent.
pub fn is_own(ip: IpAddr) -> bool {
    // Under `ip_nonlocal_bind`, only the second step fails.
    UdpSocket::bind((ip, 0)).and_then(|socket| socket.connect(socket.local_addr()?)).is_ok()
}

fn resolve(host: &str) -> Result<Vec<IpAddr>, String> {
    match host {
        "" => Ok(vec![Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()]),
        // Both, whatever the resolver says: the app's may say otherwise.
        "localhost" => Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]),
        _ => {
            let found = (host.trim_matches(['[', ']']), 0).to_socket_addrs();
            let found = found.map_err(|error| format!("cannot resolve {host:?}: {error}"))?;
            let mut ips: Vec<IpAddr> = found.map(|address: SocketAddr| address.ip()).collect();
            ips.sort();
            ips.dedup();
            Ok(ips)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn addresses_are_taken_as_people_type_them() {
        for (typed, meant, remote) in [
            ("7420", "localhost:7420", false),
            (" http://localhost:7420/ ", "localhost:7420", false),
            ("[::1]:7420", "[::1]:7420", false),
            ("unix:///run/a.sock", "unix:/run/a.sock", false),
            (":7421", ":7421", true),
            ("0.0.0.0:7421", "0.0.0.0:7421", true),
        ] {
            let address: Address = typed.parse().unwrap();
            assert_eq!((&*address.to_string(), address.is_remote()), (meant, remote));
        }
    }
}

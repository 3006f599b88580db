//! Tells the names of this host from those that a web page can point at it, by DNS rebinding.

use std::net::IpAddr;

use http::uri::Authority;

/// Endings that public DNS does not serve, so that no web page can rebind them.
const PRIVATE_DOMAINS: [&str; 4] = [".localhost", ".local", ".internal", ".svc"];

/// The `Host` headers that a listener accepts.
#[derive(Clone, Copy, Debug)]
pub enum Hosts {
    /// `localhost` and IP addresses.
    Local,
    /// Those, and the names that Compose and Kubernetes give to services.
    Private,
    /// For Unix sockets, which no browser reaches.
    Any,
}

impl Hosts {
    pub fn accepts(self, authority: &[u8]) -> bool {
        let host = Authority::try_from(authority).map(|parsed| parsed.host().to_ascii_lowercase());
        let host = host.as_deref().map(|host| host.trim_end_matches('.'));
        match self {
            Self::Local => host.is_ok_and(is_local),
            Self::Private => host.is_ok_and(|host| is_local(host) || is_private(host)),
            Self::Any => true,
        }
    }
}

fn is_local(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

fn is_private(host: &str) -> bool {
    !host.contains('.') || PRIVATE_DOMAINS.iter().any(|domain| host.ends_with(domain))
}

#[cfg(test)]
mod tests {
    use super::Hosts;

    #[test]
    fn only_a_remote_listener_accepts_service_names_and_neither_accepts_public_ones() {
        for host in ["sidelock:7420", "locks.shop.svc", "locks.shop.svc.cluster.local."] {
            assert!(Hosts::Private.accepts(host.as_bytes()), "{host}");
            assert!(!Hosts::Local.accepts(host.as_bytes()), "{host}");
        }
        for host in ["page.example", "svc.page.example:7420", "localhost@page.example", ""] {
            assert!(!Hosts::Private.accepts(host.as_bytes()), "{host}");
        }
    }
}

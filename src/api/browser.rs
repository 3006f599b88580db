//! Keeps web pages out. A browser on this host can reach loopback, and the API has no
//! authentication.

use std::net::IpAddr;

use axum::{
    Router,
    extract::Request,
    middleware::{Next, from_fn},
};
use http::{
    header::{HOST, ORIGIN},
    uri::Authority,
};

use super::{json::error_response, status::Refusal};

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
    /// Refuses web pages on every path of `router`.
    pub(super) fn guard(self, router: Router) -> Router {
        router.layer(from_fn(move |request: Request, next: Next| async move {
            match self.refuse_browsers(&request) {
                Ok(()) => next.run(request).await,
                Err(refusal) => error_response(&refusal.into()),
            }
        }))
    }

    fn refuse_browsers(self, request: &Request) -> Result<(), Refusal> {
        let headers = request.headers();
        // `none` marks an address that the user typed.
        let from_page = headers.get("sec-fetch-site").is_some_and(|site| site != "none");
        if from_page || headers.contains_key(ORIGIN) {
            let message = "web pages may not use sidelock; send no Origin or Sec-Fetch-Site header";
            return Err(Refusal::Browser(message.to_owned()));
        }
        // After DNS rebinding a page's GET has neither header, but it names the page's own host.
        let host = headers.get(HOST).map(|host| host.as_bytes());
        match host.or(request.uri().authority().map(|host| host.as_str().as_bytes())) {
            Some(host) if !self.accepts(host) => Err(Refusal::Browser(format!(
                "the Host {:?} may be a web page's; use localhost or an IP address",
                String::from_utf8_lossy(host)
            ))),
            _ => Ok(()),
        }
    }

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

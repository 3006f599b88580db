//! Keeps web pages out. A browser on this host can reach loopback, and the API has no
//! authentication.

use axum::{
    Router,
    extract::Request,
    middleware::{Next, from_fn},
};
use http::header::{HOST, ORIGIN};

use super::{json::error_response, status::Refusal};
use crate::hosts::Hosts;

/// Refuses web pages on every path of `router`.
pub fn guard(hosts: Hosts, router: Router) -> Router {
    router.layer(from_fn(move |request: Request, next: Next| async move {
        match refuse_browsers(hosts, &request) {
            Ok(()) => next.run(request).await,
            Err(refusal) => error_response(&refusal.into()),
        }
    }))
}

fn refuse_browsers(hosts: Hosts, request: &Request) -> Result<(), Refusal> {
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
        Some(host) if !hosts.accepts(host) => Err(Refusal::Browser(format!(
            "the Host {:?} may be a web page's; use localhost or an IP address",
            String::from_utf8_lossy(host)
        ))),
        _ => Ok(()),
    }
}

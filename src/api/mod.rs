//! The gRPC and HTTP edges: parse, call, map errors.
//!
//! A connection gets a slot (`connection_limit`), speaks HTTP/1 or HTTP/2 (`connection`), and has
//! its requests routed to a method (`grpc`, `json`). Every call then takes the same steps (`call`)
//! to `service`.

mod admin;
mod authority;
mod batch_gate;
mod browser;
mod call;
mod connection;
mod connection_limit;
mod elector;
mod grpc;
mod json;
mod method;
mod pacing;
pub mod parse;
mod service;
mod status;

use std::{convert::Infallible, sync::Arc};

use axum::{Router, routing::future::RouteFuture};
use http::Request;
use hyper::body::Incoming;
use tower::Service;

use crate::hosts::Hosts;

pub use admin::Admin;
pub use authority::AnyAuthority;
pub use call::{CallLimits, Pipeline};
pub use connection::Connections;
pub use connection_limit::ConnectionLimit;
pub use elector::Elector;
pub use service::{Diagnose, Services};

/// Answers the requests of one listener.
#[derive(Clone)]
pub struct Handler {
    grpc: Router,
    http: Router,
}

impl Handler {
    /// Serves the API in gRPC and in JSON.
    pub async fn api(pipeline: &Arc<Pipeline>, hosts: Hosts) -> Self {
        Self {
            grpc: grpc::router(pipeline).await,
            http: browser::guard(hosts, json::router(pipeline)),
        }
    }

    /// Treats gRPC as any other request.
    fn plain(router: Router) -> Self {
        Self { grpc: router.clone(), http: router }
    }

    fn answer(&self, request: Request<Incoming>) -> RouteFuture<Infallible> {
        let router = if grpc::is_grpc(&request) { &self.grpc } else { &self.http };
        router.clone().call(request)
    }
}

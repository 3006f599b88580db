//! HTTP and JSON. A request is turned into protobuf, and its replies back, so gRPC runs the same code.

mod input;
mod output;

use std::{future::ready, sync::Arc};

use axum::{Router, extract::Request, response::Response, routing::on};
use futures_util::{FutureExt, TryFutureExt};
use http::Method as Verb;

pub use input::encode;
pub use output::{error_response, json_response, raw_error_response};

use super::{
    call::{Encoding, Pipeline},
    method::Method,
    status::Refusal,
};

static ROUTES: [(Verb, &str, &str); 24] = [
    (Verb::POST, "/v1/lock", "sidelock.v1.LockService/Lock"),
    (Verb::POST, "/v1/keepalive", "sidelock.v1.LockService/KeepAlive"),
    (Verb::POST, "/v1/extend", "sidelock.v1.LockService/Extend"),
    (Verb::POST, "/v1/unlock", "sidelock.v1.LockService/Unlock"),
    (Verb::POST, "/v1/hold", "sidelock.v1.LockService/Hold"),
    (Verb::POST, "/v1/campaign", "sidelock.v1.ElectionService/Campaign"),
    (Verb::POST, "/v1/proclaim", "sidelock.v1.ElectionService/Proclaim"),
    (Verb::POST, "/v1/resign", "sidelock.v1.ElectionService/Resign"),
    (Verb::GET, "/v1/leader", "sidelock.v1.ElectionService/Leader"),
    (Verb::GET, "/v1/observe", "sidelock.v1.ElectionService/Observe"),
    (Verb::POST, "/v1/share", "sidelock.v1.PartitionService/WatchShare"),
    (Verb::POST, "/v1/once", "sidelock.v1.OnceService/Once"),
    (Verb::POST, "/v1/finish", "sidelock.v1.OnceService/Finish"),
    (Verb::GET, "/v1/record", "sidelock.v1.OnceService/GetRecord"),
    (Verb::POST, "/v1/forget", "sidelock.v1.OnceService/Forget"),
    (Verb::GET, "/v1/locks", "sidelock.v1.InspectService/ListLocks"),
    (Verb::GET, "/v1/queue", "sidelock.v1.InspectService/GetQueue"),
    (Verb::GET, "/v1/watch", "sidelock.v1.InspectService/WatchQueue"),
    (Verb::GET, "/v1/tickets", "sidelock.v1.InspectService/WatchTickets"),
    (Verb::GET, "/v1/deadlocks", "sidelock.v1.InspectService/FindDeadlocks"),
    (Verb::GET, "/v1/check", "sidelock.v1.InspectService/CheckToken"),
    (Verb::POST, "/v1/release", "sidelock.v1.InspectService/Release"),
    (Verb::POST, "/v1/recall", "sidelock.v1.InspectService/Recall"),
    (Verb::GET, "/v1/diagnose", "sidelock.v1.InspectService/Diagnose"),
];

pub fn router(pipeline: &Arc<Pipeline>) -> Router {
    let mut router = Router::new().fallback(unknown_path);
    for (verb, path, full_name) in &ROUTES {
        let method = Method::named(full_name).expect("every route leads to a method");
        let pipeline = Arc::clone(pipeline);
        let call = move |request: Request| {
            let answer = pipeline.run(method, Encoding::Json, request);
            let heartbeat = pipeline.heartbeat();
            let answer = answer.and_then(move |it| output::translate(method, it, heartbeat));
            answer.map(|answer| answer.unwrap_or_else(|status| error_response(&status)))
        };
        let route = on(verb.clone().try_into().expect("axum knows GET and POST"), call)
            .fallback(|| ready(error_response(&Refusal::Verb(verb.clone()).into())));
        router = router.route(path, route.clone()).route(&format!("{path}/"), route);
    }
    router.with_state(())
}

async fn unknown_path() -> Response {
    let routes = ROUTES.each_ref().map(|(verb, path, _)| format!("{verb} {path}"));
    error_response(&Refusal::Path(routes.join(", ")).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_grpc_method_but_the_session_has_a_route() {
        for name in Method::all().iter().filter(|it| !it.is_session).map(Method::full_name) {
            assert!(ROUTES.iter().any(|route| route.2 == name), "{name}");
        }
    }
}

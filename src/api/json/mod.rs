//! HTTP and JSON. A request is turned into gRPC, and its answer back, so both run the same code.

mod input;
mod output;

use bytes::Bytes;
use http::{HeaderValue, Method as Verb, Request, StatusCode, header::ALLOW};
use http_body_util::BodyExt;
use tonic::Status;

pub use output::{error_response, json_response, raw_error_response};

use super::{
    Response,
    layer::{Call, Concern, ConcernLayer, Encoding, Next, Pending, frame, unframe},
    method::Method,
    status::Refusal,
};

static ROUTES: [(Verb, &str, &str); 7] = [
    (Verb::POST, "/v1/lock", "/sidelock.v1.LockService/Lock"),
    (Verb::POST, "/v1/keepalive", "/sidelock.v1.LockService/KeepAlive"),
    (Verb::POST, "/v1/unlock", "/sidelock.v1.LockService/Unlock"),
    (Verb::GET, "/v1/locks", "/sidelock.v1.InspectService/ListLocks"),
    (Verb::GET, "/v1/queue", "/sidelock.v1.InspectService/GetQueue"),
    (Verb::GET, "/v1/check", "/sidelock.v1.InspectService/CheckToken"),
    (Verb::GET, "/v1/leader", "/sidelock.v1.ElectionService/Leader"),
];

pub fn route<B>(request: &Request<B>) -> Result<&'static Method, Refusal> {
    match find_route(request.uri().path()) {
        Some((verb, _, grpc_path)) if verb == request.method() => {
            Ok(Method::at(grpc_path).expect("every route leads to a method"))
        }
        Some((verb, ..)) => Err(Refusal::Verb(verb.clone())),
        None => {
            let routes = ROUTES.each_ref().map(|(verb, path, _)| format!("{verb} {path}"));
            Err(Refusal::Path(routes.join(", ")))
        }
    }
}

/// The answer to a failed request for `path`.
pub fn refuse(status: &Status, path: &str) -> Response {
    let mut response = error_response(status);
    if let (StatusCode::METHOD_NOT_ALLOWED, Some((verb, ..))) =
        (response.status(), find_route(path))
    {
        response.headers_mut().insert(ALLOW, HeaderValue::from_static(verb.as_str()));
    }
    response
}

pub fn transcoder() -> ConcernLayer<Transcoder> {
    ConcernLayer(Transcoder)
}

#[derive(Clone)]
pub struct Transcoder;

impl Concern<Bytes> for Transcoder {
    type Body = Bytes;

    fn around(&self, call: Call<Bytes>, next: impl Next<Bytes>) -> Pending {
        if call.encoding == Encoding::Grpc {
            return next.run(call);
        }
        Box::pin(async move {
            let method = call.method;
            let mut request = Request::new(frame(&input::encode(&method.input, &call.request)?));
            *request.uri_mut() = http::Uri::from_static(&method.path);
            let response = next.run(Call { method, encoding: Encoding::Grpc, request }).await?;
            let body = response.into_body().collect().await?.to_bytes();
            Ok(output::message_response(&method.output, unframe(&body)?))
        })
    }
}

fn find_route(path: &str) -> Option<&'static (Verb, &'static str, &'static str)> {
    ROUTES.iter().find(|route| route.1 == path.trim_end_matches('/'))
}

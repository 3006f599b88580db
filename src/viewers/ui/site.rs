//! Serves the page's files, and keeps other sites out.

use axum::{
    Router,
    extract::Request,
    middleware::{Next, from_fn},
    response::{IntoResponse, Response},
    routing::get,
};
use http::{
    StatusCode,
    header::{CONTENT_TYPE, HOST},
};

use crate::hosts::Hosts;

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$((concat!("/", $name), include_str!(concat!("page/", $name)))),*]
    };
}

const INDEX: &str = include_str!("page/index.html");
/// These all get the index, whose script shows the view that the address names.
const VIEWS: [&str; 5] = ["/", "/lock", "/timeline", "/deadlocks", "/doctor"];
const STYLES: &[(&str, &str)] = files!["style.css"];
const IMAGES: &[(&str, &str)] = files!["icon.svg"];
const SCRIPTS: &[(&str, &str)] = files![
    "address.js",
    "chart.js",
    "deadlocks.js",
    "doctor.js",
    "dom.js",
    "feed.js",
    "frame.js",
    "input.js",
    "lock.js",
    "locks.js",
    "main.js",
    "parts.js",
    "timeline.js",
    "words.js",
];

const HEADERS: [(&str, &str); 6] = [
    // Trusted types make the browser refuse any string as markup, should a script ever offer one.
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

/// The whole site, with `api` under `/api`.
pub fn router(api: Router) -> Router {
    let mut router = Router::new().nest("/api", api);
    for (content_type, files) in [
        ("text/html; charset=utf-8", &VIEWS.map(|path| (path, INDEX))[..]),
        ("text/css; charset=utf-8", STYLES),
        ("image/svg+xml", IMAGES),
        ("text/javascript; charset=utf-8", SCRIPTS),
    ] {
        for &(path, content) in files {
            router = router.route(path, get(([(CONTENT_TYPE, content_type)], content)));
        }
    }
    router.fallback((StatusCode::NOT_FOUND, "There is no such page.")).layer(from_fn(guard))
}

async fn guard(request: Request, next: Next) -> Response {
    let response = match refusal(&request) {
        Some(reason) => (StatusCode::FORBIDDEN, reason).into_response(),
        None => next.run(request).await,
    };
    (HEADERS, response).into_response()
}

fn refusal(request: &Request) -> Option<&'static str> {
    let headers = request.headers();
    // After DNS rebinding another site counts as the same origin, but still sends its own name.
    // The port is free to differ, as it does behind a port-forward.
    if !headers.get(HOST).is_some_and(|host| Hosts::Local.accepts(host.as_bytes())) {
        return Some("Open this page at localhost or 127.0.0.1.");
    }
    // A link to a view may come from anywhere, such as a chat: the index holds no data.
    let is_foreign =
        headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none");
    (is_foreign && !VIEWS.contains(&request.uri().path()))
        .then_some("Other sites may not read from sidelock ui.")
}

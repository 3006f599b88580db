//! Writes answers and errors as JSON.

use std::{convert::Infallible, time::Duration};

use axum::{body::Body, response::Response};
use futures_util::{StreamExt, stream};
use http::{StatusCode, header};
use prost_reflect::{DynamicMessage, MessageDescriptor, SerializeOptions};
use serde_json::{Value, json};
use tokio::time::timeout;
use tonic::{Code, Status};

use crate::api::{
    call::Replies,
    method::Method,
    status::{Refusal, error_info},
};

pub fn json_response(code: StatusCode, body: &Value) -> Response {
    response(code, "application/json", format!("{body}\n").into())
}

pub fn error_response(status: &Status) -> Response {
    let (code, body) = describe(status);
    json_response(code, &body)
}

/// A stream becomes one message a line, and its failure a last line.
///
/// HTTP clients cut a response that is silent for some minutes. So a quiet stream sends a space
/// every `heartbeat`, which means nothing to a reader of JSON or of lines.
pub async fn translate(
    method: &'static Method,
    replies: Replies,
    heartbeat: Duration,
) -> Result<Response, Status> {
    let mut messages = replies.map(|reply| to_json(&method.output, &reply?));
    // The HTTP status waits for this, so that a stream that fails at once fails as other calls do.
    let first = messages.next().await.transpose()?;
    if let (Some(only), false) = (&first, method.streams) {
        return Ok(json_response(StatusCode::OK, only));
    }
    let lines = stream::iter(first.map(Ok)).chain(messages).map(|message| {
        let line = message.unwrap_or_else(|status| json!({ "error": describe(&status).1 }));
        format!("{line}\n")
    });
    let lines = stream::unfold(lines, move |mut lines| async move {
        let text = timeout(heartbeat, lines.next()).await.unwrap_or_else(|_| Some(" ".into()))?;
        Some((Ok::<_, Infallible>(text), lines))
    });
    Ok(response(StatusCode::OK, "application/x-ndjson", Body::from_stream(lines)))
}

/// A whole HTTP/1 response, for a request that hyper gave up on.
pub fn raw_error_response(status: &Status) -> String {
    let (code, body) = describe(status);
    let body = format!("{body}\n");
    format!(
        "HTTP/1.1 {code}\r\ncontent-type: application/json\r\nconnection: close\r\n\
         content-length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn response(code: StatusCode, content_type: &'static str, body: Body) -> Response {
    Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, content_type)
        .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header(header::CACHE_CONTROL, "no-store")
        .body(body)
        .expect("the headers are constants")
}

fn to_json(kind: &MessageDescriptor, message: &[u8]) -> Result<Value, Status> {
    // A script should see `"held": false`, not a missing field.
    let options = SerializeOptions::new().skip_default_fields(false);
    let decoded = DynamicMessage::decode(kind.clone(), message).expect("prost encoded it");
    let json = decoded.serialize_with_options(serde_json::value::Serializer, &options);
    json.map_err(|error| Status::internal(format!("no JSON for the answer: {error}")))
}

fn describe(status: &Status) -> (StatusCode, Value) {
    let info = error_info(status);
    let code = match status.code() {
        _ if matches!(Refusal::behind(status), Some(Refusal::TooLarge)) => {
            StatusCode::PAYLOAD_TOO_LARGE
        }
        Code::InvalidArgument => StatusCode::BAD_REQUEST,
        Code::PermissionDenied => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::Unimplemented => StatusCode::METHOD_NOT_ALLOWED,
        Code::DeadlineExceeded => StatusCode::REQUEST_TIMEOUT,
        Code::Aborted => StatusCode::CONFLICT,
        Code::FailedPrecondition => StatusCode::GONE,
        Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (code, json!({ "reason": info.reason, "message": status.message(), "metadata": info.metadata }))
}

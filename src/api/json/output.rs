//! Writes answers and errors as JSON.

use http::{StatusCode, header};
use prost_reflect::{DynamicMessage, MessageDescriptor, SerializeOptions};
use serde_json::{Value, json};
use tonic::{Code, Status, body::Body};

use crate::api::{Response, status::error_info};

pub fn json_response(code: StatusCode, body: &Value) -> Response {
    http::Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, "application/json")
        .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header(header::CACHE_CONTROL, "no-store")
        .body(Body::new(format!("{body}\n")))
        .expect("the headers are constants")
}

pub fn message_response(message: &MessageDescriptor, bytes: &[u8]) -> Response {
    // A script should see `"held": false`, not a missing field.
    let options = SerializeOptions::new().skip_default_fields(false);
    let decoded = DynamicMessage::decode(message.clone(), bytes).expect("prost encoded it");
    match decoded.serialize_with_options(serde_json::value::Serializer, &options) {
        Ok(body) => json_response(StatusCode::OK, &body),
        Err(error) => error_response(&Status::internal(format!("no JSON for the answer: {error}"))),
    }
}

pub fn error_response(status: &Status) -> Response {
    let (code, body) = describe(status);
    json_response(code, &body)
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

fn describe(status: &Status) -> (StatusCode, Value) {
    let info = error_info(status);
    let code = match status.code() {
        Code::InvalidArgument => StatusCode::BAD_REQUEST,
        Code::PermissionDenied => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::Unimplemented => StatusCode::METHOD_NOT_ALLOWED,
        Code::DeadlineExceeded => StatusCode::REQUEST_TIMEOUT,
        Code::Aborted => StatusCode::CONFLICT,
        Code::FailedPrecondition => StatusCode::GONE,
        Code::ResourceExhausted if info.reason == "MESSAGE_SIZE" => StatusCode::PAYLOAD_TOO_LARGE,
        Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (code, json!({ "reason": info.reason, "message": status.message(), "metadata": info.metadata }))
}

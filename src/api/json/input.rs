//! Reads a request in protobuf's JSON mapping, and in what people type instead.

use axum::extract::Query;
use bytes::Bytes;
use http::{Method as Verb, Request};
use prost::Message;
use prost_reflect::{DynamicMessage, EnumDescriptor, FieldDescriptor, Kind, MessageDescriptor};
use serde::{Deserializer, de};
use serde_json::{Value, json};

use crate::api::status::Refusal;

type Fields = Vec<(String, Value)>;

/// The protobuf message for the query of a GET or the body of a POST.
pub fn encode(message: &MessageDescriptor, request: &Request<Bytes>) -> Result<Vec<u8>, Refusal> {
    let fields = match *request.method() {
        Verb::GET => query_fields(request)?,
        _ if request.uri().query().is_some_and(|query| !query.is_empty()) => {
            return Err(Refusal::Malformed("must have its fields in the body, not the URL".into()));
        }
        _ => body_fields(request.body())?,
    };
    let (mut encoded, mut seen) = (Vec::new(), Vec::new());
    // One field at a time, so that an error can name it.
    for (name, value) in fields {
        let field = find_field(message, &name)?;
        if seen.contains(&field.number()) {
            return Err(Refusal::field(field.name(), "is given twice"));
        }
        seen.push(field.number());
        let part = canonical(&field, value).and_then(|value| {
            DynamicMessage::deserialize(message.clone(), json!({ name: value }))
                .map_err(|error| format!("is wrong: {error}"))
        });
        encoded
            .extend(part.map_err(|problem| Refusal::field(field.name(), problem))?.encode_to_vec());
    }
    Ok(encoded)
}

fn query_fields(request: &Request<Bytes>) -> Result<Fields, Refusal> {
    let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(request.uri())
        .map_err(|error| Refusal::Malformed(format!("has a bad query: {error}")))?;
    Ok(pairs.into_iter().map(|(name, value)| (name, value.into())).collect())
}

fn body_fields(body: &[u8]) -> Result<Fields, Refusal> {
    let mut json = serde_json::Deserializer::from_slice(body);
    let fields = json.deserialize_map(EveryField).and_then(|fields| json.end().map(|()| fields));
    fields.map_err(|error| Refusal::Malformed(format!("body is not a JSON object: {error}")))
}

/// Keeps repeated names, of which a map would drop all but the last.
struct EveryField;

impl<'de> de::Visitor<'de> for EveryField {
    type Value = Fields;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Fields, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

fn find_field(message: &MessageDescriptor, name: &str) -> Result<FieldDescriptor, Refusal> {
    message.get_field_by_json_name(name).or_else(|| message.get_field_by_name(name)).ok_or_else(
        || {
            let known: Vec<_> =
                message.fields().map(|field| field.json_name().to_owned()).collect();
            Refusal::UnknownField(format!("unknown field {name:?}; there are {}", known.join(", ")))
        },
    )
}

fn canonical(field: &FieldDescriptor, value: Value) -> Result<Value, String> {
    match (field.kind(), value) {
        (_, Value::Null) => Ok(Value::Null),
        (Kind::Message(kind), value) if kind.full_name() == "google.protobuf.Duration" => {
            canonical_duration(&value)
        }
        (Kind::Enum(kind), Value::String(text)) => canonical_enum(&kind, &text),
        (_, value) => Ok(value),
    }
}

fn canonical_duration(value: &Value) -> Result<Value, String> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let duration = humantime::parse_duration(text.trim()).map_err(|_| {
        r#"must be a duration with a unit and no sign, such as "30s", "500ms" or "5m""#.to_owned()
    })?;
    Ok(format!("{}.{:09}s", duration.as_secs(), duration.subsec_nanos()).into())
}

/// Takes `shared` for `MODE_SHARED`.
fn canonical_enum(kind: &EnumDescriptor, text: &str) -> Result<Value, String> {
    let names: Vec<String> = kind.values().map(|value| value.name().to_owned()).collect();
    let spellings = [text.to_uppercase(), format!("{}_{text}", kind.name()).to_uppercase()];
    let found = spellings.into_iter().find(|spelling| names.contains(spelling));
    found.map(Value::from).ok_or_else(|| format!("must be one of {}", names.join(", ")))
}

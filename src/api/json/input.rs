//! Reads a request in protobuf's JSON mapping, and in what people type instead.

use axum::extract::Query;
use http::{Method as Verb, Uri, request::Parts};
use prost::Message;
use prost_reflect::{DynamicMessage, EnumDescriptor, FieldDescriptor, Kind, MessageDescriptor};
use serde::{Deserialize, Deserializer, de};
use serde_json::{Value, json};

use crate::api::status::Refusal;

/// The members of a JSON object. Keeps repeated names, of which a map would drop all but the last.
struct Members(Vec<(String, MemberValue)>);

#[derive(Deserialize)]
#[serde(untagged)]
enum MemberValue {
    Object(Members),
    Other(Value),
}

/// The protobuf message for the query of a GET or the body of a POST.
pub fn encode(kind: &MessageDescriptor, head: &Parts, body: &[u8]) -> Result<Vec<u8>, Refusal> {
    let members = match head.method {
        Verb::POST if head.uri.query().is_some_and(|query| !query.is_empty()) => {
            return Err(Refusal::Malformed("must have its fields in the body, not the URL".into()));
        }
        Verb::POST => serde_json::from_slice(body)
            .map_err(|error| Refusal::Malformed(format!("body is not a JSON object: {error}")))?,
        _ => query(&head.uri)?,
    };
    encode_message(kind, members)
}

fn query(uri: &Uri) -> Result<Members, Refusal> {
    let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(uri)
        .map_err(|error| Refusal::Malformed(format!("has a bad query: {error}")))?;
    Ok(Members(
        pairs.into_iter().map(|(name, text)| (name, MemberValue::Other(text.into()))).collect(),
    ))
}

/// One field at a time, so that an error can name it.
fn encode_message(kind: &MessageDescriptor, members: Members) -> Result<Vec<u8>, Refusal> {
    let (mut encoded, mut seen) = (Vec::new(), Vec::new());
    for (name, given) in members.0 {
        let field = find_field(kind, &name)?;
        if seen.contains(&field) {
            return Err(Refusal::field(field.name(), "is given twice"));
        }
        seen.push(field.clone());
        if matches!(given, MemberValue::Other(Value::Null)) {
            continue;
        }
        if let Some(choice) = field.containing_oneof()
            && let Some(rival) = choice.fields().find(|rival| is_set(rival, &encoded))
        {
            let problem = format!("takes `{}` or `{}`, not both", rival.name(), field.name());
            return Err(Refusal::field(choice.name(), problem));
        }
        encoded.extend(encode_field(&field, given)?);
    }
    Ok(encoded)
}

fn is_set(field: &FieldDescriptor, encoded: &[u8]) -> bool {
    DynamicMessage::decode(field.parent_message().clone(), encoded)
        .is_ok_and(|message| message.has_field(field))
}

fn encode_field(field: &FieldDescriptor, given: MemberValue) -> Result<Vec<u8>, Refusal> {
    let value = match (field.kind(), given) {
        (Kind::Message(kind), MemberValue::Object(members)) if !is_duration(&kind) => {
            let mut encoded = Vec::new();
            prost::encoding::bytes::encode(
                field.number(),
                &encode_message(&kind, members)?,
                &mut encoded,
            );
            return Ok(encoded);
        }
        // The checks below say what the field takes instead.
        (_, MemberValue::Object(_)) => json!({}),
        (_, MemberValue::Other(value)) => value,
    };
    let message = canonical(field, value).and_then(|value| {
        DynamicMessage::deserialize(field.parent_message().clone(), json!({ field.name(): value }))
            .map_err(|error| format!("is wrong: {error}"))
    });
    Ok(message.map_err(|problem| Refusal::field(field.name(), problem))?.encode_to_vec())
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
        (Kind::Message(kind), value) if is_duration(&kind) => canonical_duration(&value),
        (Kind::Enum(kind), Value::String(text)) => canonical_enum(&kind, &text),
        (_, value) => Ok(value),
    }
}

fn is_duration(kind: &MessageDescriptor) -> bool {
    kind.full_name() == "google.protobuf.Duration"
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

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MembersVisitor)
    }
}

struct MembersVisitor;

impl<'de> de::Visitor<'de> for MembersVisitor {
    type Value = Members;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Members, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Members)
    }
}

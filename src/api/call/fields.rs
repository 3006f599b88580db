//! Decodes a request. Refuses what prost would drop in silence, or report without naming the field.

use prost::{
    DecodeError, Message,
    encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field},
};
use prost_reflect::{Kind, MessageDescriptor};

use crate::api::{method::Method, status::Refusal};

/// To ignore a field of one of these would grant less than was asked.
const STRICT_METHODS: [&str; 6] = [
    "sidelock.v1.LockService/Lock",
    "sidelock.v1.LockService/Hold",
    "sidelock.v1.LockService/Extend",
    "sidelock.v1.ElectionService/Campaign",
    "sidelock.v1.OnceService/Once",
    "sidelock.v1.SessionService/Session",
];

pub fn decode<T: Message + Default>(method: &Method, message: &[u8]) -> Result<T, Refusal> {
    let strict = STRICT_METHODS.contains(&method.full_name());
    let decoded = T::decode(message);
    // A request that has kept its length has lost no field, so few need a second look.
    if !decoded.as_ref().is_ok_and(|request| request.encoded_len() == message.len()) {
        find_fault(&method.input, message, strict)?;
    }
    decoded.map_err(|error| malformed(&method.input, &error))
}

/// Whether the call is about a hold that exists. It only skims, because a request may yet have to
/// wait for its turn, and a decoded one can take many times the memory.
pub fn has_handle(method: &Method, message: &[u8]) -> bool {
    let handle = method.input.get_field_by_name("handle");
    handle.is_some_and(|handle| skim(message).any(|(number, _)| number == handle.number()))
}

/// The numbers of a message's fields up to any damage, each with its value if that is a number.
pub fn skim(mut message: &[u8]) -> impl Iterator<Item = (u32, Option<u64>)> {
    std::iter::from_fn(move || {
        let (number, wire_type) = decode_key(&mut &*message).ok()?;
        let field = next_field(&mut message).inspect_err(|_| message = &[]);
        let mut payload = field.map_or(&[][..], |(.., payload)| payload);
        Some((number, decode_varint(&mut payload).ok().filter(|_| wire_type == WireType::Varint)))
    })
}

/// No request type contains itself, so the depth is small.
fn find_fault(message: &MessageDescriptor, mut bytes: &[u8], strict: bool) -> Result<(), Refusal> {
    while !bytes.is_empty() {
        let (number, wire_type, payload) =
            next_field(&mut bytes).map_err(|error| malformed(message, &error))?;
        let Some(field) = message.get_field(number) else {
            if strict {
                return Err(Refusal::UnknownField(format!(
                    "{} has no field number {number} in this version of sidelock; upgrade the \
                     sidecar or leave the field unset",
                    message.name()
                )));
            }
            continue;
        };
        match field.kind() {
            kind if kind.wire_type() != wire_type => {
                return Err(Refusal::field(field.name(), "has the wrong protobuf type"));
            }
            Kind::String if str::from_utf8(payload).is_err() => {
                return Err(Refusal::field(field.name(), "must be UTF-8"));
            }
            Kind::Message(inner) => find_fault(&inner, payload, strict)?,
            _ => {}
        }
    }
    Ok(())
}

fn malformed(message: &MessageDescriptor, error: &DecodeError) -> Refusal {
    Refusal::Malformed(format!("is not a {}: {error}", message.name()))
}

fn next_field<'a>(bytes: &mut &'a [u8]) -> Result<(u32, WireType, &'a [u8]), DecodeError> {
    let (number, wire_type) = decode_key(bytes)?;
    let start = *bytes;
    skip_field(wire_type, number, bytes, DecodeContext::default())?;
    let mut payload = &start[..start.len() - bytes.len()];
    if wire_type == WireType::LengthDelimited {
        prost::decode_length_delimiter(&mut payload)?;
    }
    Ok((number, wire_type, payload))
}

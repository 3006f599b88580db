//! Checks each field of a request against the limits that the protos state.

use std::{ops::RangeInclusive, time::Duration};

use bytes::Bytes;
use percent_encoding::percent_decode;
use tonic::metadata::MetadataMap;

use super::status::Refusal;
use crate::{
    engine::{
        Extension, LockRequest, MAX_NAMES,
        format::{Handle, LockName, MAX_OWNER_BYTES, Mode, Terms},
    },
    layers::{MAX_PARTITIONS, membership_of},
    proto,
};

pub const MAX_ID_BYTES: usize = 512;
pub const MAX_NOTE_BYTES: usize = 1024;
const MAX_VALUE_BYTES: usize = 4096;
const MAX_REENTRY_KEY_BYTES: usize = 256;
const REQUEST_ID_CHARACTERS: RangeInclusive<usize> = 16..=128;
const PERMITS: RangeInclusive<u32> = 1..=1000;

const DEFAULT_TTL: Duration = Duration::from_secs(10);
const SHORTEST: Duration = Duration::from_millis(100);
const DAY: Duration = Duration::from_hours(24);
const MONTH: Duration = Duration::from_hours(30 * 24);
const TTL: RangeInclusive<Duration> = SHORTEST..=DAY;
const MIN_HOLD: RangeInclusive<Duration> = Duration::ZERO..=MONTH;
const KEEP: RangeInclusive<Duration> = SHORTEST..=Duration::from_hours(366 * 24);
const LONGEST_IN_PROTOBUF: Duration = Duration::from_secs(315_576_000_000);

/// A request for `Hold`.
pub fn hold(request: proto::LockRequest) -> Result<LockRequest, Refusal> {
    at_most("note", request.note.as_bytes(), MAX_NOTE_BYTES)?;
    at_most("reentry_key", request.reentry_key.as_bytes(), MAX_REENTRY_KEY_BYTES)?;
    check_unfair(&request)?;
    let (mut names, mut terms) = (names(&request.name, &request.extra_names)?, terms(&request)?);
    if request.partitions > 0 {
        (names[0], terms.mode) = membership(&names, terms, request.partitions)?;
    }
    Ok(LockRequest {
        names,
        terms,
        wait: duration("wait", request.wait, Duration::ZERO..=LONGEST_IN_PROTOBUF)?,
        request_id: request_id(request.request_id)?,
        reentry_key: Some(request.reentry_key).filter(|key| !key.is_empty()),
        release_on_disconnect: request.release_on_disconnect,
        note: request.note,
        owner: String::new(),
        value: None,
    })
}

/// A request for the unary `Lock`.
pub fn lock(request: proto::LockRequest) -> Result<LockRequest, Refusal> {
    if request.release_on_disconnect {
        let problem = "needs a Hold stream: a Lock call ends at the grant, so it would free the \
                       lock at once";
        return Err(Refusal::field("release_on_disconnect", problem));
    }
    hold(request)
}

pub fn candidate(candidate: proto::Candidate) -> Result<LockRequest, Refusal> {
    let request = hold(proto::LockRequest {
        name: candidate.name,
        ttl: candidate.ttl,
        wait: candidate.wait,
        request_id: candidate.request_id,
        release_on_disconnect: candidate.release_on_disconnect,
        ..Default::default()
    })?;
    Ok(LockRequest { value: Some(value(candidate.value)?), ..request })
}

pub fn extension(request: &proto::ExtendRequest) -> Result<Extension, Refusal> {
    Ok(Extension {
        ttl: duration("ttl", request.ttl, TTL)?,
        min_hold: duration("min_hold", request.min_hold, MIN_HOLD)?,
    })
}

pub fn keep(given: Option<prost_types::Duration>) -> Result<Duration, Refusal> {
    let missing = || Refusal::field("keep", "is missing; say how long the work counts as done");
    duration("keep", given, KEEP)?.ok_or_else(missing)
}

/// From the header `sidelock-owner`.
pub fn owner_header(headers: &MetadataMap) -> Result<String, Refusal> {
    let header = headers.get("sidelock-owner").map_or(&[][..], |it| it.as_encoded_bytes());
    let text = percent_decode(header).decode_utf8().ok();
    text.and_then(|text| owner(text.into_owned()).ok()).ok_or_else(|| {
        let problem = format!(
            "in the header sidelock-owner must be at most {MAX_OWNER_BYTES} bytes of percent-encoded \
             UTF-8"
        );
        Refusal::field("owner", problem)
    })
}

pub fn owner(owner: String) -> Result<String, Refusal> {
    at_most("owner", owner.as_bytes(), MAX_OWNER_BYTES).map(|()| owner)
}

pub fn name(text: &str) -> Result<LockName, Refusal> {
    text.parse().map_err(|error| Refusal::field("name", error))
}

pub fn handle(text: &str) -> Result<Handle, Refusal> {
    text.parse().map_err(|error| Refusal::field("handle", error))
}

pub fn value(value: Vec<u8>) -> Result<Bytes, Refusal> {
    at_most("value", &value, MAX_VALUE_BYTES)?;
    Ok(value.into())
}

pub fn token(token: i64) -> Result<i64, Refusal> {
    match token {
        1.. => Ok(token),
        _ => Err(Refusal::field("fencing_token", "must be positive; pass the token of a grant")),
    }
}

fn names(first: &str, extra: &[String]) -> Result<Vec<LockName>, Refusal> {
    let refuse = |problem: String| Refusal::field("extra_names", problem);
    if extra.len() >= MAX_NAMES {
        return Err(refuse(format!(
            "has {} names, and the most is {}",
            extra.len(),
            MAX_NAMES - 1
        )));
    }
    let mut names = vec![name(first)?];
    for (index, text) in extra.iter().enumerate() {
        let name = text.parse().map_err(|error| refuse(format!("entry {index} {error}")))?;
        if names.contains(&name) {
            return Err(refuse(format!("repeats {text:?}, so the call would wait for itself")));
        }
        names.push(name);
    }
    Ok(names)
}

fn terms(request: &proto::LockRequest) -> Result<Terms, Refusal> {
    Ok(Terms {
        ttl: duration("ttl", request.ttl, TTL)?.unwrap_or(DEFAULT_TTL),
        mode: mode(request.mode, request.limit)?,
        max_hold: duration("max_hold", request.max_hold, SHORTEST..=MONTH)?,
        min_hold: duration("min_hold", request.min_hold, MIN_HOLD)?.unwrap_or_default(),
        lock_delay: duration("lock_delay", request.lock_delay, Duration::ZERO..=DAY)?
            .unwrap_or_default(),
        guard: request.guard,
        unfair: request.unfair,
    })
}

/// The lock that a group's workers share.
fn membership(names: &[LockName], terms: Terms, count: u32) -> Result<(LockName, Mode), Refusal> {
    let ([group], Mode::Exclusive, false) = (names, terms.mode, terms.unfair) else {
        let problem = "cannot go with `mode`, `extra_names` or `unfair`; leave those out";
        return Err(Refusal::field("partitions", problem));
    };
    if count > MAX_PARTITIONS {
        let problem = format!("is {count}, and a group has 1 to {MAX_PARTITIONS} partitions");
        return Err(Refusal::field("partitions", problem));
    }
    let name = membership_of(group).map_err(|problem| Refusal::field("name", problem))?;
    Ok((name, Mode::Semaphore { limit: count }))
}

fn check_unfair(request: &proto::LockRequest) -> Result<(), Refusal> {
    let is_set =
        |given: Option<prost_types::Duration>| given.unwrap_or_default() != Default::default();
    let conflicts = [
        ("mode", matches!(request.mode(), proto::Mode::Shared | proto::Mode::Semaphore)),
        ("extra_names", !request.extra_names.is_empty()),
        ("reentry_key", !request.reentry_key.is_empty()),
        ("min_hold", is_set(request.min_hold)),
        ("lock_delay", is_set(request.lock_delay)),
        ("guard", request.guard),
    ];
    match conflicts.into_iter().find(|(_, is_used)| request.unfair && *is_used) {
        Some((field, _)) => Err(Refusal::field(
            "unfair",
            format!(
                "cannot go with this `{field}`, which needs an etcd key for each hold; leave one of them out"
            ),
        )),
        None => Ok(()),
    }
}

fn mode(number: i32, limit: u32) -> Result<Mode, Refusal> {
    let mode = proto::Mode::try_from(number).map_err(|_| {
        Refusal::field("mode", format!("is {number}, which this version of sidelock does not know"))
    })?;
    match (mode, limit) {
        (proto::Mode::Unspecified | proto::Mode::Exclusive, 0) => Ok(Mode::Exclusive),
        (proto::Mode::Shared, 0) => Ok(Mode::Shared),
        (proto::Mode::Semaphore, _) if PERMITS.contains(&limit) => Ok(Mode::Semaphore { limit }),
        (proto::Mode::Semaphore, _) => {
            let (least, most) = PERMITS.into_inner();
            let problem = format!("is {limit}, and a semaphore needs {least} to {most} permits");
            Err(Refusal::field("limit", problem))
        }
        _ => Err(Refusal::field("limit", "needs MODE_SEMAPHORE: no other mode counts permits")),
    }
}

fn request_id(id: String) -> Result<Option<String>, Refusal> {
    match id.chars().count() {
        0 => Ok(None),
        count if REQUEST_ID_CHARACTERS.contains(&count) => Ok(Some(id)),
        count => {
            let (least, most) = REQUEST_ID_CHARACTERS.into_inner();
            let problem =
                format!("has {count} characters, and needs {least} to {most}; use a random UUID");
            Err(Refusal::field("request_id", problem))
        }
    }
}

fn duration(
    field: &str,
    given: Option<prost_types::Duration>,
    allowed: RangeInclusive<Duration>,
) -> Result<Option<Duration>, Refusal> {
    let Some(given) = given else { return Ok(None) };
    let text = humantime::format_duration;
    let problem = match Duration::try_from(given) {
        Ok(given) if allowed.contains(&given) => return Ok(Some(given)),
        Ok(given) if given < *allowed.start() => {
            format!("is {}, and the least is {}", text(given), text(*allowed.start()))
        }
        Ok(given) => format!("is {}, and the most is {}", text(given), text(*allowed.end())),
        Err(_) => "must not be negative".to_owned(),
    };
    Err(Refusal::field(field, problem))
}

fn at_most(field: &str, bytes: &[u8], most: usize) -> Result<(), Refusal> {
    if bytes.len() > most {
        let problem = format!("has {} bytes, and the most is {most}", bytes.len());
        return Err(Refusal::field(field, problem));
    }
    Ok(())
}

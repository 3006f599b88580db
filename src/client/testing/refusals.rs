//! What the sidecar refuses, as `api/parse.rs` does. A test compares the two.

use std::{collections::HashMap, fmt::Display, ops::RangeInclusive, time::Duration};

use tonic::Code;

use crate::{
    client::request::from_proto,
    proto::{ExtendRequest, Failure, LockRequest, Mode},
};

const SHORTEST: Duration = Duration::from_millis(100);
const DAY: Duration = Duration::from_hours(24);
const MONTH: Duration = Duration::from_hours(30 * 24);
const LONGEST_IN_PROTOBUF: Duration = Duration::from_secs(315_576_000_000);

pub type Verdict = Result<(), Failure>;

pub fn lock(request: &LockRequest) -> Verdict {
    at_most("note", request.note.len(), 1024, "bytes")?;
    at_most("reentry_key", request.reentry_key.len(), 256, "bytes")?;
    let needs_a_key = [
        ("mode", matches!(request.mode(), Mode::Shared | Mode::Semaphore)),
        ("extra_names", !request.extra_names.is_empty()),
        ("reentry_key", !request.reentry_key.is_empty()),
        ("min_hold", !from_proto(request.min_hold).is_zero()),
        ("lock_delay", !from_proto(request.lock_delay).is_zero()),
        ("guard", request.guard),
    ];
    for (field, is_used) in needs_a_key {
        refuse_if(
            request.unfair && is_used,
            "unfair",
            format_args!("cannot go with this `{field}`"),
        )?;
    }
    at_most("extra_names", request.extra_names.len(), 15, "names")?;
    name("name", &request.name)?;
    for (index, text) in request.extra_names.iter().enumerate() {
        name("extra_names", text)?;
        let is_repeated = *text == request.name || request.extra_names[..index].contains(text);
        refuse_if(is_repeated, "extra_names", format_args!("repeats {text:?}"))?;
    }
    within("ttl", request.ttl, SHORTEST..=DAY)?;
    let lacks_permits = request.mode() == Mode::Semaphore && !(1..=1000).contains(&request.limit);
    refuse_if(lacks_permits, "limit", "must be 1 to 1000 permits")?;
    within("max_hold", request.max_hold, SHORTEST..=MONTH)?;
    within("min_hold", request.min_hold, Duration::ZERO..=MONTH)?;
    within("lock_delay", request.lock_delay, Duration::ZERO..=DAY)?;
    within("wait", request.wait, Duration::ZERO..=LONGEST_IN_PROTOBUF)
}

pub fn reentry(asked: &LockRequest, held: &LockRequest) -> Verdict {
    let unmet = [
        ("max_hold", asked.max_hold.is_some() && asked.max_hold != held.max_hold),
        ("min_hold", from_proto(asked.min_hold) > from_proto(held.min_hold)),
        ("lock_delay", from_proto(asked.lock_delay) > from_proto(held.lock_delay)),
        ("guard", asked.guard && !held.guard),
    ];
    let problem = "asks for what the hold being re-entered does not have; set it on the outer call";
    unmet.into_iter().try_for_each(|(field, is_unmet)| refuse_if(is_unmet, field, problem))
}

pub fn extension(request: &ExtendRequest) -> Verdict {
    within("ttl", request.ttl, SHORTEST..=DAY)?;
    within("min_hold", request.min_hold, Duration::ZERO..=MONTH)
}

pub fn keep(keep: Option<prost_types::Duration>) -> Verdict {
    within("keep", keep, SHORTEST..=DAY * 366)
}

pub fn name(field: &str, text: &str) -> Verdict {
    refuse_if(text.is_empty(), field, "must not be empty")?;
    at_most(field, text.len(), 512, "bytes")?;
    refuse_if(text.contains(char::is_control), field, "must not contain control characters")
}

pub fn value(value: &[u8]) -> Verdict {
    at_most("value", value.len(), 4096, "bytes")
}

pub fn refuse_if(is_bad: bool, field: &str, problem: impl Display) -> Verdict {
    if is_bad {
        let message = format!("`{field}` {problem}");
        return Err(failure(Code::InvalidArgument, &field.to_uppercase(), message));
    }
    Ok(())
}

pub fn loss(cause: &str) -> Failure {
    let message = format!("the lock is lost: {cause}");
    let metadata = HashMap::from([("cause".into(), cause.into())]);
    Failure { metadata, ..failure(Code::FailedPrecondition, "LOCK_LOST", message) }
}

pub fn outage() -> Failure {
    failure(Code::Unavailable, "STORE_UNAVAILABLE", "the fake was made unavailable".into())
}

pub fn failure(code: Code, reason: &str, message: String) -> Failure {
    Failure { code: code.into(), reason: reason.into(), message, metadata: HashMap::new() }
}

fn at_most(field: &str, count: usize, most: usize, unit: &str) -> Verdict {
    refuse_if(count > most, field, format_args!("has {count} {unit}, and the most is {most}"))
}

fn within(
    field: &str,
    given: Option<prost_types::Duration>,
    allowed: RangeInclusive<Duration>,
) -> Verdict {
    let (value, least, most) = (from_proto(given), allowed.start(), allowed.end());
    let problem = format!("is {value:?}, and must be {least:?} to {most:?}");
    refuse_if(given.is_some() && !allowed.contains(&value), field, problem)
}

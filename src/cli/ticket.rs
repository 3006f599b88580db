//! A ticket of the API in words.

use std::time::{Duration, SystemTime};

use super::output;
use crate::{
    proto::{Mode, Ticket, TicketState},
    queueing::State,
};

/// Who has a ticket. Each part may be empty.
pub fn who(id: &str, note: &str, owner: &str) -> String {
    let note = if note.is_empty() { String::new() } else { format!(" ({note:?})") };
    let owner = if owner.is_empty() { String::new() } else { format!(", owner {owner:?}") };
    sidecar(id) + &note + &owner
}

pub fn whose(ticket: &Ticket) -> String {
    who(&ticket.sidecar, &ticket.note, &ticket.owner)
}

pub fn sidecar(id: &str) -> String {
    if id.is_empty() { "another etcd client" } else { id }.to_owned()
}

pub fn owner(ticket: &Ticket) -> String {
    output::or_dash(Some(ticket.owner.clone()))
}

/// `waiting`, `holding`, `recalled`, `stopping`, `lingering` or `unknown`.
pub fn state_word(ticket: &Ticket) -> &'static str {
    match State::from(ticket) {
        State::Stopping if ticket.recalled => "recalled",
        state => state.word(),
    }
}

/// The word, with what the ticket waits for or how long it has left.
pub fn state(ticket: &Ticket) -> String {
    let detail = match (State::from(ticket), time(ticket.linger_end_time)) {
        (State::Lingering, Some(end)) => {
            format!(" until {}", humantime::format_rfc3339_seconds(end))
        }
        (State::Stopping, _) if ticket.recalled => {
            let left = time_left(ticket).map(|left| format!(", {} left", output::elapsed(left)));
            format!(", not acknowledged{}", left.unwrap_or_default())
        }
        (State::Waiting, _) => match &ticket.waits_for[..] {
            [] => String::new(),
            [name] => format!(" for {name:?}"),
            [name, others @ ..] => format!(" for {name:?} and {} more", others.len()),
        },
        _ => String::new(),
    };
    state_word(ticket).to_owned() + &detail
}

/// For how long the holder of a recalled ticket may still work, once its sidecar has said so.
pub fn time_left(ticket: &Ticket) -> Option<Duration> {
    Some(time(ticket.stop_time)?.duration_since(SystemTime::now()).unwrap_or_default())
}

/// The words of the command that ends the ticket.
pub fn release_command(name: &str, ticket: &Ticket, is_forced: bool) -> Vec<String> {
    let token = ticket.fencing_token.to_string();
    let mut words = vec!["sidelock", "release", "--token", &token];
    words.extend(is_forced.then_some("--force"));
    if name.starts_with('-') {
        words.extend(["--", name]);
    } else {
        words.insert(2, name);
    }
    words.into_iter().map(str::to_owned).collect()
}

pub fn mode_word(ticket: &Ticket) -> &'static str {
    match ticket.mode() {
        _ if ticket.candidate => "election",
        _ if ticket.unfair => "unfair",
        Mode::Unspecified | Mode::Exclusive => "exclusive",
        Mode::Shared => "shared",
        Mode::Semaphore => "semaphore",
    }
}

/// The word, with a semaphore's limit.
pub fn mode(ticket: &Ticket) -> String {
    match mode_word(ticket) {
        "semaphore" => format!("semaphore({})", ticket.limit),
        word => word.to_owned(),
    }
}

pub fn time(timestamp: Option<prost_types::Timestamp>) -> Option<SystemTime> {
    timestamp?.try_into().ok()
}

/// When a ticket that no longer waits was granted, if its label shows that.
pub fn granted(ticket: &Ticket) -> Option<SystemTime> {
    // A sidecar stamps every hold that waited, but no leader.
    let is_dated = !ticket.candidate && State::from(ticket) != State::Unknown;
    time(ticket.grant_time.or(ticket.request_time.filter(|_| is_dated)))
}

pub fn held(ticket: &Ticket) -> String {
    let since = |time: SystemTime| output::elapsed(time.elapsed().unwrap_or_default());
    let at_most = || Some(format!("<={}", since(time(ticket.request_time)?)));
    let held = granted(ticket).map(since).or_else(at_most);
    output::or_dash(held.filter(|_| State::from(ticket).is_held()))
}

pub fn waited(ticket: &Ticket) -> String {
    let is_waiting = ticket.state() == TicketState::Waiting;
    let until = if is_waiting { Some(SystemTime::now()) } else { granted(ticket) };
    let waited = until.zip(time(ticket.request_time)).map(|(end, start)| end.duration_since(start));
    output::or_dash(waited.map(|waited| output::elapsed(waited.unwrap_or_default())))
}

pub fn options(ticket: &Ticket) -> String {
    let times = [
        ("ttl", ticket.ttl),
        ("max_hold", ticket.max_hold),
        ("min_hold", ticket.min_hold),
        ("lock_delay", ticket.lock_delay),
    ];
    let times = times.into_iter().filter_map(|(name, time)| {
        let time = Duration::try_from(time?).ok().filter(|time| !time.is_zero())?;
        Some(format!("{name}={}", output::exact(time)))
    });
    let others = [
        (ticket.other_names > 0).then(|| format!("other_names={}", ticket.other_names)),
        ticket.reentrant.then(|| "reentrant".to_owned()),
        ticket.guard.then(|| "guard".to_owned()),
    ];
    let options: Vec<String> = times.chain(others.into_iter().flatten()).collect();
    output::or_dash(Some(options.join(",")))
}

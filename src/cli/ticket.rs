//! A ticket in words.

use std::time::{Duration, SystemTime};

use super::output;
use crate::proto::{Mode, Ticket, TicketState};

/// Who has a ticket: a sidecar's id, which may be empty, and a note.
pub fn who(sidecar: &str, note: &str) -> String {
    let owner = owner(sidecar);
    if note.is_empty() { owner } else { format!("{owner} ({note:?})") }
}

pub fn owner(sidecar: &str) -> String {
    if sidecar.is_empty() { "another etcd client" } else { sidecar }.to_owned()
}

pub fn state(ticket: &Ticket) -> String {
    match ticket.state() {
        TicketState::Holding => "holding",
        TicketState::Waiting => "waiting",
        TicketState::Lingering => "lingering",
        TicketState::Unspecified => "unknown",
    }
    .to_owned()
}

pub fn mode(ticket: &Ticket) -> String {
    match ticket.mode() {
        _ if ticket.candidate => "election".to_owned(),
        Mode::Unspecified | Mode::Exclusive => "exclusive".to_owned(),
        Mode::Shared => "shared".to_owned(),
        Mode::Semaphore => format!("semaphore({})", ticket.limit),
    }
}

/// Since the call was made.
pub fn age(ticket: &Ticket) -> String {
    match ticket.request_time.and_then(|time| SystemTime::try_from(time).ok()) {
        Some(time) => output::elapsed(time.elapsed().unwrap_or_default()),
        None => "-".to_owned(),
    }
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
    if options.is_empty() { "-".to_owned() } else { options.join(",") }
}

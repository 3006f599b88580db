//! A ticket of the API in words, and the rules of the stored formats as they apply to it.

use std::time::{Duration, SystemTime};

use super::output;
use crate::{
    engine::format::{self, admits, eldest_of, offset::tokens_after},
    proto::{Mode, Ticket, TicketState},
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

pub fn state(ticket: &Ticket) -> String {
    match (ticket.state(), time(ticket.linger_end_time)) {
        (TicketState::Lingering, Some(end)) => {
            format!("lingering until {}", humantime::format_rfc3339_seconds(end))
        }
        (TicketState::Lingering, None) => "lingering".to_owned(),
        _ if ticket.recalled => "recalled".to_owned(),
        (TicketState::Holding, _) => "holding".to_owned(),
        (TicketState::Waiting, _) => "waiting".to_owned(),
        (TicketState::Unspecified, _) => "unknown".to_owned(),
    }
}

pub fn mode(ticket: &Ticket) -> String {
    match ticket.mode() {
        _ if ticket.candidate => "election".to_owned(),
        _ if ticket.unfair => "unfair".to_owned(),
        Mode::Unspecified | Mode::Exclusive => "exclusive".to_owned(),
        Mode::Shared => "shared".to_owned(),
        Mode::Semaphore => format!("semaphore({})", ticket.limit),
    }
}

/// Where a ticket stands in its queue.
pub type Rank = (i64, i64);

pub fn rank(ticket: &Ticket) -> Rank {
    (ticket.create_revision, ticket.fencing_token)
}

/// Whether `ticket` holds too, if all that is ahead of it are `holders` tickets like `front`.
pub fn may_join(front: &Ticket, holders: usize, ticket: &Ticket) -> bool {
    let mode = |ticket: &Ticket| match ticket.mode() {
        Mode::Unspecified | Mode::Exclusive => format::Mode::Exclusive,
        Mode::Shared => format::Mode::Shared,
        Mode::Semaphore => format::Mode::Semaphore { limit: ticket.limit },
    };
    admits(mode(front), holders, mode(ticket))
}

/// The same for an owner and for those that it has started.
pub fn family(Ticket { sidecar, owner, .. }: &Ticket) -> (&str, &str) {
    (sidecar, eldest_of(owner))
}

/// The holds of an unfair ticket have the tokens after its own.
pub fn last_token(ticket: &Ticket) -> i64 {
    let own = ticket.fencing_token;
    if ticket.unfair { *tokens_after(own).end() } else { own }
}

pub fn time(timestamp: Option<prost_types::Timestamp>) -> Option<SystemTime> {
    timestamp?.try_into().ok()
}

/// When a ticket that no longer waits was granted, if its label shows that.
pub fn granted(ticket: &Ticket) -> Option<SystemTime> {
    // A sidecar stamps every hold that waited, but no leader.
    time(ticket.grant_time.or(ticket.request_time.filter(|_| !ticket.candidate)))
}

pub fn held(ticket: &Ticket) -> String {
    let since = |time: SystemTime| output::elapsed(time.elapsed().unwrap_or_default());
    let at_most = || Some(format!("<={}", since(time(ticket.request_time)?)));
    let held = granted(ticket).map(since).or_else(at_most);
    output::or_dash(held.filter(|_| ticket.state() == TicketState::Holding))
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

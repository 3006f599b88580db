//! Makes calls of the tickets that were seen live.

use super::reading::millis;
use crate::{
    cli::ticket::last_token,
    proto::{Mode, Ticket, TicketState},
    viewers::{
        history::{Call, Outcome},
        live::{Departure, Stay},
    },
};

/// A ticket that came at an unknown time is drawn from the `horizon`.
pub fn present<'a>(name: &'a str, stay: &'a Stay, (horizon, now): (u64, u64)) -> Call<'a> {
    let (ticket, state) = (&stay.ticket, stay.ticket.state());
    let has_ended_unseen = state == TicketState::Lingering && stay.ended.is_none();
    let latest_end = stay.ended.map_or(if has_ended_unseen { horizon } else { now }, millis);
    let asked = stay.asked.map_or(horizon, millis).min(latest_end);
    let granted = (state != TicketState::Waiting)
        .then(|| stay.granted.map_or(asked, millis).clamp(asked, latest_end));
    let end = granted.filter(|_| has_ended_unseen).unwrap_or(latest_end);
    let is_timed = stay.granted.is_some() && !has_ended_unseen;
    Call {
        name,
        sidecar: &ticket.sidecar,
        owner: &ticket.owner,
        note: &ticket.note,
        mode: mode(ticket),
        limit: (ticket.mode() == Mode::Semaphore).then_some(ticket.limit.into()),
        token: ticket.fencing_token,
        last_token: last_token(ticket),
        count: 1,
        asked,
        granted,
        end,
        latest_end,
        freed: now.max(end),
        waited: Some(granted.unwrap_or(end) - asked),
        held: granted.filter(|_| is_timed).map(|start| end - start),
        outcome: match state {
            TicketState::Lingering => Outcome::Seen(self::state(ticket)),
            _ => Outcome::Lasts(self::state(ticket)),
        },
    }
}

/// etcd shows that a key has gone, but not why. If it went unseen, it had gone by `missed_until`.
pub fn departed(departure: &Departure, missed_until: Option<u64>, horizon: u64) -> Call<'_> {
    let call = present(&departure.name, &departure.stay, (horizon, millis(departure.at)));
    match (missed_until, call.granted) {
        (Some(latest_end), _) => Call { outcome: Outcome::NoEnd, latest_end, ..call },
        (None, Some(_)) => Call { outcome: Outcome::Seen("gone, cause unknown"), ..call },
        (None, None) => Call { outcome: Outcome::Seen("left the queue"), ..call },
    }
}

pub fn state(ticket: &Ticket) -> &'static str {
    match ticket.state() {
        TicketState::Waiting => "waiting",
        TicketState::Lingering => "lingering",
        TicketState::Holding | TicketState::Unspecified => "holding",
    }
}

fn mode(ticket: &Ticket) -> &'static str {
    match ticket.mode() {
        _ if ticket.candidate => "election",
        _ if ticket.unfair => "unfair",
        Mode::Unspecified | Mode::Exclusive => "exclusive",
        Mode::Shared => "shared",
        Mode::Semaphore => "semaphore",
    }
}

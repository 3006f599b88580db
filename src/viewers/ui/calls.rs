//! Makes calls of the tickets that were seen live.

use super::reading::millis;
use crate::{
    cli::ticket::{self, state_word},
    proto::Mode,
    queueing::{State, tickets::last_token},
    viewers::{
        history::{Call, Outcome},
        live::{Departure, Stay},
    },
};

/// A ticket that came at an unknown time is drawn from the `horizon`.
pub fn present<'a>(name: &'a str, stay: &'a Stay, (horizon, now): (u64, u64)) -> Call<'a> {
    let (ticket, state) = (&stay.ticket, stay.state());
    let has_ended_unseen = state == State::Lingering && stay.ended.is_none();
    let latest_end = stay.ended.map_or(if has_ended_unseen { horizon } else { now }, millis);
    let asked = stay.asked.map_or(horizon, millis).min(latest_end);
    let granted =
        (!stay.waits()).then(|| stay.granted.map_or(asked, millis).clamp(asked, latest_end));
    let is_known = !has_ended_unseen && state != State::Unknown;
    let end = granted.filter(|_| !is_known).unwrap_or(latest_end);
    Call {
        name,
        sidecar: &ticket.sidecar,
        owner: &ticket.owner,
        note: &ticket.note,
        mode: ticket::mode_word(ticket),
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
        held: granted.filter(|_| is_known && stay.granted.is_some()).map(|start| end - start),
        outcome: match state {
            State::Lingering => Outcome::Seen(state_word(ticket)),
            _ => Outcome::Lasts(state_word(ticket)),
        },
    }
}

/// etcd shows that a key has gone, but not why. If it went unseen, it had gone by `missed_until`.
pub fn departed(departure: &Departure, missed_until: Option<u64>, horizon: u64) -> Call<'_> {
    let Departure { name, stay, at } = departure;
    let call = present(name, stay, (horizon, millis(*at)));
    // Its key may have been forced away before its holder had to stop.
    let stop_time = ticket::time(stay.ticket.stop_time).filter(|_| !stay.ticket.stopped);
    let latest_end = call.latest_end.max(stop_time.map(millis).max(missed_until).unwrap_or(0));
    let outcome = match call.granted {
        _ if missed_until.is_some() => Outcome::NoEnd,
        Some(_) if stay.ticket.recalled => Outcome::Ended("recalled"),
        Some(_) => Outcome::Seen("gone, cause unknown"),
        None => Outcome::Seen("left the queue"),
    };
    Call { outcome, latest_end, ..call }
}

//! The deadlocks that the sidecar has found, as far as the copy of the queues still bears them out.

use std::{collections::HashMap, time::Duration};

use serde_json::{Value, json};

use super::locks::ticket_json;
use crate::{
    cli::ticket::family,
    proto::{Deadlock, Ticket, TicketState, Wait},
    viewers::live::{Board, Stay},
};

const SUSPECT_WAIT: Duration = Duration::from_secs(1);

/// False if no owner who has waited a while has a second ticket, for another to wait behind.
/// A cycle cannot do without such an owner. Parents and children count as one.
pub fn are_possible(board: &Board) -> bool {
    let tickets = || board.lines().flat_map(|(_, line)| line.stays());
    let is_stuck = |stay: &&Stay| {
        stay.ticket.state() == TicketState::Waiting
            && stay.waited(board.now()).is_some_and(|waited| waited >= SUSPECT_WAIT)
    };
    let stuck = tickets().filter(is_stuck).map(|stay| &stay.ticket);
    let owned = stuck.filter(|it| !it.owner.is_empty());
    let suspects: HashMap<_, _> = owned.map(|it| (family(it), it.fencing_token)).collect();
    tickets()
        .map(|stay| &stay.ticket)
        .any(|it| suspects.get(&family(it)).is_some_and(|&own| own != it.fencing_token))
}

/// `None` if it has been broken since it was found.
pub fn standing(deadlock: &Deadlock, board: &Board) -> Option<Value> {
    let party = |name: &str, ticket: &Option<Ticket>| {
        let Ticket { key, fencing_token, .. } = ticket.as_ref()?;
        let is_it = |it: &&Stay| it.ticket.fencing_token == *fencing_token && it.ticket.key == *key;
        let stay = board.line(name)?.stays().find(is_it)?;
        Some(ticket_json(&stay.ticket, None, stay.waited(board.now())))
    };
    let step = |Wait { name, waiter, blocker }: &Wait| {
        Some(json!({"name": name, "waiter": party(name, waiter)?, "blocker": party(name, blocker)?}))
    };
    deadlock.waits.iter().map(step).collect()
}

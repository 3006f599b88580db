//! The deadlocks that the sidecar has found, as far as the copy of the queues still bears them out.

use std::{collections::HashMap, time::Duration};

use serde_json::{Value, json};

use super::{locks::ticket_json, watch::Watch};
use crate::{
    cli::ticket::release_command,
    proto::{Deadlock, Ticket, Wait},
    queueing::tickets::{family, rank},
    viewers::live::{Board, Line, Stay},
};

const SUSPECT_WAIT: Duration = Duration::from_secs(1);

/// False if no owner who has waited a while has a second ticket where others wait. A cycle cannot
/// do without such an owner. Parents and children count as one.
pub fn are_possible(board: &Board) -> bool {
    let contended = board.lines().map(|(_, line)| line).filter(|it| it.blocked().next().is_some());
    let stays: Vec<&Stay> = contended.flat_map(Line::stays).collect();
    let is_stuck = |stay: &Stay| {
        stay.waits() && stay.waited(board.now()).is_some_and(|waited| waited >= SUSPECT_WAIT)
    };
    let stuck = stays.iter().filter(|it| is_stuck(it) && !it.ticket.owner.is_empty());
    let suspects: HashMap<_, _> = stuck.map(|it| (family(&it.ticket), rank(&it.ticket))).collect();
    let mut tickets = stays.iter().map(|stay| &stay.ticket);
    tickets.any(|it| suspects.get(&family(it)).is_some_and(|own| *own != rank(it)))
}

/// `None` if it has been broken since it was found.
pub fn standing(Deadlock { waits }: &Deadlock, watch: &Watch) -> Option<Value> {
    let party = |name: &str, ticket: &Option<Ticket>| {
        let Ticket { key, fencing_token, .. } = ticket.as_ref()?;
        let is_it = |it: &&Stay| it.ticket.fencing_token == *fencing_token && it.ticket.key == *key;
        Some(ticket_json(watch.board.line(name)?.stays().find(is_it)?, &watch.board))
    };
    let step = |Wait { name, waiter, blocker }: &Wait| {
        Some(
            json!({"name": name, "waiter": party(name, waiter)?, "blocker": party(name, blocker)?}),
        )
    };
    // The first asked last, so it loses the least.
    let waiters =
        waits.iter().enumerate().filter_map(|(index, it)| Some((index, it.waiter.as_ref()?)));
    let (victim, ticket) = waiters.min_by_key(|(_, ticket)| !ticket.recallable)?;
    let words = release_command(&waits[victim].name, ticket, !ticket.recallable);
    Some(json!({
        "waits": waits.iter().map(step).collect::<Option<Value>>()?,
        "victim": victim,
        "isForced": !ticket.recallable,
        "command": watch.commands.json(words),
    }))
}

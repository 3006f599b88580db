//! The list of all locks, and the queue of one.

use std::{cmp::Ordering, time::Duration};

use serde_json::{Value, json};

use super::{
    address::Address,
    calls::state,
    chart::{Lanes, chart},
    paging::{Page, Search},
    reading::{length, millis},
    timeline::DEFAULT_SPAN,
    watch::Watch,
};
use crate::{
    cli::ticket,
    proto::{Mode, Ticket},
    viewers::{
        history::Moment,
        live::{Board, Line, Load},
    },
};

#[derive(Clone, Copy, Default)]
struct Row<'a> {
    name: &'a str,
    /// `None` if the lock has been free for a while.
    line: Option<&'a Line>,
    held: Option<Duration>,
    waiters: usize,
    longest_wait: Option<Duration>,
    load: Load,
}

pub fn list(board: &Board, address: &Address) -> Value {
    let rows: Vec<Row> = board.lines().map(|(name, line)| Row::new(board, name, line)).collect();
    let contended = || rows.iter().filter(|row| row.waiters > 0);
    let mut answer = json!({
        "held": board.lines().filter(|(_, line)| line.holders() > 0).count(),
        "contended": contended().count(),
        "waiters": contended().map(|row| row.waiters).sum::<usize>(),
        "worst": contended().min_by(|a, b| order("longest", a, b)).map(|it| it.json(board)),
        "window": length(board.span()),
    });
    let search = Search::new(address.get("q").unwrap_or_default());
    let (sort, is_reversed) =
        (address.get("sort").unwrap_or_default(), address.get("reverse") == Some("true"));
    let page = Page::of(rows.iter().filter(|row| row.matches(&search)), address.page(), |a, b| {
        if is_reversed { order(sort, b, a) } else { order(sort, a, b) }
    });
    answer["page"] = json!(page.map(|row| row.json(board)));
    answer
}

pub fn one(watch: &Watch, address: &Address) -> Value {
    let name = address.get("name").unwrap_or_default();
    let (board, now) = (&watch.board, watch.board.now());
    let line = board.line(name);
    let row = line.map_or(Row { name, ..Row::default() }, |line| Row::new(board, name, line));
    let stays: Vec<_> = line.into_iter().flat_map(Line::stays).enumerate().collect();
    let semaphores =
        stays.iter().map(|(_, it)| &it.ticket).filter(|it| it.mode() == Mode::Semaphore);
    let limits = semaphores.map(|ticket| ticket.limit);
    let limits_disagree = limits.clone().min() != limits.max();
    let queue = Page::of(stays, address.page(), |a, b| a.0.cmp(&b.0));

    let recently = length(DEFAULT_SPAN);
    let span = Moment { start: (watch.extent().1 + 1).saturating_sub(recently), length: recently };
    let calls = || watch.calls().filter(|it| it.name == name);
    json!({
        "lock": row.json(board),
        "limitsDisagree": limits_disagree,
        "queue": queue.map(|(_, it)| ticket_json(&it.ticket, it.held(now), it.waited(now))),
        "chart": chart(calls, Lanes::OfOwners, span, &watch.gaps()),
    })
}

pub fn ticket_json(ticket: &Ticket, held: Option<Duration>, waited: Option<Duration>) -> Value {
    json!({
        "token": ticket.fencing_token.to_string(),
        "state": state(ticket),
        "sidecar": ticket.sidecar,
        "owner": ticket.owner,
        "mode": ticket::mode(ticket),
        "note": ticket.note,
        "options": ticket::options(ticket),
        "held": held.map(length),
        "waited": waited.map(length),
        "until": ticket::time(ticket.linger_end_time).map(millis),
        "recallable": ticket.recallable,
        "recalled": ticket.recalled,
    })
}

impl<'a> Row<'a> {
    fn new(board: &Board, name: &'a str, line: &'a Line) -> Self {
        Self {
            name,
            line: Some(line),
            held: line.stays().next().and_then(|stay| stay.held(board.now())),
            waiters: line.waiters(),
            longest_wait: line.oldest_wait(board.now()),
            load: board.load(line),
        }
    }

    /// A lock is found by any of its tickets, those that wait too.
    fn matches(&self, search: &Search) -> bool {
        let mut tickets = self.line.into_iter().flat_map(Line::stays).map(|stay| &stay.ticket);
        search.matches(&[self.name], None)
            || tickets.any(|it| {
                search.matches(
                    &[self.name, &it.owner, &it.sidecar, &it.note],
                    Some(it.fencing_token..=ticket::last_token(it)),
                )
            })
    }

    fn json(&self, board: &Board) -> Value {
        let first = self.line.and_then(|line| line.stays().next());
        json!({
            "name": self.name,
            "holder": first.map(|it| ticket_json(&it.ticket, self.held, it.waited(board.now()))),
            "holders": self.line.map_or(0, Line::holders),
            "waiters": self.waiters,
            "longestWait": self.longest_wait.map(length),
            "rate": self.load.rate,
            "waited": length(self.load.waited),
        })
    }
}

/// Names go up, and figures down.
fn order(column: &str, a: &Row, b: &Row) -> Ordering {
    let by_figure = match column {
        "name" => Ordering::Equal,
        "held" => b.held.cmp(&a.held),
        "waiters" => b.waiters.cmp(&a.waiters),
        "longest" => b.longest_wait.cmp(&a.longest_wait),
        "rate" => b.load.grants.cmp(&a.load.grants),
        _ => (b.load.waited, b.load.grants).cmp(&(a.load.waited, a.load.grants)),
    };
    by_figure.then_with(|| a.name.cmp(b.name))
}

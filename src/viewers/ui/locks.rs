//! The list of all locks, and the queue of one.

use std::{cmp::Ordering, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    calls::{Call, state},
    chart::{Lanes, chart},
    paging::{Page, Search},
    reading::{length, millis},
    timeline::DEFAULT_SPAN,
    watch::Watch,
};
use crate::{
    cli::ticket,
    proto::{Mode, Ticket},
    queueing::tickets::last_token,
    viewers::live::{Board, Line, Load},
};

/// As in the page's address.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Listing {
    q: String,
    sort: Sort,
    reverse: bool,
    page: usize,
}

#[derive(Deserialize)]
pub struct Lookup {
    name: String,
    #[serde(default)]
    page: usize,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Sort {
    Name,
    Held,
    Waiters,
    Longest,
    #[default]
    Waited,
    Rate,
}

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

pub fn list(board: &Board, listing: &Listing) -> Value {
    let mut rows: Vec<Row> =
        board.lines().map(|(name, line)| Row::new(board, name, line)).collect();
    let contended = || rows.iter().filter(|row| row.waiters > 0);
    let mut answer = json!({
        "held": board.lines().filter(|(_, line)| line.holders() > 0).count(),
        "contended": contended().count(),
        "waiters": contended().map(|row| row.waiters).sum::<usize>(),
        "worst": contended().min_by(|a, b| Sort::Longest.order(a, b)).map(|it| it.json(board)),
        "window": length(board.span()),
    });
    let search = Search::new(&listing.q);
    rows.retain(|row| row.matches(&search));
    let page = Page::of(rows, listing.page, |a, b| match listing.reverse {
        false => listing.sort.order(a, b),
        true => listing.sort.order(b, a),
    });
    answer["page"] = json!(page.map(|row| row.json(board)));
    answer
}

pub fn one(watch: &Watch, Lookup { name, page }: &Lookup) -> Value {
    let (board, now) = (&watch.board, watch.board.now());
    let line = board.line(name);
    let row = line.map_or(Row { name, ..Row::default() }, |line| Row::new(board, name, line));
    let stays: Vec<_> = line.into_iter().flat_map(Line::stays).enumerate().collect();
    let semaphores =
        stays.iter().map(|(_, it)| &it.ticket).filter(|it| it.mode() == Mode::Semaphore);
    let limits = semaphores.map(|ticket| ticket.limit);
    let limits_disagree = limits.clone().min() != limits.max();
    let queue = Page::of(stays, *page, |a, b| a.0.cmp(&b.0));

    let to = watch.extent().1;
    let from = to.saturating_sub(length(DEFAULT_SPAN));
    let calls: Vec<Call> = watch.calls().filter(|it| it.name == name && it.freed >= from).collect();
    json!({
        "lock": row.json(board),
        "limitsDisagree": limits_disagree,
        "queue": queue.map(|(_, it)| ticket_json(&it.ticket, it.held(now), it.waited(now))),
        "chart": chart(&calls, Lanes::OfOwners, (from, to), &watch.gaps()),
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
                    Some(it.fencing_token..=last_token(it)),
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

impl Sort {
    /// Names go up, and figures down.
    fn order(self, a: &Row, b: &Row) -> Ordering {
        let by_figure = match self {
            Self::Name => Ordering::Equal,
            Self::Held => b.held.cmp(&a.held),
            Self::Waiters => b.waiters.cmp(&a.waiters),
            Self::Longest => b.longest_wait.cmp(&a.longest_wait),
            Self::Waited => (b.load.waited, b.load.grants).cmp(&(a.load.waited, a.load.grants)),
            Self::Rate => b.load.grants.cmp(&a.load.grants),
        };
        by_figure.then_with(|| a.name.cmp(b.name))
    }
}

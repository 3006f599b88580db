//! The list of all locks, and the queue of one.

use std::{
    cmp::{Ordering, Reverse},
    collections::HashSet,
    time::Duration,
};

use serde_json::{Value, json};

use super::{
    address::Address,
    chart::{Lanes, chart},
    paging::{Page, Search},
    reading::length,
    timeline::DEFAULT_SPAN,
    watch::Watch,
};
use crate::{
    cli::ticket,
    proto::Mode,
    queueing::tickets::{last_token, rank},
    viewers::{
        history::Moment,
        live::{Behind, Board, Line, Load, Stay, Waits},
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
    behind: Behind,
    /// Another lock, if the waits for this one lead there.
    root: Option<&'a str>,
}

pub fn list(watch: &Watch, address: &Address) -> Value {
    let (board, waits) = (&watch.board, Waits::of(&watch.board));
    let rows: Vec<Row> = board.lines().map(|(name, _)| Row::new(board, &waits, name)).collect();
    let lines = || board.lines().map(|(_, line)| line);
    // A call with several names may wait in several lines.
    let waiters: HashSet<_> = lines().flat_map(Line::blocked).map(|it| rank(&it.ticket)).collect();
    let worst = rows.iter().filter(|row| row.behind.calls > 0).min_by(|a, b| order("", a, b));

    let search = Search::new(address.get("q").unwrap_or_default());
    let sort = address.get("sort").unwrap_or_default();
    let is_reversed = address.get("reverse") == Some("true");
    let page = Page::of(rows.iter().filter(|row| row.matches(&search)), address.page(), |a, b| {
        if is_reversed { order(sort, b, a) } else { order(sort, a, b) }
    });
    json!({
        "taken": lines().filter(|line| line.stays().len() > 0).count(),
        "contended": lines().filter(|line| line.blocked().next().is_some()).count(),
        "waiters": waiters.len(),
        "worst": worst.map(|row| row.json(board)),
        "window": length(board.span()),
        "hasUnfair": lines().any(Line::has_had_unfair),
        "hasGap": board.gap().is_some(),
        "page": page.map(|row| row.json(board)),
    })
}

pub fn one(watch: &Watch, address: &Address) -> Value {
    let (board, waits) = (&watch.board, Waits::of(&watch.board));
    let row = Row::new(board, &waits, address.get("name").unwrap_or_default());
    let limits =
        || row.stays().filter(|it| it.ticket.mode() == Mode::Semaphore).map(|it| it.ticket.limit);
    let queue = Page::of(row.stays().enumerate(), address.page(), |a, b| a.0.cmp(&b.0));
    let why = waits.why(row.name);

    let recently = length(DEFAULT_SPAN);
    let span = Moment { start: (watch.extent().1 + 1).saturating_sub(recently), length: recently };
    let calls = || watch.calls().filter(|it| it.name == row.name);
    json!({
        "lock": row.json(board),
        "why": why.sentences,
        "command": why.command.map(|words| watch.commands.json(words)),
        "limitsDisagree": limits().min() != limits().max(),
        "queue": queue.map(|(_, stay)| ticket_json(stay, board)),
        "chart": chart(calls, Lanes::OfOwners, span, &watch.gaps()),
    })
}

pub fn ticket_json(stay: &Stay, board: &Board) -> Value {
    let ticket = &stay.ticket;
    json!({
        "token": ticket.fencing_token.to_string(),
        "state": ticket::state_word(ticket),
        "stateInFull": ticket::state(ticket),
        "sidecar": ticket.sidecar,
        "owner": ticket.owner,
        "mode": ticket::mode(ticket),
        "note": ticket.note,
        "options": ticket::options(ticket),
        "held": stay.held(board.now()).map(length),
        "waited": stay.waited(board.now()).map(length),
    })
}

impl<'a> Row<'a> {
    fn new(board: &'a Board, waits: &Waits<'a>, name: &'a str) -> Self {
        let Some(line) = board.line(name) else { return Self { name, ..Self::default() } };
        Self {
            name,
            line: Some(line),
            held: line.holder().and_then(|stay| stay.held(board.now())),
            waiters: line.waiters(),
            longest_wait: line.oldest_wait(board.now()),
            load: board.load(line),
            behind: waits.behind(name),
            root: waits.root_of(name).filter(|root| *root != name),
        }
    }

    fn stays(&self) -> impl Iterator<Item = &'a Stay> + use<'a> {
        self.line.into_iter().flat_map(Line::stays)
    }

    /// A lock is found by any of its tickets, those that wait too.
    fn matches(&self, search: &Search) -> bool {
        search.matches(&[self.name], None)
            || self.stays().map(|stay| &stay.ticket).any(|it| {
                search.matches(
                    &[self.name, &it.owner, &it.sidecar, &it.note, ticket::state_word(it)],
                    Some(it.fencing_token..=last_token(it)),
                )
            })
    }

    fn json(&self, board: &Board) -> Value {
        let front = self.line.and_then(Line::holder).or_else(|| self.stays().next());
        json!({
            "name": self.name,
            "front": front.map(|stay| ticket_json(stay, board)),
            "holders": self.line.map_or(0, Line::holders),
            "waiters": self.waiters,
            "behind": self.behind.calls,
            "root": self.root,
            "longestWait": self.longest_wait.map(length),
            "rate": self.load.rate,
            "waited": length(self.load.waited),
        })
    }
}

/// Names go up, and figures down. Without a column, those in the way of others come first.
fn order(column: &str, a: &Row, b: &Row) -> Ordering {
    let urgency = |row: &Row| Reverse((row.behind.stalled, row.load.waited, row.load.grants));
    let by_figure = match column {
        "name" => Ordering::Equal,
        "held" => b.held.cmp(&a.held),
        "waiters" => b.waiters.cmp(&a.waiters),
        "longest" => b.longest_wait.cmp(&a.longest_wait),
        "waited" => b.load.waited.cmp(&a.load.waited),
        "rate" => b.load.grants.cmp(&a.load.grants),
        _ => urgency(a).cmp(&urgency(b)),
    };
    by_figure.then_with(|| a.name.cmp(b.name))
}

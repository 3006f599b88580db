//! Follows waits from lock to lock, to the ticket that is in everyone's way.
//!
//! Each lock has one ticket that stands for its front. If that waits for another lock, or its owner
//! does, the first lock leads to the second. A *root* is a lock that leads nowhere, or in a circle.

use std::{
    collections::{HashMap, HashSet},
    iter,
    time::Duration,
};

use super::{Board, Line, Stay};
use crate::queueing::{
    State, ancestors_of,
    tickets::{Rank, rank},
};

/// A shorter wait is taken for contention.
const NOTICEABLE: Duration = Duration::from_secs(1);

/// The waits of one moment.
pub struct Waits<'a> {
    pub(super) board: &'a Board,
    /// By sidecar and owner: a lock that it waits for, itself or through a child.
    wanted: HashMap<(&'a str, &'a str), &'a str>,
    /// Of each lock that is waited for, or that such a lock leads to.
    roots: HashMap<&'a str, &'a str>,
    /// By the ticket at the front of a root. It may hold several.
    behind: HashMap<Rank, Behind>,
}

/// The calls that wait for a root, directly or through others. Candidates wait by design, and do
/// not count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Behind {
    pub calls: usize,
    pub locks: usize,
    /// What those of them that have waited a second or more have waited together.
    pub stalled: Duration,
}

/// One lock on the way to a root.
#[derive(Clone, Copy)]
pub(super) struct Link<'a> {
    pub name: &'a str,
    pub line: &'a Line,
    pub front: &'a Stay,
    pub leads_to: Option<&'a str>,
}

impl<'a> Waits<'a> {
    /// Takes time in proportion to the locks and the waiters.
    pub fn of(board: &'a Board) -> Self {
        let (wanted, roots, behind) = Default::default();
        let mut waits = Self { board, wanted, roots, behind };
        let waiters = || {
            let blocked = board.lines().flat_map(|(name, it)| iter::repeat(name).zip(it.blocked()));
            blocked.filter(|(_, stay)| !stay.ticket.candidate)
        };
        for (name, Stay { ticket, .. }) in waiters().filter(|(_, it)| !it.ticket.owner.is_empty()) {
            for owner in iter::once(&*ticket.owner).chain(ancestors_of(&ticket.owner)) {
                let wanted = waits.wanted.entry((&ticket.sidecar, owner)).or_insert(name);
                *wanted = most_stuck(board, [*wanted, name]).unwrap_or(name);
            }
        }
        let (mut blockers, mut calls) = (HashMap::new(), HashSet::new());
        for (name, stay) in waiters() {
            let blocker = *blockers.entry(name).or_insert_with(|| waits.add_lock(name));
            if calls.insert((blocker, rank(&stay.ticket))) {
                // Another client's key does not say since when it waits.
                let waited = stay.waited(board.now()).unwrap_or(NOTICEABLE);
                let behind = waits.behind.entry(blocker).or_default();
                behind.calls += 1;
                behind.stalled += if waited < NOTICEABLE { Duration::ZERO } else { waited };
            }
        }
        waits
    }

    /// Who waits for the lock in all. Nobody, unless it is a root.
    ///
    /// Sort by the highest `stalled` to put root blockers first.
    pub fn behind(&self, name: &str) -> Behind {
        let link = self.link(name).filter(|_| self.root_of(name) == Some(name));
        link.map(|link| self.behind_ticket(link.front)).unwrap_or_default()
    }

    /// `None` if nobody waits for the lock.
    pub fn root_of(&self, name: &str) -> Option<&'a str> {
        self.roots.get(name).copied()
    }

    /// The locks from `name` on. If they close a circle, the last leads to an earlier one.
    pub(super) fn chain(&self, name: &str) -> impl Iterator<Item = Link<'a>> {
        let mut seen = HashSet::new();
        iter::successors(self.link(name), |link| self.link(link.leads_to?))
            .take_while(move |link| seen.insert(link.name))
    }

    pub(super) fn behind_ticket(&self, front: &Stay) -> Behind {
        self.behind.get(&rank(&front.ticket)).copied().unwrap_or_default()
    }

    /// Of several holders, the oldest that waits for nothing, since no other lock explains that one.
    pub(super) fn link(&self, name: &str) -> Option<Link<'a>> {
        let (name, line) = self.board.lines.get_key_value(name)?;
        let link = |front| Link { name, line, front, leads_to: self.wanted_by(front) };
        let mut links = line.admitted().map(link);
        links.clone().find(|link| link.leads_to.is_none()).or_else(|| links.next())
    }

    fn wanted_by(&self, stay: &'a Stay) -> Option<&'a str> {
        let ticket = &stay.ticket;
        if stay.waits() {
            return most_stuck(self.board, ticket.waits_for.iter().map(String::as_str));
        }
        // A hold that is over or ending goes by the clock, whatever its owner does.
        let owner = (&*ticket.sidecar, &*ticket.owner);
        self.wanted.get(&owner).copied().filter(|_| stay.state() == State::Holding)
    }

    /// Finds the root of a lock that is waited for, and returns the rank of the ticket at its front.
    fn add_lock(&mut self, name: &'a str) -> Rank {
        let new: Vec<Link> =
            self.chain(name).take_while(|link| !self.roots.contains_key(link.name)).collect();
        let root = match new.last().map_or(Some(name), |last| last.leads_to) {
            None => new[new.len() - 1].name,
            Some(next) => self.root_of(next).unwrap_or_else(|| {
                let circle = new.iter().map(|link| link.name).skip_while(|name| *name != next);
                most_stuck(self.board, circle).unwrap_or(next)
            }),
        };
        self.roots.extend(new.iter().map(|link| (link.name, root)));
        let blocker = self.link(root).map(|link| rank(&link.front.ticket)).unwrap_or_default();
        self.behind.entry(blocker).or_default().locks += 1;
        blocker
    }
}

/// The lock whose oldest ticket is the oldest.
fn most_stuck<'a>(board: &Board, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let front = |name: &str| Some(rank(&board.line(name)?.stays().next()?.ticket));
    names.into_iter().min_by_key(|name| (front(name), *name))
}

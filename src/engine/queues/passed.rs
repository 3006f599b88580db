//! Keys that a hand-off has passed: unlocked, and not yet deleted.
//!
//! Such a key must not outlast its successor's. A later process would take it for a grant that was
//! never delivered, and give a retry its token after a higher one. So a successor writes nothing
//! before that delete.

use std::mem;

use super::{entry::Entry, view::View};
use crate::{
    engine::{
        format::{Mode, Position, admits},
        ids::TicketId,
    },
    store::Key,
};

#[derive(Default)]
pub struct Passed {
    /// By this process, oldest first. They have left the view.
    keys: Vec<(Position, Key)>,
    /// Adopted holds that an earlier process had handed the lock to.
    successors: Vec<(Position, Mode)>,
    held_back: Vec<TicketId>,
}

impl Passed {
    pub fn add_key(&mut self, position: Position, key: Key) {
        self.keys.push((position, key));
    }

    pub fn add_successor(&mut self, position: Position, mode: Mode) {
        self.successors.push((position, mode));
    }

    /// One of our keys has gone.
    pub fn remove(&mut self, position: Position) {
        self.keys.retain(|(passed, _)| *passed != position);
        self.successors.retain(|(successor, _)| *successor != position);
    }

    pub fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    pub fn last_successor(&self) -> Option<Position> {
        self.successors.iter().map(|(position, _)| *position).max()
    }

    /// Returns true if the ticket may not write yet. It is looked at again with the queue.
    pub fn hold_back(
        &mut self,
        ticket: TicketId,
        position: Position,
        is_deleted_along: impl Fn(&Key) -> bool,
    ) -> bool {
        // The nearest is itself held back by those before it.
        let nearest = self.keys.iter().rfind(|(passed, _)| *passed < position);
        let is_held_back = nearest.is_some_and(|(_, key)| !is_deleted_along(key))
            || self.successors.iter().any(|(successor, _)| *successor == position);
        if is_held_back {
            self.held_back.push(ticket);
        }
        is_held_back
    }

    pub fn take_held_back(&mut self) -> Vec<TicketId> {
        mem::take(&mut self.held_back)
    }

    /// Whether an earlier process of the sidecar `id` had passed the front entry. Those go in their
    /// order, for the same reason.
    pub fn has_front(&mut self, view: &View, id: &str) -> bool {
        let is_behind_one = |position: Position, mode: Mode| {
            let mut ahead = view.entries().range(..view.known_ahead_of(position)).peekable();
            ahead.peek().is_some_and(|front| front.is_inherited_by(id))
                && ahead.any(|entry: &Entry| !admits(entry.mode, 1, mode))
        };
        self.successors.retain(|&(position, mode)| {
            !view.is_complete_for(position) || is_behind_one(position, mode)
        });
        self.successors.iter().any(|(position, _)| view.is_complete_for(*position))
    }
}

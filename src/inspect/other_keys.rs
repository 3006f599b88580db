//! Tells whether a call with several names holds them, or still waits for one.
//!
//! Its label does not list the names. But its keys were written together, so they share a position.

use std::collections::{BTreeMap, HashMap};

use futures_util::{StreamExt as _, TryStreamExt as _, stream};

use super::{Error, Inspector, Queue, Ticket};
use crate::{
    engine::{
        PAGE_SIZE,
        format::{Label, Position, queue_of},
    },
    queueing::{OtherKey, State},
    store::{Key, Range},
};

const READS_AT_ONCE: usize = 16;

/// For each call with several names: the names whose queues have been read, and whether they admit it.
#[derive(Default)]
pub struct OtherKeys(HashMap<Position, BTreeMap<String, bool>>);

impl OtherKeys {
    pub fn note(&mut self, queue: &Queue) {
        for ticket in queue.tickets.iter().filter(|ticket| ticket.facts().other_names > 0) {
            let names = self.0.entry(ticket.position()).or_default();
            names.insert(queue.name.clone(), ticket.is_admitted);
        }
    }

    /// Decides the states that were unknown, as far as it can.
    pub fn apply_to(&self, Queue { name: own, tickets }: &mut Queue) {
        for ticket in tickets.iter_mut().filter(|ticket| ticket.state == State::Unknown) {
            let names = self.0.get(&ticket.position()).into_iter().flatten();
            let others = names.filter(|(name, _)| *name != own);
            let others = others.map(|(name, &is_admitted)| OtherKey { name, is_admitted });
            ticket.decide(&Vec::from_iter(others));
        }
    }
}

impl Inspector {
    /// Decides the states that were unknown, and reads whatever `known` lacks for that.
    pub(super) async fn settle(
        &self,
        queues: &mut [Queue],
        mut known: OtherKeys,
    ) -> Result<(), Error> {
        queues.iter_mut().for_each(|queue| known.apply_to(queue));
        let tickets = queues.iter().flat_map(|queue| &queue.tickets);
        let mut calls: Vec<Position> =
            tickets.filter(|it| it.state == State::Unknown).map(Ticket::position).collect();
        calls.sort_unstable();
        let mut reads = stream::iter(self.queues_of(&calls).await?)
            .map(|(queue, newest)| self.through(queue, newest))
            .buffer_unordered(READS_AT_ONCE);
        while let Some(queue) = reads.try_next().await? {
            known.note(&queue);
        }
        queues.iter_mut().for_each(|queue| known.apply_to(queue));
        Ok(())
    }

    /// The queues in which the sorted `calls` stand, each with the newest of them.
    async fn queues_of(&self, calls: &[Position]) -> Result<HashMap<Key, Position>, Error> {
        let mut queues = HashMap::new();
        let mut next = calls.first().zip(calls.last()).map(|(oldest, newest)| Range {
            start: self.layout.past_records(),
            created: oldest.created..=newest.created,
            ..Range::prefixed(self.layout.prefix().as_bytes(), PAGE_SIZE)
        });
        while let Some(range) = next {
            let (page, _) = self.page(range.clone()).await?;
            next = range.rest_after(&page);
            for record in &page.records {
                let position = Position::of(record, Label::of(record).as_ref());
                if calls.binary_search(&position).is_ok() {
                    let newest = queues.entry(queue_of(&record.key)).or_insert(position);
                    *newest = position.max(*newest);
                }
            }
        }
        Ok(queues)
    }
}

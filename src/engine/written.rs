//! What a transaction's outcome means for the tickets in it.

use std::mem;

use super::{
    Engine,
    format::Position,
    leasing::refusal,
    ticket::{Phase, Ticket, WriteState},
    writing::{Batch, Job, Operation},
};
use crate::store::{LeaseId, Outcome, Reply, Revision, StoreError, Written};

impl Engine {
    pub(super) fn on_commit(&mut self, batch: Batch, result: Result<Reply, StoreError>) {
        self.writes.finish(&batch, self.now);
        let (revision, writes, pages) = match result {
            Ok(Reply { header, outcome: Outcome::Committed { writes, pages } }) => {
                (header.revision, writes, pages)
            }
            Ok(_) => unreachable!("a store answers a commit with its results"),
            Err(error) => return self.on_failed_commit(batch.jobs, &error),
        };
        let mut writes = writes.into_iter();
        for job in batch.jobs {
            let results = writes.by_ref().take(job.keys.len()).collect();
            self.change_ticket(job.ticket, |engine, ticket| {
                engine.on_written(ticket, job, results, revision)
            });
        }
        for (queue, page) in batch.peeks.into_iter().zip(pages) {
            self.on_peek(queue, page, revision);
        }
    }

    fn on_written(
        &mut self,
        ticket: &mut Ticket,
        job: Job,
        results: Vec<Written>,
        revision: Revision,
    ) {
        ticket.write = WriteState::Idle;
        ticket.suspect = false;
        match job.operation {
            Operation::Enqueue { .. } => {
                for key in &mut ticket.keys {
                    (key.modified, key.seen) = (revision, revision);
                }
                return self.take_position(
                    ticket,
                    Position { created: revision, place: ticket.label.place },
                );
            }
            Operation::Rewrite { version, .. }
                if results.iter().all(|result| *result == Written::Applied) =>
            {
                ticket.stored_version = version;
            }
            Operation::Rewrite { .. } => {}
            Operation::Delete => ticket.deletes_sent -= 1,
        }
        for (key, result) in job.keys.iter().zip(results) {
            match (result, job.operation) {
                // It was seen to go while this delete was in flight, but not by this delete.
                (Written::Skipped(_), Operation::Delete)
                    if ticket.keys.iter().all(|own| own.key != key) =>
                {
                    ticket.note_removal()
                }
                (Written::Skipped(record), _) => {
                    self.observe_own(ticket, key, record.as_ref(), revision)
                }
                (Written::Applied, Operation::Rewrite { lease, .. }) => {
                    for own in ticket
                        .keys
                        .iter_mut()
                        .filter(|own| own.key == key && own.modified < revision)
                    {
                        (own.lease, own.modified, own.seen) =
                            (lease, revision, own.seen.max(revision));
                    }
                }
                (Written::Applied, _) => self.forget_key(ticket, key, revision),
            }
        }
    }

    fn on_failed_commit(&mut self, jobs: Vec<Job>, error: &StoreError) {
        let may_land = matches!(
            error,
            StoreError::Unknown(_) | StoreError::QuotaFull | StoreError::ReplyTooLarge
        );
        // One missing lease or a full quota fails the whole transaction.
        let is_rejected = !matches!(
            error,
            StoreError::Unavailable(_) | StoreError::Unknown(_) | StoreError::ReplyTooLarge
        );
        let has_puts = jobs.iter().any(|job| job.operation != Operation::Delete);
        let culprit = is_rejected.then_some(&jobs[..]).and_then(|jobs| match jobs {
            [
                Job {
                    ticket,
                    operation: Operation::Enqueue { lease } | Operation::Rewrite { lease, .. },
                    ..
                },
            ] => Some((*ticket, *lease)),
            _ => None,
        });
        // Backwards and to the front, so that the calls keep their order.
        for job in jobs.iter().rev() {
            self.change_ticket(job.ticket, |engine, ticket| {
                ticket.suspect = is_rejected && culprit.is_none();
                ticket.write = WriteState::Queued;
                match job.operation {
                    Operation::Delete => ticket.deletes_sent -= u32::from(!may_land),
                    Operation::Enqueue { lease } if may_land => {
                        engine.abandon_enqueue(ticket, lease)
                    }
                    Operation::Enqueue { .. } => engine.disown_keys(ticket),
                    Operation::Rewrite { .. } => {}
                }
                engine.writes.backlog_for(job.operation).push_front(ticket.id);
            });
        }
        match (culprit, refusal(error)) {
            (Some((ticket, _)), Some(refusal)) => {
                self.change_ticket(ticket, |engine, ticket| engine.refuse(ticket, &refusal))
            }
            (Some((_, lease)), None) if self.leases.get(lease).is_some() => self.drop_lease(lease),
            (None, _) if is_rejected && has_puts => {}
            _ => self.back_off(),
        }
    }

    /// Reading the keys as absent would prove nothing, so their slots stay retired and are swept
    /// for the life of the lease. The call enqueues anew.
    fn abandon_enqueue(&mut self, ticket: &mut Ticket, lease: LeaseId) {
        let mut ghost = self.split_off_keys(ticket);
        if self.leases.add_doubtful(lease, ghost.id) {
            ghost.phase = Phase::Doubtful;
            self.reads.check_soon(ghost.keys[0].key.clone());
        } else {
            self.disown_keys(&mut ghost);
        }
        self.keep_ticket(ghost);
    }

    /// Passes a ticket's keys to a new, ended ticket.
    pub(super) fn split_off_keys(&mut self, ticket: &mut Ticket) -> Box<Ticket> {
        let id = self.next_serial();
        let mut heir =
            Ticket::new(id, ticket.label.clone(), ticket.secret, ticket.queues.clone(), self.now);
        heir.keys = mem::take(&mut ticket.keys);
        heir.watch = mem::replace(&mut ticket.watch, heir.watch);
        self.by_key.extend(heir.keys.iter().map(|own| (own.key.clone(), id)));
        if let Some(position) = ticket.position.take() {
            self.take_position(&mut heir, position);
        }
        heir
    }
}

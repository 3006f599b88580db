//! Group commit: the writes that come up while one transaction is in flight share the next.

use std::{collections::VecDeque, mem};

use super::{
    Engine,
    format::{Layout, Position},
    leasing::refusal,
    link::Pending,
    ticket::{OwnKey, Phase, Ticket, TicketId, WriteState},
};
use crate::store::{
    Key, LeaseId, MAX_OPERATIONS, Outcome, Reply, Request, Revision, StoreError, Write, Written,
};

/// A second transaction is sent only when it would be full, because small ones cost etcd more.
const MAX_IN_FLIGHT: usize = 3;
/// etcd takes 1.5 MiB, which leaves room for the largest ticket on top of this.
const FULL_BATCH_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Writes {
    /// These go first, so that a holder can release however many calls are waiting.
    deletes: VecDeque<TicketId>,
    puts: VecDeque<TicketId>,
    in_flight: usize,
}

#[derive(Default)]
pub struct Batch {
    jobs: Vec<Job>,
    /// The queues that the transaction reads after its writes, to spare a second round trip.
    peeks: Vec<Key>,
}

struct Job {
    ticket: TicketId,
    operation: Operation,
    keys: Vec<Key>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Enqueue {
        lease: LeaseId,
    },
    /// Moves the keys to another lease, changes their value, or both.
    Rewrite {
        lease: LeaseId,
        version: u32,
    },
    Delete,
}

/// A transaction in the making.
#[derive(Default)]
struct Draft {
    batch: Batch,
    writes: Vec<Write>,
    bytes: usize,
    places: u16,
    elections: Vec<Key>,
}

impl Writes {
    pub fn is_empty(&self) -> bool {
        self.in_flight == 0 && self.backlog() == 0
    }

    fn backlog(&self) -> usize {
        self.deletes.len() + self.puts.len()
    }
}

impl Engine {
    pub(super) fn queue_write(&mut self, ticket: &mut Ticket) {
        if ticket.write == WriteState::Idle
            && let Some(operation) = self.wanted_write(ticket)
        {
            ticket.write = WriteState::Queued;
            match operation {
                Operation::Delete => self.writes.deletes.push_back(ticket.id),
                _ => self.writes.puts.push_back(ticket.id),
            }
        }
    }

    /// Decided again when the transaction is put together, because the ticket may change until then.
    fn wanted_write(&mut self, ticket: &Ticket) -> Option<Operation> {
        let rewrite = |lease| Operation::Rewrite { lease, version: ticket.version };
        let has_new_value = ticket.version > ticket.stored_version;
        match ticket.phase {
            Phase::Doubtful => None,
            Phase::Ended => {
                let key = ticket.keys.first()?;
                if self.now >= ticket.keep_until {
                    Some(Operation::Delete)
                } else {
                    has_new_value.then(|| rewrite(key.lease))
                }
            }
            Phase::Held(_) if ticket.claims.is_empty() => None,
            Phase::Waiting(_) | Phase::Held(_) => {
                let lease = ticket.lease?;
                if ticket.position.is_none() {
                    self.await_lease(ticket, self.now).then_some(Operation::Enqueue { lease })
                } else if ticket.settled_lease().is_some() {
                    has_new_value.then(|| rewrite(lease))
                } else {
                    // Whatever was promised on the old lease has to hold on the new one.
                    let promised_until = self.now + self.promises_outstanding(ticket);
                    self.await_lease(ticket, promised_until).then(|| rewrite(lease))
                }
            }
        }
    }

    pub(super) fn send_writes(&mut self) {
        while match self.writes.in_flight {
            0 => self.writes.backlog() > 0,
            in_flight => in_flight < MAX_IN_FLIGHT && self.writes.backlog() >= MAX_OPERATIONS / 2,
        } {
            let mut draft = Draft::default();
            if self.fill(&mut draft, |writes| &mut writes.deletes) {
                self.fill(&mut draft, |writes| &mut writes.puts);
            }
            if !draft.writes.is_empty() {
                let reads = draft.batch.peeks.iter().map(|queue| self.peek_range(queue)).collect();
                self.writes.in_flight += 1;
                self.send(
                    Request::Commit { writes: draft.writes, reads },
                    Pending::Commit(draft.batch),
                );
            }
        }
    }

    /// Moves tickets from a backlog into the draft, and says whether it can take more.
    fn fill(
        &mut self,
        draft: &mut Draft,
        backlog: fn(&mut Writes) -> &mut VecDeque<TicketId>,
    ) -> bool {
        while let Some(id) = backlog(&mut self.writes).pop_front() {
            let Some(mut ticket) = self.tickets.remove(&id) else { continue };
            let Some(operation) = self.wanted_write(&ticket) else {
                ticket.write = WriteState::Idle;
                self.keep_ticket(ticket);
                continue;
            };
            let goes_alone = ticket.suspect && operation != Operation::Delete;
            let fits =
                draft.writes.is_empty() || !goes_alone && draft.has_room_for(&ticket, operation);
            if fits {
                self.add_to_draft(draft, &mut ticket, operation);
            } else {
                backlog(&mut self.writes).push_front(id);
            }
            self.tickets.insert(id, ticket);
            if goes_alone || !fits {
                return false;
            }
        }
        true
    }

    fn add_to_draft(&mut self, draft: &mut Draft, ticket: &mut Ticket, operation: Operation) {
        if let Operation::Enqueue { lease } = operation {
            ticket.label.place = draft.places;
            draft.places += 1;
            self.name_keys(ticket, lease);
            for queue in &ticket.queues {
                if !draft.batch.peeks.contains(queue) && self.is_worth_a_peek(queue) {
                    draft.batch.peeks.push(queue.clone());
                }
            }
            if ticket.label.candidate {
                draft.elections.extend_from_slice(&ticket.queues);
            }
        }
        let value = if operation == Operation::Delete { Key::new() } else { ticket.value() };
        for own in &ticket.keys {
            let (key, value, if_modified) = (own.key.clone(), value.clone(), own.modified);
            draft.bytes += 3 * key.len() + value.len();
            // A write of unknown outcome may land much later. The condition makes it harmless.
            draft.writes.push(match operation {
                Operation::Enqueue { lease } => Write::Put { key, value, lease },
                Operation::Rewrite { lease, .. } => {
                    Write::Replace { key, if_modified, value, lease }
                }
                Operation::Delete => Write::Delete { key, if_modified },
            });
        }
        ticket.write = WriteState::InFlight;
        ticket.deletes_sent += u32::from(operation == Operation::Delete);
        let keys = ticket.keys.iter().map(|own| own.key.clone()).collect();
        draft.batch.jobs.push(Job { ticket: ticket.id, operation, keys });
    }

    fn name_keys(&mut self, ticket: &mut Ticket, lease: LeaseId) {
        let candidate = ticket.label.candidate.then_some(&ticket.label);
        let mut keys = Vec::with_capacity(ticket.queues.len());
        for queue in &ticket.queues {
            let slot = self.queues.entry(queue.clone()).or_default().take_slot(lease);
            let key = Layout::key(queue, lease, slot, candidate);
            let modified = self.link.highest_revision();
            keys.push(OwnKey { key, slot: Some((lease, slot)), lease, modified, seen: 0 });
        }
        self.own_keys(ticket, keys);
    }

    pub(super) fn on_commit(&mut self, batch: Batch, result: Result<Reply, StoreError>) {
        self.writes.in_flight -= 1;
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
        let may_land = matches!(error, StoreError::Unknown(_) | StoreError::QuotaFull);
        // One missing lease or a full quota fails the whole transaction.
        let is_rejected = !matches!(error, StoreError::Unavailable(_) | StoreError::Unknown(_));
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
                    Operation::Delete => {
                        ticket.deletes_sent -= u32::from(!may_land);
                        return engine.writes.deletes.push_front(ticket.id);
                    }
                    Operation::Enqueue { lease } if may_land => {
                        engine.abandon_enqueue(ticket, lease)
                    }
                    Operation::Enqueue { .. } => engine.disown_keys(ticket),
                    Operation::Rewrite { .. } => {}
                }
                engine.writes.puts.push_front(ticket.id);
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

impl Draft {
    fn has_room_for(&self, ticket: &Ticket, operation: Operation) -> bool {
        let is_enqueue = matches!(operation, Operation::Enqueue { .. });
        let new_peeks =
            ticket.queues.iter().filter(|queue| is_enqueue && !self.batch.peeks.contains(queue));
        let operations =
            self.writes.len() + self.batch.peeks.len() + ticket.queues.len() + new_peeks.count();
        // Other clients' observers take the oldest key for the leader, so candidates must not tie.
        let ties =
            is_enqueue && ticket.label.candidate && self.elections.contains(&ticket.queues[0]);
        operations <= MAX_OPERATIONS && self.bytes < FULL_BATCH_BYTES && !ties
    }
}

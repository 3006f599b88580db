//! Group commit: the writes that come up while one transaction is in flight share the next.

use std::{collections::VecDeque, time::Instant};

use super::{
    Engine,
    format::{Layout, queue_of},
    gathering::Gathering,
    link::Pending,
    ticket::{OwnKey, Phase, Ticket, TicketId, WriteState},
    timers::Timer,
};
use crate::store::{Key, LeaseId, MAX_OPERATIONS, Request, Write};

/// A second transaction is sent only when it would be full, because small ones cost etcd more.
const MAX_IN_FLIGHT: usize = 3;
/// An enqueue takes a read as well as a write.
const FULL_BATCH_TICKETS: usize = MAX_OPERATIONS / 2;
/// etcd takes 1.5 MiB, which leaves room for the largest ticket on top of this.
const FULL_BATCH_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Writes {
    /// These go first, so that a holder can release however many calls are waiting.
    deletes: VecDeque<TicketId>,
    puts: VecDeque<TicketId>,
    in_flight: usize,
    gathering: Gathering,
    /// Somebody waits for one of the deletes, so they do not wait for company.
    is_pressing: bool,
}

pub struct Batch {
    pub jobs: Vec<Job>,
    /// The queues that the transaction reads after its writes, to spare a second round trip.
    pub peeks: Vec<Key>,
    sent: Instant,
}

pub struct Job {
    pub ticket: TicketId,
    pub operation: Operation,
    pub keys: Vec<Key>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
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
    jobs: Vec<Job>,
    peeks: Vec<Key>,
    writes: Vec<Write>,
    bytes: usize,
    places: u16,
    elections: Vec<Key>,
}

impl Writes {
    pub fn is_empty(&self) -> bool {
        self.in_flight == 0 && self.backlog() == 0
    }

    pub fn backlog_for(&mut self, operation: Operation) -> &mut VecDeque<TicketId> {
        if operation == Operation::Delete { &mut self.deletes } else { &mut self.puts }
    }

    pub fn finish(&mut self, batch: &Batch, now: Instant) {
        self.in_flight -= 1;
        self.gathering.begin(batch.jobs.len(), now - batch.sent, now);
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
            self.writes.backlog_for(operation).push_back(ticket.id);
            self.writes.gathering.note_write(self.now);
            self.writes.is_pressing |= operation == Operation::Delete && self.is_in_the_way(ticket);
        }
    }

    fn is_in_the_way(&self, ticket: &Ticket) -> bool {
        let mut keys = ticket.keys.iter().map(|own| &own.key);
        ticket.position.is_some_and(|position| {
            keys.any(|key| self.queues[&queue_of(key)].is_in_the_way(position, key))
        })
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
        while self.is_time_to_write() {
            self.writes.is_pressing = false;
            let mut draft = Draft::default();
            if self.fill(&mut draft, |writes| &mut writes.deletes) {
                self.fill(&mut draft, |writes| &mut writes.puts);
            }
            if !draft.writes.is_empty() {
                let reads = draft.peeks.iter().map(|queue| self.peek_range(queue)).collect();
                self.writes.in_flight += 1;
                let batch = Batch { jobs: draft.jobs, peeks: draft.peeks, sent: self.now };
                self.send(Request::Commit { writes: draft.writes, reads }, Pending::Commit(batch));
            }
        }
    }

    fn is_time_to_write(&mut self) -> bool {
        let writes = &self.writes;
        if writes.backlog() >= FULL_BATCH_TICKETS {
            return writes.in_flight < MAX_IN_FLIGHT;
        }
        if writes.backlog() == 0 || writes.in_flight > 0 {
            return false;
        }
        let gathering = writes.gathering.deadline(self.now).filter(|_| !writes.is_pressing);
        self.timers.set(Timer::Gathering, gathering);
        gathering.is_none()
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
                if !draft.peeks.contains(queue) && self.is_worth_a_peek(queue) {
                    draft.peeks.push(queue.clone());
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
        draft.jobs.push(Job { ticket: ticket.id, operation, keys });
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
}

impl Draft {
    fn has_room_for(&self, ticket: &Ticket, operation: Operation) -> bool {
        let is_enqueue = matches!(operation, Operation::Enqueue { .. });
        let new_peeks =
            ticket.queues.iter().filter(|queue| is_enqueue && !self.peeks.contains(queue));
        let operations =
            self.writes.len() + self.peeks.len() + ticket.queues.len() + new_peeks.count();
        // Other clients' observers take the oldest key for the leader, so candidates must not tie.
        let ties =
            is_enqueue && ticket.label.candidate && self.elections.contains(&ticket.queues[0]);
        operations <= MAX_OPERATIONS && self.bytes < FULL_BATCH_BYTES && !ties
    }
}

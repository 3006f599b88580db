//! Finds the ticket of a handle or a `request_id`, also one that an earlier process wrote.

use std::collections::{BTreeMap, VecDeque};

use super::{
    CallId, Engine, Error, Limit, Loss, Report,
    format::{Handle, Label, Position, queue_of},
    holding::Intent,
    lease::MARGIN,
    link::PATIENCE,
    queue::{Entry, Owner},
    ticket::{Inheritance, OwnKey, Ticket},
    timers::Timer,
};
use crate::store::{Key, MAX_OPERATIONS, Record, Revision};

/// Calls whose handles this process does not know, waiting for a read of their keys.
#[derive(Default)]
pub struct Lookups {
    calls: BTreeMap<CallId, (Handle, Intent)>,
    unsent: VecDeque<CallId>,
}

impl Lookups {
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// The calls that fit in one read, each with its number of keys, and those keys.
    pub fn take_batch(&mut self) -> (Vec<(CallId, usize)>, Vec<Key>) {
        let (mut calls, mut keys) = (Vec::new(), Vec::new());
        while let Some(&call) = self.unsent.front() {
            if let Some((handle, _)) = self.calls.get(&call) {
                if keys.len() + handle.keys.len() > MAX_OPERATIONS {
                    break;
                }
                calls.push((call, handle.keys.len()));
                keys.extend_from_slice(&handle.keys);
            }
            self.unsent.pop_front();
        }
        (calls, keys)
    }

    pub fn retry(&mut self, calls: impl Iterator<Item = CallId>) {
        self.unsent.extend(calls);
    }
}

impl Engine {
    pub(super) fn present(&mut self, call: CallId, handle: Handle, intent: Intent) {
        let Some((handle, intent)) = self.serve_if_known(call, handle, intent) else { return };
        let prefix = self.config.layout.prefix().as_bytes();
        if !handle.keys.iter().all(|key| key.starts_with(prefix)) {
            self.fail(
                call,
                invalid_handle("is from a sidecar with another --prefix; send it to that one"),
            );
        } else if self.lookups.calls.len() >= self.config.max_tickets {
            self.fail(call, Error::Exhausted(Limit::Tickets(self.config.max_tickets)));
        } else {
            self.lookups.calls.insert(call, (handle, intent));
            self.lookups.unsent.push_back(call);
            self.timers.set(Timer::Lookup(call), Some(self.now + PATIENCE));
        }
    }

    pub(super) fn on_looked_up(
        &mut self,
        call: CallId,
        records: Vec<Option<Record>>,
        revision: Revision,
    ) {
        let Some((handle, intent)) = self.drop_lookup(call) else { return };
        // Another call may have adopted it meanwhile.
        let Some((handle, intent)) = self.serve_if_known(call, handle, intent) else { return };
        match self.verify(&handle, records) {
            Ok((label, records)) => {
                let mut ticket = self.adopt(&handle, label, &records, revision);
                self.serve(&mut ticket, call, &handle, intent);
                self.keep_ticket(ticket);
            }
            Err(error) => self.turn_away(call, &intent, error),
        }
    }

    pub(super) fn drop_lookup(&mut self, call: CallId) -> Option<(Handle, Intent)> {
        self.lookups.calls.remove(&call).inspect(|_| self.timers.set(Timer::Lookup(call), None))
    }

    pub(super) fn give_up_lookup(&mut self, call: CallId) {
        if self.drop_lookup(call).is_some() {
            self.fail(call, self.link.unavailable());
        }
    }

    pub(super) fn refuse_lookups(&mut self, error: &Error) {
        while let Some((call, (_, intent))) = self.lookups.calls.pop_first() {
            self.turn_away(call, &intent, error.clone());
        }
    }

    /// Swaps a waiter's new keys for those that an earlier process wrote for the same request.
    /// Looking only after the enqueue costs the usual call, which has no twin, nothing.
    pub(super) fn take_over_twin(&mut self, ticket: &mut Ticket) {
        let Some(twins) = self.find_twins(ticket) else { return };
        let position = twins[0].position;
        let is_earlier_process = |entry: &Entry| match &entry.owner {
            Owner::Sidecar { label, .. } => label.sidecar == self.config.id,
            Owner::Local(id) => self
                .tickets
                .get(id)
                .is_some_and(|ticket| ticket.keys.iter().any(|own| own.slot.is_none())),
            Owner::Unknown => false,
        };
        // Only a hand-off gets past a key, and only past one at the very front.
        let was_never_granted = ticket.queues.iter().map(|name| &self.queues[name]).any(|queue| {
            let front = &queue.entries()[0];
            queue.count_ahead_of(position) >= queue.admitted()
                && !front.is_local()
                && !is_earlier_process(front)
        });
        // If it was unlocked and handed off and its delete was lost, its successor may be working.
        let mut behind = self.queues[&ticket.queues[0]]
            .entries()
            .iter()
            .filter(|entry| entry.position > position);
        if !was_never_granted && ticket.may_hand_off() && behind.any(is_earlier_process) {
            return;
        }

        let own_key = |entry: &Entry| match entry.owner {
            Owner::Sidecar { lease, .. } => Some(OwnKey {
                key: entry.key.clone(),
                slot: None,
                lease,
                modified: position.created,
                seen: 0,
            }),
            _ => None,
        };
        let keys = twins.into_iter().filter_map(own_key).collect();
        let duplicate = self.split_off_keys(ticket);
        self.keep_ticket(duplicate);
        ticket.label.place = position.place;
        ticket.inherited = (!was_never_granted).then(|| self.inheritance(&ticket.label));
        self.own_keys(ticket, keys);
        self.take_position(ticket, position);
    }

    /// A call that came before its hold was adopted has queued behind it, and would wait for itself.
    pub(super) fn reenter_adopted_hold(&mut self, ticket: &mut Ticket) -> bool {
        let hold =
            ticket.reentry.and_then(|reentry| self.tickets.get(self.by_reentry.get(&reentry)?));
        let Some(hold) = hold.filter(|hold| hold.inherited.is_some()).map(|hold| hold.id) else {
            return false;
        };
        let Some(caller) = ticket.waiter().map(|waiter| waiter.caller) else { return false };
        self.end(ticket);
        self.change_ticket(hold, |engine, hold| engine.reenter(hold, caller, ticket.terms()));
        true
    }

    /// The newest such ticket's entry in each of the waiter's queues.
    fn find_twins(&self, ticket: &Ticket) -> Option<Vec<&Entry>> {
        let is_twin = |entry: &&Entry| {
            matches!(&entry.owner, Owner::Sidecar { label, lease }
                if label.proof == ticket.label.proof
                    && label.sidecar == self.config.id
                    && !label.ended
                    && self.leases.get(*lease).is_none()
                    && !self.leases.is_disowned(*lease)
                    && !self.by_key.contains_key(&entry.key))
        };
        let queues = ticket
            .queues
            .iter()
            .map(|name| Some(&self.queues[name]).filter(|queue| queue.has_inheritance()));
        let twins: Vec<&Entry> =
            queues.map(|queue| queue?.entries().iter().rfind(is_twin)).collect::<Option<_>>()?;
        twins.iter().all(|twin| twin.position == twins[0].position).then_some(twins)
    }

    /// Gives the call back if only etcd can tell.
    fn serve_if_known(
        &mut self,
        call: CallId,
        handle: Handle,
        intent: Intent,
    ) -> Option<(Handle, Intent)> {
        let mut owners =
            handle.keys.iter().filter_map(|key| self.tickets.get(self.by_key.get(key)?)).peekable();
        let is_slot_taken = owners.peek().is_some();
        match owners.find(|ticket| {
            ticket.position.is_some_and(|position| position.created == handle.created)
        }) {
            Some(ticket) if ticket.label.proof != handle.proof() => {
                self.fail(call, forged_handle())
            }
            Some(ticket) => self.change_ticket(ticket.id, |engine, ticket| {
                engine.serve(ticket, call, &handle, intent)
            }),
            None if is_slot_taken || self.recent_losses.find(&handle).is_some() => {
                self.turn_away(call, &intent, Error::Lost(self.recent_losses.cause(&handle)));
            }
            None => return Some((handle, intent)),
        }
        None
    }

    fn verify(
        &self,
        handle: &Handle,
        records: Vec<Option<Record>>,
    ) -> Result<(Label, Vec<Record>), Error> {
        let live = records
            .into_iter()
            .map(|record| record.filter(|record| record.created == handle.created));
        let records: Vec<Record> = live.collect::<Option<_>>().ok_or(Error::Lost(Loss::Ended))?;
        let proof = handle.proof();
        let labels =
            records.iter().map(|record| Label::of(record).filter(|label| label.proof == proof));
        let label =
            labels.collect::<Option<Vec<Label>>>().ok_or_else(forged_handle)?.swap_remove(0);
        if label.ended {
            Err(Error::Lost(Loss::Ended))
        } else if label.sidecar != self.config.id {
            // Two live sidecars must never both believe that they run one hold.
            Err(invalid_handle(format!(
                "belongs to the sidecar {:?}; send it to that one",
                label.sidecar
            )))
        } else if self.leases.is_disowned(records[0].lease) {
            Err(Error::Lost(Loss::Restored))
        } else {
            Ok((label, records))
        }
    }

    /// Keys ahead of it do not matter: the handle shows that it was granted, and after a hand-off
    /// its predecessor's key may still be there.
    fn adopt(
        &mut self,
        handle: &Handle,
        label: Label,
        records: &[Record],
        seen: Revision,
    ) -> Box<Ticket> {
        let position = Position::of(&records[0], Some(&label));
        let queues: Vec<Key> = handle.keys.iter().map(queue_of).collect();
        let name = self.config.layout.name(&queues[0]).into_owned();
        self.report(Report::Adopted { name, token: position.token() });

        let mut ticket = Ticket::new(self.next_serial(), label, handle.secret, queues, self.now);
        ticket.reentry = handle.reentry;
        ticket.proposal = ticket.label.candidate.then(|| records[0].value.clone());
        ticket.inherited = Some(self.inheritance(&ticket.label));
        let keys = handle.keys.iter().zip(records).map(|(key, record)| OwnKey {
            key: key.clone(),
            slot: None,
            lease: record.lease,
            modified: record.modified,
            seen,
        });
        self.own_keys(&mut ticket, keys.collect());
        self.begin_hold(&mut ticket, handle.granted_at);
        self.take_position(&mut ticket, position);
        ticket
    }

    fn inheritance(&self, label: &Label) -> Box<Inheritance> {
        Box::new(Inheritance {
            until: self.now + label.terms.ttl + MARGIN,
            ended_claims: Vec::new(),
        })
    }
}

fn invalid_handle(problem: impl Into<String>) -> Error {
    Error::Invalid { field: "handle", problem: problem.into() }
}

fn forged_handle() -> Error {
    invalid_handle("is not the one that was issued for this hold")
}

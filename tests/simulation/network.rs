//! etcd, the way to it, and its other clients.

use std::{collections::BTreeMap, time::Duration};

use sidelock::internals::{
    engine::{
        Input, RequestId,
        format::{is_child, queue_of},
    },
    store::{
        Deletes, Key, Order, Outcome, Record, Reply, Request, Revision, StoreError, WatchCommand,
        WatchEvent, WatchTarget, Write, Written, memory::Model,
    },
};

use crate::{
    endpoints::{Destination, Stray},
    sidecar::{PREFIX, Process},
    world::{Event, Time, World, millis},
};

const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Etcd {
    pub model: Model,
    pub leaderless_until: Time,
    pub full_until: Time,
    /// A leader that has been replaced and does not know it, and the sidecar that still talks to it.
    pub old_leader: Option<(usize, Time, Model)>,
    /// A member that has fallen behind, and answers whatever rechecks it may.
    laggard: Model,
    /// Every key as it was before the changes being published.
    published: BTreeMap<Key, Record>,
    /// Who wrote each revision.
    pub writers: BTreeMap<Revision, Process>,
    pub stray: Option<Stray>,
    /// How likely the leader is to freeze just after it has granted a lease.
    frailty: f64,
}

impl Etcd {
    pub fn new(rng: &mut fastrand::Rng) -> Self {
        let mut etcd =
            Self { frailty: rng.choice([0.0, 0.0, 0.0, 0.1]).unwrap(), ..Self::default() };
        etcd.model.set_max_operations(rng.choice([128, 128, 128, 5]).unwrap());
        etcd
    }

    /// Returns the model that it had.
    pub fn replace(&mut self, model: Model) -> Model {
        self.published = model.records().clone();
        self.published.retain(|key, _| is_ticket(key));
        (self.laggard, self.old_leader) = (model.clone(), None);
        std::mem::replace(&mut self.model, model)
    }
}

/// What becomes of the reply to a request that reaches etcd.
#[derive(Clone, Copy, Debug)]
pub enum Fate {
    Answered { after: Duration },
    Unanswered,
}

impl World {
    pub fn send(
        &mut self,
        process: Process,
        id: RequestId,
        request: Request,
        is_last_breath: bool,
    ) {
        if self.destination(process.sidecar) != Some(Destination::Etcd) {
            return self.send_astray(process, id, &request);
        }
        let sidecar = &self.sidecars[process.sidecar];
        let is_cut_off = self.now < sidecar.cut_off_until.max(self.etcd.leaderless_until);
        let is_faulty =
            is_cut_off || is_last_breath || self.now < sidecar.flaky_until && self.chance(0.4);
        let (there, back) = (self.some_time(millis(4)), self.some_time(millis(4)));
        if !is_faulty {
            return self
                .after(there, Event::Apply(process, id, request, Fate::Answered { after: back }));
        }
        let slow = if self.chance(0.5) {
            self.some_time(TIMEOUT)
        } else {
            TIMEOUT.mul_f64(self.rng.f64())
        };
        self.trouble(process.sidecar, 2 * TIMEOUT);
        let error = match self.rng.u8(..if is_cut_off { 3 } else { 6 }) {
            0 => StoreError::Unavailable("refused".into()),
            1 => StoreError::Unknown("lost on its way".into()),
            2 => {
                let late = slow + self.some_time(TIMEOUT).max(millis(self.rng.u64(..600)));
                self.after(late, Event::Apply(process, id, request, Fate::Unanswered));
                StoreError::Unknown("lands late".into())
            }
            3 => {
                self.after(there, Event::Apply(process, id, request, Fate::Unanswered));
                StoreError::Unknown("reply lost".into())
            }
            4 => {
                return self.after(
                    slow,
                    Event::Apply(process, id, request, Fate::Answered { after: back }),
                );
            }
            _ => {
                return self.after(
                    there,
                    Event::Apply(process, id, request, Fate::Answered { after: slow }),
                );
            }
        };
        self.count("fault: request failed");
        self.after(slow, Event::Input(process, Input::Reply(id, Err(error))));
    }

    fn send_astray(&mut self, process: Process, id: RequestId, request: &Request) {
        let result = match (self.destination(process.sidecar), &mut self.etcd.stray) {
            (Some(Destination::Stray), Some(stray)) => {
                stray.model.apply(self.epoch + self.now, request)
            }
            _ => Err(StoreError::Unavailable("no endpoint is of its cluster".into())),
        };
        self.trouble(process.sidecar, millis(0));
        self.after(millis(1), Event::Input(process, Input::Reply(id, result)));
    }

    /// The keys of all tickets.
    pub fn keys(&self) -> impl Iterator<Item = &Record> {
        self.etcd.model.records().values().filter(|record| is_ticket(&record.key))
    }

    pub fn apply(&mut self, process: Process, id: RequestId, request: &Request, fate: Fate) {
        let next_revision = self.etcd.model.header().revision + 1;
        self.note_doubtful_moves(request, fate);
        let mut result = self.execute(process, request);
        if self.etcd.model.header().revision == next_revision {
            self.etcd.writers.insert(next_revision, process);
        }
        if let Ok(reply) = &result {
            self.note_what_lands(process, request, reply);
        }
        self.publish(false);
        if let Fate::Unanswered = fate
            && self.is_just_restored()
        {
            let created = self.keys().filter(|record| record.created == next_revision);
            for rank in created.map(|record| self.tickets.of(record).rank).collect::<Vec<_>>() {
                self.checker.note_upset(rank);
            }
        }
        if let (Request::GrantLease { .. }, Ok(reply)) = (request, &mut result)
            && self.now < self.busy_until
            && self.chance(self.etcd.frailty)
        {
            self.freeze_leader();
            if std::mem::replace(&mut reply.header, self.etcd.model.header()) != reply.header {
                self.count("schedule: a lease is granted in one term and answered in the next");
            }
        }
        if let Fate::Answered { after } = fate {
            self.after(after, Event::Input(process, Input::Reply(id, result)));
        }
    }

    fn execute(&mut self, process: Process, request: &Request) -> Result<Reply, StoreError> {
        let now = self.epoch + self.now;
        if let (Request::RenewLease { .. }, Some((sidecar, until, old_leader))) =
            (request, &mut self.etcd.old_leader)
            && (*sidecar, self.now < *until) == (process.sidecar, true)
            && let Ok(reply) = old_leader.apply(now, request)
        {
            self.count("schedule: a replaced leader acknowledges a renewal");
            return Ok(reply);
        }
        if let Request::Recheck { since, .. } = request
            && (*since..self.etcd.model.header().revision)
                .contains(&self.etcd.laggard.header().revision)
        {
            self.count("schedule: a member that has fallen behind answers a recheck");
            return self.etcd.laggard.apply(now, request);
        }
        let grows = match request {
            Request::GrantLease { .. } => true,
            Request::Commit { writes, .. } => {
                writes.iter().any(|write| !matches!(write, Write::Delete { .. }))
            }
            _ => false,
        };
        if grows && self.now < self.etcd.full_until {
            if self.chance(0.2) {
                drop(self.etcd.model.apply(now, request));
            }
            return Err(StoreError::QuotaFull);
        }
        self.etcd.model.apply(now, request)
    }

    /// As etcd does, twice a second, and only while it has a leader.
    pub fn expire_leases(&mut self) {
        if self.now > self.etcd.leaderless_until {
            self.etcd.model.expire(self.epoch + self.now);
            self.publish(false);
        }
        let period = millis(self.rng.u64(1..=500));
        self.after(period, Event::ExpireLeases);
    }

    /// Shows the changes to the checker and the watchers.
    pub fn publish(&mut self, by_operator: bool) {
        let changes = self.etcd.model.take_changes();
        if !changes.is_empty() && self.chance(0.3) {
            self.etcd.laggard = self.etcd.model.clone();
        }
        for change in &changes {
            match change {
                WatchEvent::Deleted { key, .. } => {
                    let queue: Vec<Record> =
                        children(&self.etcd.published, &queue_of(key)).cloned().collect();
                    let record = self.etcd.published.remove(key).unwrap();
                    self.check_removal(&record, &queue, by_operator);
                }
                WatchEvent::Written { key, .. } if is_ticket(key) => {
                    let record = self.etcd.model.records()[key].clone();
                    if record.created == record.modified {
                        self.tickets.add(&record, self.now);
                    } else {
                        self.tickets.rewrite(&self.etcd.published[key], &record, self.now);
                    }
                    self.etcd.published.insert(key.clone(), record);
                }
                _ => {}
            }
        }
        for sidecar in 0..self.sidecars.len() {
            for event in self.sidecars[sidecar].watches.events(&changes) {
                self.send_watch_event(self.process(sidecar), event);
            }
        }
    }

    pub fn send_watch_command(&mut self, process: Process, command: WatchCommand) {
        let arrival = self.now + self.watch_delay(process.sidecar);
        let last = &mut self.sidecars[process.sidecar].watch_commands_until;
        *last = arrival.max(*last);
        let delay = *last - self.now;
        self.after(delay, Event::WatchCommand(process, command));
    }

    pub fn apply_watch_command(&mut self, process: Process, command: WatchCommand) {
        if !self.is_alive(process) {
            return;
        }
        let watches = &mut self.sidecars[process.sidecar].watches;
        match command {
            WatchCommand::Stop(target) => watches.stop(&target),
            WatchCommand::Start(target) => {
                assert!(!watches.has(&target), "{target:?} is watched twice");
                let started = watches.start(target.clone(), self.etcd.model.header().revision);
                if target == WatchTarget::Prefix(PREFIX.into()) {
                    self.count("schedule: one watch stands in for many");
                }
                self.send_watch_event(process, started);
            }
        }
    }

    pub fn send_watch_event(&mut self, process: Process, event: WatchEvent) {
        let is_dropped = self.now < self.sidecars[process.sidecar].flaky_until && self.chance(0.2);
        let event = match event {
            // etcd has had such bugs. Only the backing read finds this one.
            WatchEvent::Deleted { .. }
            | WatchEvent::Written { .. }
            | WatchEvent::DeletedUnder(_)
                if is_dropped && self.chance(0.3) =>
            {
                if let WatchEvent::DeletedUnder(deletes) = &event {
                    self.checker.note_lost_deletes(deletes.revision);
                }
                self.trouble(process.sidecar, millis(5000));
                return self.count("fault: watch event lost silently");
            }
            WatchEvent::Deleted { key, revision } if is_dropped => {
                self.count("fault: watch event compacted away");
                WatchEvent::Started { target: WatchTarget::Deletes(key), revision }
            }
            WatchEvent::DeletedUnder(Deletes { prefix, revision, .. }) if is_dropped => {
                self.count("fault: watch event compacted away");
                WatchEvent::Started { target: WatchTarget::DeletesUnder(prefix), revision }
            }
            event => event,
        };
        let delay = self.watch_delay(process.sidecar);
        self.after(delay, Event::Input(process, Input::Watch(event)));
    }

    fn watch_delay(&mut self, sidecar: usize) -> Duration {
        let state = &self.sidecars[sidecar];
        let blocked = state.cut_off_until.saturating_sub(self.now);
        let most = if self.now < state.flaky_until { 1000 } else { 5 };
        blocked + self.some_time(millis(most))
    }

    /// Follows Go's recipe: it holds the lock when no key under the name is older than its own.
    pub fn step_foreigner(&mut self, key: Option<Key>) {
        let mut pause = self.some_time(millis(400)) + millis(20);
        let next = match key.and_then(|key| self.etcd.model.records().get(&key).cloned()) {
            None if self.now > self.busy_until => return,
            None => {
                let key = Key::from(format!("{PREFIX}a/{:x}", self.next_serial()));
                self.write_directly(
                    Write::Put { key: key.clone(), value: Key::new(), lease: 0 },
                    false,
                );
                Some(key)
            }
            Some(own) if self.checker.has_granted(self.tickets.of(&own).rank) => {
                self.checker.note_unlock(self.tickets.of(&own).rank, None);
                self.write_directly(
                    Write::Delete { key: own.key, if_modified: own.modified },
                    false,
                );
                None
            }
            Some(own) => {
                let (queue, records) = (queue_of(&own.key), self.etcd.model.records());
                if records
                    .values()
                    .any(|other| other.key.starts_with(&queue) && other.created < own.created)
                {
                    pause = millis(20);
                } else {
                    self.check_foreign_grant(&own, self.now + pause);
                }
                Some(own.key)
            }
        };
        self.after(pause, Event::Foreigner(next));
    }

    pub fn write_directly(&mut self, write: Write, by_operator: bool) {
        let request = Request::Commit { writes: vec![write], reads: Vec::new() };
        self.etcd.model.apply(self.epoch + self.now, &request).unwrap();
        self.publish(by_operator);
    }

    fn note_doubtful_moves(&mut self, request: &Request, fate: Fate) {
        let (Request::Commit { writes, .. }, Fate::Unanswered) = (request, fate) else { return };
        let moves = |write: &Write| {
            let Write::Replace { key, if_modified, lease, .. } = write else { return false };
            let record = self.etcd.model.records().get(key);
            record.is_some_and(|record| record.modified == *if_modified && record.lease != *lease)
        };
        if writes.iter().any(moves) {
            self.count("schedule: a move of unknown outcome lands");
        }
    }

    /// Counts the rare schedules among requests that etcd applies.
    fn note_what_lands(&mut self, process: Process, request: &Request, reply: &Reply) {
        match (request, &reply.outcome) {
            (Request::Commit { writes, .. }, Outcome::Committed { writes: results, .. }) => {
                for (write, result) in writes.iter().zip(results) {
                    match (write, result) {
                        (Write::Gate { .. }, Written::Skipped(_)) => {
                            self.count("schedule: a gate is shut")
                        }
                        (Write::Gate { .. }, Written::Applied) => self.count("gates passed"),
                        _ => {}
                    }
                    let (
                        Write::Replace { if_modified, .. } | Write::Delete { if_modified, .. },
                        Written::Skipped(Some(record)),
                    ) = (write, result)
                    else {
                        continue;
                    };
                    if record.created > *if_modified {
                        self.count("schedule: a late write meets a slot's next user");
                    } else if self
                        .etcd
                        .writers
                        .get(&record.modified)
                        .is_some_and(|it| it.life > process.life)
                    {
                        self.count("schedule: a write from before a restart lands after adoption");
                    }
                }
            }
            (Request::List(range), _) if range.order == Order::NewestFirst => {
                self.count("schedule: a waiter reads only the keys near it");
            }
            (Request::List(range), Outcome::Page(page))
                if page.more && range.order == Order::ByKey =>
            {
                let last = page.records.last().unwrap();
                let queue = queue_of(&last.key);
                if children(self.etcd.model.records(), &queue)
                    .any(|next| next.key > last.key && next.created == last.created)
                {
                    self.count("schedule: tied tickets straddle a page boundary");
                }
            }
            _ => {}
        }
    }

    /// Counts the rare schedules among what reaches an engine.
    pub fn note_what_arrives(&mut self, input: &Input) {
        let is_reused = |key: &Key, revision| {
            self.etcd.model.records().get(key).is_some_and(|now| now.created > revision)
        };
        let is_stale = |record: &Record| is_reused(&record.key, record.created);
        match input {
            Input::Watch(WatchEvent::Deleted { key, revision }) if is_reused(key, *revision) => {
                self.count("schedule: a late watch event concerns a slot's earlier user");
            }
            Input::Watch(WatchEvent::DeletedUnder(deletes)) => {
                self.count("schedule: a busy queue tells of a delete");
                if self.checker.was_forced_at(deletes.revision) {
                    self.count("schedule: a key is removed from a busy queue");
                }
            }
            Input::Reply(_, Ok(reply))
                if records_read(&reply.outcome).into_iter().any(is_stale) =>
            {
                self.count("schedule: a stale read shows a slot's earlier user");
            }
            _ => {}
        }
    }
}

fn is_ticket(key: &Key) -> bool {
    key[PREFIX.len()..].contains(&b'/')
}

pub fn children<'a>(
    records: &'a BTreeMap<Key, Record>,
    queue: &'a [u8],
) -> impl Iterator<Item = &'a Record> {
    records.values().filter(|record| is_child(queue, &record.key))
}

fn records_read(outcome: &Outcome) -> Vec<&Record> {
    match outcome {
        Outcome::Records(records) => records.iter().flatten().collect(),
        Outcome::Page(page) => page.records.iter().collect(),
        Outcome::Committed { pages, .. } | Outcome::Pages(pages) => {
            pages.iter().flat_map(|page| &page.records).collect()
        }
        Outcome::Lease { .. } | Outcome::Revoked | Outcome::Keys(_) => Vec::new(),
    }
}

//! etcd is stopped, and comes back from a snapshot or empty.

use std::time::Duration;

use sidelock::internals::{
    engine::format::queue_of,
    store::{Header, Record, Write, memory::Model},
};

use crate::{
    caller::Caller,
    faults::Fault,
    fencing::BLOCK,
    tickets::Tickets,
    world::{Event, Time, World, millis},
};

/// A write that was sent to the old etcd can land this late on the new one.
const LATEST_WRITE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Restores {
    snapshot: (Model, Tickets),
    /// When the last one ended.
    pub latest: Option<Time>,
}

impl World {
    /// One or two restores of one snapshot, with time for calls after each.
    pub fn plan_restores(&mut self) {
        let mut moment = millis(self.rng.u64(..3000));
        self.after(moment, Event::Fault(Fault::Snapshot));
        for _ in 0..self.rng.choice([1, 1, 2]).unwrap() {
            moment += millis(self.rng.u64(..3000));
            let outage = millis(self.rng.u64(6050..6700));
            self.after(moment, Event::Fault(Fault::StopEtcd(outage)));
            moment += outage;
            self.after(moment, Event::Fault(Fault::Restore(outage)));
        }
        self.busy_until = moment + millis(3000);
    }

    pub fn take_snapshot(&mut self) {
        self.restores.snapshot = (self.etcd.model.clone(), self.tickets.clone());
    }

    pub fn restore(&mut self, outage: Duration) {
        let is_wipe = self.chance(0.25);
        self.count(if is_wipe { "fault: etcd wiped" } else { "fault: etcd restored" });
        let (mut model, tickets) =
            if is_wipe { Default::default() } else { self.restores.snapshot.clone() };
        let before = self.etcd.model.header();
        model.elect(self.epoch + self.now);
        let some = self.rng.i64(0..30);
        let bump = self.rng.choice([0, 0, some, 1_000_000_000]).unwrap();
        *model.header_mut() = Header {
            cluster: before.cluster + u64::from(self.chance(0.2)),
            revision: model.header().revision + bump,
            term: self.rng.choice([1, before.term]).unwrap(),
        };
        self.trace(format_args!("etcd comes back as {:?}", model.header()));

        self.excuse_changes(&model);
        self.tickets.restore(&tickets, before.revision);
        let former = self.etcd.replace(model);
        self.excuse_changes(&former);
        self.excuse_those_behind_returns(&former);
        self.restores.latest = Some(self.now);
        self.note_outage(outage);
        self.callers.iter_mut().for_each(Caller::excuse_stray_calls);

        // The old etcd's streams and its frozen leaders are gone with it.
        self.cancel(|event| matches!(event, Event::Thaw(_)) || event.is_watch_event());
        for sidecar in 0..self.sidecars.len() {
            self.reconnect(sidecar);
            self.trouble(sidecar, millis(5000));
            for target in self.sidecars[sidecar].watches.targets() {
                let revision = self.etcd.model.header().revision;
                let started = self.sidecars[sidecar].watches.start(target, revision);
                self.send_watch_event(self.process(sidecar), started);
            }
            if self.chance(0.3) {
                self.kill_sidecar(sidecar);
            }
        }
        // Other clients' keys have no leases here, so nothing else would remove those that came back.
        for Record { key, modified, .. } in
            self.keys().filter(|it| it.lease == 0).cloned().collect::<Vec<_>>()
        {
            self.write_directly(Write::Delete { key, if_modified: modified }, true);
        }
    }

    /// Another tenant of etcd makes thousands of revisions at once.
    pub fn surge(&mut self) {
        self.count("fault: surge of revisions");
        self.etcd.model.header_mut().revision += self.rng.i64(500..10_000);
        self.fencing.overdraft += BLOCK;
    }

    /// Whether a write that timed out may be from before a restore.
    pub fn is_just_restored(&self) -> bool {
        self.restores.latest.is_some_and(|restored| self.now < restored + LATEST_WRITE)
    }

    /// A key that came back makes those behind it seem never to have been granted.
    fn excuse_those_behind_returns(&mut self, former: &Model) {
        let has_returned = |it: &&Record| {
            former.records().get(&it.key).is_none_or(|was| was.created != it.created)
        };
        let is_behind = |it: &&Record| {
            self.keys()
                .filter(has_returned)
                .any(|back| queue_of(&back.key) == queue_of(&it.key) && back.created <= it.created)
        };
        for rank in
            self.keys().filter(is_behind).map(|it| self.tickets.of(it).rank).collect::<Vec<_>>()
        {
            self.checker.note_upset(rank);
        }
    }

    /// No promise covers a ticket whose key a restore has removed, changed or brought back.
    fn excuse_changes(&mut self, other: &Model) {
        let changed = self.keys().filter(|record| other.records().get(&record.key) != Some(record));
        for rank in changed.map(|record| self.tickets.of(record).rank).collect::<Vec<_>>() {
            self.checker.note_upset(rank);
        }
    }
}

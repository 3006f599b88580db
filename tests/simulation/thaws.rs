//! A leader that freezes and is replaced. When it thaws, it revokes the leases that have run out by
//! its own clock, whatever its successor has renewed.

use std::time::Instant;

use sidelock::internals::store::{LeaseId, Request};

use crate::{
    faults::Fault,
    world::{Event, World, millis},
};

impl World {
    pub fn freeze_leader(&mut self) {
        self.count("fault: leader frozen");
        let length = millis(self.rng.u64(..8000));
        self.after(length, Event::Thaw(self.etcd.model.leases().collect()));
        // An election that takes no time excuses nothing, so no hold and no place may be lost.
        let election = if self.rng.bool() { Fault::ElectLeader } else { Fault::LoseLeader };
        self.inject(election);
    }

    pub fn thaw_leader(&mut self, known: Vec<(LeaseId, Instant)>) {
        let now = self.epoch + self.now;
        for (id, _) in known.into_iter().filter(|(_, expires)| *expires <= now) {
            if self.etcd.model.apply(now, &Request::RevokeLease { id }).is_ok() {
                self.publish(false);
                self.count("schedule: a thawed leader revokes a lease that it knew");
            }
        }
    }
}

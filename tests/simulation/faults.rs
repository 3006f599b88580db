//! What goes wrong, and when.

use std::time::Duration;

use sidelock::internals::{
    engine::{Input, format::Label},
    store::{Request, Write},
};

use crate::world::{Event, Time, World, millis};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill(usize),
    ShutDown(usize),
    Pause(usize),
    /// Requests and watch events are delayed, lost and reordered.
    Flaky(usize),
    CutOff(usize),
    LoseLeader,
    ElectLeader,
    /// The leader is replaced, and goes on acknowledging this sidecar's renewals.
    KeepOldLeader(usize),
    FreezeLeader,
    FillQuota,
    DeleteKey,
    RevokeLease,
    Recall,
    Snapshot,
    /// Each with the length of the outage.
    StopEtcd(Duration),
    Restore(Duration),
    Surge,
    LoseMember,
    BreakClock(usize),
    MendClock(usize),
}

impl World {
    /// Each run has only some kinds of fault, since one kind can hide another.
    pub fn plan_faults(&mut self) {
        let kinds: [fn(usize) -> Fault; 12] = [
            Fault::Kill,
            Fault::ShutDown,
            Fault::Pause,
            Fault::Flaky,
            Fault::CutOff,
            Fault::KeepOldLeader,
            |_| Fault::LoseLeader,
            |_| Fault::FreezeLeader,
            |_| Fault::Recall,
            |_| Fault::FillQuota,
            |_| Fault::DeleteKey,
            |_| Fault::RevokeLease,
        ];
        for kind in kinds {
            self.plan_fault(0.3, kind);
        }
        // These excuse some of the checks, so they are rarer.
        for kind in [Fault::BreakClock, |_| Fault::Surge, |_| Fault::LoseMember] {
            self.plan_fault(0.1, kind);
        }
    }

    fn plan_fault(&mut self, chance: f64, kind: fn(usize) -> Fault) {
        let times = if self.chance(chance) { self.rng.u32(1..=3) } else { 0 };
        for _ in 0..times {
            let sidecar = self.rng.usize(..self.sidecars.len());
            let delay = self.busy_until.mul_f64(self.rng.f64());
            self.after(delay, Event::Fault(kind(sidecar)));
        }
    }

    pub fn inject(&mut self, fault: Fault) {
        let length = if self.chance(0.5) {
            self.some_time(millis(1000))
        } else {
            millis(self.rng.u64(..6000))
        };
        let until = self.now + length;
        let (name, victim) = match fault {
            Fault::Kill(sidecar) => return self.kill_sidecar(sidecar),
            Fault::ElectLeader => return self.etcd.model.elect(self.epoch + self.now),
            Fault::FreezeLeader => return self.freeze_leader(),
            Fault::DeleteKey | Fault::RevokeLease | Fault::Recall => {
                return self.act_as_operator(fault);
            }
            Fault::Snapshot => return self.take_snapshot(),
            Fault::Restore(outage) => return self.restore(outage),
            Fault::StopEtcd(outage) => {
                extend(&mut self.etcd.leaderless_until, self.now + outage);
                return (0..self.sidecars.len()).for_each(|sidecar| self.trouble(sidecar, outage));
            }
            Fault::Surge => return self.surge(),
            Fault::LoseMember => return self.lose_member(),
            Fault::MendClock(sidecar) => return self.mend_clock(sidecar),
            Fault::BreakClock(sidecar) => {
                self.break_clock(sidecar, length);
                ("fault: wrong clock", Some(sidecar))
            }
            Fault::ShutDown(sidecar) => {
                self.deliver(self.process(sidecar), Input::Stop);
                self.after(millis(1000), Event::Fault(Fault::Kill(sidecar)));
                ("fault: sidecar shut down", Some(sidecar))
            }
            Fault::Pause(sidecar) => {
                extend(&mut self.sidecars[sidecar].paused_until, until);
                ("fault: sidecar paused", Some(sidecar))
            }
            Fault::Flaky(sidecar) => {
                extend(&mut self.sidecars[sidecar].flaky_until, until);
                ("fault: flaky network", Some(sidecar))
            }
            Fault::CutOff(sidecar) => {
                extend(&mut self.sidecars[sidecar].cut_off_until, until);
                ("fault: partition", Some(sidecar))
            }
            Fault::KeepOldLeader(sidecar) => {
                self.etcd.old_leader = Some((sidecar, until, self.etcd.model.clone()));
                self.inject(Fault::ElectLeader);
                ("fault: old leader lingers", Some(sidecar))
            }
            Fault::LoseLeader => {
                extend(&mut self.etcd.leaderless_until, until);
                self.after(length, Event::Fault(Fault::ElectLeader));
                ("fault: no leader", None)
            }
            Fault::FillQuota => {
                extend(&mut self.etcd.full_until, until);
                ("fault: quota full", None)
            }
        };
        self.count(name);
        for sidecar in victim.map_or(0..self.sidecars.len(), |sidecar| sidecar..sidecar + 1) {
            self.trouble(sidecar, length);
        }
    }

    /// Notes a fault of this length, and the time that it takes to recover from one.
    pub fn trouble(&mut self, sidecar: usize, length: Duration) {
        extend(&mut self.sidecars[sidecar].troubled_until, self.now + length + millis(1100));
    }

    pub fn last_trouble(&self) -> Time {
        self.sidecars.iter().map(|sidecar| sidecar.troubled_until).max().unwrap()
    }

    fn act_as_operator(&mut self, fault: Fault) {
        let leased = self.keys().filter(|record| record.lease != 0);
        let Some(record) = self.rng.choice(leased.cloned().collect::<Vec<_>>()) else { return };
        if let Fault::DeleteKey = fault {
            self.count("fault: operator deletes a key");
            self.write_directly(
                Write::Delete { key: record.key, if_modified: record.modified },
                true,
            );
        } else if let Fault::Recall = fault {
            let Some(label) = Label::of(&record).filter(|label| label.recallable) else { return };
            self.count("fault: operator recalls a ticket");
            self.note_recall(&record);
            let (value, if_modified) =
                (Label { recalled: true, ..label }.to_value(), record.modified);
            let mark = Write::Replace { key: record.key, if_modified, value, lease: record.lease };
            self.write_directly(mark, false);
        } else {
            self.count("fault: operator revokes a lease");
            self.etcd
                .model
                .apply(self.epoch + self.now, &Request::RevokeLease { id: record.lease })
                .unwrap();
            self.publish(true);
            self.checker.note_revoke(self.now);
        }
    }
}

fn extend(deadline: &mut Time, to: Time) {
    *deadline = to.max(*deadline);
}

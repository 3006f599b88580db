//! What can happen to a ticket's keys without its asking.

use std::{mem, time::Instant};

use super::{Keys, State};
use crate::{
    engine::{call::Loss, checks::KeyRead, context::EtcdState, leases::Leases, watches::Interest},
    store::{Deletes, LeaseId},
};

/// What a read has told a ticket.
#[derive(Clone, Copy)]
pub enum Finding {
    /// At most that a key is still there.
    Nothing,
    Changed,
    Loss(KeyLoss),
}

#[derive(Clone, Copy)]
pub enum KeyLoss {
    /// One key is gone. It `was_ours` if this process had put it on a lease of its own.
    Removed {
        was_ours: bool,
    },
    /// The keys are no longer ours to delete.
    Left(Loss),
    Recalled,
}

impl Keys {
    pub fn observe(&mut self, read: &KeyRead, etcd: &mut EtcdState, now: Instant) -> Finding {
        let finding = match (&mut self.state, &read.record) {
            (State::Stored(stored), _) => stored.observe(read, self.writer.moving_to(), etcd),
            (State::Doubtful(sent), Some(record)) if sent.is_shown_by(record) => {
                sent.keys().for_each(|key| etcd.watches.stop(Interest::Doubtful, key));
                self.take_place(record.created, etcd, now);
                Finding::Changed
            }
            (State::Doubtful(sent), Some(_)) if !sent.may_be_stale(read.revision) => {
                etcd.health.note_restore();
                Finding::Nothing
            }
            _ => Finding::Nothing,
        };
        if let Finding::Loss(KeyLoss::Recalled) = finding {
            self.contents.note_recall();
        }
        finding
    }

    /// For deletes that have been observed, so that any key which is left was not among them.
    pub fn note_spared(&mut self, deletes: &Deletes) {
        if let State::Stored(stored) = &mut self.state {
            stored.note_spared(deletes);
        }
    }

    /// What they lose with that lease. Where a move may have saved them, the next write finds out.
    /// An enqueue in flight is left to its reply.
    pub fn loss_with(&self, lease: LeaseId, leases: &Leases) -> Option<KeyLoss> {
        let are_gone = match &self.state {
            State::Stored(stored) => stored.went_with(lease, self.writer.moving_to(), leases),
            State::Doubtful(sent) => sent.lease() == lease,
            State::Absent | State::Enqueuing(_) => false,
        };
        are_gone.then_some(KeyLoss::Left(Loss::LeaseGone))
    }

    /// Lets go of keys that are not ours to delete.
    pub fn disown(&mut self, etcd: &mut EtcdState, now: Instant) {
        match mem::take(&mut self.state) {
            State::Absent => {}
            State::Stored(stored) => stored.disown(etcd, now),
            State::Enqueuing(sent) | State::Doubtful(sent) => {
                sent.keys().for_each(|key| etcd.watches.stop(Interest::Doubtful, key));
                sent.release(&mut etcd.queues);
            }
        }
    }

    /// etcd was restored, so the revisions that are known of them mean nothing.
    pub fn start_over(&mut self, etcd: &mut EtcdState, now: Instant) {
        match &mut self.state {
            State::Stored(stored) => stored.forget_revisions(),
            // If they appear, an audit finds them.
            _ => self.disown(etcd, now),
        }
    }
}

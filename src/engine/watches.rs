//! The keys that etcd is to tell us about, and the slow read that backs it up.

use std::{
    collections::BTreeSet,
    mem,
    ops::Bound,
    time::{Duration, Instant},
};

use crate::store::{Key, MAX_OPERATIONS, WatchCommand, WatchTarget};

/// etcd has had bugs that lose events, so a read backs the watches this often.
const BACKING_PERIOD: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Watches {
    blockers: BTreeSet<Key>,
    own: BTreeSet<Key>,
    doubtful: BTreeSet<Key>,
    commands: Vec<WatchCommand>,
    next_backing: Option<Instant>,
    /// The backing read takes our own keys in turns, so that it costs the same for any number.
    backed_through: Key,
}

/// Why a key matters.
#[derive(Clone, Copy)]
pub enum Interest {
    /// A waiter of ours may go on when it is deleted.
    Blocker,
    /// It is ours, and an operator may delete or mark it.
    Own,
    /// A write of ours may yet create it. That is rare, so only the backing read looks.
    Doubtful,
}

impl Watches {
    /// How many watches are open at etcd.
    pub fn count(&self) -> usize {
        self.blockers.len() + self.own.len()
    }

    pub fn covers(&self, key: &Key) -> bool {
        self.blockers.contains(key) || self.own.contains(key)
    }

    pub fn start(&mut self, interest: Interest, key: &Key, now: Instant) {
        if self.keys(interest).insert(key.clone()) {
            self.commands.extend(interest.target(key).map(WatchCommand::Start));
            self.next_backing.get_or_insert(now + BACKING_PERIOD);
        }
    }

    pub fn stop(&mut self, interest: Interest, key: &Key) {
        if self.keys(interest).remove(key) {
            self.commands.extend(interest.target(key).map(WatchCommand::Stop));
        }
    }

    pub fn take_commands(&mut self) -> Vec<WatchCommand> {
        mem::take(&mut self.commands)
    }

    pub fn next_wake(&self) -> Option<Instant> {
        self.next_backing
    }

    /// The keys to read now, in case an event was lost.
    pub fn take_backing(&mut self, now: Instant) -> Vec<Key> {
        if self.next_backing.take_if(|due| *due <= now).is_none() {
            return Vec::new();
        }
        let after = mem::take(&mut self.backed_through);
        let later = self.own.range::<Key, _>((Bound::Excluded(&after), Bound::Unbounded));
        let turn = later.chain(self.own.range::<Key, _>(..=&after)).take(MAX_OPERATIONS);
        let turn = turn.inspect(|key| self.backed_through = Key::clone(key));
        let keys: Vec<Key> =
            self.blockers.iter().chain(turn).chain(&self.doubtful).cloned().collect();
        self.next_backing = (!keys.is_empty()).then(|| now + BACKING_PERIOD);
        keys
    }

    fn keys(&mut self, interest: Interest) -> &mut BTreeSet<Key> {
        match interest {
            Interest::Blocker => &mut self.blockers,
            Interest::Own => &mut self.own,
            Interest::Doubtful => &mut self.doubtful,
        }
    }
}

impl Interest {
    fn target(self, key: &Key) -> Option<WatchTarget> {
        match self {
            Self::Blocker => Some(WatchTarget::Deletes(key.clone())),
            Self::Own => Some(WatchTarget::Changes(key.clone())),
            Self::Doubtful => None,
        }
    }
}

//! The keys that etcd is to tell us about, and the slow read that backs it up.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    ops::Bound,
    time::{Duration, Instant},
};

use super::{
    format::{is_child, queue_of},
    messages::Config,
    timers::{Timers, earliest},
};
use crate::store::{Key, MAX_OPERATIONS, Revision, WatchCommand, WatchTarget};

/// etcd has had bugs that lose events, so a read backs the watches this often.
const BACKING_PERIOD: Duration = Duration::from_secs(5);
/// Waits in one queue are in a row if each starts this soon after the last.
const SOON: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Watches {
    blockers: BTreeSet<Key>,
    own: BTreeSet<Key>,
    doubtful: BTreeSet<Key>,
    kept_queues: BTreeSet<Key>,
    /// One watch on all deletes in each of these stands in for those on its blockers. It outlasts a
    /// wait, and also shows which keys have stayed, so a wait there needs no request of its own. Each
    /// has the revision through which it has spoken.
    busy_queues: BTreeMap<Key, Revision>,
    waits_in_a_row: BTreeMap<Key, usize>,
    row_ends: Timers<Key>,
    waits_to_be_busy: usize,
    prefix: Key,
    /// Past this many keys of our own, one watch on the whole prefix stands in for theirs. It brings
    /// everybody's events, but a transaction's in one message.
    most_own: usize,
    is_on_all: bool,
    commands: Vec<WatchCommand>,
    /// Keys that may have changed before a watch covered them.
    to_read: Vec<Key>,
    next_backing: Option<Instant>,
    /// The backing read takes our own keys in turns, so that it costs the same for any number.
    backed_through: Key,
}

/// Why a key matters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    /// A waiter of ours may go on when it is deleted.
    Blocker,
    /// It is ours, and an operator may delete or mark it.
    Own,
    /// A write of ours may yet create it. That is rare, so only the backing read looks.
    Doubtful,
    /// It is the queue of a name that we keep until somebody else asks for it.
    Rivals,
}

impl Watches {
    pub fn new(config: &Config) -> Self {
        let prefix = config.layout.prefix().to_owned().into();
        Self {
            prefix,
            most_own: config.sizes.watched,
            waits_to_be_busy: config.sizes.busy,
            ..Self::default()
        }
    }

    /// How many keys and queues are watched.
    pub fn count(&self) -> usize {
        self.blockers.len() + self.own.len() + self.kept_queues.len() + self.busy_queues.len()
    }

    pub fn covers(&self, key: &Key) -> bool {
        self.blockers.contains(key) || self.own.contains(key)
    }

    pub fn is_on_all(&self, prefix: &Key) -> bool {
        self.is_on_all && self.prefix == prefix
    }

    pub fn start(&mut self, interest: Interest, key: &Key, now: Instant) {
        if self.keys(interest).insert(key.clone()) {
            self.commands.extend(self.target(interest, key).map(WatchCommand::Start));
            self.to_read.extend((interest == Interest::Own && self.is_on_all).then(|| key.clone()));
            self.next_backing.get_or_insert(now + BACKING_PERIOD);
            self.choose_breadth();
        }
    }

    pub fn stop(&mut self, interest: Interest, key: &Key) {
        if self.keys(interest).remove(key) {
            self.commands.extend(self.target(interest, key).map(WatchCommand::Stop));
            self.choose_breadth();
        }
    }

    /// Counts a new wait in a short queue.
    pub fn note_wait(&mut self, queue: &Key, now: Instant) {
        self.row_ends.set(queue.clone(), Some(now + SOON));
        let waits = self.waits_in_a_row.entry(queue.clone()).or_default();
        *waits += 1;
        if *waits == self.waits_to_be_busy {
            self.busy_queues.insert(queue.clone(), 0);
            self.commands.push(WatchCommand::Start(WatchTarget::DeletesUnder(queue.clone())));
            self.command_blockers(queue, WatchCommand::Stop);
        }
    }

    /// Takes in that a queue's watch has spoken. False if that watch has been stopped.
    pub fn hear(&mut self, queue: &Key, revision: Revision) -> bool {
        self.busy_queues.get_mut(queue).map(|heard| *heard = revision).is_some()
    }

    /// Whether a queue's watch has already told of something later, which it will not repeat.
    pub fn is_past(&self, queue: &Key, revision: Revision) -> bool {
        self.busy_queues.get(queue) > Some(&revision)
    }

    pub fn blockers_in(&self, queue: &Key) -> Vec<Key> {
        let under = self.blockers.range::<Key, _>(queue..).take_while(|key| key.starts_with(queue));
        under.filter(|key| is_child(queue, key)).cloned().collect()
    }

    pub fn read_own(&mut self) {
        self.to_read = self.own.iter().cloned().collect();
    }

    /// Goes back to watching single blockers in the queues that are no longer busy.
    pub fn end_rows(&mut self, now: Instant) {
        while let Some(queue) = self.row_ends.pop_due(now) {
            self.waits_in_a_row.remove(&queue);
            if self.busy_queues.remove(&queue).is_some() {
                self.command_blockers(&queue, WatchCommand::Start);
                self.commands.push(WatchCommand::Stop(WatchTarget::DeletesUnder(queue)));
            }
        }
    }

    pub fn take_commands(&mut self) -> Vec<WatchCommand> {
        mem::take(&mut self.commands)
    }

    pub fn next_wake(&self) -> Option<Instant> {
        earliest([self.next_backing, self.row_ends.next()])
    }

    /// The keys to read now, in case an event was missed or lost.
    pub fn take_reads(&mut self, now: Instant) -> Vec<Key> {
        let mut keys = mem::take(&mut self.to_read);
        if self.next_backing.take_if(|due| *due <= now).is_some() {
            let after = mem::take(&mut self.backed_through);
            let later = self.own.range::<Key, _>((Bound::Excluded(&after), Bound::Unbounded));
            let turn = later.chain(self.own.range::<Key, _>(..=&after)).take(MAX_OPERATIONS);
            let turn = turn.inspect(|key| self.backed_through = Key::clone(key));
            keys.extend(self.blockers.iter().chain(turn).chain(&self.doubtful).cloned());
            self.next_backing = (!keys.is_empty()).then(|| now + BACKING_PERIOD);
        }
        keys
    }

    fn command_blockers(&mut self, queue: &Key, command: fn(WatchTarget) -> WatchCommand) {
        let blockers = self.blockers_in(queue).into_iter();
        self.commands.extend(blockers.map(WatchTarget::Deletes).map(command));
    }

    fn choose_breadth(&mut self) {
        let most = if self.is_on_all { self.most_own / 2 } else { self.most_own };
        if self.is_on_all == (self.own.len() > most) {
            return;
        }
        self.is_on_all = !self.is_on_all;
        let each = self.own.iter().cloned().map(WatchTarget::Changes);
        let all = WatchTarget::Prefix(self.prefix.clone());
        if self.is_on_all {
            self.commands.push(WatchCommand::Start(all));
            self.commands.extend(each.map(WatchCommand::Stop));
        } else {
            self.commands.extend(each.map(WatchCommand::Start).chain([WatchCommand::Stop(all)]));
        }
    }

    fn keys(&mut self, interest: Interest) -> &mut BTreeSet<Key> {
        match interest {
            Interest::Blocker => &mut self.blockers,
            Interest::Own => &mut self.own,
            Interest::Doubtful => &mut self.doubtful,
            Interest::Rivals => &mut self.kept_queues,
        }
    }

    fn target(&self, interest: Interest, key: &Key) -> Option<WatchTarget> {
        match interest {
            Interest::Blocker => {
                let is_busy = self.busy_queues.contains_key(&queue_of(key));
                (!is_busy).then(|| WatchTarget::Deletes(key.clone()))
            }
            Interest::Own => (!self.is_on_all).then(|| WatchTarget::Changes(key.clone())),
            Interest::Doubtful => None,
            Interest::Rivals => Some(WatchTarget::Prefix(key.clone())),
        }
    }
}

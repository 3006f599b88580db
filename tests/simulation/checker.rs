//! The promises, checked against what callers were told and what etcd really holds.
//!
//! It has its own rule for who may share a name, so that a bug in the engine's cannot hide itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use sidelock::internals::{
    engine::{
        CallId, Error, Grant, LockRequest, Loss,
        format::{Handle, Label, Mode, Terms, queue_of},
    },
    store::{Key, Record, Revision},
};

use crate::{
    caller::Job,
    fencing::Granted,
    network::children,
    order::{Asides, Turn},
    tickets::{Rank, Ticket},
    world::{Event, Time, World, millis},
};

#[derive(Default)]
pub struct Checker {
    /// `min_hold`, `max_hold` and `lock_delay` rest on them once a sidecar is gone.
    pub trusts_wall_clocks: bool,
    /// One for each handle that reached its app, until its keys are gone and it has run out.
    holds: Vec<Hold>,
    /// When each ticket was first granted.
    granted: BTreeMap<Rank, Time>,
    unlocked: BTreeSet<Rank>,
    /// Tickets that an operator removed, and whether they can still be granted in good faith.
    removed: BTreeMap<Rank, bool>,
    /// The same by the revision of their removal.
    forced: BTreeSet<(Revision, Rank)>,
    /// Tickets that a restore has removed, changed or brought back.
    upset: BTreeSet<Rank>,
    last_revoke: Option<Time>,
    recalled: BTreeSet<Rank>,
    /// By token.
    adopted: BTreeSet<i64>,
    has_extended: bool,
    /// When a `min_hold` ends that is no longer the request's.
    min_hold_ends: BTreeMap<Rank, Time>,
    pub turns: BTreeMap<Rank, Turn>,
    pub asides: Asides,
}

struct Hold {
    caller: Option<usize>,
    rank: Rank,
    inner_token: Option<i64>,
    keys: Vec<Key>,
    terms: Terms,
    since: Time,
    valid_until: Time,
    is_unlocked: bool,
    /// The sidecar on which its `Hold` stream is open.
    stream: Option<usize>,
}

impl Checker {
    pub fn new() -> Self {
        Self { trusts_wall_clocks: true, ..Self::default() }
    }

    pub fn has_granted(&self, rank: Rank) -> bool {
        self.granted.contains_key(&rank)
    }

    pub fn note_unlock(&mut self, rank: Rank, caller: Option<usize>) {
        // Nobody may be granted past an unfair ticket, whatever its holders have said.
        if !self.turns.contains_key(&rank) {
            self.unlocked.insert(rank);
        }
        self.update(rank, caller, |hold| (hold.is_unlocked, hold.stream) = (true, None));
    }

    pub fn note_stream_end(&mut self, rank: Rank, caller: usize) {
        self.update(rank, Some(caller), |hold| hold.stream = None);
    }

    pub fn note_disconnect(&mut self, rank: Rank, caller: usize, now: Time) {
        self.update(rank, Some(caller), |hold| hold.valid_until = hold.valid_until.min(now));
    }

    pub fn note_revoke(&mut self, now: Time) {
        self.last_revoke = Some(now);
    }

    pub fn was_forced_at(&self, revision: Revision) -> bool {
        self.forced.iter().any(|(at, _)| *at == revision)
    }

    /// The waiters of a busy queue rely on etcd to tell them of a removal.
    pub fn note_lost_deletes(&mut self, revision: Revision) {
        let lost = self.forced.iter().filter(|(at, _)| *at == revision);
        self.removed.extend(lost.map(|(_, rank)| (*rank, true)));
    }

    /// Until it is answered, either the old or the new `min_hold` may count.
    pub fn note_extension(
        &mut self,
        rank: Rank,
        terms: Terms,
        new: Option<Time>,
        is_answered: bool,
    ) {
        self.has_extended = true;
        if let Some(new) = new {
            let old = self.min_hold_end(rank, terms);
            self.min_hold_ends.insert(rank, if is_answered { new } else { new.min(old) });
        }
    }

    fn min_hold_end(&self, rank: Rank, terms: Terms) -> Time {
        let asked = || self.granted[&rank] + roughly(terms.min_hold);
        self.min_hold_ends.get(&rank).copied().unwrap_or_else(asked)
    }

    fn update(&mut self, rank: Rank, caller: Option<usize>, change: impl Fn(&mut Hold)) {
        if let Some(hold) =
            self.holds.iter_mut().rfind(|hold| (hold.rank, hold.caller) == (rank, caller))
        {
            change(hold);
        }
    }

    pub fn was_adopted(&self, token: i64) -> bool {
        self.adopted.contains(&token)
    }

    pub fn note_upset(&mut self, rank: Rank) {
        self.upset.insert(rank);
    }

    pub fn is_upset(&self, rank: Rank) -> bool {
        self.upset.contains(&rank)
    }

    /// Whether its key was taken from it, which no lock can prevent.
    pub fn was_removed(&self, rank: Rank) -> bool {
        self.removed.contains_key(&rank) || self.is_upset(rank)
    }
}

impl World {
    /// Order, fencing and the dead waiter, for a grant that an engine makes.
    pub fn check_first_grant(&mut self, sidecar: usize, job: &Job, grant: &Grant, arrives: bool) {
        let handle: Handle = grant.handle.parse().unwrap();
        let terms = job.request.terms;
        let validity = self.true_time(sidecar, grant.valid_until).saturating_sub(self.now);
        if self.is_untroubled_since(sidecar, job.began)
            && job.attempts == 1
            && job.request.reentry_key.is_none()
        {
            let whole = terms.ttl.min(terms.max_hold.unwrap_or(terms.ttl));
            assert!(validity >= roughly(whole), "a healthy grant is valid for only {validity:?}");
        }
        let writer = self.etcd.writers.get(&handle.created);
        if job.request.reentry_key.is_none()
            && writer.is_some_and(|writer| *writer != self.process(sidecar))
        {
            self.count("schedule: a request_id takes over a ticket of an earlier process");
        }
        let Ticket { rank, mode, token: own, .. } = *self.tickets.of_handle(&handle);
        let (token, is_repeat) = (grant.token, self.checker.has_granted(rank));
        self.check_place(&handle.keys, rank, mode);
        assert_eq!(handle.inner_token.is_some(), terms.unfair);
        if terms.unfair {
            let own = own.unwrap();
            assert!(own < token && token / 1000 == own / 1000, "fencing: {token} is not {own}'s");
            self.check_turn(sidecar, &handle.keys[0], rank, token);
        } else {
            assert_eq!(Some(token), own, "fencing: a fair grant has not its ticket's token");
        }
        for key in
            handle.keys.iter().filter(|_| !self.checker.was_removed(rank)).collect::<Vec<_>>()
        {
            let granted = Granted { token, mode, rank, outage: None, has_arrived: arrives };
            self.check_token(queue_of(key), granted, is_repeat);
        }
    }

    pub fn check_new_hold(&mut self, caller: usize, sidecar: usize, job: &Job, grant: &Grant) {
        let handle: Handle = grant.handle.parse().unwrap();
        let rank = self.tickets.of_handle(&handle).rank;
        let Handle { keys, inner_token, .. } = handle;
        self.count(match job.request.terms.mode {
            _ if job.request.value.is_some() => "holds: leader",
            _ if inner_token.is_some() => "holds: unfair",
            _ if keys.len() > 1 => "holds: several names",
            Mode::Exclusive => "holds: exclusive",
            Mode::Shared => "holds: shared",
            Mode::Semaphore { .. } => "holds: semaphore",
        });
        self.add_hold(Hold {
            caller: Some(caller),
            rank,
            inner_token,
            keys,
            terms: job.request.terms,
            since: self.now,
            valid_until: self.true_time(sidecar, grant.valid_until),
            is_unlocked: false,
            stream: job.streaming.then_some(sidecar),
        });
    }

    pub fn check_foreign_grant(&mut self, record: &Record, until: Time) {
        self.count("holds: other etcd clients");
        let (keys, rank, terms) =
            (vec![record.key.clone()], self.tickets.of(record).rank, Terms::plain(Duration::ZERO));
        self.check_place(&keys, rank, terms.mode);
        self.add_hold(Hold {
            caller: None,
            rank,
            inner_token: None,
            keys,
            terms,
            since: self.now,
            valid_until: until,
            is_unlocked: false,
            stream: None,
        });
    }

    pub fn check_renewal(
        &mut self,
        caller: usize,
        rank: Rank,
        valid_until: Time,
        stream: Option<usize>,
    ) {
        let index = self
            .checker
            .holds
            .iter()
            .rposition(|hold| (hold.rank, hold.caller) == (rank, Some(caller)));
        let mut hold = self.checker.holds.remove(index.unwrap());
        (hold.valid_until, hold.stream) = (hold.valid_until.max(valid_until), stream);
        self.add_hold(hold);
    }

    fn check_place(&mut self, keys: &[Key], rank: Rank, mode: Mode) {
        if self.checker.has_granted(rank) {
            return;
        }
        self.checker.granted.insert(rank, self.now);
        assert!(
            self.checker.removed.get(&rank) != Some(&false) || self.checker.is_upset(rank),
            "notice: {rank} is granted though its key went while it waited"
        );
        for queue in keys.iter().map(queue_of).filter(|_| !self.checker.was_removed(rank)) {
            let ahead = self.ahead_of(rank, children(self.etcd.model.records(), &queue));
            let ahead: Vec<Mode> = ahead.map(|ticket| ticket.mode).collect();
            assert!(may_join(&ahead, mode), "order: {rank} is granted as {mode:?} past {ahead:?}");
        }
    }

    /// The tickets in `queue` that the one of that rank has to reckon with.
    fn ahead_of<'a>(
        &self,
        rank: Rank,
        queue: impl Iterator<Item = &'a Record>,
    ) -> impl Iterator<Item = &Ticket> {
        let Checker { unlocked, upset, .. } = &self.checker;
        let tickets = queue.map(|record| self.tickets.of(record));
        tickets.filter(move |it| {
            it.rank < rank && !unlocked.contains(&it.rank) && !upset.contains(&it.rank)
        })
    }

    /// Exclusion and notice, for a hold that begins or is extended.
    fn add_hold(&mut self, new: Hold) {
        let (now, checker) = (self.now, &self.checker);
        if let Some(max_hold) = new.terms.max_hold.filter(|_| checker.trusts_wall_clocks) {
            assert!(
                roughly(new.valid_until.saturating_sub(new.since)) <= max_hold,
                "{} outlives its max_hold",
                new.rank
            );
        }
        if !checker.was_removed(new.rank) {
            for key in &new.keys {
                let record = self.etcd.model.records().get(key);
                assert_eq!(
                    record.map(|record| self.tickets.of(record).rank),
                    Some(new.rank),
                    "exclusion: a hold is valid without its key"
                );
                let queue = queue_of(key);
                let mut live = BTreeMap::new();
                for other in &checker.holds {
                    let is_rival = (other.rank, other.inner_token) != (new.rank, new.inner_token)
                        && other.keys.iter().any(|key| queue_of(key) == queue);
                    if !is_rival || other.is_unlocked || checker.was_removed(other.rank) {
                        continue;
                    }
                    let is_untold =
                        other.stream.is_some_and(|sidecar| self.sidecars[sidecar].is_running(now));
                    if other.valid_until > now {
                        live.insert(other.rank, other.terms.mode);
                    } else if is_untold && !may_join(&[other.terms.mode], new.terms.mode) {
                        panic!("notice: {} starts before {} is told", new.rank, other.rank);
                    }
                }
                let modes: Vec<Mode> = live.values().copied().collect();
                assert!(
                    may_join(&modes, new.terms.mode),
                    "exclusion: {} is live beside {live:?}",
                    new.rank
                );
            }
        }
        self.checker.holds.retain(|hold| hold.valid_until + millis(8000) > now);
        self.checker.holds.push(new);
    }

    /// `queue` is the key's queue just before it went.
    pub fn check_removal(&mut self, record: &Record, queue: &[Record], by_operator: bool) {
        let Ticket { rank, mode, ref sidecar, .. } = *self.tickets.of(record);
        let (now, checker) = (self.now, &self.checker);
        if by_operator {
            // A hand-off trusts a lease that it shares, and a grant can always race with a removal.
            let ahead: Vec<&Ticket> = self.ahead_of(rank, queue.iter()).collect();
            let may_hand_off = ahead.iter().any(|other| other.sidecar == *sidecar);
            let was_clear = may_join(&Vec::from_iter(ahead.iter().map(|it| it.mode)), mode);
            *self.checker.removed.entry(rank).or_insert(true) &= was_clear || may_hand_off;
            self.checker.forced.insert((self.etcd.model.header().revision, rank));
            return self.expect_notice(record);
        }
        for hold in checker.holds.iter().filter(|it| it.rank == rank && !checker.was_removed(rank))
        {
            assert!(
                hold.is_unlocked || hold.valid_until <= now,
                "exclusion: the key of the live hold {rank} goes"
            );
            if checker.trusts_wall_clocks && !checker.recalled.contains(&rank) {
                assert!(
                    now >= checker.min_hold_end(rank, hold.terms),
                    "{rank} goes before its min_hold"
                );
                let is_delayed =
                    now.saturating_sub(hold.valid_until) >= roughly(hold.terms.lock_delay);
                assert!(
                    checker.unlocked.contains(&rank) || is_delayed,
                    "{rank} goes before its lock_delay"
                );
            }
        }
    }

    pub fn note_recall(&mut self, record: &Record) {
        self.checker.recalled.insert(self.tickets.of(record).rank);
        self.expect_notice(record);
    }

    pub fn note_adoption(&mut self, token: i64) {
        self.count("adoptions");
        self.checker.adopted.insert(token);
        if self.checker.turns.values().any(|turn| turn.latest == token) {
            self.count("schedule: an unfair hold is adopted");
        } else if self.checker.has_extended {
            self.count("schedule: a hold is adopted after an Extend");
        }
    }

    fn expect_notice(&mut self, record: &Record) {
        let note = Label::of(record).map(|label| label.note);
        let calls = self.callers.iter().filter_map(|caller| caller.listening_call());
        let mut calls = calls.filter(|(_, job)| {
            Some(&job.request.note) == note.as_ref()
                && job.attempts == 1
                && job.request.reentry_key.is_none()
        });
        if let Some((call, job)) = calls.next() {
            let token = self.tickets.of(record).token;
            self.after(millis(1000), Event::NoticeIsDue { call, began: job.began, token });
        }
    }

    pub fn check_notice_of_removal(&mut self, call: CallId, began: Time, token: Option<i64>) {
        // A call that has stepped aside may have no more use for that key.
        if let Some((_, sidecar)) = self.calls.get(&call)
            && !token.is_some_and(|token| self.checker.asides.has(token))
        {
            assert!(
                !self.is_untroubled_since(*sidecar, began),
                "notice: call {call} goes on a second after its key went"
            );
        }
    }

    /// Continuity: without a fault, a hold that is being renewed is not lost.
    pub fn check_loss(&mut self, sidecar: usize, job: &Job, loss: Loss) {
        let has_cause = match loss {
            _ if !self.is_untroubled_since(sidecar, job.began)
                || job.request.terms.max_hold.is_some() =>
            {
                true
            }
            Loss::KeyRemoved | Loss::LeaseGone | Loss::Ended => !self.checker.removed.is_empty(),
            Loss::Recalled => !self.checker.recalled.is_empty(),
            _ => false,
        };
        assert!(has_cause, "continuity: lost without a fault, because {loss}");
    }

    pub fn check_refusal(&mut self, sidecar: usize, job: &Job, error: &Error) {
        match error {
            Error::Lost(loss) => self.check_loss(sidecar, job, *loss),
            Error::Busy(_) => {
                let wait = job.request.wait.expect("a call without a limit gave up");
                assert!(self.now - job.began >= roughly(wait), "a wait was cut short");
            }
            Error::Invalid { field: "reentry_key", .. } if job.request.reentry_key.is_some() => {
                self.count("schedule: a call would wait for its own hold");
            }
            _ => assert!(
                !self.is_untroubled_since(sidecar, job.began),
                "a healthy sidecar said: {error}"
            ),
        }
    }

    pub fn note_possible_revival(&mut self, caller: usize, handle: &Handle, request: &LockRequest) {
        let record = self
            .etcd
            .model
            .records()
            .get(&handle.keys[0])
            .filter(|record| record.created == handle.created);
        let is_passed = |record: &Record| {
            let is_live_successor = |hold: &&Hold| {
                hold.rank > self.tickets.of(record).rank
                    && hold.valid_until > self.now
                    && !hold.is_unlocked
            };
            self.checker.holds.iter().filter(is_live_successor).any(|hold| {
                hold.caller != Some(caller)
                    && hold.terms.mode == Mode::Exclusive
                    && queue_of(&hold.keys[0]) == queue_of(&record.key)
            })
        };
        if request.request_id.is_some()
            && request.note.starts_with("again")
            && record.is_some_and(is_passed)
        {
            self.count("schedule: a handed-off key whose delete was lost meets its request_id");
        }
    }

    pub fn is_untroubled_since(&self, sidecar: usize, moment: Time) -> bool {
        self.sidecars[sidecar].troubled_until <= moment
            && self.checker.last_revoke.is_none_or(|revoke| revoke + millis(1000) < moment)
    }
}

fn may_join(others: &[Mode], mode: Mode) -> bool {
    let room = match mode {
        Mode::Exclusive => 1,
        Mode::Shared => usize::MAX,
        Mode::Semaphore { limit } => limit as usize,
    };
    others.len() < room && others.iter().all(|other| *other == mode)
}

/// The least that a drifting clock with a millisecond's grain can make of a duration.
pub fn roughly(duration: Duration) -> Duration {
    duration.mul_f64(0.998).saturating_sub(millis(2))
}

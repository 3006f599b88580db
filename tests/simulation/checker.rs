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
    network::children,
    sidecar::Process,
    world::{Event, Time, World, millis},
};

#[derive(Default)]
pub struct Checker {
    /// One for each handle that reached its app, until its keys are gone and it has run out.
    holds: Vec<Hold>,
    /// Every ticket that was granted: its first key, and when.
    granted: BTreeMap<i64, (Key, Time)>,
    unlocked: BTreeSet<i64>,
    /// For each queue and mode, the highest token granted.
    highest: BTreeMap<Key, Vec<(Mode, i64)>>,
    /// Keys that an operator removed, and whether their tickets can still be granted in good faith.
    removed: BTreeMap<(Key, Revision), bool>,
    last_revoke: Option<Time>,
    recalled: BTreeSet<i64>,
    adopted: BTreeSet<i64>,
    /// Tickets that were sent new durations.
    extended: BTreeSet<i64>,
    /// When a `min_hold` ends that is no longer the request's.
    min_hold_ends: BTreeMap<i64, Time>,
    /// The tokens of the tickets whose keys have gone.
    former: BTreeMap<(Key, Revision), i64>,
    /// The tokens that unfair tickets have given, by the ticket's own.
    turns: BTreeMap<i64, Turn>,
}

struct Turn {
    latest: i64,
    /// In Unix milliseconds, by its sidecar's clock.
    began: u64,
    process: Process,
}

/// A turn's last hold may start this long after its first.
const LONGEST_TURN: Duration = Duration::from_millis(60);

struct Hold {
    caller: Option<usize>,
    /// That of its ticket.
    token: i64,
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
    pub fn has_granted(&self, record: &Record) -> bool {
        self.granted.contains_key(&token(record))
    }

    pub fn note_unlock(&mut self, token: i64, caller: Option<usize>) {
        // Nobody may be granted past an unfair ticket, whatever its holders have said.
        if !self.turns.contains_key(&token) {
            self.unlocked.insert(token);
        }
        self.update(token, caller, |hold| (hold.is_unlocked, hold.stream) = (true, None));
    }

    pub fn note_stream_end(&mut self, token: i64, caller: usize) {
        self.update(token, Some(caller), |hold| hold.stream = None);
    }

    pub fn note_disconnect(&mut self, token: i64, caller: usize, now: Time) {
        self.update(token, Some(caller), |hold| hold.valid_until = hold.valid_until.min(now));
    }

    pub fn note_revoke(&mut self, now: Time) {
        self.last_revoke = Some(now);
    }

    /// Until it is answered, either the old or the new `min_hold` may count.
    pub fn note_extension(
        &mut self,
        token: i64,
        terms: Terms,
        new: Option<Time>,
        is_answered: bool,
    ) {
        self.extended.insert(token);
        if let Some(new) = new {
            let old = self.min_hold_end(token, terms);
            self.min_hold_ends.insert(token, if is_answered { new } else { new.min(old) });
        }
    }

    fn note_highest(&mut self, queue: Key, mode: Mode, token: i64) {
        let highest = self.highest.entry(queue).or_default();
        match highest.iter_mut().find(|(held, _)| *held == mode) {
            Some((_, highest)) => *highest = token.max(*highest),
            None => highest.push((mode, token)),
        }
    }

    fn min_hold_end(&self, token: i64, terms: Terms) -> Time {
        let asked = || self.granted[&token].1 + roughly(terms.min_hold);
        self.min_hold_ends.get(&token).copied().unwrap_or_else(asked)
    }

    fn update(&mut self, token: i64, caller: Option<usize>, change: impl Fn(&mut Hold)) {
        if let Some(hold) =
            self.holds.iter_mut().rfind(|hold| (hold.token, hold.caller) == (token, caller))
        {
            change(hold);
        }
    }

    pub fn was_removed(&self, keys: &[Key], token: i64) -> bool {
        keys.iter().any(|key| self.removed.contains_key(&(key.clone(), token / 1000)))
    }
}

impl World {
    /// Order, fencing and the dead waiter, for a grant that an engine makes.
    pub fn check_first_grant(&mut self, sidecar: usize, job: &Job, grant: &Grant) {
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
        let ticket = self.ticket_of(grant);
        self.check_place(&handle.keys, ticket, terms.mode);
        assert_eq!(handle.inner_token.is_some(), terms.unfair);
        if terms.unfair {
            self.check_turn(sidecar, ticket, &handle, grant.token);
        } else {
            assert_eq!(grant.token, ticket, "fencing: a fair grant has not its ticket's token");
        }
    }

    /// The token of the key behind a grant.
    pub fn ticket_of(&self, grant: &Grant) -> i64 {
        let Handle { keys, created, .. } = grant.handle.parse().unwrap();
        let record = self.etcd.model.records().get(&keys[0]).filter(|it| it.created == created);
        record.map_or_else(|| self.checker.former[&(keys[0].clone(), created)], token)
    }

    /// Fencing and fairness within an unfair ticket. A retry may get the latest token again.
    fn check_turn(&mut self, sidecar: usize, ticket: i64, handle: &Handle, token: i64) {
        assert!(
            ticket < token && token / 1000 == handle.created,
            "fencing: {token} is not {ticket}'s"
        );
        let process = self.process(sidecar);
        let first = Turn { latest: token, began: handle.granted_at, process };
        let turn = self.checker.turns.entry(ticket).or_insert(first);
        // Once a handle has had its hold adopted, a retry finds that hold as it would any other.
        let is_retry = token == turn.latest && self.checker.adopted.contains(&token);
        assert!(turn.process == process || is_retry, "{ticket} is granted by a second process");
        assert!(turn.latest <= token, "fencing: {token} is granted after {}", turn.latest);
        if std::mem::replace(&mut turn.latest, token) < token {
            let length = millis(handle.granted_at - turn.began);
            assert!(length <= LONGEST_TURN, "order: the turn of {ticket} lasts {length:?}");
            self.count("schedule: an unfair ticket is granted again");
        }
        if !self.checker.was_removed(&handle.keys, ticket) {
            self.checker.note_highest(queue_of(&handle.keys[0]), Mode::Exclusive, token);
        }
    }

    pub fn check_new_hold(&mut self, caller: usize, sidecar: usize, job: &Job, grant: &Grant) {
        let Handle { keys, inner_token, .. } = grant.handle.parse().unwrap();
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
            token: self.ticket_of(grant),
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
        let (keys, token, terms) =
            (vec![record.key.clone()], token(record), Terms::plain(Duration::ZERO));
        self.check_place(&keys, token, terms.mode);
        self.add_hold(Hold {
            caller: None,
            token,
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
        token: i64,
        valid_until: Time,
        stream: Option<usize>,
    ) {
        let index = self
            .checker
            .holds
            .iter()
            .rposition(|hold| (hold.token, hold.caller) == (token, Some(caller)));
        let mut hold = self.checker.holds.remove(index.unwrap());
        (hold.valid_until, hold.stream) = (hold.valid_until.max(valid_until), stream);
        self.add_hold(hold);
    }

    fn check_place(&mut self, keys: &[Key], token: i64, mode: Mode) {
        if let Some(first) = self.checker.granted.get(&token).map(|(key, _)| key) {
            return assert_eq!(*first, keys[0], "fencing: two tickets have the token {token}");
        }
        self.checker.granted.insert(token, (keys[0].clone(), self.now));
        for key in keys {
            let may_be_granted = self.checker.removed.get(&(key.clone(), token / 1000));
            assert_ne!(
                may_be_granted,
                Some(&false),
                "notice: {token} is granted though its key went while it waited"
            );
        }
        if self.checker.was_removed(keys, token) {
            return;
        }
        for queue in keys.iter().map(queue_of) {
            let ahead = children(self.etcd.model.records(), &queue).filter(|record| {
                self::token(record) < token && !self.checker.unlocked.contains(&self::token(record))
            });
            let ahead: Vec<Mode> = ahead.map(self::mode).collect();
            assert!(may_join(&ahead, mode), "order: {token} is granted as {mode:?} past {ahead:?}");

            let highest = self.checker.highest.entry(queue.clone()).or_default();
            for (held, earlier) in
                highest.iter().filter(|(held, _)| *held != mode || mode == Mode::Exclusive)
            {
                assert!(*earlier < token, "fencing: {token} is granted after {earlier} ({held:?})");
            }
            self.checker.note_highest(queue, mode, token);
        }
    }

    /// Exclusion and notice, for a hold that begins or is extended.
    fn add_hold(&mut self, new: Hold) {
        let (now, checker) = (self.now, &self.checker);
        if let Some(max_hold) = new.terms.max_hold {
            assert!(
                roughly(new.valid_until.saturating_sub(new.since)) <= max_hold,
                "{} outlives its max_hold",
                new.token
            );
        }
        if !checker.was_removed(&new.keys, new.token) {
            for key in &new.keys {
                let record = self.etcd.model.records().get(key);
                assert_eq!(
                    record.map(token),
                    Some(new.token),
                    "exclusion: a hold is valid without its key"
                );
                let queue = queue_of(key);
                let mut live = BTreeMap::new();
                for other in &checker.holds {
                    let is_rival = (other.token, other.inner_token) != (new.token, new.inner_token)
                        && other.keys.iter().any(|key| queue_of(key) == queue);
                    if !is_rival
                        || other.is_unlocked
                        || checker.was_removed(&other.keys, other.token)
                    {
                        continue;
                    }
                    let is_untold =
                        other.stream.is_some_and(|sidecar| self.sidecars[sidecar].is_running(now));
                    if other.valid_until > now {
                        live.insert(other.token, other.terms.mode);
                    } else if is_untold && !may_join(&[other.terms.mode], new.terms.mode) {
                        panic!("notice: {} starts before {} is told", new.token, other.token);
                    }
                }
                let modes: Vec<Mode> = live.values().copied().collect();
                assert!(
                    may_join(&modes, new.terms.mode),
                    "exclusion: {} is live beside {live:?}",
                    new.token
                );
            }
        }
        self.checker.holds.retain(|hold| hold.valid_until + millis(8000) > now);
        self.checker.holds.push(new);
    }

    /// `queue` is the key's queue just before it went.
    pub fn check_removal(&mut self, record: &Record, queue: &[Record], by_operator: bool) {
        let (now, removed) = (self.now, token(record));
        self.checker.former.insert((record.key.clone(), record.created), removed);
        if by_operator {
            // A hand-off trusts a lease that it shares, and a grant can always race with a removal.
            let ahead = queue.iter().filter(|other| {
                token(other) < removed && !self.checker.unlocked.contains(&token(other))
            });
            let sidecar = |record| Label::of(record).map(|label| label.sidecar);
            let may_hand_off = ahead.clone().any(|other| sidecar(other) == sidecar(record));
            let was_clear = may_join(&ahead.map(mode).collect::<Vec<_>>(), mode(record));
            self.checker
                .removed
                .insert((record.key.clone(), record.created), was_clear || may_hand_off);
            return self.expect_notice(record);
        }
        for hold in self.checker.holds.iter().filter(|hold| hold.token == removed) {
            if !self.checker.was_removed(&hold.keys, removed) {
                assert!(
                    hold.is_unlocked || hold.valid_until <= now,
                    "exclusion: the key of the live hold {removed} goes"
                );
                assert!(
                    now >= self.checker.min_hold_end(removed, hold.terms)
                        || self.checker.recalled.contains(&removed),
                    "{removed} goes before its min_hold"
                );
                let is_delayed =
                    now.saturating_sub(hold.valid_until) >= roughly(hold.terms.lock_delay);
                assert!(
                    self.checker.unlocked.contains(&removed) || is_delayed,
                    "{removed} goes before its lock_delay"
                );
            }
        }
    }

    pub fn note_recall(&mut self, record: &Record) {
        self.checker.recalled.insert(token(record));
        self.expect_notice(record);
    }

    pub fn note_adoption(&mut self, token: i64) {
        self.count("adoptions");
        self.checker.adopted.insert(token);
        if self.checker.turns.iter().any(|(ticket, it)| *ticket < token && token <= it.latest) {
            self.count("schedule: an unfair hold is adopted");
        } else if self.checker.extended.contains(&token) {
            self.count("schedule: a hold with new durations is adopted");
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
            self.after(millis(1000), Event::NoticeIsDue { call, began: job.began });
        }
    }

    pub fn check_notice_of_removal(&mut self, call: CallId, began: Time) {
        if let Some((_, sidecar)) = self.calls.get(&call) {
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
                hold.token > token(record) && hold.valid_until > self.now && !hold.is_unlocked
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

    fn is_untroubled_since(&self, sidecar: usize, moment: Time) -> bool {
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

fn token(record: &Record) -> i64 {
    record.created * 1000 + Label::of(record).map_or(0, |label| i64::from(label.place))
}

fn mode(record: &Record) -> Mode {
    Label::of(record).map_or(Mode::Exclusive, |label| label.terms.mode)
}

/// The least that a drifting clock with a millisecond's grain can make of a duration.
pub fn roughly(duration: Duration) -> Duration {
    duration.mul_f64(0.998).saturating_sub(millis(2))
}

//! One call in a fake's queues. Its times are those of the fake's clock.

use std::time::Duration;

use tokio::sync::mpsc::UnboundedSender;

use crate::{
    client::{
        moment::Moment,
        request::{from_proto, to_proto},
    },
    proto::{self, Grant, Granted, Guard, LockRequest, Mode, Validity, event::Event},
};

const DEFAULT_TTL: Duration = Duration::from_secs(10);

/// A session's unread events: at most three for a command, and one renewal for a hold.
pub type Events = UnboundedSender<proto::Event>;

#[derive(Clone)]
pub struct Caller {
    pub events: Events,
    pub id: u64,
}

#[derive(Clone, Default)]
pub struct Ticket {
    /// Its `request_id` serves as the handle.
    pub request: LockRequest,
    /// Set for a candidate.
    pub value: Option<Vec<u8>>,
    pub owner: String,
    /// The partitions of a worker.
    pub share: Vec<u32>,
    /// A re-entry has that of the outer hold.
    pub token: i64,
    pub state: State,
    /// Unset once nobody listens, and so nothing renews it.
    pub caller: Option<Caller>,
    /// When its wait, its lingering or its last renewal runs out.
    pub ends_at: Option<Duration>,
    pub max_hold_at: Option<Duration>,
    pub min_hold_at: Duration,
    pub renew_at: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum State {
    #[default]
    Waiting,
    Held,
    /// The hold has ended, and its names are still taken.
    Lingering,
}

impl Caller {
    pub fn send(&self, event: Event) {
        let _ = self.events.send(proto::Event { id: self.id, event: Some(event) });
    }
}

impl Ticket {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.request.name].into_iter().chain(&self.request.extra_names).map(String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.names().any(|own| own == name)
    }

    pub fn holds(&self, name: &str) -> bool {
        self.state == State::Held && self.has(name)
    }

    pub fn is_of(&self, session: &Events) -> bool {
        self.caller.as_ref().is_some_and(|caller| caller.events.same_channel(session))
    }

    pub fn ttl(&self) -> Duration {
        self.request.ttl.map_or(DEFAULT_TTL, |ttl| from_proto(Some(ttl)))
    }

    pub fn due_at(&self) -> Option<Duration> {
        self.ends_at.into_iter().chain(self.max_hold_at).min()
    }

    pub fn has_mode_of(&self, other: &Self) -> bool {
        (self.request.mode, self.request.limit) == (other.request.mode, other.request.limit)
    }

    /// Whether it can hold a name together with `count` tickets such as `other`.
    pub fn fits_beside(&self, other: &Self, count: usize) -> bool {
        let has_room = self.request.mode() == Mode::Shared || count < self.request.limit as usize;
        self.has_mode_of(other) && has_room
    }

    pub fn has_terms_of(&self, other: &Self) -> bool {
        let has_names =
            self.names().count() == other.names().count() && self.names().all(|it| other.has(it));
        has_names && self.has_mode_of(other) && self.ttl() == other.ttl()
    }

    pub fn grant(&mut self, now: Duration) {
        (self.state, self.ends_at) = (State::Held, None);
        self.max_hold_at = self.request.max_hold.map(|limit| now + from_proto(Some(limit)));
        self.min_hold_at = now + from_proto(self.request.min_hold);
        self.announce(now);
    }

    pub fn announce(&mut self, now: Duration) {
        let validity = self.renew(now);
        let keys = self.names().map(|name| format!("fake/{name}")).collect();
        let grant = Grant {
            handle: self.request.request_id.clone(),
            fencing_token: self.token,
            valid_for: validity.valid_for,
            expire_time: None,
            guard: self.request.guard.then_some(Guard { keys, create_revision: self.token }),
        };
        self.send(Event::Granted(Granted { grant: Some(grant), validity: Some(validity) }));
    }

    /// The fake shares the client's clock, so it needs no `seq` of the client's.
    pub fn renew(&mut self, now: Duration) -> Validity {
        self.renew_at = now + self.ttl() / 3;
        let left = self.max_hold_at.map_or(Duration::MAX, |end| end.saturating_sub(now));
        Validity { seq: Moment::now().to_seq(), valid_for: Some(to_proto(left.min(self.ttl()))) }
    }

    pub fn send(&self, event: Event) {
        self.caller.iter().for_each(|caller| caller.send(event.clone()));
    }
}

//! What the keys of one name mean.

use bytes::Bytes;

use crate::{
    engine::format::{Label, Mode, Position, admits, offset},
    store::{Record, Revision},
};

pub struct Queue {
    pub name: String,
    /// Oldest first.
    pub tickets: Vec<Ticket>,
}

#[derive(Clone)]
pub struct Ticket {
    pub record: Record,
    /// `None` for another etcd client's key.
    pub label: Option<Label>,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Holding,
    Waiting,
    Lingering,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Leader {
    pub value: Bytes,
    pub token: i64,
    pub created: Revision,
    pub sidecar: String,
}

impl Queue {
    pub fn new(name: String, records: Vec<Record>) -> Self {
        let mut tickets: Vec<Ticket> = records.into_iter().map(Ticket::new).collect();
        tickets.sort_by_key(Ticket::position);
        let held = tickets.first().map(Ticket::mode).unwrap_or_default();
        let mut blocked = false;
        for (ahead, ticket) in tickets.iter_mut().enumerate() {
            blocked |= !admits(held, ahead, ticket.mode());
            if ticket.state == State::Waiting && !blocked {
                ticket.state = State::Holding;
            }
        }
        Self { name, tickets }
    }

    /// The ticket that has `token`, for itself or for one of its unfair holds.
    pub fn find(&self, token: i64) -> Option<&Ticket> {
        let has_token = |it: &&Ticket| {
            it.token() == token
                || it.is_unfair() && offset::tokens_after(it.token()).contains(&token)
        };
        self.tickets.iter().find(has_token)
    }

    /// The tickets behind the one with `token`. If that has left, a few ahead of it may come too.
    pub fn after(&self, token: i64) -> &[Ticket] {
        // Tokens rise only among the keys that have an offset, and among those that have none.
        let is_plain = |token: i64| token < offset::LOWEST_TOKEN;
        let is_ahead = |it: &Ticket| match is_plain(token) {
            true => offset::token(it.record.created, 0, it.position().place) <= token,
            false => !is_plain(it.token()) && it.token() <= token,
        };
        &self.tickets[self.tickets.iter().rposition(is_ahead).map_or(0, |index| index + 1)..]
    }

    pub fn leader(&self) -> Option<Leader> {
        let oldest = self.tickets.first().filter(|ticket| ticket.state == State::Holding)?;
        let sidecar = oldest.sidecar().unwrap_or_default().to_owned();
        Some(Leader {
            value: oldest.value(),
            token: oldest.token(),
            created: oldest.record.created,
            sidecar,
        })
    }

    pub fn limits_disagree(&self) -> bool {
        let modes = self.tickets.iter().map(Ticket::mode);
        let mut semaphores = modes.filter(|mode| matches!(mode, Mode::Semaphore { .. }));
        semaphores.next().is_some_and(|first| semaphores.any(|other| other != first))
    }

    /// Whether the ticket may have been granted by a local hand-off, while the keys of the holders
    /// before it are still being deleted. Those are always its own sidecar's.
    pub fn may_be_handing_off_to(&self, ticket: &Ticket) -> bool {
        let ahead = self.tickets.iter().take_while(|other| other.position() < ticket.position());
        let mut others = ahead.filter(|other| other.sidecar() != ticket.sidecar()).zip(1..);
        ticket.state == State::Waiting
            && ticket.label.is_some()
            && others.all(|(other, count)| admits(other.mode(), count, ticket.mode()))
    }
}

impl Ticket {
    /// Unless it lingers, it counts as waiting until its queue says otherwise.
    pub fn new(record: Record) -> Self {
        let label = Label::of(&record);
        let lingers = label.as_ref().is_some_and(|label| label.ended);
        Self { record, label, state: if lingers { State::Lingering } else { State::Waiting } }
    }

    pub fn token(&self) -> i64 {
        let created = self.record.created;
        self.label.as_ref().map_or(offset::token(created, 0, 0), |label| label.token(created))
    }

    pub fn is_unfair(&self) -> bool {
        self.label.as_ref().is_some_and(|label| label.terms.unfair)
    }

    pub fn mode(&self) -> Mode {
        self.label.as_ref().map_or(Mode::Exclusive, |label| label.terms.mode)
    }

    pub fn sidecar(&self) -> Option<&str> {
        self.label.as_ref().map(|label| &*label.sidecar)
    }

    /// What the ticket says about itself: a lock's note, or else its key's value.
    pub fn value(&self) -> Bytes {
        match &self.label {
            Some(label) if !label.candidate => label.note.clone().into(),
            _ => self.record.value.clone(),
        }
    }

    pub fn position(&self) -> Position {
        Position::of(&self.record, self.label.as_ref())
    }
}

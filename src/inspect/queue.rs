//! What the keys of one name mean.

use bytes::Bytes;

use crate::{
    engine::format::{Label, Mode, Position, admits, offset},
    queueing::{self, Facts, OtherKey, State},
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
    /// Nothing ahead in this queue blocks it.
    pub is_admitted: bool,
    pub state: State,
    pub waits_for: Vec<String>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Leader {
    pub value: Bytes,
    pub token: i64,
    pub created: Revision,
    pub sidecar: String,
}

impl Queue {
    /// Calls with several names may be left [`State::Unknown`].
    pub fn new(name: String, records: Vec<Record>) -> Self {
        let mut tickets: Vec<Ticket> = records.into_iter().map(Ticket::new).collect();
        tickets.sort_by_key(Ticket::position);
        let held = tickets.first().map(Ticket::mode).unwrap_or_default();
        let front = tickets.iter_mut().enumerate();
        for (_, ticket) in front.take_while(|(ahead, it)| admits(held, *ahead, it.mode())) {
            ticket.is_admitted = true;
            ticket.decide(&[]);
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
        !ticket.is_admitted
            && ticket.label.is_some()
            && others.all(|(other, count)| admits(other.mode(), count, ticket.mode()))
    }
}

impl Ticket {
    /// It counts as blocked until its queue says otherwise.
    pub fn new(record: Record) -> Self {
        let label = Label::of(&record);
        let mut ticket = Self {
            record,
            label,
            is_admitted: false,
            state: State::Unknown,
            waits_for: Vec::new(),
        };
        ticket.decide(&[]);
        ticket
    }

    pub fn facts(&self) -> Facts {
        self.label.as_ref().map(Label::facts).unwrap_or_default()
    }

    pub fn decide(&mut self, others: &[OtherKey]) {
        (self.state, self.waits_for) = queueing::state(self.facts(), self.is_admitted, others);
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
            Some(label) if !label.candidate || label.recalled => label.note.clone().into(),
            _ => self.record.value.clone(),
        }
    }

    pub fn position(&self) -> Position {
        Position::of(&self.record, self.label.as_ref())
    }
}

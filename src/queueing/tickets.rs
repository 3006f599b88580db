//! The same rules, for tickets as the API sends them.

use super::{Facts, Mode, State, admits, eldest_of, tokens_after};
use crate::proto::{self, Ticket, TicketState};

/// Where a ticket stands in its queue. The keys of one call have the same.
pub type Rank = (i64, i64);

pub fn rank(ticket: &Ticket) -> Rank {
    (ticket.create_revision, ticket.fencing_token)
}

/// Whether its queue admits `ticket`, if all that is ahead of it are `holders` tickets like `front`.
pub fn may_join(front: &Ticket, holders: usize, ticket: &Ticket) -> bool {
    let mode = |ticket: &Ticket| match ticket.mode() {
        proto::Mode::Unspecified | proto::Mode::Exclusive => Mode::Exclusive,
        proto::Mode::Shared => Mode::Shared,
        proto::Mode::Semaphore => Mode::Semaphore { limit: ticket.limit },
    };
    admits(mode(front), holders, mode(ticket))
}

/// Of a ticket as `WatchTickets` sends it, whose state is set only if its key alone shows it.
pub fn facts(ticket: &Ticket) -> Facts {
    Facts {
        other_names: ticket.other_names as usize,
        was_granted: ticket.grant_time.is_some() || ticket.state() != TicketState::Unspecified,
        has_to_stop: ticket.recalled || ticket.state() == TicketState::Stopping,
        is_over: ticket.stopped || ticket.state() == TicketState::Lingering,
    }
}

/// The same for an owner and for those that it has started.
pub fn family(Ticket { sidecar, owner, .. }: &Ticket) -> (&str, &str) {
    (sidecar, eldest_of(owner))
}

/// The holds of an unfair ticket have the tokens after its own.
pub fn last_token(ticket: &Ticket) -> i64 {
    let own = ticket.fencing_token;
    if ticket.unfair { *tokens_after(own).end() } else { own }
}

impl From<State> for TicketState {
    fn from(state: State) -> Self {
        match state {
            State::Waiting => Self::Waiting,
            State::Holding => Self::Holding,
            State::Stopping => Self::Stopping,
            State::Lingering => Self::Lingering,
            State::Unknown => Self::Unspecified,
        }
    }
}

impl From<&Ticket> for State {
    fn from(ticket: &Ticket) -> Self {
        match ticket.state() {
            TicketState::Waiting => Self::Waiting,
            TicketState::Holding => Self::Holding,
            TicketState::Stopping => Self::Stopping,
            TicketState::Lingering => Self::Lingering,
            TicketState::Unspecified => Self::Unknown,
        }
    }
}

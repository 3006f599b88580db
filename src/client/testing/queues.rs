//! The state of a fake sidecar. A hold's handle is its token.

use std::{
    collections::HashSet,
    time::{Duration, SystemTime},
};

use tokio::sync::mpsc::UnboundedSender;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt as _};

use crate::{
    client::request::to_proto,
    proto::{Grant, HoldResponse, Queued, hold_response::Event},
};

const VALIDITY: Duration = Duration::from_secs(365 * 24 * 3600);
/// As large as a real token, so that a test shows a column or a type that is too narrow.
const TOKEN_BASE: i64 = 1_900_000_000_000_000;

#[derive(Debug, Default)]
pub struct FakeQueues {
    pub is_unavailable: bool,
    busy: HashSet<String>,
    /// Oldest first.
    tickets: Vec<FakeTicket>,
    tickets_made: i64,
}

#[derive(Debug)]
struct FakeTicket {
    name: String,
    token: i64,
    is_granted: bool,
    /// A ticket sends at most three.
    events: UnboundedSender<Result<HoldResponse, Status>>,
}

impl FakeQueues {
    /// Returns the token.
    pub fn enqueue(
        &mut self,
        name: &str,
        may_wait: bool,
        events: UnboundedSender<Result<HoldResponse, Status>>,
    ) -> i64 {
        self.tickets_made += 1;
        let token = TOKEN_BASE + self.tickets_made;
        self.tickets.push(FakeTicket { name: name.into(), token, is_granted: false, events });
        self.advance(name);
        if !may_wait {
            self.refuse(token);
        } else if let Some(waiter) = self.tickets.iter().find(|it| it.waits_with(token)) {
            let (name, holder) = (name.into(), "fake".into());
            waiter.send(Event::Queued(Queued { name, ahead: 1, holder, ..Queued::default() }));
        }
        token
    }

    /// Ends the call as busy, if it still waits.
    pub fn refuse(&mut self, token: i64) {
        if let Some(waiter) = self.remove(|it| it.waits_with(token)) {
            let busy = Status::aborted(format!("{:?} is held by \"fake\"", waiter.name));
            let _ = waiter.events.send(Err(busy));
        }
    }

    pub fn renew(&self, handle: &str) -> Result<Grant, Status> {
        let holder = self.tickets.iter().find(|it| it.token.to_string() == handle);
        holder.map(FakeTicket::grant).ok_or_else(|| loss("ended"))
    }

    pub fn unlock(&mut self, handle: &str) -> bool {
        self.remove(|it| it.token.to_string() == handle).is_some()
    }

    pub fn lose(&mut self, name: &str, cause: &str) -> bool {
        let Some(holder) = self.remove(|it| it.holds(name)) else { return false };
        let _ = holder.events.send(Err(loss(cause)));
        true
    }

    pub fn set_busy(&mut self, name: &str, is_busy: bool) {
        if is_busy {
            self.busy.insert(name.into());
        } else {
            self.busy.remove(name);
            self.advance(name);
        }
    }

    pub fn token(&self, name: &str) -> Option<i64> {
        self.tickets.iter().find(|it| it.holds(name)).map(|holder| holder.token)
    }

    fn remove(&mut self, which: impl FnMut(&FakeTicket) -> bool) -> Option<FakeTicket> {
        let ticket = self.tickets.remove(self.tickets.iter().position(which)?);
        self.advance(&ticket.name);
        Some(ticket)
    }

    fn advance(&mut self, name: &str) {
        self.tickets.retain(|it| it.name != name || !it.events.is_closed());
        if let Some(first) = self.tickets.iter_mut().find(|it| it.name == name)
            && !first.is_granted
            && !self.busy.contains(name)
        {
            first.is_granted = true;
            first.send(Event::Granted(first.grant()));
        }
    }
}

impl FakeTicket {
    fn holds(&self, name: &str) -> bool {
        self.is_granted && self.name == name
    }

    fn waits_with(&self, token: i64) -> bool {
        !self.is_granted && self.token == token
    }

    fn grant(&self) -> Grant {
        Grant {
            handle: self.token.to_string(),
            fencing_token: self.token,
            valid_for: Some(to_proto(VALIDITY)),
            expire_time: Some((SystemTime::now() + VALIDITY).into()),
            ..Grant::default()
        }
    }

    fn send(&self, event: Event) {
        let _ = self.events.send(Ok(HoldResponse { event: Some(event) }));
    }
}

fn loss(cause: &str) -> Status {
    let details =
        ErrorDetails::with_error_info("LOCK_LOST", "sidelock", [("cause".into(), cause.into())]);
    Status::with_error_details(
        Code::FailedPrecondition,
        format!("the lock is lost: {cause}"),
        details,
    )
}

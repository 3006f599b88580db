//! A fake's end of a session. The client's own task polls it, so it needs none.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    sync::mpsc::{UnboundedReceiver, unbounded_channel},
    time::{Instant, Sleep, sleep},
};
use tonic::{Status, Streaming, codegen::tokio_stream::Stream};

use super::{
    FakeSidecar,
    queues::FakeQueues,
    refusals::{Verdict, loss, outage},
    ticket::{Caller, Events, Ticket},
};
use crate::proto::{
    self, Candidate, Command, LockRequest, Pong, Released, command::Action, event::Event,
    release::Target,
};

const LONGEST_TIMER: Duration = Duration::from_hours(24);

pub struct FakeSession {
    fake: FakeSidecar,
    commands: Streaming<Command>,
    events: Events,
    unread: UnboundedReceiver<proto::Event>,
    timer: Pin<Box<Sleep>>,
}

impl FakeSession {
    pub fn new(fake: FakeSidecar, commands: Streaming<Command>) -> Self {
        let (events, unread) = unbounded_channel();
        Self { fake, commands, events, unread, timer: Box::pin(sleep(Duration::ZERO)) }
    }
}

impl Stream for FakeSession {
    type Item = Result<proto::Event, Status>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        while let Poll::Ready(command) = Pin::new(&mut this.commands).poll_next(context) {
            let Some(Ok(command)) = command else { return Poll::Ready(None) };
            let caller = Caller { events: this.events.clone(), id: command.id };
            if let Err(failure) = this.fake.change(|queues| obey(queues, command, &caller)) {
                let is_loss = failure.reason == "LOCK_LOST";
                caller.send(if is_loss { Event::Lost(failure) } else { Event::Error(failure) });
            }
        }
        while this.unread.is_empty() {
            let mut queues = this.fake.queues();
            queues.wake_on_change(context.waker());
            let Some(pause) = queues.renew(&this.events) else { break };
            this.timer.as_mut().reset(Instant::now() + pause.min(LONGEST_TIMER));
            if this.timer.as_mut().poll(context).is_pending() {
                break;
            }
        }
        this.unread.poll_recv(context).map(|event| event.map(Ok))
    }
}

impl Drop for FakeSession {
    fn drop(&mut self) {
        self.fake.change(|queues| queues.hang_up(&self.events));
    }
}

fn obey(queues: &mut FakeQueues, command: Command, caller: &Caller) -> Verdict {
    let ticket = Ticket { owner: command.owner, caller: Some(caller.clone()), ..Ticket::default() };
    match command.action {
        Some(Action::Ping(_)) | None => caller.send(Event::Pong(Pong {})),
        Some(Action::Abandon(_)) => queues.abandon(caller),
        Some(Action::Release(release)) => {
            let handle = match release.target {
                Some(Target::Handle(handle)) => handle,
                Some(Target::Lock(LockRequest { request_id, .. }))
                | Some(Target::Campaign(Candidate { request_id, .. })) => request_id,
                None => String::new(),
            };
            // As with the sidecar, an unlock that fails may still take effect.
            let was_held = queues.release(caller, &handle, release.unused);
            let error = queues.is_unavailable.then(outage);
            caller.send(Event::Released(Released { was_held, error }));
        }
        _ if queues.is_unavailable => return Err(outage()),
        Some(Action::Lock(request)) => queues.enqueue(Ticket { request, ..ticket })?,
        Some(Action::Campaign(candidate)) => {
            let Candidate { name, value, ttl, wait, request_id, release_on_disconnect } = candidate;
            let rest = LockRequest::default();
            let request =
                LockRequest { name, ttl, wait, request_id, release_on_disconnect, ..rest };
            queues.enqueue(Ticket { request, value: Some(value), ..ticket })?;
        }
        Some(Action::Extend(request)) => queues.extend(&request, caller)?,
        // A fake's stream ends only with the runtime that had its holds.
        Some(Action::Resume(_)) => return Err(loss("ended")),
    }
    Ok(())
}

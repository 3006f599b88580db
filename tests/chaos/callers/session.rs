//! One session for all of a pod's callers that use one. It hides no answer, and repeats nothing.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use futures_util::{StreamExt, stream};
use sidelock::internals::proto::{
    self, Command, Grant, command::Action, event::Event, release::Target,
    session_service_client::SessionServiceClient,
};
use tokio::{
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    time::interval,
};
use tonic::{Status, transport::Channel};

use super::api::{Failure, Messages};

/// Often, so that a validity is close to what the sidecar meant.
const PING_PERIOD: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Session {
    channel: Channel,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Unset while there is no stream.
    commands: Option<UnboundedSender<Command>>,
    listeners: HashMap<u64, UnboundedSender<Event>>,
    /// The id that was last granted each handle.
    granted: HashMap<String, u64>,
    last_id: u64,
}

/// Dropping it is what cancelling a `Hold` call is.
struct Listener {
    session: Session,
    id: u64,
    events: UnboundedReceiver<Event>,
    grant: Grant,
}

impl Session {
    pub fn new(channel: Channel) -> Self {
        Self { channel, state: Arc::default() }
    }

    pub fn hold(&self, action: Action, owner: String) -> Messages {
        let next = |mut listener: Listener| async { Some((listener.next().await, listener)) };
        stream::unfold(self.send(None, action, owner), next).boxed()
    }

    pub async fn release(&self, handle: &str) -> Result<bool, Failure> {
        let id = self.state.lock().unwrap().granted.remove(handle);
        let release = proto::Release { unused: false, target: Some(Target::Handle(handle.into())) };
        let mut listener = self.send(id, Action::Release(release), String::new());
        loop {
            if let Event::Released(released) = listener.events.recv().await.ok_or_else(broke)? {
                return released.error.map_or(Ok(released.was_held), |error| Err(error.into()));
            }
        }
    }

    fn send(&self, id: Option<u64>, action: Action, owner: String) -> Listener {
        let mut state = self.state.lock().unwrap();
        state.last_id += 1;
        let (id, (listener, events)) = (id.unwrap_or(state.last_id), unbounded_channel());
        state.listeners.insert(id, listener);
        state.commands.get_or_insert_with(|| {
            let (commands, outgoing) = unbounded_channel();
            tokio::spawn(self.clone().run(outgoing));
            commands
        });
        state.post(Command { id, action: Some(action), owner, ..Command::default() });
        Listener { session: self.clone(), id, events, grant: Grant::default() }
    }

    async fn run(self, mut outgoing: UnboundedReceiver<Command>) {
        let outgoing = stream::poll_fn(move |context| outgoing.poll_recv(context));
        let read = async {
            let mut client = SessionServiceClient::new(self.channel.clone());
            let mut events = client.session(outgoing).await?.into_inner();
            while let Some(proto::Event { id, event }) = events.message().await? {
                let listener = self.state.lock().unwrap().listeners.get(&id).cloned();
                listener.into_iter().zip(event).for_each(|(it, event)| _ = it.send(event));
            }
            Ok::<_, Status>(())
        };
        let ping = async {
            let mut ticks = interval(PING_PERIOD);
            loop {
                ticks.tick().await;
                self.state.lock().unwrap().post(plain(0, Action::Ping(proto::Ping {})));
            }
        };
        tokio::select! {
            _ = read => {}
            () = ping => {}
        }
        let mut state = self.state.lock().unwrap();
        *state = State { last_id: state.last_id, ..State::default() };
    }
}

impl State {
    /// The history is kept by the wall clock, so that is the `seq`.
    fn post(&self, command: Command) {
        let seq = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros() as u64;
        if let Some(commands) = &self.commands {
            let _ = commands.send(Command { seq, ..command });
        }
    }
}

impl Listener {
    async fn next(&mut self) -> Result<Option<Grant>, Failure> {
        match self.events.recv().await.ok_or_else(broke)? {
            Event::Queued(_) => return Ok(None),
            Event::Granted(granted) => {
                self.grant = granted.grant.unwrap();
                let handle = self.grant.handle.clone();
                self.session.state.lock().unwrap().granted.insert(handle, self.id);
            }
            Event::Valid(proto::Validity { seq, valid_for }) => {
                let valid_for = Duration::try_from(valid_for.unwrap()).unwrap();
                let deadline = UNIX_EPOCH + Duration::from_micros(seq) + valid_for;
                self.grant.expire_time = Some(deadline.into());
            }
            Event::Lost(failure) | Event::Error(failure) => return Err(failure.into()),
            other => return Err(Failure::Unexpected(format!("a hold got {other:?}"))),
        }
        Ok(Some(self.grant.clone()))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut state = self.session.state.lock().unwrap();
        state.listeners.remove(&self.id);
        state.granted.retain(|_, id| *id != self.id);
        state.post(plain(self.id, Action::Abandon(proto::Abandon {})));
    }
}

fn plain(id: u64, action: Action) -> Command {
    Command { id, action: Some(action), ..Command::default() }
}

fn broke() -> Failure {
    Failure::Unavailable("connection broke".into())
}

//! The async loop that feeds the engine and carries out its effects.

mod inbox;
mod locks;
mod mailbox;
mod metrics;

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use prometheus_client::registry::Registry;
use tokio::{sync::watch, time::sleep_until};

pub use locks::{HoldEvent, HoldStream, Locks};
pub use mailbox::Recipient;

use crate::{
    engine::{Answer, CallId, Config, Effect, Engine, Input, Now, Report, RequestId},
    store::{Request, Store, Watcher},
    telemetry::History,
    time::{self, UnixMillis},
};
use inbox::{Inbox, InboxLane, Postbox};
use metrics::Metrics;

/// How long the sidecar tries to remove its waiters' keys. Any that stay go with their lease.
const CLEAN_UP_TIME: Duration = Duration::from_secs(1);
const GAUGE_PERIOD: Duration = Duration::from_secs(1);
/// The engine's clock is not the timer's, so one moment converts a little differently each time.
const TIMER_GRAIN: Duration = Duration::from_micros(100);
/// Watch events taken in before the engine acts.
const EVENTS_PER_TURN: usize = 1024;
/// How often the log repeats that callers disagree on a limit. Each time is counted.
const REPEAT_PERIOD: Duration = Duration::from_secs(10);

pub struct Driver {
    engine: Engine,
    store: Arc<dyn Store>,
    watcher: Watcher,
    inbox: Inbox,
    postbox: Postbox,
    recipients: BTreeMap<CallId, Arc<dyn Recipient>>,
    metrics: Arc<Metrics>,
    history: Option<History>,
    last_conflict: Option<Instant>,
    suspect_wait: watch::Sender<Duration>,
}

impl Driver {
    pub fn new(config: Config, store: Arc<dyn Store>, registry: &mut Registry) -> (Self, Locks) {
        let (postbox, inbox) = inbox::open();
        let driver = Self {
            history: config.history.then(|| History::start(config.id.clone())),
            suspect_wait: watch::Sender::default(),
            engine: Engine::new(config, uuid::Uuid::new_v4().as_u128(), now()),
            watcher: store.watcher(),
            store,
            inbox,
            postbox: postbox.clone(),
            last_conflict: None,
            recipients: BTreeMap::new(),
            metrics: Arc::new(Metrics::register(registry)),
        };
        (driver, Locks::new(postbox))
    }

    /// The longest wait that could be part of a deadlock, as of the last second.
    pub fn suspect_wait(&self) -> watch::Receiver<Duration> {
        self.suspect_wait.subscribe()
    }

    /// Serves until `drain`, then while there are holds or waiters, until `drain_over`. Every call
    /// has been answered when this returns, and later ones get `ShuttingDown`.
    pub async fn run(mut self, drain: impl Future, drain_over: impl Future) {
        tokio::select! {
            _ = drain => {}
            () = self.serve_until(|_| false) => {}
        }
        let is_drained = tokio::select! {
            _ = drain_over => false,
            () = self.serve_until(Engine::is_idle) => true,
        };
        if !is_drained {
            let (holds, waiters) = (self.engine.holds(), self.engine.waiters());
            tracing::warn!(
                holds,
                waiters,
                "the drain is over: waiters leave, and holds are left to run out"
            );
        }
        self.engine.handle(now(), Input::Stop);
        let _ = tokio::time::timeout(CLEAN_UP_TIME, self.serve_until(Engine::has_stopped)).await;

        self.recipients.extend(self.inbox.close().filter_map(|message| message.recipient));
        self.recipients.into_iter().for_each(inbox::shut_down);
    }

    /// Can be cancelled at any await: none comes between taking an input and handling it.
    async fn serve_until(&mut self, is_done: fn(&Engine) -> bool) {
        let mut messages = Vec::new();
        let mut gauges = tokio::time::interval(GAUGE_PERIOD);
        gauges.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut timer = pin!(sleep_until(Instant::now().into()));
        loop {
            for effect in self.engine.flush(now()) {
                self.carry_out(effect);
            }
            self.metrics.count(&self.engine);
            if is_done(&self.engine) {
                return;
            }
            // Waking early is harmless, and cheaper than moving the timer on every turn.
            let left = self.engine.next_wake().map(|wake| wake - time::now());
            let wake = left.map(|left| tokio::time::Instant::now() + left);
            let is_sooner = |wake: &_| timer.is_elapsed() || *wake + TIMER_GRAIN < timer.deadline();
            if let Some(wake) = wake.filter(is_sooner) {
                timer.as_mut().reset(wake);
            }
            tokio::select! {
                () = self.inbox.receive(&mut messages) => {}
                Some(event) = self.watcher.events.recv() => self.engine.handle(now(), Input::Watch(event)),
                () = &mut timer, if wake.is_some() => {}
                _ = gauges.tick() => self.survey(),
            }
            let now = now();
            for message in messages.drain(..) {
                self.recipients.extend(message.recipient);
                if let Input::Hangup { call, .. } = message.input {
                    self.recipients.remove(&call);
                }
                self.engine.handle(now, message.input);
            }
            for event in
                std::iter::from_fn(|| self.watcher.events.try_recv().ok()).take(EVENTS_PER_TURN)
            {
                self.engine.handle(now, Input::Watch(event));
            }
        }
    }

    fn survey(&mut self) {
        self.metrics.survey(&self.engine);
        self.suspect_wait.send_replace(self.engine.oldest_nested_wait());
        self.history.iter_mut().for_each(History::tick);
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Answer(call, answer) => self.deliver(call, answer),
            Effect::Request(id, request) => self.request(id, request),
            Effect::Watch(command) => {
                self.watcher.commands.send(command).expect("a watcher lives until it is dropped");
            }
            Effect::Report(report) => {
                self.metrics.record(&report);
                self.log(&report);
                if let (Report::History(hold), Some(history)) = (&report, &mut self.history) {
                    history.record(hold);
                }
            }
        }
    }

    fn log(&mut self, report: &Report) {
        if let Report::LimitsDisagree { .. } = report {
            if self.last_conflict.is_some_and(|last| last.elapsed() < REPEAT_PERIOD) {
                return;
            }
            self.last_conflict = Some(Instant::now());
        }
        log(report);
    }

    fn deliver(&mut self, call: CallId, answer: Answer) {
        if self.recipients.get(&call).is_some_and(|it| it.clone().post(call, answer)) {
            self.recipients.remove(&call);
        }
    }

    fn request(&self, id: RequestId, request: Request) {
        let (store, metrics, postbox) =
            (self.store.clone(), self.metrics.clone(), self.postbox.clone());
        tokio::spawn(async move {
            let (operation, sent) = (metrics::operation(&request), Instant::now());
            let result = store.call(request).await;
            metrics.record_request(operation, sent.elapsed(), result.as_ref().err());
            postbox.post(InboxLane::Urgent, Input::Reply(id, result));
        });
    }
}

fn now() -> Now {
    Now { instant: time::now(), unix_millis: UnixMillis::now().0 }
}

fn log(report: &Report) {
    match report {
        Report::Lost { name, token, loss } => {
            tracing::warn!(?name, token, cause = loss.cause(), "lock lost: {loss}");
        }
        Report::Adopted { name, token } => {
            tracing::info!(?name, token, "adopted a hold of an earlier process")
        }
        Report::Restored => {
            tracing::error!(
                "etcd was restored from a snapshot or replaced, so every hold has ended"
            )
        }
        Report::ClockIgnored => tracing::warn!(
            "this machine's clock is not between 2026 and 2083, or has jumped ahead by over a day, \
             so fencing tokens do not follow it; set it right, or restart the sidecar if it is"
        ),
        Report::SteppedAside { name, token } => {
            tracing::debug!(?name, token, "a call gave up its other names while it waits for this");
        }
        Report::Swept { name } => tracing::info!(?name, "deleted a key that no call has a use for"),
        Report::LimitsDisagree { name, asked, found } => tracing::warn!(
            ?name,
            asked,
            found,
            "callers of this semaphore disagree on its limit, so they take turns"
        ),
        Report::Granted { .. }
        | Report::HandedOff
        | Report::HoldEnded { .. }
        | Report::History(_) => {}
    }
}

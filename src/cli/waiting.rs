//! Tells a waiting user what the wait is for, and how long it has been.

use std::{
    convert::Infallible,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use tokio::{sync::watch, time::sleep};

use super::{asking::inspector, output, ticket};
use crate::{
    client::{Client, Error, Queued},
    proto::{GetQueueRequest, Queue, TicketState},
    queueing::tickets::rank,
};

/// Reports thin out, so that an hour's wait does not flood a log.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const READ_LIMIT: Duration = Duration::from_secs(6);

pub struct Reporter {
    quiet: bool,
    started: Instant,
    /// Set once anything has been said, so that the end of the wait is worth a line too.
    spoke: Arc<OnceLock<()>>,
    /// Who held the lock when the sidecar last said that the call has to wait.
    blocker: watch::Sender<Option<String>>,
}

impl Reporter {
    pub fn new(quiet: bool) -> Self {
        Self {
            quiet,
            started: Instant::now(),
            spoke: Arc::default(),
            blocker: watch::Sender::default(),
        }
    }

    pub fn on_queued(&self) -> impl Fn(Queued) + use<> {
        let (quiet, spoke, blocker) = (self.quiet, self.spoke.clone(), self.blocker.clone());
        move |Queued { name, ahead, holder, holder_note, holder_owner, other_limit }| {
            if !quiet {
                spoke.get_or_init(|| ());
                let holder = ticket::who(&holder, &holder_note, &holder_owner);
                output::say(format_args!("waiting for {name:?}, behind {holder}; {ahead} ahead"));
                blocker.send_replace(Some(holder));
                if let Some(limit) = other_limit {
                    output::say(format_args!(
                        "a call ahead has limit {limit}, and callers who disagree on the limit \
                         exclude each other"
                    ));
                }
            }
        }
    }

    /// Reports on `names` until `wait` ends.
    pub async fn during<T>(
        self,
        client: &Client,
        names: &[String],
        wait: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let granted = tokio::select! {
            granted = wait => granted?,
            never = self.report(client, names), if !self.quiet => match never {},
        };
        if self.spoke.get().is_some() {
            output::say(format_args!("got {:?} after {}", names[0], self.waited()));
        }
        Ok(granted)
    }

    async fn report(&self, client: &Client, names: &[String]) -> Infallible {
        let mut pause = FIRST_PAUSE;
        loop {
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            let news = match oldest_queue(client, names).await {
                Ok(Some(queue)) if self.is_led_by_another(&queue) => {
                    let Queue { name, tickets, length, .. } = queue;
                    let (front, holder) = (&tickets[0], ticket::whose(&tickets[0]));
                    let how = match front.state() {
                        TicketState::Lingering => format!("{} after", ticket::state(front)),
                        TicketState::Holding | TicketState::Stopping => "held by".to_owned(),
                        TicketState::Waiting | TicketState::Unspecified => "behind".to_owned(),
                    };
                    format!("{name:?}, {how} {holder}; {length} in the queue")
                }
                Ok(_) => format!("etcd to grant {:?}", names[0]),
                Err(error) => format!("{:?}; {error}", names[0]),
            };
            self.spoke.get_or_init(|| ());
            output::say(format_args!("waited {} for {news}", self.waited()));
        }
    }

    /// While etcd is slow, this call's own ticket is at the front, and looks like a holder's. No
    /// field names its call, and another pod may have the same owner and note.
    fn is_led_by_another(&self, queue: &Queue) -> bool {
        let Some(blocker) = &*self.blocker.borrow() else { return false };
        let front = &queue.tickets[0];
        let age = ticket::time(front.request_time).map(|time| time.elapsed().unwrap_or_default());
        let is_older = age.is_none_or(|age| age > self.started.elapsed());
        // A leader's grant is never recorded.
        let is_granted = front.grant_time.is_some() || front.candidate && queue.length > 1;
        is_older || is_granted || *blocker == ticket::whose(front)
    }

    fn waited(&self) -> String {
        output::elapsed(self.started.elapsed())
    }
}

/// The queue with the oldest ticket. At the front of the others may be our own.
async fn oldest_queue(client: &Client, names: &[String]) -> Result<Option<Queue>, Error> {
    let mut inspector = inspector(client.sidecar.channel());
    let mut queues = Vec::new();
    for name in names {
        let read = inspector.get_queue(GetQueueRequest { name: name.clone(), after_token: 0 });
        let reply = client.sidecar.answer_within(READ_LIMIT, read).await?.into_inner();
        queues.extend(reply.queue.filter(|queue| !queue.tickets.is_empty()));
    }
    Ok(queues.into_iter().min_by_key(|queue| rank(&queue.tickets[0])))
}

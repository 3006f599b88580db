//! The task that gives a table its stream and its timer.

use std::{
    convert::Infallible,
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, ready},
};

use tokio::time::{Instant, sleep};
use tonic::{Status, codegen::tokio_stream::Stream};

use super::{Janitor, SharedTable, table::PING_PERIOD};
use crate::{
    client::{moment::Moment, wire::Wire},
    proto::{Command, session_service_client::SessionServiceClient},
};

pub struct Driver {
    pub table: SharedTable,
    pub wire: Wire,
    pub janitor: Option<Arc<Janitor>>,
}

struct Commands {
    table: SharedTable,
    stream: u64,
}

impl Driver {
    pub async fn run(self) {
        tokio::select! {
            // What has arrived counts before any deadline does.
            biased;
            never = self.keep_stream() => match never {},
            () = self.keep_time() => {}
        }
    }

    async fn keep_stream(&self) -> Infallible {
        loop {
            poll_fn(|context| self.table.lock().poll_need(context.waker())).await;
            let Err(status) = self.read_stream().await;
            self.table.lock().end_stream(&status);
        }
    }

    async fn read_stream(&self) -> Result<Infallible, Status> {
        let commands = Commands { table: self.table.clone(), stream: self.table.lock().stream };
        let mut client = SessionServiceClient::new(self.wire.clone());
        let mut events = client.session(commands).await?.into_inner();
        while let Some(event) = events.message().await? {
            self.table.lock().hear(event);
        }
        Err(Status::unavailable("it ended the stream"))
    }

    /// Ends once nobody can need the session any more.
    async fn keep_time(&self) {
        let (mut timer, mut set_for) = (pin!(sleep(PING_PERIOD)), None);
        poll_fn(|context| {
            let mut table = self.table.lock();
            table.driver.clone_from(context.waker());
            loop {
                // By the clock, because no timer fires for a helper.
                table.tick(Moment::now());
                if table.is_orphaned && table.is_empty() {
                    return Poll::Ready(());
                }
                let Some(wake_at) = table.wake_at else { return Poll::Pending };
                if set_for.replace(wake_at) != Some(wake_at) {
                    timer.as_mut().reset(Instant::now() + wake_at.left());
                }
                ready!(timer.as_mut().poll(context));
                set_for = None;
            }
        })
        .await
    }
}

impl Drop for Driver {
    /// Blocks for the releases, because the program may be about to exit.
    fn drop(&mut self) {
        let releases = self.table.lock().close();
        if let Some(janitor) = self.janitor.as_ref().filter(|_| !releases.is_empty())
            && let Some(heir) = janitor.take_over(releases)
        {
            heir.finish_releases(janitor.exit_at());
        }
    }
}

impl Stream for Commands {
    type Item = Command;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Command>> {
        self.table.lock().next_command(self.stream, context.waker())
    }
}

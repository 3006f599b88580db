//! Connects a [`Session`] to its gRPC stream and to the driver.

mod account;
mod commands;
mod events;
mod splitter;

use std::{
    sync::{Arc, Mutex, MutexGuard},
    task::{Context, Poll, Waker},
    time::Instant,
};

use axum::{body::Body, extract::Request};
use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::{Pipeline, Replies, framing};
use crate::{
    api::{connection_limit::SpareSlot, method::Method, status::Refusal},
    driver::Recipient,
    engine::{Answer, CallId, Error},
    session::Session,
    time,
};
use account::Account;
use commands::Reader;
use splitter::Splitter;

/// Events that are ready together leave together, up to this size.
const BATCH_BYTES: usize = 32 * 1024;
/// A ticket has one open command and at most three unsent events. This many more are for refusals.
const EXTRA_BACKLOG: usize = 1 << 16;

struct Shared {
    pipeline: Arc<Pipeline>,
    state: Mutex<State>,
}

struct State {
    session: Session<Account>,
    /// The latest `seq`, and when it was read.
    reference: (u64, Instant),
    /// Set once no more commands will be read.
    end: Option<Result<(), Status>>,
    writer: Option<Waker>,
}

/// Returns events that are framed already.
pub fn start(
    pipeline: Arc<Pipeline>,
    method: &'static Method,
    request: Request,
) -> Result<Replies, Status> {
    let (mut head, body) = request.into_parts();
    let spare = head.extensions.remove::<SpareSlot>();
    let reader = Reader::new(method, framing::is_gzip(&head.headers)?, spare, pipeline.clone());
    let session = Session::new(pipeline.services.locks.call_ids());
    let state = State { session, reference: (0, time::now()), end: None, writer: None };
    let shared = Arc::new(Shared { pipeline, state: Mutex::new(state) });

    // A task of its own, because a client that is slow to read must still be able to release.
    let abandoned = CancellationToken::new();
    tokio::spawn(shared.clone().read(body, reader, abandoned.clone()));
    let guard = abandoned.drop_guard();
    Ok(stream::poll_fn(move |context| {
        let _ = &guard;
        shared.poll_events(context)
    })
    .boxed())
}

impl Shared {
    async fn read(self: Arc<Self>, mut body: Body, mut reader: Reader, gone: CancellationToken) {
        let mut splitter = Splitter::default();
        let most = self.pipeline.max_tickets.saturating_mul(4).saturating_add(EXTRA_BACKLOG);
        let reading = async {
            while let Some(Ok(frame)) = body.frame().await {
                let (chunk, now) = (frame.into_data().unwrap_or_default(), time::now());
                self.change(|state| {
                    splitter.split(&chunk, |message| {
                        let seq = reader.apply(message, &mut state.session)?;
                        state.reference = seq.map_or(state.reference, |seq| (seq, now));
                        Ok(())
                    })?;
                    (state.session.backlog() <= most).then_some(()).ok_or(Refusal::SessionBacklog)
                })?;
                tokio::task::coop::consume_budget().await;
            }
            Ok(())
        };
        let end = tokio::select! {
            // Releases that have arrived count, even if the client has gone.
            biased;
            end = reading => end.map_err(|refusal: Refusal| refusal.into()),
            () = gone.cancelled() => Ok(()),
            () = self.pipeline.services.closing.cancelled() => Err(Error::ShuttingDown.into()),
        };
        self.change(|state| {
            state.session.close();
            state.end = Some(end);
        });
    }

    fn poll_events(&self, context: &Context<'_>) -> Poll<Option<Result<Vec<u8>, Status>>> {
        let mut state = self.state();
        let mut frames = Vec::new();
        while frames.len() < BATCH_BYTES
            && let Some((id, event)) = state.session.take_event()
        {
            framing::append_frame(&events::to_proto(id, event, state.reference), &mut frames);
        }
        match &state.end {
            _ if !frames.is_empty() => Poll::Ready(Some(Ok(frames))),
            Some(Err(status)) => Poll::Ready(Some(Err(status.clone()))),
            Some(Ok(())) if state.session.backlog() == 0 => Poll::Ready(None),
            _ => {
                state.writer = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }

    /// Then passes on whatever the session has for the engine and for the client.
    fn change<T>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state();
        let outcome = change(&mut state);
        let orders = state.session.take_orders();
        if state.session.has_events() || state.end.is_some() {
            state.writer.take().into_iter().for_each(Waker::wake);
        }
        // A driver that has stopped answers at once.
        drop(state);
        orders.into_iter().for_each(|order| self.pipeline.services.locks.pass_on(order, self));
        outcome
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics while it holds a session")
    }
}

impl Recipient for Shared {
    fn post(self: Arc<Self>, call: CallId, answer: Answer) -> bool {
        self.change(|state| state.session.answer(call, answer))
    }
}

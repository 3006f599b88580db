//! The way to the driver. What a holder depends on never waits behind new calls.
//!
//! It holds at most two messages for each open call and one for each request to the store.

use std::{future::poll_fn, iter, sync::Arc, task::Poll};

use tokio::sync::mpsc;

use super::mailbox::Recipient;
use crate::engine::{Answer, Call, CallId, Error, Input};

/// Taken from each lane before the engine acts.
const MESSAGES_PER_TURN: usize = 1024;

#[derive(Clone, Copy)]
pub enum InboxLane {
    /// etcd's replies, and calls with a handle.
    Urgent,
    /// Also questions about tokens.
    NewCall,
}

pub struct Message {
    pub input: Input,
    /// Where the answers to a call go.
    pub recipient: Option<(CallId, Arc<dyn Recipient>)>,
}

#[derive(Clone)]
pub struct Postbox([mpsc::UnboundedSender<Message>; 2]);

pub struct Inbox([mpsc::UnboundedReceiver<Message>; 2]);

pub fn open() -> (Postbox, Inbox) {
    let (urgent, new_calls) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    (Postbox([urgent.0, new_calls.0]), Inbox([urgent.1, new_calls.1]))
}

pub fn shut_down((call, recipient): (CallId, Arc<dyn Recipient>)) {
    recipient.post(call, Answer::Failed(Error::ShuttingDown));
}

impl InboxLane {
    pub fn of(is_urgent: bool) -> Self {
        if is_urgent { Self::Urgent } else { Self::NewCall }
    }
}

impl Postbox {
    pub fn call(&self, id: CallId, call: Call, recipient: Arc<dyn Recipient>) {
        let lane = InboxLane::of(call.has_handle());
        let message = Message { input: Input::Call(id, call), recipient: Some((id, recipient)) };
        if let Err(refused) = self.0[lane as usize].send(message) {
            refused.0.recipient.into_iter().for_each(shut_down);
        }
    }

    /// After a shutdown the input is dropped, since nothing is left that it could concern.
    pub fn post(&self, lane: InboxLane, input: Input) {
        let _ = self.0[lane as usize].send(Message { input, recipient: None });
    }
}

impl Inbox {
    /// Waits for at least one message. Nothing is lost if it is cancelled.
    pub async fn receive(&mut self, messages: &mut Vec<Message>) {
        poll_fn(|context| {
            for lane in &mut self.0 {
                let _ = lane.poll_recv_many(context, messages, MESSAGES_PER_TURN);
            }
            if messages.is_empty() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }

    /// Refuses new messages, and returns the unread ones.
    pub fn close(&mut self) -> impl Iterator<Item = Message> {
        self.0.iter_mut().flat_map(|lane| {
            lane.close();
            iter::from_fn(|| lane.try_recv().ok())
        })
    }
}

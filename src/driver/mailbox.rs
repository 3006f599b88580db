//! The way back from the driver to a caller.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
    task::{Context, Poll, Waker},
};

use crate::engine::{Answer, CallId};

/// Whoever takes the answers to a call.
pub trait Recipient: Send + Sync {
    /// Says whether that was the call's last answer.
    fn post(self: Arc<Self>, call: CallId, answer: Answer) -> bool;
}

/// The unread answers to one call. There are at most four, because renewals replace each other.
pub struct Mailbox {
    streaming: bool,
    state: Mutex<MailboxState>,
}

#[derive(Default)]
struct MailboxState {
    answers: VecDeque<Answer>,
    reader: Option<Waker>,
}

impl Mailbox {
    pub fn new(streaming: bool) -> Self {
        Self { streaming, state: Mutex::default() }
    }

    pub fn poll_answer(&self, context: &Context<'_>) -> Poll<Answer> {
        let mut state = self.state();
        let Some(answer) = state.answers.pop_front() else {
            state.reader = Some(context.waker().clone());
            return Poll::Pending;
        };
        Poll::Ready(answer)
    }

    fn state(&self) -> MutexGuard<'_, MailboxState> {
        self.state.lock().expect("nothing panics while it holds a mailbox")
    }
}

impl Recipient for Mailbox {
    fn post(self: Arc<Self>, _: CallId, answer: Answer) -> bool {
        let is_last = !self.streaming || matches!(answer, Answer::Done | Answer::Failed(_));
        let mut state = self.state();
        state.answers.pop_back_if(|unread| matches!(unread, Answer::Renewed(_)));
        state.answers.reserve_exact(1);
        state.answers.push_back(answer);
        if let Some(reader) = state.reader.take() {
            reader.wake();
        }
        is_last
    }
}

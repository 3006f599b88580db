//! Keeps a burst of calls from starving the engine.
//!
//! Tasks run in turn on one thread. Left alone, a connection starts a task for every call in its
//! socket, and each step of a lease renewal then waits behind all of them, until the lease is lost.

use std::{
    future::poll_fn,
    io,
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll},
};

use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf, Take};

/// From twenty to a hundred calls.
const BYTES_PER_TURN: u64 = 4096;

/// Runs `task` with a reader that gives only so much in each of the task's turns.
pub async fn paced<R: AsyncRead, F: Future>(
    reader: R,
    task: impl FnOnce(Paced<R>) -> F,
) -> F::Output {
    // One `Pending` from the reader does not end a turn: h2 reads again for each call it accepts.
    let new_turn = Arc::new(AtomicBool::new(true));
    let mut task = pin!(task(Paced { reader: reader.take(0), new_turn: Arc::clone(&new_turn) }));
    poll_fn(|context| {
        new_turn.store(true, Ordering::Relaxed);
        task.as_mut().poll(context)
    })
    .await
}

pub struct Paced<R> {
    reader: Take<R>,
    new_turn: Arc<AtomicBool>,
}

impl<R: AsyncRead + Unpin> AsyncRead for Paced<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.new_turn.swap(false, Ordering::Relaxed) {
            self.reader.set_limit(BYTES_PER_TURN);
        }
        if self.reader.limit() == 0 {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        Pin::new(&mut self.reader).poll_read(context, buffer)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::task::yield_now;

    use super::*;

    #[tokio::test]
    async fn a_task_gets_one_share_a_turn_however_often_it_asks() {
        let sent: Vec<u8> = (0..=250).cycle().take(3 * BYTES_PER_TURN as usize).collect();

        paced(&sent[..], async |mut reader| {
            for share in sent.chunks(BYTES_PER_TURN as usize) {
                let mut read = Vec::new();
                for _ in 0..3 {
                    reader.read_to_end(&mut read).now_or_never();
                }
                assert_eq!(read, share);
                yield_now().await;
            }
        })
        .await;
    }
}

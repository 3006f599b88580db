//! Limits how much connections read in one turn of the thread.
//!
//! Left alone, a connection starts a task for every call in its socket. A quiet connection, such as
//! a holder's, is read at once. One that has more to say lines up with the other busy ones.

use std::{
    future::poll_fn,
    io,
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use futures_util::{
    FutureExt,
    future::{Fuse, FusedFuture},
};
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};

use super::batch_gate::BatchGate;

/// Enough for one ordinary call.
const QUIET_BYTES: u64 = 512;
/// From twenty to a hundred calls.
const SHARE_BYTES: u64 = 4096;
pub const SHARES_PER_TURN: usize = 4;

pub struct Paced<R> {
    reader: R,
    /// What it may still read in this turn.
    allowance: Arc<AtomicU64>,
}

/// Runs `task` with a reader that gives only so much in each of the task's turns.
pub async fn paced<R: AsyncRead, F: Future>(
    reader: R,
    shares: BatchGate,
    task: impl FnOnce(Paced<R>) -> F,
) -> F::Output {
    // One `Pending` from the reader does not end a turn: h2 reads again for each call it accepts.
    let allowance = Arc::new(AtomicU64::new(0));
    let mut task = pin!(task(Paced { reader, allowance: Arc::clone(&allowance) }));
    let mut in_line = pin!(Fuse::terminated());
    poll_fn(|context| {
        if in_line.is_terminated() {
            allowance.fetch_max(QUIET_BYTES, Relaxed);
        }
        // A share that is free is used at once, so that calls which came together share a commit.
        loop {
            if in_line.poll_unpin(context).is_ready() {
                allowance.store(SHARE_BYTES, Relaxed);
            }
            let outcome = task.as_mut().poll(context);
            if outcome.is_ready() || allowance.load(Relaxed) > 0 || !in_line.is_terminated() {
                return outcome;
            }
            in_line.set(shares.pass().fuse());
        }
    })
    .await
}

impl<R: AsyncRead + Unpin> AsyncRead for Paced<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let allowance = self.allowance.load(Relaxed);
        if allowance == 0 {
            // `paced` wakes the task when it has a new share.
            return Poll::Pending;
        }
        let mut reader = (&mut self.reader).take(allowance);
        let read = Pin::new(&mut reader).poll_read(context, buffer);
        let left = reader.limit();
        self.allowance.store(left, Relaxed);
        read
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[tokio::test]
    async fn a_connection_reads_the_free_shares_at_once_and_then_lets_others_run() {
        let (shares, read) = (2, RefCell::new(Vec::new()));
        let sent: Vec<u8> = (0..=250).cycle().take(10 * SHARE_BYTES as usize).collect();
        let mut connection = pin!(paced(&sent[..], BatchGate::new(shares), async |mut reader| {
            let mut buffer = [0; 100];
            while let Ok(bytes) = reader.read(&mut buffer).await {
                read.borrow_mut().extend_from_slice(&buffer[..bytes]);
            }
        }));

        for _ in 0..3 {
            assert!(connection.as_mut().now_or_never().is_none());
            assert_eq!(
                *read.borrow(),
                sent[..QUIET_BYTES as usize + shares * SHARE_BYTES as usize]
            );
        }
    }

    #[tokio::test]
    async fn a_quiet_connection_is_read_ahead_of_many_busy_ones() {
        let shares = BatchGate::new(SHARES_PER_TURN);
        let connect = |bytes| {
            tokio::spawn(paced(
                tokio::io::repeat(0).take(bytes),
                shares.clone(),
                async |mut reader| reader.read_to_end(&mut Vec::new()).await.unwrap(),
            ))
        };
        let busy: Vec<_> = (0..100).map(|_| connect(SHARE_BYTES)).collect();

        for _ in 0..5 {
            connect(QUIET_BYTES - 1).await.unwrap();
        }

        assert!(busy.iter().filter(|task| task.is_finished()).count() <= 6 * SHARES_PER_TURN);
        for task in busy {
            assert_eq!(task.await.unwrap() as u64, SHARE_BYTES);
        }
    }
}

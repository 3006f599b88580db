//! Keeps a burst of calls from starving the engine.
//!
//! Tasks run in turn on one thread. Left alone, a connection starts a task for every call in its
//! socket, and each step of a lease renewal then waits behind all of them, until the lease is lost.
//! So a connection reads only so much in a turn, and all connections together start only so many
//! new calls. The others sleep until their turn, and delay nobody.

use std::{
    future::poll_fn,
    io,
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    task::{Context, Poll},
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, ReadBuf, Take},
    sync::Semaphore,
    task::yield_now,
};

/// From twenty to a hundred calls.
const BYTES_PER_TURN: u64 = 4096;
/// A few milliseconds of work.
const NEW_CALLS_PER_TURN: usize = 256;

/// Lets new calls start in the order in which they came, a batch in each turn.
pub struct Turnstile {
    places: Arc<Semaphore>,
    passed: AtomicUsize,
}

impl Turnstile {
    pub fn new() -> Self {
        Self { places: Arc::new(Semaphore::new(NEW_CALLS_PER_TURN)), passed: AtomicUsize::new(0) }
    }

    pub async fn pass(&self) {
        self.places.acquire().await.expect("it is never closed").forget();
        if self.passed.fetch_add(1, Ordering::Relaxed) % NEW_CALLS_PER_TURN
            == NEW_CALLS_PER_TURN - 1
        {
            let places = Arc::clone(&self.places);
            tokio::spawn(async move {
                yield_now().await;
                places.add_permits(NEW_CALLS_PER_TURN);
            });
        }
    }
}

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

    use super::*;

    #[tokio::test]
    async fn another_task_waits_for_one_batch_of_a_flood_at_most_and_all_of_it_gets_through() {
        let turnstile = Arc::new(Turnstile::new());
        let flood = 20 * NEW_CALLS_PER_TURN;
        for _ in 0..flood {
            let turnstile = Arc::clone(&turnstile);
            tokio::spawn(async move { turnstile.pass().await });
        }

        let mut seen = 0;
        while seen < flood {
            // Goes to the back of the run queue, as each step of a renewal does.
            tokio::spawn(async {}).await.unwrap();
            let passed = turnstile.passed.load(Ordering::Relaxed);
            assert!(passed - seen <= 2 * NEW_CALLS_PER_TURN, "{seen}, then {passed}");
            seen = passed;
        }
    }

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

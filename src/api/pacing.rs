//! Keeps a burst of calls from starving the engine.
//!
//! Tasks run in turn on one thread. Left alone, a connection starts a task for every call in its
//! socket, and each step of a lease renewal then waits behind all of them, until the lease is lost.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use tokio::io::{AsyncRead, ReadBuf};

/// Some two hundred calls.
const BYTES_PER_TURN: usize = 8 * 1024;

/// A reader that lets other tasks run before it reads much more.
pub struct Paced<R> {
    reader: R,
    read_this_turn: usize,
}

impl<R> Paced<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, read_this_turn: 0 }
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for Paced<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        let poll = if self.read_this_turn < BYTES_PER_TURN {
            Pin::new(&mut self.reader).poll_read(context, buffer)
        } else {
            context.waker().wake_by_ref();
            Poll::Pending
        };
        self.read_this_turn = match poll {
            Poll::Ready(_) => self.read_this_turn + buffer.filled().len() - start,
            Poll::Pending => 0,
        };
        poll
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::AsyncReadExt;

    use super::*;

    #[test]
    fn a_reader_that_always_has_more_gives_way_and_loses_nothing() {
        let sent: Vec<u8> = (0..=255).cycle().take(2 * BYTES_PER_TURN).collect();
        let mut reader = Paced::new(&sent[..]);
        let mut turn = || {
            let bytes = std::iter::from_fn(|| reader.read_u8().now_or_never()?.ok());
            bytes.collect::<Vec<u8>>()
        };

        assert_eq!(turn(), sent[..BYTES_PER_TURN]);
        assert_eq!(turn(), sent[BYTES_PER_TURN..]);
    }
}

//! The TCP connection to a member, which sends each call in one piece.
//!
//! hyper flushes a call's headers, its body and its end one by one, and each wakes etcd anew.

use std::{
    io, mem,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use hyper_util::{client::legacy::connect::HttpConnector, rt::TokioIo};
use tokio::io::{AsyncWrite, BufWriter};
use tokio_util::{io::InspectReader, sync::CancellationToken};
use tonic::transport::{Channel, Endpoint};
use tower::{BoxError, ServiceExt, service_fn};

/// For each direction. Left to grow, a socket puts megabytes into the queue of a slow link, and a
/// renewal waits behind them there although it has a connection of its own.
const BUFFER_BYTES: usize = 64 << 10;

/// Connects at the first call, and never again: tonic would do so unnoticed, maybe to another etcd.
#[derive(Clone)]
pub struct Socket {
    channel: Channel,
    closed: CancellationToken,
}

impl Socket {
    /// Counts in `reads` whenever bytes come.
    pub fn new(endpoint: &Endpoint, timeout: Duration, reads: Arc<AtomicU64>) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_send_buffer_size(Some(BUFFER_BYTES));
        tcp.set_recv_buffer_size(Some(BUFFER_BYTES));
        // The endpoint's own timeout would not show that the call was never sent.
        tcp.set_connect_timeout(Some(timeout));
        let closed = CancellationToken::new();
        let (closing, mut unused) = (closed.clone(), Some((tcp, reads)));
        let connector = service_fn(move |address| {
            let (first_time, open) = (unused.take(), closing.clone().drop_guard());
            async move {
                let (tcp, reads) = first_time.ok_or("the connection has closed")?;
                let (reader, writer) = tcp.oneshot(address).await?.into_inner().into_split();
                let reader = InspectReader::new(reader, move |bytes: &[u8]| {
                    let _until_the_reader_is_dropped = &open;
                    reads.fetch_add(u64::from(!bytes.is_empty()), Relaxed);
                });
                Ok::<_, BoxError>(TokioIo::new(tokio::io::join(reader, LateFlush::new(writer))))
            }
        });
        Self { channel: endpoint.connect_with_connector_lazy(connector), closed }
    }

    pub fn channel(&self) -> Channel {
        self.channel.clone()
    }

    pub fn is_open(&self) -> bool {
        !self.closed.is_cancelled()
    }
}

/// Flushes only once the other tasks have had a turn and added nothing.
struct LateFlush<W> {
    writer: BufWriter<W>,
    has_grown: bool,
}

impl<W: AsyncWrite> LateFlush<W> {
    fn new(writer: W) -> Self {
        Self { writer: BufWriter::new(writer), has_grown: false }
    }
}

impl<W: AsyncWrite + Unpin> AsyncWrite for LateFlush<W> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.has_grown = true;
        Pin::new(&mut self.writer).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if mem::take(&mut self.has_grown) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        Pin::new(&mut self.writer).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn a_flush_waits_for_a_turn_in_which_nothing_was_written() {
        let mut socket = LateFlush::new(Vec::new());
        for part in ["headers ", "body"] {
            socket.write_all(part.as_bytes()).await.unwrap();
            assert!(socket.flush().now_or_never().is_none());
            assert_eq!(socket.writer.get_ref(), b"");
        }
        socket.flush().await.unwrap();
        assert_eq!(socket.writer.get_ref(), b"headers body");
    }
}

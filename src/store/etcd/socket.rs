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
use tokio::{
    io::{AsyncWrite, BufWriter},
    net::TcpStream,
};
use tokio_util::io::InspectReader;
use tonic::transport::{Channel, Endpoint};
use tower::ServiceExt;

/// For each direction. Left to grow, a socket puts megabytes into the queue of a slow link, and a
/// renewal waits behind them there although it has a connection of its own.
const BUFFER_BYTES: usize = 64 << 10;

/// Connects at the first call, and again after a break. Counts in `reads` whenever bytes come.
pub fn channel(endpoint: &Endpoint, timeout: Duration, reads: Arc<AtomicU64>) -> Channel {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_send_buffer_size(Some(BUFFER_BYTES));
    tcp.set_recv_buffer_size(Some(BUFFER_BYTES));
    // The endpoint's own timeout would not show that the call was never sent.
    tcp.set_connect_timeout(Some(timeout));
    let connector = tcp.map_response(move |socket: TokioIo<TcpStream>| {
        let (reader, writer) = socket.into_inner().into_split();
        let reader = InspectReader::new(reader, move |bytes: &[u8]| {
            reads.fetch_add(u64::from(!bytes.is_empty()), Relaxed);
        });
        TokioIo::new(tokio::io::join(reader, LateFlush::new(writer)))
    });
    endpoint.connect_with_connector_lazy(connector)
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

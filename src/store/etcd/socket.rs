//! The TCP connection to a member, which sends each call in one piece.
//!
//! hyper flushes a call's headers, its body and its end one by one, and each wakes etcd anew.

use std::{
    io, mem,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use hyper_util::{client::legacy::connect::HttpConnector, rt::TokioIo};
use tokio::{
    io::{AsyncWrite, BufWriter},
    net::TcpStream,
};
use tonic::transport::{Channel, Endpoint, Error};
use tower::ServiceExt;

pub async fn connect(endpoint: &Endpoint, timeout: Duration) -> Result<Channel, Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // The endpoint's own timeout would not show that the call was never sent.
    tcp.set_connect_timeout(Some(timeout));
    let connector = tcp.map_response(|socket: TokioIo<TcpStream>| {
        let (reader, writer) = socket.into_inner().into_split();
        TokioIo::new(tokio::io::join(reader, LateFlush::new(writer)))
    });
    endpoint.connect_with_connector(connector).await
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

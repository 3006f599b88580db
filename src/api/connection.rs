//! Speaks HTTP/1 or HTTP/2 on one connection, whichever the app does.

use std::{
    convert::Infallible,
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, NeverError},
};
use http::Request;
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::Service,
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Response, json, layer::HTTP_PATIENCE, pacing::paced, status::Refusal};

const HTTP2_PREFACE_START: &[u8] = b"PRI";
const HTTP1_IDLE_TIMEOUT: Duration = Duration::from_mins(5);
const MAX_HTTP1_BUFFER_BYTES: usize = 64 * 1024;
/// h2 closes a connection whose unread small frames, at 256 bytes each, fill half this window. A
/// burst of calls must not, so it is wide. Requests are read as they come, so it stays empty.
const CONNECTION_WINDOW_BYTES: u32 = 256 << 20;
/// How long the last statuses get to reach their apps.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

type Answer = BoxFuture<'static, Response>;

/// Answers the requests of one listener.
#[derive(Clone)]
pub struct Handler(Arc<dyn Fn(Request<Incoming>) -> Answer + Send + Sync>);

trait Socket: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Socket for T {}

/// The open connections of all listeners.
#[derive(Clone)]
pub struct Connections {
    app_timeout: Duration,
    closing: CancellationToken,
    tasks: TaskTracker,
}

impl Handler {
    pub fn new(answer: impl Fn(Request<Incoming>) -> Answer + Send + Sync + 'static) -> Self {
        Self(Arc::new(answer))
    }
}

impl Service<Request<Incoming>> for Handler {
    type Response = Response;
    type Error = Infallible;
    type Future = NeverError<Answer>;

    fn call(&self, request: Request<Incoming>) -> Self::Future {
        self.0(request).never_error()
    }
}

impl Connections {
    pub fn new(app_timeout: Duration, closing: CancellationToken) -> Self {
        Self { app_timeout, closing, tasks: TaskTracker::new() }
    }

    pub fn serve(
        &self,
        reader: impl AsyncRead + Unpin + Send + 'static,
        writer: impl AsyncWrite + Unpin + Send + 'static,
        handler: Handler,
    ) {
        let this = self.clone();
        self.tasks.spawn(paced(reader, |reader| async move {
            let socket = tokio::io::join(reader, writer);
            let mut socket = BufReader::with_capacity(HTTP2_PREFACE_START.len(), socket);
            let result = match this.next_bytes(&mut socket).await {
                Some(HTTP2_PREFACE_START) => this.http2(socket, handler).await,
                Some(_) => this.http1(socket, handler).await,
                None => Ok(()),
            };
            if let Err(error) = result {
                tracing::debug!(%error, "a connection broke");
            }
        }));
    }

    /// Ends streams and connections, and waits a moment for their last statuses to be sent.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        let _ = timeout(FLUSH_TIMEOUT, self.tasks.wait()).await;
    }

    async fn http2(&self, socket: impl Socket, handler: Handler) -> hyper::Result<()> {
        let ping_interval = self.app_timeout / 4;
        let connection = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(ping_interval)
            .keep_alive_timeout(self.app_timeout - ping_interval)
            // The engine limits waiters. A limit here would queue a holder's Unlock behind them.
            .max_concurrent_streams(None)
            // An app that cancels many waiters at once must not lose its holds with the connection.
            .max_pending_accept_reset_streams(usize::MAX)
            .max_local_error_reset_streams(None)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(socket), handler);
        let mut connection = pin!(connection);
        match self.closing.run_until_cancelled(connection.as_mut()).await {
            Some(result) => result,
            None => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    }

    async fn http1<S: Socket>(
        &self,
        mut socket: BufReader<S>,
        handler: Handler,
    ) -> hyper::Result<()> {
        loop {
            let mut connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HTTP_PATIENCE)
                .max_buf_size(MAX_HTTP1_BUFFER_BYTES)
                .serve_connection(TokioIo::new(&mut socket), &handler);
            match self.closing.run_until_cancelled(&mut connection).await {
                Some(Err(error)) if error.is_timeout() => {}
                Some(result) => return result,
                None => {
                    Pin::new(&mut connection).graceful_shutdown();
                    return connection.await;
                }
            }
            // hyper's timeout covers both stalled headers, which it does not answer, and an idle
            // connection, whose closing would race with a holder's next KeepAlive.
            if !connection.into_parts().read_buf.is_empty() {
                let refusal = json::raw_error_response(&Refusal::Stalled.into());
                let _ = timeout(HTTP_PATIENCE, socket.write_all(refusal.as_bytes())).await;
                return Ok(());
            }
            if self.next_bytes(&mut socket).await.is_none() {
                return Ok(());
            }
        }
    }

    /// Waits for an idle connection to speak, and leaves what it said unread.
    async fn next_bytes<'a, S: Socket>(&self, socket: &'a mut BufReader<S>) -> Option<&'a [u8]> {
        let bytes = timeout(HTTP1_IDLE_TIMEOUT, socket.fill_buf());
        self.closing.run_until_cancelled(bytes).await?.ok()?.ok().filter(|bytes| !bytes.is_empty())
    }
}

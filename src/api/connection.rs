//! Speaks HTTP/1 or HTTP/2 on one connection, whichever the app does.

use std::{
    convert::Infallible,
    io::{self, Cursor},
    pin::{Pin, pin},
    time::Duration,
};

use axum::routing::future::RouteFuture;
use http::Request;
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, join},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    Handler,
    batch_gate::BatchGate,
    call::HTTP_PATIENCE,
    connection_limit::{Slot, SpareSlot},
    json,
    pacing::{SHARES_PER_TURN, paced},
    status::Refusal,
};

pub(super) const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const HTTP1_IDLE_TIMEOUT: Duration = Duration::from_mins(5);
const MAX_HTTP1_BUFFER_BYTES: usize = 64 * 1024;
/// h2 closes a connection whose unread small frames, at 256 bytes each, fill half this window. A
/// burst of calls must not, so it is wide. Requests are read as they come, so it stays empty.
const CONNECTION_WINDOW_BYTES: u32 = 256 << 20;
/// How long the last statuses get to reach their apps.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

trait Reader: AsyncRead + Unpin + Send + 'static {}
impl<T: AsyncRead + Unpin + Send + 'static> Reader for T {}

trait Writer: AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncWrite + Unpin + Send + 'static> Writer for T {}

/// The open connections of all listeners.
#[derive(Clone)]
pub struct Connections {
    app_timeout: Duration,
    closing: CancellationToken,
    tasks: TaskTracker,
    shares: BatchGate,
}

/// One connection.
struct Connection {
    handler: Handler,
    spare: Option<SpareSlot>,
    app_timeout: Duration,
    closing: CancellationToken,
}

impl Connections {
    pub fn new(app_timeout: Duration, closing: CancellationToken) -> Self {
        Self {
            app_timeout,
            closing,
            tasks: TaskTracker::new(),
            shares: BatchGate::new(SHARES_PER_TURN),
        }
    }

    pub fn serve(
        &self,
        reader: impl AsyncRead + Unpin + Send + 'static,
        writer: impl AsyncWrite + Unpin + Send + 'static,
        slot: Slot,
        handler: Handler,
    ) {
        let (app_timeout, closing) = (self.app_timeout, self.closing.clone());
        let connection = Connection { handler, spare: slot.spare(), app_timeout, closing };
        self.tasks.spawn(paced(reader, self.shares.clone(), |reader| async move {
            tokio::select! {
                // An answer that is ready goes out first.
                biased;
                result = connection.run(reader, writer) => {
                    if let Err(error) = result {
                        tracing::debug!(%error, "a connection broke");
                    }
                }
                () = slot.needed_back() => {}
            }
        }));
    }

    /// Ends streams and connections, and waits a moment for their last statuses to be sent.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        let _ = timeout(FLUSH_TIMEOUT, self.tasks.wait()).await;
    }
}

impl Connection {
    /// hyper-util can tell the protocols apart too, but it takes a preface that comes in pieces for
    /// bad HTTP/1, and hides what `http1` needs to tell a stalled connection from an idle one.
    async fn run(&self, mut reader: impl Reader, mut writer: impl Writer) -> hyper::Result<()> {
        let mut opening = Vec::with_capacity(HTTP2_PREFACE.len());
        if !matches!(self.while_idle(reader.read_buf(&mut opening)).await, Some(1..)) {
            return Ok(());
        }
        if timeout(HTTP_PATIENCE, read_preface(&mut reader, &mut opening)).await.is_err() {
            refuse_stalled(&mut writer).await;
            return Ok(());
        }
        let is_http2 = opening.starts_with(HTTP2_PREFACE);
        let reader = Cursor::new(opening).chain(reader);
        // Boxed, so that a connection pays for the state of its own protocol alone.
        match is_http2 {
            true => Box::pin(self.http2(reader, writer)).await,
            false => Box::pin(self.http1(reader, writer)).await,
        }
    }

    async fn http2(&self, reader: impl Reader, writer: impl Writer) -> hyper::Result<()> {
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
            .serve_connection(TokioIo::new(join(reader, writer)), service_fn(|it| self.answer(it)));
        let mut connection = pin!(connection);
        match self.closing.run_until_cancelled(connection.as_mut()).await {
            Some(result) => result,
            None => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    }

    async fn http1(&self, reader: impl Reader, writer: impl Writer) -> hyper::Result<()> {
        let mut socket = BufReader::with_capacity(1, join(reader, writer));
        loop {
            let mut connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HTTP_PATIENCE)
                .max_buf_size(MAX_HTTP1_BUFFER_BYTES)
                .keep_alive(self.spare.is_none())
                .serve_connection(TokioIo::new(&mut socket), service_fn(|it| self.answer(it)));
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
                refuse_stalled(&mut socket).await;
                return Ok(());
            }
            if self.while_idle(socket.fill_buf()).await.is_none_or(<[u8]>::is_empty) {
                return Ok(());
            }
        }
    }

    fn answer(&self, mut request: Request<Incoming>) -> RouteFuture<Infallible> {
        if let Some(spare) = &self.spare {
            request.extensions_mut().insert(spare.clone());
        }
        self.handler.answer(request)
    }

    /// Waits for an idle connection to speak.
    async fn while_idle<T>(&self, read: impl Future<Output = io::Result<T>>) -> Option<T> {
        self.closing.run_until_cancelled(timeout(HTTP1_IDLE_TIMEOUT, read)).await?.ok()?.ok()
    }
}

/// Reads on for as long as `opening` could still become HTTP/2's preface.
async fn read_preface(reader: &mut impl Reader, opening: &mut Vec<u8>) {
    while opening.len() < HTTP2_PREFACE.len()
        && HTTP2_PREFACE.starts_with(opening)
        && matches!(reader.read_buf(opening).await, Ok(1..))
    {}
}

async fn refuse_stalled(writer: &mut impl Writer) {
    let refusal = json::raw_error_response(&Refusal::Stalled.into());
    let _ = timeout(HTTP_PATIENCE, writer.write_all(refusal.as_bytes())).await;
}

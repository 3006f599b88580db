//! A socket that also works for a helper, while its runtime is blocked or idle.

use std::{
    io::{self, Read as _, Write as _},
    net::ToSocketAddrs as _,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use hyper_util::rt::TokioIo;
use socket2::{SockAddr, SockRef, Type};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    task::spawn_blocking,
};
use tonic::codegen::{BoxFuture, Service, http::Uri};

use super::tasks::is_helping;

/// For each address of a host. A runtime that shuts down waits this long for an attempt.
const CONNECT_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub enum Connector {
    Tcp(String),
    Unix(String),
}

pub struct Socket(Box<dyn Stream>);

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {
    fn raw(&self) -> SockRef<'_>;
}

impl Service<Uri> for Connector {
    type Response = TokioIo<Socket>;
    type Error = io::Error;
    type Future = BoxFuture<Self::Response, Self::Error>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let connector = self.clone();
        // Blocking threads run even while their runtime does not.
        Box::pin(async { spawn_blocking(|| connector.connect()).await?.map(TokioIo::new) })
    }
}

impl Connector {
    fn connect(self) -> io::Result<Socket> {
        match self {
            Self::Tcp(authority) => {
                let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
                for address in authority.to_socket_addrs()? {
                    outcome = outcome.or_else(|_| dial(&address.into()));
                }
                let stream = TcpStream::from_std(outcome?.into())?;
                stream.set_nodelay(true)?;
                Ok(Socket(Box::new(stream)))
            }
            #[cfg(unix)]
            Self::Unix(path) => {
                let socket = std::os::fd::OwnedFd::from(dial(&SockAddr::unix(path)?)?);
                Ok(Socket(Box::new(tokio::net::UnixStream::from_std(socket.into())?)))
            }
            #[cfg(not(unix))]
            Self::Unix(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match Pin::new(&mut *self.0).poll_read(context, buffer) {
            Poll::Pending if is_helping() => {
                let read = (&*self.0.raw()).read(buffer.initialize_unfilled());
                unless_blocked(read.map(|bytes| buffer.advance(bytes)))
            }
            outcome => outcome,
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        match Pin::new(&mut *self.0).poll_write(context, bytes) {
            Poll::Pending if is_helping() => unless_blocked((&*self.0.raw()).write(bytes)),
            outcome => outcome,
        }
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0).poll_shutdown(context)
    }
}

impl Stream for TcpStream {
    fn raw(&self) -> SockRef<'_> {
        self.into()
    }
}

#[cfg(unix)]
impl Stream for tokio::net::UnixStream {
    fn raw(&self) -> SockRef<'_> {
        self.into()
    }
}

fn dial(address: &SockAddr) -> io::Result<socket2::Socket> {
    let socket = socket2::Socket::new(address.domain(), Type::STREAM, None)?;
    socket.connect_timeout(address, CONNECT_LIMIT)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

fn unless_blocked<T>(outcome: io::Result<T>) -> Poll<io::Result<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Poll::Pending,
        outcome => Poll::Ready(outcome),
    }
}

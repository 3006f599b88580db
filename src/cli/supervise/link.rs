//! The socket between the wrapper and its warden. Both are one binary, so the format is private.

use std::{
    io,
    marker::PhantomData,
    os::{fd::OwnedFd, unix::net::UnixStream as StdStream},
};

use rustix::io::{FdFlags, fcntl_setfd};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader, Lines},
    net::UnixStream,
};

use crate::client::{Guard, moment::Moment};

/// From the wrapper.
#[derive(Deserialize, Serialize)]
pub enum Order {
    /// By the clock that both share, so that the order is safe however late it is read.
    WorkUntil(Moment),
    Signal(i32),
    Stop,
}

/// From the warden, which prints nothing itself because stderr can block.
#[derive(Deserialize, Serialize)]
pub enum Report {
    CannotStart(String),
    /// The lock is lost or in danger.
    Stopping,
    /// The command has ended, and some of its descendants have not.
    Leftovers,
    /// No process is left. Carries the command's exit code.
    Ended(u8),
}

pub struct Tether<Out, In> {
    lines: Lines<BufReader<UnixStream>>,
    messages: PhantomData<(Out, In)>,
}

impl Order {
    pub fn new(guard: &Guard) -> Self {
        // Read first, so that a pause before the check can only shorten the validity.
        let now = Moment::now();
        guard.valid_for().map_or(Self::Stop, |left| Self::WorkUntil(now + left))
    }
}

impl<Out: Serialize, In: DeserializeOwned> Tether<Out, In> {
    /// A tether, and its far end for the next child to inherit.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        let (near, far) = StdStream::pair()?;
        fcntl_setfd(&far, FdFlags::empty())?;
        Ok((Self::new(near.into())?, far.into()))
    }

    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
        let socket = StdStream::from(socket);
        socket.set_nonblocking(true)?;
        let lines = BufReader::new(UnixStream::from_std(socket)?).lines();
        Ok(Self { lines, messages: PhantomData })
    }

    /// That the other side is gone shows in [`Self::receive`].
    pub async fn send(&mut self, message: &Out) {
        let line = serde_json::to_string(message).expect("messages are plain data") + "\n";
        let _ = self.lines.get_mut().write_all(line.as_bytes()).await;
    }

    /// `None` once the other side is gone. Cancel safe.
    pub async fn receive(&mut self) -> Option<In> {
        serde_json::from_str(&self.lines.next_line().await.ok()??).ok()
    }
}

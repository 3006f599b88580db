//! The socket between the wrapper and its warden. Both are one binary, so the format is private.

use std::{
    io,
    marker::PhantomData,
    os::{fd::OwnedFd, unix::net::UnixStream as StdStream},
    time::{Duration, SystemTime},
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
    Work {
        expire_time: SystemTime,
        valid_for: Duration,
    },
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
        let now = SystemTime::now();
        match guard.validity.left() {
            Ok(valid_for) => Self::Work { expire_time: now + valid_for, valid_for },
            Err(_) => Self::Stop,
        }
    }
}

/// When an order to work runs out, or `None` if it has already.
///
/// `expire_time` discounts the time that the order spent in a buffer, and `valid_for` caps the
/// result in case the wall clock was set back meanwhile.
pub fn deadline(expire_time: SystemTime, valid_for: Duration) -> Option<Moment> {
    // Read first, so that a pause between the two clocks can only shorten the validity.
    let now = Moment::now();
    now.checked_add(expire_time.duration_since(SystemTime::now()).ok()?.min(valid_for))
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

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn time_in_a_buffer_counts_against_an_order() {
        assert_eq!(deadline(SystemTime::now() - MINUTE, MINUTE), None);
        let until = deadline(SystemTime::now() + MINUTE / 2, MINUTE).unwrap();
        assert!(until <= Moment::now() + MINUTE / 2);
    }

    #[test]
    fn a_clock_that_was_set_back_does_not_stretch_an_order() {
        let until = deadline(SystemTime::now() + 60 * MINUTE, MINUTE).unwrap();
        assert!(until <= Moment::now() + MINUTE);
    }
}

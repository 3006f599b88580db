//! Hands log lines to a thread of their own.
//!
//! A write to a pipe that nobody reads never returns. On the sidecar's one thread, that would stop
//! every renewal. So lines wait in a queue, and those that do not fit are dropped and counted.

use std::{
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use prometheus_client::{metrics::counter::Counter, registry::Registry};

/// About 25,000 lines.
const MAX_QUEUED_BYTES: usize = 4 << 20;
/// An exit gives up on a reader that takes nothing for this long.
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

/// Takes one whole line in each write.
#[derive(Clone)]
pub struct LogQueue {
    entries: mpsc::Sender<LogEntry>,
    bytes: Arc<AtomicUsize>,
    dropped: Counter,
}

/// Waits for the queued lines when it is dropped, so that neither an exit nor a panic loses them.
#[must_use]
pub struct LogFlush(LogQueue);

enum LogEntry {
    Line(Vec<u8>),
    /// Dropped once all before it is written.
    Marker(mpsc::Sender<()>),
}

impl LogQueue {
    pub fn start(registry: &mut Registry) -> io::Result<(Self, LogFlush)> {
        let (entries, queued) = mpsc::channel();
        let queue = Self { entries, bytes: Arc::default(), dropped: Counter::default() };
        let (bytes, dropped) = (Arc::clone(&queue.bytes), queue.dropped.clone());
        let help = "Log lines that stderr did not take";
        registry.register("sidelock_log_lines_dropped", help, dropped.clone());
        thread::Builder::new().name("log".to_owned()).spawn(move || {
            for entry in queued {
                match entry {
                    LogEntry::Line(line) => {
                        dropped.inc_by(io::stderr().write_all(&line).is_err().into());
                        bytes.fetch_sub(line.len(), Ordering::Relaxed);
                    }
                    LogEntry::Marker(marker) => drop(marker),
                }
            }
        })?;
        Ok((queue.clone(), LogFlush(queue)))
    }
}

impl Write for &LogQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.bytes.load(Ordering::Relaxed) + line.len() > MAX_QUEUED_BYTES {
            self.dropped.inc();
        } else {
            self.bytes.fetch_add(line.len(), Ordering::Relaxed);
            self.entries.send(LogEntry::Line(line.to_vec())).map_err(io::Error::other)?;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for LogFlush {
    fn drop(&mut self) {
        let (marker, reached) = mpsc::channel();
        let _ = self.0.entries.send(LogEntry::Marker(marker));
        loop {
            let before = self.0.bytes.load(Ordering::Relaxed);
            let is_done = reached.recv_timeout(FLUSH_PATIENCE) != Err(RecvTimeoutError::Timeout);
            if is_done || self.0.bytes.load(Ordering::Relaxed) >= before {
                return;
            }
        }
    }
}

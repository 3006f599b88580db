//! Bounds the memory of requests that have not reached a service yet.
//!
//! When there is no room, the largest request is refused, and the oldest among equals. A holder's
//! calls are small and arrive at once, so they get through however many others have stalled.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    sync::{Mutex, MutexGuard},
};

use axum::body::{Body, HttpBody};
use http::request::Parts;
use http_body_util::BodyExt;
use tokio::sync::oneshot;

use crate::api::status::Refusal;

/// Sizes count in whole blocks, so a burst of ordinary requests is limited by its number alone.
const BLOCK_BYTES: usize = 2048;
const MAX_BLOCKS: usize = (16 << 20) / BLOCK_BYTES;

pub struct UnfinishedRequests {
    max_requests: usize,
    waiting: Mutex<Waiting>,
}

#[derive(Default)]
struct Waiting {
    /// Dropping a sender refuses its request.
    requests: BTreeMap<Rank, oneshot::Sender<()>>,
    blocks: usize,
    arrivals: u64,
}

/// The greatest is refused first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    blocks: usize,
    arrival: Reverse<u64>,
}

/// Stops counting a request when it is dropped.
struct Counted<'a>(&'a UnfinishedRequests, Rank);

pub fn size_of_head(head: &Parts) -> usize {
    // What HTTP/2 reckons for the upkeep of a header.
    const OVERHEAD: usize = 32;
    let headers = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len());
    let target = head.uri.path_and_query().map_or(0, |target| target.as_str().len());
    headers.map(|bytes| bytes + OVERHEAD).sum::<usize>() + target
}

impl UnfinishedRequests {
    pub fn new(max_requests: usize) -> Self {
        Self { max_requests, waiting: Mutex::default() }
    }

    /// Reads a body of at most `most` bytes.
    pub async fn read(
        &self,
        head_bytes: usize,
        mut body: Body,
        most: usize,
    ) -> Result<Vec<u8>, Refusal> {
        if body.size_hint().lower() > most as u64 {
            return Err(Refusal::TooLarge);
        }
        // A copy, because each piece would keep the whole buffer that it was read into.
        let mut whole = Vec::new();
        while let Some(frame) =
            self.count_during(head_bytes + whole.capacity(), body.frame()).await?
        {
            let frame =
                frame.map_err(|error| Refusal::Malformed(format!("could not be read: {error}")))?;
            let data = frame.into_data().unwrap_or_default();
            if whole.len() + data.len() > most {
                return Err(Refusal::TooLarge);
            }
            whole.extend_from_slice(&data);
        }
        Ok(whole)
    }

    /// Counts a request of `bytes` for as long as it waits for `step`.
    pub async fn count_during<T>(
        &self,
        bytes: usize,
        step: impl Future<Output = T>,
    ) -> Result<T, Refusal> {
        tokio::select! {
            // Most requests never wait, and so are never counted.
            biased;
            output = step => Ok(output),
            () = self.count_until_refused(bytes / BLOCK_BYTES) => Err(Refusal::Unfinished),
        }
    }

    async fn count_until_refused(&self, blocks: usize) {
        let (sender, refused) = oneshot::channel();
        let _counted = Counted(self, self.waiting().add(blocks, sender, self.max_requests));
        let _ = refused.await;
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().expect("nothing panics while it holds the lock")
    }
}

impl Waiting {
    fn add(&mut self, blocks: usize, sender: oneshot::Sender<()>, max_requests: usize) -> Rank {
        self.arrivals += 1;
        let rank = Rank { blocks, arrival: Reverse(self.arrivals) };
        self.requests.insert(rank, sender);
        self.blocks += blocks;
        while (self.blocks > MAX_BLOCKS || self.requests.len() > max_requests)
            && let Some((&greatest, _)) = self.requests.last_key_value()
        {
            self.remove(greatest);
        }
        rank
    }

    fn remove(&mut self, rank: Rank) {
        if self.requests.remove(&rank).is_some() {
            self.blocks -= rank.blocks;
        }
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.waiting().remove(self.1);
    }
}

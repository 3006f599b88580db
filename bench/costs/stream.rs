//! A `Hold` stream.

use anyhow::{Context, Result, bail};
use sidelock::internals::proto::{
    HoldRequest, HoldResponse, LockRequest, hold_request::Target, hold_response::Event,
};
use tonic::Streaming;

use crate::peers::sidecar::App;

pub struct Stream(Streaming<HoldResponse>);

impl Stream {
    /// Returns once the call has its place behind a holder.
    pub async fn queued(app: &mut App, request: LockRequest) -> Result<Self> {
        let mut stream = Self::open(app, request).await?;
        match stream.next().await? {
            Event::Queued(_) => Ok(stream),
            _ => bail!("a lock that is held was granted again"),
        }
    }

    pub async fn open(app: &mut App, request: LockRequest) -> Result<Self> {
        let request = HoldRequest { target: Some(Target::Lock(request)) };
        Ok(Self(app.0.hold(request).await?.into_inner()))
    }

    /// Returns the handle.
    pub async fn granted(&mut self) -> Result<String> {
        loop {
            if let Event::Granted(grant) = self.next().await? {
                return Ok(grant.handle);
            }
        }
    }

    /// Reads renewals to the end, and says whether that was an `Unlock`.
    pub async fn ends_well(mut self) -> bool {
        loop {
            match self.0.message().await {
                Ok(Some(_)) => {}
                end => return end.is_ok(),
            }
        }
    }

    async fn next(&mut self) -> Result<Event> {
        self.0.message().await?.and_then(|message| message.event).context("the stream ended")
    }
}

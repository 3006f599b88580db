//! The async loop that feeds the engine and carries out its effects.
#![allow(unused)]

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures_util::Stream;
use prometheus_client::registry::Registry;

use crate::{
    engine::{Blocker, Config, Error, Grant, LockRequest, format::Handle},
    store::Store,
};

/// The engine, as async calls. Dropping a call cancels it.
#[derive(Clone)]
pub struct Locks;

pub struct Driver;

/// Ends without an error after an unlock.
pub struct HoldStream;

#[derive(Debug)]
pub enum HoldEvent {
    Queued(Blocker),
    Granted(Grant),
    Renewed(Grant),
}

impl Driver {
    pub fn new(config: Config, store: Arc<dyn Store>, registry: &mut Registry) -> (Self, Locks) {
        todo!()
    }

    /// Serves until `shutdown`, then while there are holds or waiters, up to `drain_timeout`.
    /// Every call has been answered when this returns, and later ones get `ShuttingDown`.
    pub async fn run(self, shutdown: impl Future<Output = ()>, drain_timeout: Duration) {
        todo!()
    }
}

impl Locks {
    pub async fn lock(&self, request: LockRequest) -> Result<Grant, Error> {
        todo!()
    }
    pub fn hold(&self, request: LockRequest) -> HoldStream {
        todo!()
    }
    pub fn resume(&self, handle: Handle) -> HoldStream {
        todo!()
    }
    pub async fn keep_alive(&self, handle: Handle) -> Result<Grant, Error> {
        todo!()
    }
    pub async fn unlock(&self, handle: Handle) -> Result<bool, Error> {
        todo!()
    }
    pub async fn proclaim(&self, handle: Handle, value: Bytes) -> Result<(), Error> {
        todo!()
    }
}

impl Stream for HoldStream {
    type Item = Result<HoldEvent, Error>;
    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        todo!()
    }
}

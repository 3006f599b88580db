//! What sidelock needs from etcd, and the two stores that provide it.

mod cluster;
pub mod etcd;
mod finding;
pub mod memory;
mod protocol;

use futures_util::future::BoxFuture;
use tokio::sync::mpsc;

pub use cluster::{Cluster, ClusterChoice};
pub use finding::{Finding, Severity};
pub use protocol::*;

pub trait Store: Send + Sync + 'static {
    /// Makes one attempt and ends within the store's timeout. The caller decides whether to
    /// repeat it, because only the caller knows whether that is safe.
    fn call(&self, request: Request) -> BoxFuture<'_, Result<Reply, StoreError>>;

    /// Opens a stream that carries any number of watches and mends itself when it breaks.
    fn watcher(&self) -> Watcher;
}

/// The two ends of a watch stream, which closes when they are dropped.
pub struct Watcher {
    /// Holds at most a start and a stop for each ticket.
    pub commands: mpsc::UnboundedSender<WatchCommand>,
    pub events: mpsc::Receiver<WatchEvent>,
}

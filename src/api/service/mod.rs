//! The gRPC services.

mod election;
mod inspection;
mod lock;
mod once;
mod partition;

use std::sync::Arc;

use futures_util::{Stream, StreamExt, TryStreamExt, future::BoxFuture, stream};
use opentelemetry::Context;
use prost::Message;
use tokio_util::sync::CancellationToken;
use tonic::{Response, Status, metadata::MetadataMap};

use super::{
    call::{Call, Replies, describe_span},
    parse,
    status::Refusal,
};
use crate::{
    driver::Locks,
    engine::{Error, LockRequest},
    inspect::Inspector,
    layers::Records,
    proto::{
        election_service_server::ElectionService, inspect_service_server::InspectService,
        lock_service_server::LockService, once_service_server::OnceService,
        partition_service_server::PartitionService,
    },
    store::Finding,
};

/// Runs the checks of `sidelock doctor`.
pub type Diagnose = Box<dyn Fn() -> BoxFuture<'static, Vec<Finding>> + Send + Sync>;

type Served<T> = Result<Response<T>, Status>;

/// Implements the services of `sidelock.v1` whose calls have one request.
pub struct Services {
    pub locks: Locks,
    pub inspector: Inspector,
    pub records: Records,
    pub diagnose: Diagnose,
    pub allow_release: bool,
    /// Cancelled when the drain is over.
    pub closing: CancellationToken,
}

impl Services {
    /// Does the work of tonic's generated servers, which take only a request that is still framed.
    pub(super) async fn answer(self: Arc<Self>, call: Call) -> Result<Replies, Status> {
        Ok(match call.method.name.as_str() {
            "Lock" => one(self.lock(call.decode()?).await?),
            "KeepAlive" => one(self.keep_alive(call.decode()?).await?),
            "Extend" => one(self.extend(call.decode()?).await?),
            "Unlock" => one(self.unlock(call.decode()?).await?),
            "Hold" => each(self.hold(call.decode()?).await?),
            "Campaign" => each(self.campaign(call.decode()?).await?),
            "Proclaim" => one(self.proclaim(call.decode()?).await?),
            "Resign" => one(self.resign(call.decode()?).await?),
            "Leader" => one(self.leader(call.decode()?).await?),
            "Observe" => each(self.observe(call.decode()?).await?),
            "WatchShare" => each(self.watch_share(call.decode()?).await?),
            "Once" => one(self.once(call.decode()?).await?),
            "Finish" => one(self.finish(call.decode()?).await?),
            "GetRecord" => one(self.get_record(call.decode()?).await?),
            "Forget" => one(self.forget(call.decode()?).await?),
            "ListLocks" => one(self.list_locks(call.decode()?).await?),
            "GetQueue" => one(self.get_queue(call.decode()?).await?),
            "WatchQueue" => each(self.watch_queue(call.decode()?).await?),
            "WatchTickets" => each(self.watch_tickets(call.decode()?).await?),
            "FindDeadlocks" => one(self.find_deadlocks(call.decode()?).await?),
            "CheckToken" => one(self.check_token(call.decode()?).await?),
            "Release" => one(self.release(call.decode()?).await?),
            "Recall" => one(self.recall(call.decode()?).await?),
            "Diagnose" => one(self.diagnose(call.decode()?).await?),
            _ => return Err(Refusal::UnknownMethod(call.method.path.clone()).into()),
        })
    }

    /// Ends a stream that the engine does not know of, as the engine ends its own.
    fn until_closing<T: Send + 'static>(
        &self,
        messages: impl Stream<Item = T> + Send + 'static,
    ) -> Replies<T> {
        let last = stream::once(async { Err(Error::ShuttingDown.into()) });
        messages.map(Ok).take_until(self.closing.clone().cancelled_owned()).chain(last).boxed()
    }
}

fn one(reply: Response<impl Message>) -> Replies {
    stream::iter([reply.into_inner().encode_to_vec()]).map(Ok).boxed()
}

fn each(replies: Response<Replies<impl Message + 'static>>) -> Replies {
    replies.into_inner().map_ok(|reply| reply.encode_to_vec()).boxed()
}

/// Gives a new call its owner, and describes it in its span.
fn with_owner(request: LockRequest, headers: &MetadataMap) -> Result<LockRequest, Refusal> {
    Ok(LockRequest { owner: parse::owner_header(headers)?, ..request })
        .inspect(|it| describe_span(&Context::current(), it))
}

use futures_util::{StreamExt, TryStreamExt};
use tonic::{Request, Response, Status};

use super::{Replies, Served, Services};
use crate::{
    api::parse,
    layers::{Share, follow_share},
    proto::{self, partition_service_server::PartitionService},
};

#[tonic::async_trait]
impl PartitionService for Services {
    type WatchShareStream = Replies<proto::WatchShareResponse>;

    async fn watch_share(
        &self,
        request: Request<proto::WatchShareRequest>,
    ) -> Served<Self::WatchShareStream> {
        let shares = follow_share(&self.inspector, parse::handle(&request.get_ref().handle)?)?;
        let messages = shares.map_ok(Into::into).map_err(Status::from);
        // The first error ends the call.
        Ok(Response::new(self.until_closing(messages).map(Result::flatten).boxed()))
    }
}

impl From<Share> for proto::WatchShareResponse {
    fn from(Share { partitions, name_prefix, note }: Share) -> Self {
        Self { partitions: partitions.to_vec(), name_prefix, note }
    }
}

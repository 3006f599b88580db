//! `serve --elect`: campaigns for the pod, and names the leader to apps that have no client.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::Router;
use futures_util::{StreamExt, future};
use http::StatusCode;
use serde_json::json;
use tokio::{sync::watch, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{Handler, Hosts, json::json_response};
use crate::{
    driver::{HoldEvent, HoldStream, Locks},
    engine::{Grant, LockRequest},
    inspect::{Extent, Inspector, Leader, Queue},
};

const RETRY_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Elector {
    candidate: Arc<LockRequest>,
    own_grant: watch::Sender<Option<Grant>>,
    /// `None` also when unsure.
    observed: watch::Sender<Option<Leader>>,
}

impl Elector {
    pub fn new(candidate: LockRequest) -> Self {
        let (own_grant, observed) = Default::default();
        Self { candidate: Arc::new(candidate), own_grant, observed }
    }

    /// Answers every path, as the Kubernetes leader-elector did.
    pub fn handler(&self, hosts: Hosts) -> Handler {
        let elector = self.clone();
        let name_leader = move || {
            future::ready(json_response(StatusCode::OK, &json!({ "name": elector.leader() })))
        };
        Handler::plain(hosts.guard(Router::new().fallback(name_leader)))
    }

    pub async fn observe(self, inspector: Inspector) {
        let leaders =
            inspector.follow(self.candidate.names[0].clone(), Extent::Front, Queue::leader);
        let mut leaders = pin!(leaders.expect("this is the first follower"));
        while let Some(leader) = leaders.next().await {
            self.observed.send_replace(leader.flatten());
        }
    }

    /// Stands for election again and again, until `draining`.
    pub async fn campaign(self, locks: Locks, draining: CancellationToken) {
        while !draining.is_cancelled() {
            // Dropping the stream gives up the place in the queue, or a lead not yet heard of.
            let mut events = locks.hold(LockRequest::clone(&self.candidate));
            draining.run_until_cancelled(self.stand(&mut events)).await;
            // First stop naming this pod, and only then let another lead.
            let grant = self.own_grant.send_replace(None).filter(|_| draining.is_cancelled());
            if let Some(handle) = grant.and_then(|grant| grant.handle.parse().ok()) {
                match locks.unlock(handle).await {
                    Ok(_) => tracing::info!("resigned"),
                    Err(error) => tracing::warn!(%error, "cannot resign; the lead will run out"),
                }
            }
            drop(events);
            draining.run_until_cancelled(sleep(RETRY_PAUSE)).await;
        }
    }

    async fn stand(&self, events: &mut HoldStream) {
        let name = self.candidate.names[0].as_str();
        while let Some(event) = events.next().await {
            let grant = match event {
                Ok(HoldEvent::Queued(_)) => continue,
                Ok(HoldEvent::Granted(grant)) => {
                    tracing::info!(?name, token = grant.token, "elected");
                    grant
                }
                Ok(HoldEvent::Renewed(grant)) => grant,
                Err(error) => return tracing::warn!(?name, %error, "campaigning again"),
            };
            self.own_grant.send_replace(Some(grant));
        }
    }

    /// The app compares this with its own name, so only a valid grant may put that name here.
    fn leader(&self) -> String {
        let own_value = self.candidate.value.as_deref().unwrap_or_default();
        let (grant, observed) = (self.own_grant.borrow(), self.observed.borrow());
        let leads = grant.as_ref().is_some_and(|grant| {
            let succeeded = observed.as_ref().is_some_and(|leader| leader.token > grant.token);
            Instant::now() < grant.valid_until && !succeeded
        });
        let value = match &*observed {
            _ if leads => own_value,
            Some(leader) if leader.value != own_value => &leader.value,
            _ => &[],
        };
        String::from_utf8_lossy(value).into_owned()
    }
}

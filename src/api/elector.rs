//! `serve --elect`: campaigns for the pod, and names the leader to apps that have no client.
//!
//! An app believes its last answer until it polls again. So a pod is named only from a pause after
//! its grant, however the last lead ended. It also stops being named a pause before it resigns or
//! its validity ends, for successors that make no pause of their own.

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

use super::{Handler, browser, json::json_response};
use crate::{
    driver::{HoldEvent, HoldStream, Locks},
    engine::{Error, Grant, LockRequest, Loss, format::Handle},
    hosts::Hosts,
    inspect::{Extent, Inspector, Leader, Queue},
    time,
};

const RETRY_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Elector {
    candidate: Arc<LockRequest>,
    /// One interval until the app asks again, and one for it to give up on an answer.
    pause: Duration,
    own_lead: watch::Sender<Option<Lead>>,
    /// `None` also when unsure.
    observed: watch::Sender<Option<Leader>>,
}

struct Lead {
    since: Instant,
    grant: Grant,
}

impl Elector {
    /// `poll` is the longest time between an app's requests.
    pub fn new(candidate: LockRequest, poll: Duration) -> Self {
        let (own_lead, observed) = Default::default();
        Self { candidate: Arc::new(candidate), pause: 2 * poll, own_lead, observed }
    }

    /// Answers every path, as the Kubernetes leader-elector did.
    pub fn handler(&self, hosts: Hosts) -> Handler {
        let elector = self.clone();
        let name_leader = move || {
            future::ready(json_response(StatusCode::OK, &json!({ "name": elector.leader() })))
        };
        Handler::plain(browser::guard(hosts, Router::new().fallback(name_leader)))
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
            let end = draining.run_until_cancelled(self.stand(&mut events)).await.flatten();
            let resigns = draining.is_cancelled() || end == Some(Error::Lost(Loss::Recalled));
            let lead = self.own_lead.send_replace(None).filter(|_| resigns);
            if let Some(handle) = lead.and_then(|lead| lead.grant.handle.parse().ok()) {
                sleep(self.pause).await;
                match locks.unlock(handle).await {
                    Ok(_) => tracing::info!("resigned"),
                    Err(error) => tracing::warn!(%error, "cannot resign; the lead will run out"),
                }
            }
            drop(events);
            draining.run_until_cancelled(sleep(RETRY_PAUSE)).await;
        }
    }

    async fn stand(&self, events: &mut HoldStream) -> Option<Error> {
        let name = self.candidate.names[0].as_str();
        let mut since = Instant::now();
        while let Some(event) = events.next().await {
            let grant = match event {
                Ok(HoldEvent::Queued(_)) => continue,
                Ok(HoldEvent::Granted(grant)) => {
                    tracing::info!(?name, token = grant.token, "elected");
                    since = Instant::now();
                    grant
                }
                Ok(HoldEvent::Renewed(grant)) => grant,
                Err(error) => {
                    tracing::warn!(?name, %error, "campaigning again");
                    return Some(error);
                }
            };
            self.own_lead.send_replace(Some(Lead { since, grant }));
        }
        None
    }

    /// The app compares this with its own name, so only a valid grant may put that name here.
    fn leader(&self) -> String {
        let own_value = self.candidate.value.as_deref().unwrap_or_default();
        let (lead, observed) = (self.own_lead.borrow(), self.observed.borrow());
        // Two thirds of the ttl are left at a renewal, so this margin never interrupts a sound lead.
        let margin = self.pause.min(self.candidate.terms.ttl / 3);
        let leads = lead.as_ref().is_some_and(|Lead { since, grant }| {
            let created = grant.handle.parse().map_or(0, |handle: Handle| handle.created);
            let succeeded = observed.as_ref().is_some_and(|leader| leader.created > created);
            let is_safe = time::now() + margin < grant.valid_until;
            since.elapsed() >= self.pause && is_safe && !succeeded
        });
        let value = match &*observed {
            _ if leads => own_value,
            Some(leader) if leader.value != own_value => &leader.value,
            _ => &[],
        };
        String::from_utf8_lossy(value).into_owned()
    }
}

//! Gathers what the endpoints say of their clusters for the [`ClusterChoice`], and words it.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use futures_util::future::join_all;
use tokio::{
    sync::{OnceCell, watch},
    time::timeout,
};
use tracing::warn;

use super::{
    connection::Connection,
    errors::{Fault, FaultKind},
    health::HEAD_START,
    login::Token,
    remedy::{LIST_ONE_CLUSTER, MEND_STRAY},
    settings::Settings,
};
use crate::store::{Cluster, ClusterChoice, Finding, StoreError};

/// How many more connections look behind a single endpoint that has shown a single member.
const SAMPLES: usize = 6;

pub struct Census {
    pub settings: Arc<Settings>,
    choice: watch::Sender<ClusterChoice>,
    first_round: OnceCell<()>,
    /// The endpoints that the log has named, each with the cluster that it answered as.
    named: Mutex<HashSet<(usize, u64)>>,
}

impl Census {
    pub fn new(settings: Arc<Settings>) -> Arc<Self> {
        let choice = watch::Sender::new(ClusterChoice::new(settings.endpoints.len()));
        Arc::new(Self { settings, choice, first_round: OnceCell::new(), named: Mutex::default() })
    }

    /// Succeeds if a new connection to `member`, which has reached `cluster`, may be used.
    pub async fn vet(
        self: &Arc<Self>,
        member: usize,
        cluster: Cluster,
        token: Token,
    ) -> Result<(), Fault> {
        self.hear(member, cluster);
        self.first_round.get_or_init(|| self.ask_the_others(member, token)).await;
        self.choose();
        let choice = self.choice.borrow();
        if choice.admits(cluster) {
            return Ok(());
        }
        Err(match choice.chosen() {
            Some(chosen) => {
                FaultKind::OtherCluster.with(StoreError::Unavailable(mismatch(cluster, chosen)))
            }
            None => self.indecision_of(&choice),
        })
    }

    pub fn admits(&self, cluster: Cluster) -> bool {
        self.choice.borrow().admits(cluster)
    }

    pub fn recount(&self, cluster: Cluster) {
        self.choice.send_modify(|choice| choice.recount(cluster));
    }

    /// Ends once another cluster than `id` has been chosen.
    pub async fn replaced(&self, id: u64) {
        let _ = self.choice.subscribe().wait_for(|choice| choice.chosen() != Some(id)).await;
    }

    /// Why no cluster is chosen although an endpoint has answered.
    pub fn indecision(&self) -> Option<Fault> {
        let choice = self.choice.borrow();
        (self.first_round.initialized() && choice.chosen().is_none())
            .then(|| self.indecision_of(&choice))
    }

    /// `None` until an endpoint has answered.
    pub fn finding(&self) -> Option<Finding> {
        if let Some(fault) = self.indecision() {
            return Some(Finding::error("cluster", fault.to_string(), LIST_ONE_CLUSTER));
        }
        let choice = self.choice.borrow();
        let keeps = format!("this sidecar keeps to cluster {:x}", choice.chosen()?);
        let skips = |(member, cluster)| {
            format!(", and skips {} ({})", self.settings.endpoints[member], describe(cluster))
        };
        Some(match strays(&choice).map(skips).collect::<String>() {
            skipped if skipped.is_empty() => Finding::ok("cluster", keeps),
            skipped => Finding::error("cluster", keeps + &skipped, MEND_STRAY),
        })
    }

    /// The first to answer may be the odd one, so the others get a moment to outvote it. Those
    /// that take longer are still heard.
    async fn ask_the_others(self: &Arc<Self>, first: usize, token: Token) {
        let (others, patience) = match self.settings.endpoints.len() {
            _ if self.choice.borrow().is_beyond_doubt() => return,
            // A real single member answers these as quickly as it did the first.
            1 => (vec![first; SAMPLES], self.settings.dial_timeout),
            listed => ((0..listed).filter(|member| *member != first).collect(), HEAD_START),
        };
        let ask = |member| tokio::spawn(self.clone().ask(member, token.clone()));
        let all_have_ended = timeout(patience, join_all(others.into_iter().map(ask)));
        let mut choice = self.choice.subscribe();
        tokio::select! {
            _ = all_have_ended => {}
            _ = choice.wait_for(|choice| choice.chosen().is_some()) => {}
        }
    }

    /// A failure is left for the failover to meet and report.
    async fn ask(self: Arc<Self>, member: usize, token: Token) -> Option<()> {
        let transport = self.settings.transport(&self.settings.endpoints[member]).ok()?;
        let connection = Connection::open(&self.settings, transport, token, Arc::default());
        self.hear(member, connection.await.ok()?.cluster);
        Some(())
    }

    fn hear(&self, member: usize, cluster: Cluster) {
        self.choice.send_modify(|choice| choice.hear(member, cluster));
        if self.first_round.initialized() || self.choice.borrow().is_beyond_doubt() {
            self.choose();
        }
    }

    fn choose(&self) {
        let mut chosen = None;
        self.choice.send_modify(|choice| chosen = choice.choose());
        let Some(chosen) = chosen else { return };
        for (member, cluster) in strays(&self.choice.borrow()) {
            if self.named.lock().expect("no panic while locked").insert((member, cluster.id)) {
                let (endpoint, cause) =
                    (&self.settings.endpoints[member], mismatch(cluster, chosen));
                warn!(%endpoint, cause, fix = MEND_STRAY, "skipping an endpoint of another cluster");
            }
        }
    }

    fn indecision_of(&self, choice: &ClusterChoice) -> Fault {
        let answers = self.settings.endpoints.iter().zip(choice.answers());
        let said = answers.map(|(endpoint, answer)| match answer {
            Some(cluster) => format!("{endpoint} answers as {}", describe(*cluster)),
            None => format!("{endpoint} has not answered"),
        });
        let said = said.collect::<Vec<_>>().join("; ");
        let why = format!("cannot tell which etcd cluster is meant: {said}");
        FaultKind::NoClusterChosen.with(StoreError::Unavailable(why))
    }
}

/// Why an answer from `cluster` is of no use.
pub fn mismatch(cluster: Cluster, ours: u64) -> String {
    let ours = match cluster.id == ours {
        true => "a cluster of that id with more members".to_owned(),
        false => format!("cluster {ours:x}"),
    };
    format!("it answers as {}, and the locks are in {ours}", describe(cluster))
}

fn strays(choice: &ClusterChoice) -> impl Iterator<Item = (usize, Cluster)> {
    let answers = choice.answers().iter().enumerate();
    answers.filter_map(|(member, answer)| Some((member, answer.filter(|it| !choice.admits(*it))?)))
}

fn describe(Cluster { id, members }: Cluster) -> String {
    match members {
        Some(1) => format!("cluster {id:x} with one member"),
        Some(members) => format!("cluster {id:x} with {members} members"),
        None => format!("cluster {id:x}"),
    }
}

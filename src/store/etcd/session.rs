//! The lines to one member, and the login that they share.

use std::sync::{
    Arc, Mutex, MutexGuard,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use etcd_client::{Error, ResponseHeader, StatusResponse, WatchOptions};
use tokio_util::sync::CancellationToken;

use super::{
    census::Census,
    connection::cluster_of,
    endpoint::Endpoint,
    errors::{Fault, FaultKind},
    gate::Destination,
    line::{EtcdLane, Line},
    login,
    renewals::Renewals,
    settings::Settings,
};

pub struct Session {
    pub renewals: Renewals,
    pub destination: Arc<Destination>,
    pub settings: Arc<Settings>,
    /// In the order of [`EtcdLane`].
    lines: [Mutex<Arc<Line>>; 3],
    logins: AtomicU64,
    logging_in: tokio::sync::Mutex<()>,
    abandoned: CancellationToken,
}

/// Its lines.
impl Session {
    /// Succeeds once the member has shown that it can serve locks. Only the urgent line has
    /// connected by then: behind a load balancer, another could reach a member that is stuck.
    pub async fn open(census: &Arc<Census>, member: usize) -> Result<Self, Fault> {
        let settings = &census.settings;
        let transport = settings.transport(&settings.endpoints[member]).map_err(Fault::bad_file)?;
        let (destination, abandoned) =
            (Destination::new(census.clone(), member), CancellationToken::new());
        let new_line =
            || Line::new(destination.clone(), transport.clone(), abandoned.child_token());
        let session = Self {
            renewals: Renewals::default(),
            destination: destination.clone(),
            settings: settings.clone(),
            lines: [new_line().await, new_line().await, new_line().await]
                .map(Arc::new)
                .map(Mutex::new),
            logins: AtomicU64::new(0),
            logging_in: tokio::sync::Mutex::new(()),
            abandoned,
        };
        let line = session.line(EtcdLane::Urgent);
        line.connect().await?;
        if destination.token.borrow().is_none() {
            session.log_in().await?;
        }
        let checks = async {
            tokio::try_join!(biased; session.probe(&line), session.refuse_grpc_proxy(&line))
        };
        session.timed(checks).await?;
        Ok(session)
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.settings.endpoints[self.destination.member]
    }

    pub fn line(&self, lane: EtcdLane) -> Arc<Line> {
        self.slot(lane).clone()
    }

    /// Ends what is in flight on the lane, which goes on over a new connection.
    pub async fn replace_line(&self, lane: EtcdLane) -> Result<(), Fault> {
        let transport = self.settings.transport(self.endpoint()).map_err(Fault::bad_file)?;
        let line =
            Line::new(self.destination.clone(), transport, self.abandoned.child_token()).await;
        line.raise_doubt();
        std::mem::replace(&mut *self.slot(lane), Arc::new(line)).abandon();
        if lane == EtcdLane::Urgent {
            self.renewals.retire_streams();
        }
        Ok(())
    }

    /// Has the line probed after a failure on it, and the member too.
    pub fn raise_doubt(&self, line: &Line) {
        line.raise_doubt();
        self.slot(EtcdLane::Urgent).raise_doubt();
    }

    pub fn abandon(&self) {
        self.abandoned.cancel();
    }

    fn slot(&self, lane: EtcdLane) -> MutexGuard<'_, Arc<Line>> {
        self.lines[lane as usize].lock().expect("no panic while locked")
    }
}

/// Calls.
impl Session {
    /// Makes the call, and once more after a new login if etcd turned it away for its token.
    pub async fn call<T, F>(&self, call: impl Fn() -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let logins = self.logins.load(Relaxed);
        match call().await.map_err(Fault::from) {
            Err(fault) if fault.needs_login() => {
                let turn = self.logging_in.lock().await;
                // Every call in flight meets the same expired token, and one login serves all.
                if self.logins.load(Relaxed) == logins {
                    self.log_in().await?;
                }
                drop(turn);
                Ok(call().await?)
            }
            result => result,
        }
    }

    /// Gives up after the command timeout.
    pub async fn timed<T>(&self, call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let timeout = self.settings.command_timeout;
        tokio::time::timeout(timeout, call).await.map_err(|_| Fault::no_answer(timeout))?
    }

    pub async fn log_in(&self) -> Result<(), Fault> {
        let token = login::log_in(&self.settings, &self.line(EtcdLane::Urgent).client).await?;
        self.destination.token.send_replace(token);
        // A stream keeps the token that it began with.
        self.renewals.retire_streams();
        self.logins.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Costs the other members nothing. `None` if this user may not see it.
    pub async fn status(&self, line: &Line) -> Result<Option<StatusResponse>, Fault> {
        let ask = || async { line.client.maintenance_client().status().await };
        let status = permitted(self.timed(self.call(ask)).await)?;
        self.check(status.as_ref().and_then(StatusResponse::header))?;
        Ok(status)
    }

    /// Tells the census how many members the cluster has now.
    pub async fn recount(&self) -> Result<(), Fault> {
        let ask =
            || async { self.line(EtcdLane::Urgent).client.cluster_client().member_list().await };
        let members = self.timed(self.call(ask)).await?;
        self.destination.census.recount(cluster_of(&members)?);
        Ok(())
    }

    /// Fails for a reply from another cluster.
    pub fn check(&self, header: Option<&ResponseHeader>) -> Result<(), Fault> {
        header.map_or(Ok(()), |header| self.destination.expect_cluster(header.cluster_id()))
    }

    /// Succeeds if the line leads to a member of a quorum, which etcd checks before permissions.
    pub async fn probe(&self, line: &Line) -> Result<(), Fault> {
        let read = || async { line.kv().get(self.settings.probe_key(), None).await };
        permitted(self.call(read).await)?.map_or(Ok(()), |reply| self.check(reply.header()))
    }

    /// That proxy answers a renewal with what etcd said to an earlier one, so no deadline could be
    /// trusted. It gives itself away by numbering watches itself, from zero.
    async fn refuse_grpc_proxy(&self, line: &Line) -> Result<(), Fault> {
        const ID: i64 = 7;
        let watch = || async {
            let options = WatchOptions::new().with_watch_id(ID);
            line.watches().watch(self.settings.probe_key(), Some(options)).await?.message().await
        };
        match permitted(self.call(watch).await)?.flatten() {
            Some(created) if !created.canceled() && created.watch_id() != ID => {
                Err(Fault::grpc_proxy())
            }
            _ => Ok(()),
        }
    }
}

fn permitted<T>(result: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match result {
        Err(fault) if fault.kind == FaultKind::PermissionDenied => Ok(None),
        result => result.map(Some),
    }
}

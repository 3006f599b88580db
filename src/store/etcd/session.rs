//! The lines to one member, and the login that they share.

use std::sync::{
    Arc, Mutex, MutexGuard,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use etcd_client::{Error, StatusResponse, WatchOptions};
use http::HeaderValue;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    endpoint::Endpoint,
    errors::{Fault, FaultKind},
    line::{Lane, Line},
    renewals::Renewals,
    settings::Settings,
};
use crate::store::StoreError;

pub struct Session {
    pub renewals: Renewals,
    pub member: usize,
    pub settings: Arc<Settings>,
    /// In the order of [`Lane`].
    lines: [Mutex<Arc<Line>>; 3],
    token: watch::Sender<Option<HeaderValue>>,
    logins: AtomicU64,
    logging_in: tokio::sync::Mutex<()>,
    abandoned: CancellationToken,
}

/// Its lines.
impl Session {
    /// Succeeds once the member has shown that it can serve locks. Only the urgent line has
    /// connected by then: behind a load balancer, another could reach a member that is stuck.
    pub async fn open(settings: &Arc<Settings>, member: usize) -> Result<Self, Fault> {
        let transport = settings.transport(&settings.endpoints[member]).map_err(Fault::bad_file)?;
        let (token, abandoned) = (watch::Sender::new(None), CancellationToken::new());
        let new_line = || {
            Line::new(
                transport.clone(),
                settings.dial_timeout,
                token.subscribe(),
                abandoned.child_token(),
            )
        };
        let session = Self {
            renewals: Renewals::default(),
            member,
            settings: settings.clone(),
            lines: [new_line().await, new_line().await, new_line().await]
                .map(Arc::new)
                .map(Mutex::new),
            token,
            logins: AtomicU64::new(0),
            logging_in: tokio::sync::Mutex::new(()),
            abandoned,
        };
        let line = session.line(Lane::Urgent);
        line.connect(settings.dial_timeout).await?;
        session.log_in().await?;
        let checks = async {
            tokio::try_join!(biased; session.probe(&line), session.refuse_grpc_proxy(&line))
        };
        session.timed(checks).await?;
        Ok(session)
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.settings.endpoints[self.member]
    }

    pub fn line(&self, lane: Lane) -> Arc<Line> {
        self.slot(lane).clone()
    }

    /// Ends what is in flight on the lane, which goes on over a new connection.
    pub async fn replace_line(&self, lane: Lane) -> Result<(), Fault> {
        let transport = self.settings.transport(self.endpoint()).map_err(Fault::bad_file)?;
        let (token, abandoned) = (self.token.subscribe(), self.abandoned.child_token());
        let line = Line::new(transport, self.settings.dial_timeout, token, abandoned).await;
        line.raise_doubt();
        std::mem::replace(&mut *self.slot(lane), Arc::new(line)).abandon();
        if lane == Lane::Urgent {
            self.renewals.retire_streams();
        }
        Ok(())
    }

    /// Has the line probed after a failure on it, and the member too.
    pub fn raise_doubt(&self, line: &Line) {
        line.raise_doubt();
        self.slot(Lane::Urgent).raise_doubt();
    }

    pub fn abandon(&self) {
        self.abandoned.cancel();
    }

    fn slot(&self, lane: Lane) -> MutexGuard<'_, Arc<Line>> {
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
        let Some(login) = &self.settings.login else { return Ok(()) };
        let mut result = Ok(());
        for (user, password) in login.readings().map_err(Fault::bad_file)? {
            result = self.timed(self.authenticate(user, password)).await;
            if !result.as_ref().is_err_and(|fault| fault.kind == FaultKind::WrongPassword) {
                break;
            }
        }
        match result {
            // As with etcdctl, credentials can be rolled out before etcd asks for them.
            Err(fault) if fault.kind == FaultKind::AuthDisabled => {}
            result => result.map_err(Fault::before_sending)?,
        }
        // A stream keeps the token that it began with.
        self.renewals.retire_streams();
        self.logins.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Costs the other members nothing. `None` if this user may not see it.
    pub async fn status(&self, line: &Line) -> Result<Option<StatusResponse>, Fault> {
        let ask = || async { line.client.maintenance_client().status().await };
        permitted(self.timed(self.call(ask)).await)
    }

    /// Succeeds if the line leads to a member of a quorum, which etcd checks before permissions.
    pub async fn probe(&self, line: &Line) -> Result<(), Fault> {
        let read = || async { line.kv().get(self.settings.probe_key(), None).await };
        permitted(self.call(read).await).map(drop)
    }

    async fn authenticate(&self, user: String, password: String) -> Result<(), Fault> {
        let mut client = self.line(Lane::Urgent).client.auth_client();
        let token = HeaderValue::from_str(client.authenticate(user, password).await?.token());
        let token = token.map_err(|_| StoreError::Unknown("its token is not text".into()))?;
        self.token.send_replace(Some(token));
        Ok(())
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
                let why = "it is etcd's grpc-proxy, or an etcd before 3.4, and cannot keep locks";
                Err(FaultKind::GrpcProxy.with(StoreError::Refused(why.into())))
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

//! Judges a member by its urgent line, and mends the other lines.
//!
//! A slow or failed call only raises doubt, and a probe decides. So load alone moves nobody.
//! Behind a load balancer each line may lead to another member, so one that is stuck while the
//! others answer is replaced alone.

use std::{convert::Infallible, time::Duration};

use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, warn};

use super::{
    backoff::Backoff,
    errors::{Fault, FaultKind},
    line::{EtcdLane, Line},
    session::Session,
};
use crate::store::StoreError;

/// How long a member may take over a question before others are tried as well.
pub const HEAD_START: Duration = Duration::from_millis(250);
/// An urgent line that has answered nothing for this long is asked for the member's status.
const URGENT_QUIET: Duration = Duration::from_secs(1);
/// The same for the other lines, on which no lease depends.
const QUIET: Duration = Duration::from_secs(3);

/// Why a session has to end.
pub struct Verdict {
    pub fault: Fault,
    /// A session with another member, which answered meanwhile.
    pub successor: Option<Session>,
}

/// Ends when the member should be left. `rival` ends once another member has answered.
pub async fn watch_over<F>(session: &Session, rival: impl Fn() -> F) -> Verdict
where
    F: Future<Output = Session>,
{
    tokio::select! {
        verdict = judge(session, rival) => verdict,
        never = tend(session, EtcdLane::Watches) => match never {},
        never = tend(session, EtcdLane::Bulk) => match never {},
    }
}

async fn judge<F>(session: &Session, rival: impl Fn() -> F) -> Verdict
where
    F: Future<Output = Session>,
{
    let bulk_progress = || session.line(EtcdLane::Bulk).pulse().progress;
    loop {
        let line = session.line(EtcdLane::Urgent);
        suspicion(session, &line, URGENT_QUIET).await;
        let (before, bulk_before) = (line.pulse(), bulk_progress());
        let verdict = tokio::select! {
            biased;
            result = past_an_election(session, || session.timed(session.probe(&line))) => {
                result.err().map(|fault| Verdict { fault, successor: None })
            }
            other = rival() => Some(Verdict { fault: silence(), successor: Some(other) }),
        };
        if let Some(verdict) = verdict.filter(|_| line.pulse().progress == before.progress) {
            let is_only_slow =
                verdict.fault.kind == FaultKind::NoAnswer && line.pulse().reads != before.reads;
            let serves_others = bulk_progress() != bulk_before;
            match (is_only_slow, serves_others) {
                (false, false) => return verdict,
                (true, false) if verdict.successor.is_some() => return verdict,
                (false, true) => replace(session, EtcdLane::Urgent, &verdict.fault, true).await,
                (true, _) => {}
            }
        }
        // Calls that keep failing for reasons of their own must not keep probes running.
        sleep(HEAD_START).await;
    }
}

async fn tend(session: &Session, lane: EtcdLane) -> Infallible {
    // Connects now, so that the first lock does not wait for it.
    session.line(lane).raise_doubt();
    let mut failing: Option<Backoff> = None;
    loop {
        let line = session.line(lane);
        suspicion(session, &line, QUIET).await;
        let result = tokio::select! {
            biased;
            result = past_an_election(session, || session.probe(&line)) => result,
            () = left_behind(session, &line) => Err(silence()),
        };
        match result {
            Ok(()) => failing = None,
            Err(fault) if urgent_line_answers(session).await => {
                replace(session, lane, &fault, failing.is_none()).await;
                failing.get_or_insert_with(Backoff::new).pause().await;
            }
            // Then it is the member's fault, and not this line's.
            Err(_) => {}
        }
        sleep(HEAD_START).await;
    }
}

/// Ends when a call has failed, or when a line with nothing else to answer is slow with a status.
async fn suspicion(session: &Session, line: &Line, quiet: Duration) {
    let falls_silent = async {
        loop {
            let progress = line.pulse().progress;
            sleep(quiet).await;
            if line.pulse().progress == progress
                && !matches!(timeout(HEAD_START, session.status(line)).await, Ok(Ok(_)))
            {
                return;
            }
        }
    };
    tokio::select! {
        () = line.doubted() => {}
        () = falls_silent => {}
    }
}

/// Sits out an election, because moving restarts every watch.
async fn past_an_election<F>(session: &Session, probe: impl Fn() -> F) -> Result<(), Fault>
where
    F: Future<Output = Result<(), Fault>>,
{
    let deadline = Instant::now() + session.settings.command_timeout;
    loop {
        match probe().await {
            Err(fault) if fault.is_election() && Instant::now() < deadline => {}
            result => return result,
        }
        sleep(HEAD_START / 3).await;
    }
}

/// Ends once not a byte has come on `line` for a command timeout, all through which the urgent
/// line answered. That is counted in probes, so a pause of etcd or of this process adds nothing.
async fn left_behind(session: &Session, line: &Line) {
    let mut silent_for = Duration::ZERO;
    while silent_for < session.settings.command_timeout {
        let reads = line.pulse().reads;
        sleep(HEAD_START).await;
        let is_behind = urgent_line_answers(session).await && line.pulse().reads == reads;
        silent_for = if is_behind { silent_for + HEAD_START } else { Duration::ZERO };
    }
}

async fn urgent_line_answers(session: &Session) -> bool {
    session.timed(session.probe(&session.line(EtcdLane::Urgent))).await.is_ok()
}

async fn replace(session: &Session, lane: EtcdLane, fault: &Fault, is_news: bool) {
    let (endpoint, cause) = (session.endpoint(), fault.to_string());
    match session.replace_line(lane).await {
        Ok(()) if is_news => warn!(%endpoint, ?lane, cause, "replacing one connection to etcd"),
        Ok(()) => debug!(%endpoint, ?lane, cause, "replacing one connection to etcd again"),
        Err(error) => debug!(%endpoint, ?lane, %error, "cannot replace a connection to etcd"),
    }
}

fn silence() -> Fault {
    FaultKind::NoAnswer.with(StoreError::Unavailable("it is silent while others answer".into()))
}

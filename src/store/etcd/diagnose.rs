//! The checks behind `sidelock doctor`.

use std::sync::Arc;

use etcd_client::{Compare, CompareOp, GetOptions, StatusResponse, Txn, TxnOp};
use futures_util::future::join_all;

use super::{endpoint::Endpoint, errors, session::Session, settings::Settings, version};
use crate::{
    proto::{Finding, Severity},
    store::{Revision, StoreError},
};

const MIB: i64 = 1 << 20;
/// Assumed before 3.6, which is the first to report its quota.
const DEFAULT_QUOTA: i64 = 2048 * MIB;
const QUOTA_WARNING_PERCENT: i64 = 80;
/// At about two revisions a lock, this much history takes some hundreds of megabytes.
const LONG_HISTORY: Revision = 1_000_000;

const FREE_SPACE: &str = "run `etcdctl compact REVISION`, `etcdctl defrag --cluster` and `etcdctl \
    alarm disarm`; then set etcd's --auto-compaction-retention or raise its --quota-backend-bytes";
const COMPACT: &str = "start etcd with --auto-compaction-mode=periodic \
    --auto-compaction-retention=5m, unless it is too young to have reached its retention";

/// A member that is part of a quorum.
struct Healthy {
    session: Session,
    status: Option<StatusResponse>,
}

pub async fn run(settings: &Arc<Settings>) -> Vec<Finding> {
    let visits =
        join_all((0..settings.endpoints.len()).map(|member| visit(settings, member))).await;
    let members = settings.endpoints.iter().zip(&visits);
    let mut findings: Vec<Finding> = members.map(|(at, visit)| member(at, visit)).collect();
    let healthy: Vec<&Healthy> = visits.iter().flatten().collect();
    let Some(Healthy { session, .. }) = healthy.first() else { return findings };
    let statuses: Vec<&StatusResponse> = healthy.iter().flat_map(|it| &it.status).collect();
    findings.push(tls(settings));
    findings.push(permissions(settings, session).await);
    if statuses.is_empty() {
        let detail = "this etcd shows its version, size and alarms to root alone";
        findings.push(warning("status", detail, "see `etcdctl endpoint status` as root"));
    } else {
        findings.extend([cluster(&statuses), versions(&statuses)]);
        findings.extend([quota(&statuses), alarms(&statuses)]);
    }
    findings.push(compaction(settings, session).await.unwrap_or_else(|error| {
        warning("compaction", format!("not checked: {error}"), "fix the other findings first")
    }));
    findings
}

async fn visit(settings: &Arc<Settings>, member: usize) -> Result<Healthy, StoreError> {
    let session = Session::open(settings, member).await?;
    session.probe().await?;
    Ok(Healthy { status: session.status().await?, session })
}

fn member(endpoint: &Endpoint, visit: &Result<Healthy, StoreError>) -> Finding {
    let subject = endpoint.to_string();
    let status = match visit {
        Ok(Healthy { status: Some(status), .. }) => status,
        Ok(_) => return ok(&subject, "serves reads"),
        Err(cause) => return error(&subject, cause.to_string(), remedy(endpoint, cause)),
    };
    let leads = status.header().is_some_and(|header| header.member_id() == status.leader());
    let role = if leads { "the leader" } else { "a follower" };
    ok(&subject, format!("etcd {}, {role}, serves reads", status.version()))
}

fn remedy(endpoint: &Endpoint, cause: &StoreError) -> &'static str {
    let says = |text| errors::says(cause, text);
    if says(errors::NO_LEADER) {
        "bring up a majority of the members, and check the network between them"
    } else if says(errors::NO_USER) {
        "etcd asks for a login: give --user and --password-file, or --cert and --key"
    } else if says("authentication failed") {
        "correct --user or its password"
    } else if says("invalid peer certificate") {
        "give the CA of etcd's certificate as --cacert; the certificate must be current and name \
         this host"
    } else if says("fatal alert") {
        "give --cert and --key, current and signed by etcd's --trusted-ca-file"
    } else if endpoint.tls {
        "check that etcd runs there, serves TLS and accepts --cert, and that no firewall is between"
    } else {
        "check that etcd runs there and that no firewall is between; if it serves TLS, give --cacert"
    }
}

fn tls(settings: &Settings) -> Finding {
    if settings.has_client_certificate() {
        ok("tls", "etcd's certificate is verified, and the sidecar shows its own")
    } else if settings.endpoints.iter().all(|endpoint| endpoint.tls) {
        ok("tls", "etcd's certificate is verified")
    } else if settings.endpoints.iter().all(Endpoint::is_loopback) {
        ok("tls", "not in use, and etcd is on this host")
    } else {
        warning("tls", "traffic to etcd is not encrypted", "serve etcd over TLS and give --cacert")
    }
}

/// etcd checks both branches of a transaction, so one that never runs tests the right to write.
async fn permissions(settings: &Settings, session: &Session) -> Finding {
    let (prefix, key) = (settings.prefix.as_str(), settings.probe_key());
    let trial = || async {
        let never = Compare::version(&*key, CompareOp::Less, 0);
        let count = GetOptions::new().with_prefix().with_count_only();
        let txn = Txn::new().when([never]).and_then([TxnOp::delete(&*key, None)]);
        session.kv().txn(txn.or_else([TxnOp::get(prefix, Some(count))])).await
    };
    match session.timed_call(trial).await {
        Ok(_) => ok("permissions", format!("may read and write under {prefix:?}")),
        Err(cause) => error(
            "permissions",
            format!("cannot read and write under {prefix:?}: {cause}"),
            format!("run `etcdctl role grant-permission ROLE --prefix readwrite {prefix:?}`"),
        ),
    }
}

fn cluster(statuses: &[&StatusResponse]) -> Finding {
    let id = |status: &StatusResponse| status.header().map_or(0, |header| header.cluster_id());
    if statuses.iter().all(|status| id(status) == id(statuses[0])) {
        ok("cluster", format!("the members that answered belong to cluster {:x}", id(statuses[0])))
    } else {
        let detail = "the endpoints belong to different clusters, whose locks do not exclude";
        error("cluster", detail, "list the members of one cluster in --endpoints")
    }
}

fn versions(statuses: &[&StatusResponse]) -> Finding {
    match statuses.iter().find_map(|status| version::known_bugs(status.version())) {
        Some(bugs) => warning("version", bugs, version::UPGRADE),
        None => ok("version", "no known lease or watch bug"),
    }
}

fn quota(statuses: &[&StatusResponse]) -> Finding {
    let usage = |status: &&StatusResponse| {
        let (quota, whose) = match status.db_size_quota() {
            reported @ 1.. => (reported, "the quota"),
            _ => (DEFAULT_QUOTA, "the default quota (this etcd does not report its own)"),
        };
        let percent = status.db_size() * 100 / quota;
        let (used, quota) = (status.db_size() / MIB, quota / MIB);
        (percent, format!("{used} of {quota} MiB used, {percent}% of {whose}"))
    };
    let (percent, detail) = statuses.iter().map(usage).max().unwrap_or_default();
    if has_alarm(statuses, "NOSPACE") {
        error("quota", "the quota is full, so no new lock can be taken", FREE_SPACE)
    } else if percent >= QUOTA_WARNING_PERCENT {
        warning("quota", detail, FREE_SPACE)
    } else {
        ok("quota", detail)
    }
}

fn alarms(statuses: &[&StatusResponse]) -> Finding {
    if has_alarm(statuses, "CORRUPT") {
        let fix = "replace the member that `etcdctl alarm list` names, then `etcdctl alarm disarm`";
        error("alarms", "CORRUPT is raised", fix)
    } else if has_alarm(statuses, "NOSPACE") {
        error("alarms", "NOSPACE is raised", "free space, then run `etcdctl alarm disarm`")
    } else {
        ok("alarms", "none is raised")
    }
}

fn has_alarm(statuses: &[&StatusResponse], alarm: &str) -> bool {
    statuses.iter().flat_map(|status| status.errors()).any(|error| error.contains(alarm))
}

/// etcd does not show its compaction settings, only which revisions it still has.
async fn compaction(settings: &Settings, session: &Session) -> Result<Finding, StoreError> {
    let read_at = |revision: Revision| {
        session.timed_call(move || async move {
            let options = GetOptions::new().with_revision(revision);
            session.kv().get(settings.probe_key(), Some(options)).await
        })
    };
    let still_has = |revision: Revision| async move {
        match read_at(revision).await {
            Err(error) if errors::says(&error, "has been compacted") => Ok(false),
            result => result.map(|_| true),
        }
    };
    let now = read_at(0).await?.header().map_or(0, |header| header.revision());
    Ok(if still_has(1).await? {
        warning("compaction", format!("never compacted, now at revision {now}"), COMPACT)
    } else if still_has((now - LONG_HISTORY).max(1)).await? {
        warning("compaction", format!("over {LONG_HISTORY} revisions are kept"), COMPACT)
    } else {
        ok("compaction", "history has been compacted; etcd does not show whether by schedule")
    })
}

fn ok(subject: &str, detail: impl Into<String>) -> Finding {
    finding(Severity::Ok, subject, detail.into(), String::new())
}

fn warning(subject: &str, detail: impl Into<String>, fix: impl Into<String>) -> Finding {
    finding(Severity::Warning, subject, detail.into(), fix.into())
}

fn error(subject: &str, detail: impl Into<String>, fix: impl Into<String>) -> Finding {
    finding(Severity::Error, subject, detail.into(), fix.into())
}

fn finding(severity: Severity, subject: &str, detail: String, fix: String) -> Finding {
    Finding { subject: subject.to_owned(), severity: severity.into(), detail, fix }
}

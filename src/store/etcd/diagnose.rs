//! The checks behind `sidelock doctor`.

use std::sync::Arc;

use etcd_client::{Compare, CompareOp, GetOptions, StatusResponse, Txn, TxnOp};
use futures_util::future::join_all;

use super::{
    census::Census,
    endpoint::Endpoint,
    errors::{Fault, FaultKind},
    expiry,
    line::EtcdLane,
    prefix,
    remedy::remedy,
    session::Session,
    settings::Settings,
    tokens, trial, version,
};
use crate::store::{Finding, Revision, Severity, Store};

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

pub async fn run(census: &Arc<Census>, store: &dyn Store) -> Vec<Finding> {
    let settings = &census.settings;
    let visits = join_all((0..settings.endpoints.len()).map(|member| visit(census, member))).await;
    let members = settings.endpoints.iter().zip(&visits);
    let mut findings: Vec<Finding> = members.map(|(at, visit)| member(at, visit)).collect();
    findings.extend(census.finding());
    findings.push(prefix::check(&settings.prefix));
    findings.extend(expiry::findings(&settings.tls));
    let healthy: Vec<&Healthy> = visits.iter().flatten().collect();
    let Some(Healthy { session, .. }) = healthy.first() else {
        // A learner is harmless only beside a member that serves.
        findings[..visits.len()].iter_mut().for_each(|member| member.severity = Severity::Error);
        return findings;
    };
    let statuses: Vec<&StatusResponse> = healthy.iter().flat_map(|it| &it.status).collect();
    findings.push(tls(settings));
    findings.push(permissions(settings, session).await);
    findings.extend(trial::run(store, &settings.prefix, settings.command_timeout).await);
    findings.push(tokens::check(store, &settings.prefix).await);
    if statuses.is_empty() {
        let detail = "this etcd shows its version, size and alarms to root alone";
        findings.push(Finding::warning("status", detail, "see `etcdctl endpoint status` as root"));
    } else {
        findings.extend([versions(&statuses), quota(&statuses), alarms(&statuses)]);
    }
    findings.push(compaction(settings, session).await.unwrap_or_else(|error| {
        Finding::warning(
            "compaction",
            format!("not checked: {error}"),
            "fix the other findings first",
        )
    }));
    findings
}

async fn visit(census: &Arc<Census>, member: usize) -> Result<Healthy, Fault> {
    let session = Session::open(census, member).await?;
    Ok(Healthy { status: session.status(&session.line(EtcdLane::Urgent)).await?, session })
}

fn member(endpoint: &Endpoint, visit: &Result<Healthy, Fault>) -> Finding {
    let subject = endpoint.to_string();
    let status = match visit {
        Ok(Healthy { status: Some(status), .. }) => status,
        Ok(_) => return Finding::ok(&subject, "serves reads"),
        Err(fault @ Fault { kind: kind @ FaultKind::Learner, .. }) => {
            return Finding::warning(&subject, fault.to_string(), remedy(endpoint, kind));
        }
        Err(fault) => {
            return Finding::error(&subject, fault.to_string(), remedy(endpoint, &fault.kind));
        }
    };
    let leads = status.header().is_some_and(|header| header.member_id() == status.leader());
    let role = if leads { "the leader" } else { "a follower" };
    Finding::ok(&subject, format!("etcd {}, {role}, serves reads", status.version()))
}

fn tls(settings: &Settings) -> Finding {
    if settings.endpoints.iter().all(|endpoint| endpoint.tls) {
        Finding::ok("tls", "etcd's certificate is verified")
    } else if settings.endpoints.iter().all(Endpoint::is_loopback) {
        Finding::ok("tls", "not in use, and etcd is on this host")
    } else {
        Finding::warning(
            "tls",
            "traffic to etcd is not encrypted",
            "serve etcd over TLS and give --cacert",
        )
    }
}

/// etcd checks both branches of a transaction, so one that never runs tests the right to write.
async fn permissions(settings: &Settings, session: &Session) -> Finding {
    let (prefix, key) = (settings.prefix.as_str(), settings.probe_key());
    let attempt = || async {
        let never = Compare::version(&*key, CompareOp::Less, 0);
        let count = GetOptions::new().with_prefix().with_count_only();
        let txn = Txn::new().when([never]).and_then([TxnOp::delete(&*key, None)]);
        session
            .line(EtcdLane::Urgent)
            .kv()
            .txn(txn.or_else([TxnOp::get(prefix, Some(count))]))
            .await
    };
    match session.timed(session.call(attempt)).await {
        Ok(_) => Finding::ok("permissions", format!("may read and write under {prefix:?}")),
        Err(cause) => Finding::error(
            "permissions",
            format!("cannot read and write under {prefix:?}: {cause}"),
            format!("run `etcdctl role grant-permission ROLE --prefix readwrite {prefix:?}`"),
        ),
    }
}

fn versions(statuses: &[&StatusResponse]) -> Finding {
    match statuses.iter().find_map(|status| version::known_bugs(status.version())) {
        Some(bugs) => Finding::warning("version", bugs, version::UPGRADE),
        None => Finding::ok("version", "no known lease or watch bug"),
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
        Finding::error("quota", "the quota is full, so no new lock can be taken", FREE_SPACE)
    } else if percent >= QUOTA_WARNING_PERCENT {
        Finding::warning("quota", detail, FREE_SPACE)
    } else {
        Finding::ok("quota", detail)
    }
}

fn alarms(statuses: &[&StatusResponse]) -> Finding {
    if has_alarm(statuses, "CORRUPT") {
        let fix = "replace the member that `etcdctl alarm list` names, then `etcdctl alarm disarm`";
        Finding::error("alarms", "CORRUPT is raised", fix)
    } else if has_alarm(statuses, "NOSPACE") {
        Finding::error("alarms", "NOSPACE is raised", "free space, then run `etcdctl alarm disarm`")
    } else {
        Finding::ok("alarms", "none is raised")
    }
}

fn has_alarm(statuses: &[&StatusResponse], alarm: &str) -> bool {
    statuses.iter().flat_map(|status| status.errors()).any(|error| error.contains(alarm))
}

/// etcd does not show its compaction settings, only which revisions it still has.
async fn compaction(settings: &Settings, session: &Session) -> Result<Finding, Fault> {
    let read_at = |revision: Revision| {
        session.timed(session.call(move || async move {
            let options = GetOptions::new().with_revision(revision);
            session.line(EtcdLane::Urgent).kv().get(settings.probe_key(), Some(options)).await
        }))
    };
    let still_has = |revision: Revision| async move {
        match read_at(revision).await {
            Err(fault) if fault.kind == FaultKind::Compacted => Ok(false),
            result => result.map(|_| true),
        }
    };
    let now = read_at(0).await?.header().map_or(0, |header| header.revision());
    Ok(if still_has(1).await? {
        Finding::warning("compaction", format!("never compacted, now at revision {now}"), COMPACT)
    } else if still_has((now - LONG_HISTORY).max(1)).await? {
        Finding::warning("compaction", format!("over {LONG_HISTORY} revisions are kept"), COMPACT)
    } else {
        Finding::ok(
            "compaction",
            "history has been compacted; etcd does not show whether by schedule",
        )
    })
}

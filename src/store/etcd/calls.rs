//! Requests into etcd's calls, and its replies back.

use std::time::Duration;

use etcd_client::{
    Compare, CompareOp, GetOptions, GetResponse, KeyValue, LeaseGrantOptions,
    LeaseTimeToLiveOptions, PutOptions, ResponseHeader, SortOrder, SortTarget, Txn, TxnOp,
    TxnOpResponse, TxnResponse,
};

use super::{errors::Fault, line::Line, session::Session};
use crate::store::{
    Expected, Header, Key, Order, Outcome, Page, Range, Record, Reply, Request, Revision,
    StoreError, Write, Written,
};

pub async fn send(session: &Session, line: &Line, request: &Request) -> Result<Reply, Fault> {
    let client = &line.client;
    match request {
        Request::GrantLease { id, ttl } => {
            let seconds = ttl.as_secs_f64().ceil() as i64;
            let options = || Some(LeaseGrantOptions::new().with_id(*id));
            let grant = || async { client.lease_client().grant(seconds, options()).await };
            let granted = session.call(grant).await?;
            reply(granted.header(), lease(granted.ttl())?)
        }
        Request::RenewLease { id } => {
            let renewed = session.call(|| session.renewals.renew(&line.channel, *id)).await?;
            let header = renewed.header_for(*id).ok_or_else(malformed)?;
            // Another cluster would say that the lease is gone.
            session.destination.expect_cluster(header.cluster)?;
            Ok(Reply { header, outcome: lease(renewed.ttl)? })
        }
        Request::RevokeLease { id } => {
            let revoked =
                session.call(|| async { client.lease_client().revoke(*id).await }).await?;
            reply(revoked.header(), Outcome::Revoked)
        }
        Request::ListLease { id } => {
            let options = || Some(LeaseTimeToLiveOptions::new().with_keys());
            let list = || async { client.lease_client().time_to_live(*id, options()).await };
            let listed = session.call(list).await?;
            session.check(listed.header())?;
            if listed.ttl() < 0 {
                return Err(StoreError::LeaseNotFound.into());
            }
            let keys = listed.keys().iter().map(|key| Key::copy_from_slice(key)).collect();
            reply(listed.header(), Outcome::Keys(keys))
        }
        Request::Commit { writes, reads } => commit(session, line, writes, reads).await,
        Request::Get { keys } => get_all(session, line, keys, GetOptions::new()).await,
        Request::Confirm { key } => {
            get_all(session, line, std::slice::from_ref(key), GetOptions::new()).await
        }
        Request::Recheck { keys, since } => {
            match get_all(session, line, keys, GetOptions::new().with_serializable()).await? {
                local if local.header.revision >= *since => Ok(local),
                _ => get_all(session, line, keys, GetOptions::new()).await,
            }
        }
        Request::List(range) => {
            let list = || async { line.kv().get(&*range.start, Some(bounds(range))).await };
            let mut listed = session.call(list).await?;
            reply(listed.take_header().as_ref(), Outcome::Page(page(range, listed)))
        }
        Request::ListEach(ranges) => {
            let txn = || Txn::new().and_then(Vec::from_iter(ranges.iter().map(read)));
            let listed = transact(session, line, txn).await?;
            let pages = pages(ranges, &mut listed.op_responses().into_iter())?;
            reply(listed.header(), Outcome::Pages(pages))
        }
    }
}

/// Conditions hardly ever fail, and etcd works a tenth less on a flat transaction. So they are
/// first tried all together, and only then each for its own write.
async fn commit(
    session: &Session,
    line: &Line,
    writes: &[Write],
    reads: &[Range],
) -> Result<Reply, Fault> {
    let operations = |convert: &dyn Fn(&Write) -> Option<TxnOp>| -> Vec<TxnOp> {
        writes.iter().filter_map(convert).chain(reads.iter().map(read)).collect()
    };
    let gate = writes.iter().find(|write| matches!(write, Write::Gate { .. }));
    let flat = || {
        let conditions: Vec<_> = writes.iter().filter_map(condition).collect();
        Txn::new().when(conditions).and_then(operations(&change))
    };
    // The puts stay at the top, because most versions let a nested one past the quota alarm.
    let separate = || {
        let open = |write: &Write| if is_gated(write) { change(write) } else { nested(write) };
        let txn = Txn::new().when(Vec::from_iter(gate.and_then(condition)));
        let txn = txn.and_then(operations(&open));
        let Some(gate) = gate else { return txn };
        let shut = |write: &Write| if is_gated(write) { Some(get(gate)) } else { nested(write) };
        txn.or_else(operations(&shut))
    };
    let first = match writes.iter().all(is_gated) {
        true => None,
        false => Some(transact(session, line, flat).await?).filter(TxnResponse::succeeded),
    };
    let committed = match first {
        Some(committed) => committed,
        None => transact(session, line, separate).await?,
    };
    let mut results = committed.op_responses().into_iter();
    let result_of = |write: &Write| match write {
        Write::Gate { new_value: None, .. } if committed.succeeded() => Some(Written::Applied),
        _ => written(results.next()?),
    };
    let writes = writes.iter().map(result_of).collect::<Option<_>>().ok_or_else(malformed)?;
    reply(committed.header(), Outcome::Committed { writes, pages: pages(reads, &mut results)? })
}

async fn get_all(
    session: &Session,
    line: &Line,
    keys: &[Key],
    options: GetOptions,
) -> Result<Reply, Fault> {
    let get = |key: &Key| TxnOp::get(&**key, Some(options.clone()));
    let read =
        transact(session, line, || Txn::new().and_then(keys.iter().map(get).collect::<Vec<_>>()))
            .await?;
    let records = each(keys, &mut read.op_responses().into_iter(), |_, result| found(result))?;
    reply(read.header(), Outcome::Records(records))
}

async fn transact(
    session: &Session,
    line: &Line,
    txn: impl Fn() -> Txn,
) -> Result<TxnResponse, Fault> {
    session.call(|| async { line.kv().txn(txn()).await }).await
}

fn is_gated(write: &Write) -> bool {
    matches!(write, Write::Put { .. } | Write::Gate { .. })
}

fn change(write: &Write) -> Option<TxnOp> {
    Some(match write {
        Write::Put { key, value, lease } | Write::Replace { key, value, lease, .. } => {
            TxnOp::put(&**key, &**value, Some(PutOptions::new().with_lease(*lease)))
        }
        Write::Delete { key, .. } => TxnOp::delete(&**key, None),
        Write::Gate { key, new_value, .. } => TxnOp::put(&**key, new_value.as_deref()?, None),
    })
}

fn condition(write: &Write) -> Option<Compare> {
    let key = &**write.key();
    Some(match write {
        Write::Put { .. } => return None,
        // To etcd an absent key has revision 0, and no key has 1.
        Write::Replace { if_modified, .. } | Write::Delete { if_modified, .. } => {
            Compare::mod_revision(key, CompareOp::Equal, *if_modified.max(&1))
        }
        Write::Gate { expected, .. } => match expected {
            Expected::Absent => Compare::mod_revision(key, CompareOp::Equal, 0),
            Expected::Equal(value) => Compare::value(key, CompareOp::Equal, &**value),
            Expected::Below(value) => Compare::value(key, CompareOp::Less, &**value),
        },
    })
}

/// The write under its own condition.
fn nested(write: &Write) -> Option<TxnOp> {
    let txn = Txn::new().when([condition(write)?]).and_then([change(write)?]);
    Some(TxnOp::txn(txn.or_else([get(write)])))
}

fn get(write: &Write) -> TxnOp {
    TxnOp::get(&**write.key(), None)
}

fn read(range: &Range) -> TxnOp {
    TxnOp::get(&*range.start, Some(bounds(range)))
}

fn bounds(range: &Range) -> GetOptions {
    // To etcd a limit or a bound of 0 is none, and any other bound makes it load the whole range.
    let limit = range.limit.clamp(1, i32::MAX as usize);
    let oldest = *range.created.start().max(&0);
    let newest = match *range.created.end() {
        Revision::MAX => 0,
        0 => -1,
        newest => newest,
    };
    let options = GetOptions::new()
        .with_range(&*range.end)
        .with_limit(limit as i64)
        .with_min_create_revision(oldest)
        .with_max_create_revision(newest);
    let options = if range.keys_only { options.with_keys_only() } else { options };
    match range.order {
        Order::ByKey => options,
        Order::OldestFirst => options.with_sort(SortTarget::Create, SortOrder::Ascend),
        Order::NewestFirst => options.with_sort(SortTarget::Create, SortOrder::Descend),
    }
}

fn reply(header: Option<&ResponseHeader>, outcome: Outcome) -> Result<Reply, Fault> {
    let header = header.ok_or_else(malformed)?;
    let (cluster, revision, term) = (header.cluster_id(), header.revision(), header.raft_term());
    Ok(Reply { header: Header { cluster, revision, term }, outcome })
}

fn lease(seconds: i64) -> Result<Outcome, Fault> {
    match u64::try_from(seconds) {
        Ok(seconds @ 1..) => Ok(Outcome::Lease { ttl: Duration::from_secs(seconds) }),
        _ => Err(StoreError::LeaseNotFound.into()),
    }
}

/// Takes one result for each thing that was asked.
fn each<Asked, T>(
    asked: &[Asked],
    results: &mut impl Iterator<Item = TxnOpResponse>,
    convert: impl Fn(&Asked, TxnOpResponse) -> Option<T>,
) -> Result<Vec<T>, Fault> {
    let mut converted = Vec::with_capacity(asked.len());
    for asked in asked {
        converted.push(results.next().and_then(|it| convert(asked, it)).ok_or_else(malformed)?);
    }
    Ok(converted)
}

fn written(result: TxnOpResponse) -> Option<Written> {
    match result {
        TxnOpResponse::Txn(nested) if !nested.succeeded() => {
            Some(Written::Skipped(found(nested.op_responses().pop()?)?))
        }
        TxnOpResponse::Get(_) => found(result).map(Written::Skipped),
        _ => Some(Written::Applied),
    }
}

fn got(result: TxnOpResponse) -> Option<GetResponse> {
    if let TxnOpResponse::Get(got) = result { Some(got) } else { None }
}

fn found(result: TxnOpResponse) -> Option<Option<Record>> {
    Some(got(result)?.take_kvs().pop().map(record))
}

fn pages(
    ranges: &[Range],
    results: &mut impl Iterator<Item = TxnOpResponse>,
) -> Result<Vec<Page>, Fault> {
    each(ranges, results, |range, result| Some(page(range, got(result)?)))
}

fn page(range: &Range, mut listed: GetResponse) -> Page {
    let found = listed.take_kvs();
    let more = listed.more() || found.len() > range.limit;
    // Only some versions leave the lease out with the value, so none gets to show it.
    let shown = |found| match range.keys_only {
        true => Record { lease: 0, ..record(found) },
        false => record(found),
    };
    let records = found.into_iter().take(range.limit).map(shown).collect();
    Page { records, more, total: listed.count() as usize }
}

fn record(found: KeyValue) -> Record {
    let (created, modified, lease) = (found.create_revision(), found.mod_revision(), found.lease());
    let (key, value) = found.into_key_value();
    Record { key: key.into(), value: value.into(), created, modified, lease }
}

fn malformed() -> Fault {
    StoreError::Unknown("the reply does not fit the request".into()).into()
}

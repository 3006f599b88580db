//! Keys, values and handles of format version 1, byte for byte. Never change these fixtures.

use etcd_client::{PutOptions, Txn, TxnOp};
use sidelock::internals::proto::{
    Grant, KeepAliveRequest, LockRequest, ProclaimRequest, UnlockRequest,
};
use tonic::Code;

use crate::support::{Etcd, Sidecar};

const PLAIN_VALUE: &str = r#"{"sidelock":1,"id":"pod-a","proof":"GzWIr3PdYECIf9KToAdlPA","at":1798200000000,"ttl":10000,"place":2,"note":"nightly"}"#;
const PLAIN_HANDLE: &str =
    "h1_ChJzaWRlbG9jay9qb2JzLzFmLTAQAhoQAAECAwQFBgcICQoLDA0ODyCA_MnoqjRRD41f";

const RICH_VALUE: &str = r#"{"sidelock":1,"id":"pod-a","proof":"KgjmnhydEhivn5Fm6fGNYg","at":1798200000000,"ttl":10000,"mode":"semaphore","limit":3,"lock_delay":500,"other_names":1,"guard":true,"reentrant":true}"#;
const RICH_HANDLE: &str = "h1_Cg9zaWRlbG9jay94LzFmLTAKD3NpZGVsb2NrL3kvMWYtNBACGhAAAQIDBAUGBwgJCgsMDQ4PIID8yeiqNDIQEBESExQVFhcYGRobHB0eHzoQICEiIyQlJicoKSorLC0uL5V_eos";

const CANDIDATE_KEY: &str = "sidelock/boss/1f-0.eyJzaWRlbG9jayI6MSwiaWQiOiJwb2QtYSIsInByb29mIjoiTTc4V0doT0lsYVZjSG55cUJqa3ZWdyIsImF0IjoxNzk4MjAwMDAwMDAwLCJ0dGwiOjEwMDAwfQ";
const CANDIDATE_HANDLE: &str = "h1_Co0Bc2lkZWxvY2svYm9zcy8xZi0wLmV5SnphV1JsYkc5amF5STZNU3dpYVdRaU9pSndiMlF0WVNJc0luQnliMjltSWpvaVRUYzRWMGRvVDBsc1lWWmpTRzU1Y1VKcWEzWldkeUlzSW1GMElqb3hOems0TWpBd01EQXdNREF3TENKMGRHd2lPakV3TURBd2ZREAIaEAABAgMEBQYHCAkKCwwNDg8ggPzJ6Ko0X0zqaw";

const REQUEST_ID: &str = "0123456789abcdef";
const REQUESTED_VALUE: &str = r#"{"sidelock":1,"id":"pod-a","proof":"u5VKixRg1tgjIBlPn5wpzQ","at":1798200000000,"ttl":10000}"#;

#[tokio::test]
async fn a_plain_hold_is_renewed_and_unlocked() {
    let (etcd, sidecar) = inherit(&[("sidelock/jobs/1f-0", PLAIN_VALUE)]).await;
    assert_eq!(renew(&sidecar, PLAIN_HANDLE).await.unwrap().fencing_token, 2002);

    let unlocked = sidecar.locks().unlock(UnlockRequest { handle: PLAIN_HANDLE.into() }).await;
    assert!(unlocked.unwrap().into_inner().was_held);
    assert!(etcd.tickets().await.is_empty());
}

#[tokio::test]
async fn a_hold_with_many_features_keeps_them() {
    let keys = ["sidelock/x/1f-0", "sidelock/y/1f-4"];
    let (etcd, sidecar) = inherit(&keys.map(|key| (key, RICH_VALUE))).await;
    assert_eq!(renew(&sidecar, RICH_HANDLE).await.unwrap().guard.unwrap().keys, keys);

    for record in etcd.tickets().await {
        assert_ne!(record.lease(), 0x1f);
        assert_eq!(record.value_str().unwrap(), RICH_VALUE);
    }
}

#[tokio::test]
async fn a_leader_goes_on_proclaiming() {
    let (etcd, sidecar) = inherit(&[(CANDIDATE_KEY, "before")]).await;
    let request = ProclaimRequest { handle: CANDIDATE_HANDLE.into(), value: "after".into() };
    sidecar.elections().proclaim(request).await.unwrap();
    assert_eq!(etcd.tickets().await[0].value(), b"after");
}

#[tokio::test]
async fn a_request_id_finds_its_ticket() {
    let (_etcd, sidecar) = inherit(&[("sidelock/jobs/1f-0", REQUESTED_VALUE)]).await;
    let request = LockRequest { request_id: REQUEST_ID.into(), ..try_jobs() };
    let grant = sidecar.locks().lock(request).await.unwrap().into_inner().grant.unwrap();
    assert_eq!(grant.fencing_token, 2000);
}

#[tokio::test]
async fn a_well_formed_handle_with_the_wrong_secret_is_refused() {
    let (etcd, sidecar) = inherit(&[("sidelock/jobs/1f-0", REQUESTED_VALUE)]).await;
    for _ in ["before adoption", "after it"] {
        assert_eq!(renew(&sidecar, PLAIN_HANDLE).await.unwrap_err().code(), Code::InvalidArgument);
        let unlocked = sidecar.locks().unlock(UnlockRequest { handle: PLAIN_HANDLE.into() }).await;
        assert_eq!(unlocked.unwrap_err().code(), Code::InvalidArgument);
        let owners = LockRequest { request_id: REQUEST_ID.into(), ..try_jobs() };
        sidecar.locks().lock(owners).await.unwrap();
    }
    assert_eq!(etcd.tickets().await[0].create_revision(), 2);
}

#[tokio::test]
async fn a_ticket_of_a_later_format_counts_as_exclusive() {
    let later = PLAIN_VALUE.replace(r#""sidelock":1"#, r#""sidelock":2,"mode":"shared""#);
    let (_etcd, sidecar) = inherit(&[("sidelock/jobs/1f-0", &later)]).await;
    let mut request = try_jobs();
    request.set_mode(sidelock::internals::proto::Mode::Shared);
    assert_eq!(sidecar.locks().lock(request).await.unwrap_err().code(), Code::Aborted);
}

/// A new etcd with these keys at revision 2, and a sidecar with the id that wrote them.
pub async fn inherit(records: &[(&str, &str)]) -> (Etcd, Sidecar) {
    let etcd = Etcd::start().await;
    let mut client = etcd.client().await;
    let id = etcd_client::LeaseGrantOptions::new().with_id(0x1f);
    client.lease_grant(600, Some(id)).await.unwrap();
    let on_lease = || Some(PutOptions::new().with_lease(0x1f));
    let puts: Vec<_> =
        records.iter().map(|(key, value)| TxnOp::put(*key, *value, on_lease())).collect();
    client.txn(Txn::new().and_then(puts)).await.unwrap();
    let sidecar =
        Sidecar::builder().endpoints(etcd.endpoints()).args(["--id", "pod-a"]).start().await;
    (etcd, sidecar)
}

pub async fn renew(sidecar: &Sidecar, handle: &str) -> Result<Grant, tonic::Status> {
    let reply = sidecar.locks().keep_alive(KeepAliveRequest { handle: handle.into() }).await?;
    Ok(reply.into_inner().grant.unwrap())
}

fn try_jobs() -> LockRequest {
    LockRequest { name: "jobs".into(), wait: Some(Default::default()), ..Default::default() }
}

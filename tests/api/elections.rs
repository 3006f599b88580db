//! `ElectionService`, on real etcd.

use futures_util::future::join_all;
use rustix::process::Signal;
use tonic::{Code, Streaming};

use crate::{
    calls::{campaign_response::Event, *},
    support::{Etcd, Process, Proxy, Sidecar, eventually},
};

type Campaign = Streaming<CampaignResponse>;
type Observer = Streaming<ObserveResponse>;

/// Returns with the first event: queued, or granted.
async fn campaign(sidecar: &Sidecar, value: &[u8], ttl_millis: u64) -> (Campaign, Event) {
    let ttl = millis(ttl_millis);
    let candidate = Candidate { name: "boss".into(), value: value.into(), ttl, ..<_>::default() };
    let request = CampaignRequest { target: Some(campaign_request::Target::Candidate(candidate)) };
    let mut stream = sidecar.elections().campaign(request).await.unwrap().into_inner();
    let first = next(&mut stream).await.event.unwrap();
    (stream, first)
}

async fn lead(sidecar: &Sidecar, value: &[u8], ttl_millis: u64) -> (Campaign, Grant) {
    match campaign(sidecar, value, ttl_millis).await {
        (stream, Event::Granted(grant)) => (stream, grant),
        (_, other) => panic!("not elected: {other:?}"),
    }
}

async fn stand(sidecar: &Sidecar, value: &[u8]) -> Campaign {
    let (stream, first) = campaign(sidecar, value, 30_000).await;
    assert!(matches!(first, Event::Queued(_)), "{first:?}");
    stream
}

async fn elected(campaign: &mut Campaign) -> Grant {
    let Some(Event::Granted(grant)) = next(campaign).await.event else { panic!("not elected") };
    grant
}

async fn resign(sidecar: &Sidecar, grant: Grant) {
    let reply = sidecar.elections().resign(ResignRequest { handle: grant.handle }).await;
    assert!(reply.unwrap().into_inner().was_held);
}

async fn leader(sidecar: &Sidecar) -> Option<Leader> {
    let reply = sidecar.elections().leader(LeaderRequest { name: "boss".into() }).await;
    reply.unwrap().into_inner().leader
}

async fn observe(sidecar: &Sidecar) -> Observer {
    sidecar.elections().observe(ObserveRequest { name: "boss".into() }).await.unwrap().into_inner()
}

/// The next sure word of an observer, who may well be unsure for a while on a busy machine.
async fn next_leader(observer: &mut Observer, last: Option<&[u8]>) -> Option<Vec<u8>> {
    loop {
        let seen = next(observer).await;
        let value = seen.leader.as_ref().map(|leader| leader.value.clone());
        assert_eq!(seen.state() == ElectionState::Led, value.is_some());
        if seen.state() != ElectionState::Unsure && value.as_deref() != last {
            return value;
        }
    }
}

fn etcdctl_elect(etcd: &Etcd, argument: &str) -> Process {
    let mut command = etcd.etcdctl();
    command.args(["elect", "sidelock/boss", argument]);
    Process::spawn(command)
}

#[tokio::test]
async fn when_the_leader_is_killed_and_later_all_resign_observers_name_the_successor_then_nobody() {
    let etcd = Etcd::start().await;
    let mut pods = join_all((0..3).map(|_| Sidecar::start(&etcd))).await;
    let (_first, first_grant) = lead(&pods[0], b"first", 4000).await;
    let mut second = stand(&pods[1], b"second").await;
    let mut third = stand(&pods[2], b"third").await;
    let mut observers = [observe(&pods[1]).await, observe(&pods[2]).await];
    let mut last = None;
    let mut all_name = async |expected: Option<&'static [u8]>| {
        for observer in &mut observers {
            assert_eq!(next_leader(observer, last).await.as_deref(), expected);
        }
        last = expected;
    };
    all_name(Some(b"first")).await;

    pods[0].kill();
    let second_grant = elected(&mut second).await;
    all_name(Some(b"second")).await;
    assert!(second_grant.fencing_token > first_grant.fencing_token);
    assert_eq!(leader(&pods[2]).await.unwrap().fencing_token, second_grant.fencing_token);

    resign(&pods[1], second_grant).await;
    ending(&mut second).await.unwrap();
    all_name(Some(b"third")).await;
    resign(&pods[2], elected(&mut third).await).await;
    all_name(None).await;
    assert_eq!(leader(&pods[1]).await, None);
}

#[tokio::test]
async fn a_proclaimed_value_reaches_observers_unchanged_and_keeps_the_token() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::start(&etcd).await;
    let mut observer = observe(&sidecar).await;
    let (_campaign, grant) = lead(&sidecar, b"old", 30_000).await;
    assert_eq!(next_leader(&mut observer, None).await.unwrap(), b"old");
    let value: Vec<u8> = (0..=255).cycle().take(4096).collect();
    let proclaim = ProclaimRequest { handle: grant.handle.clone(), value: value.clone() };

    sidecar.elections().proclaim(proclaim.clone()).await.unwrap();

    assert_eq!(next_leader(&mut observer, Some(b"old")).await.unwrap(), value);
    assert_eq!(leader(&sidecar).await.unwrap().fencing_token, grant.fencing_token);
    resign(&sidecar, grant).await;
    failure(sidecar.elections().proclaim(proclaim).await, Code::FailedPrecondition, "LOCK_LOST");
}

#[tokio::test]
async fn a_candidate_whose_key_is_gone_never_wins() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::start(&etcd).await;
    let (_first, grant) = lead(&sidecar, b"first", 30_000).await;
    let mut removed = stand(&sidecar, b"removed").await;
    let other = Sidecar::start(&etcd).await;
    let mut third = stand(&other, b"third").await;

    let key = queue(&sidecar, "boss").await.tickets[1].key.clone();
    etcd.client().await.delete(key, None).await.unwrap();

    failure(removed.message().await, Code::FailedPrecondition, "LOCK_LOST");
    resign(&sidecar, grant).await;
    elected(&mut third).await;
    assert_eq!(leader(&sidecar).await.unwrap().value, b"third");
}

#[tokio::test]
async fn elections_are_shared_with_etcdctl_both_ways() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::start(&etcd).await;
    let (_ours, grant) = lead(&sidecar, b"our value", 30_000).await;
    let (listener, rival) = (etcdctl_elect(&etcd, "--listen"), etcdctl_elect(&etcd, "their value"));

    listener.wait_for_log("\nour value\n").await;
    until_queue_has(&sidecar, "boss", 2).await;
    assert!(!rival.logs().contains("their value"));

    resign(&sidecar, grant).await;
    rival.wait_for_log("their value").await;
    let theirs = leader(&sidecar).await.unwrap();
    assert_eq!((&theirs.value[..], &*theirs.sidecar), (&b"their value"[..], ""));

    let mut again = stand(&sidecar, b"ours again").await;
    rival.signal(Signal::INT);
    assert!(elected(&mut again).await.fencing_token > theirs.fencing_token);
    listener.wait_for_log("\nours again\n").await;
}

#[tokio::test]
async fn an_observer_that_is_cut_off_from_etcd_is_unsure_until_it_is_back() {
    let etcd = Etcd::start().await;
    let proxy = Proxy::to(etcd.address(0)).await;
    let sidecar = Sidecar::on(proxy.address()).await;
    etcd.client().await.put("sidelock/boss/1", "old", None).await.unwrap();
    let mut observer = observe(&sidecar).await;
    assert_eq!(next_leader(&mut observer, None).await.unwrap(), b"old");

    proxy.blackhole();
    eventually("unsure", async || next(&mut observer).await.state() == ElectionState::Unsure).await;

    etcd.client().await.put("sidelock/boss/1", "new", None).await.unwrap();
    proxy.heal();
    assert_eq!(next_leader(&mut observer, None).await.unwrap(), b"new");
}

#[tokio::test]
async fn a_standby_candidate_is_not_the_oldest_wait_that_raises_an_alert() {
    let sidecar = Sidecar::dev().await;
    let oldest_wait = async || sidecar.metrics().await.value("sidelock_oldest_wait_seconds");
    let _leader = lead(&sidecar, b"a", 30_000).await;
    let _standby = stand(&sidecar, b"b").await;
    let waiter = wait_in_line(&sidecar, request("boss")).await;
    eventually("a lock's waiter counts", async || oldest_wait().await > 0.0).await;

    drop(waiter);

    eventually("no wait counts", async || oldest_wait().await == 0.0).await;
}

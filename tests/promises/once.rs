//! Work that runs once, and its records.

use sidelock::{
    client::{Client, Error},
    internals::proto::{
        FinishRequest, GetRecordRequest, ListLocksRequest, once_service_client::OnceServiceClient,
    },
};

use crate::kit::*;

const HOUR: Duration = secs(3600);
const RECORDS: &str = "sidelock/\x01done.";

fn client(sidecar: &Sidecar) -> Client {
    Client::new(&sidecar.address()).unwrap()
}

/// Says whether it ran.
async fn run(sidecar: &Sidecar, name: &str, keep: Duration) -> Result<bool, Error> {
    let once = client(sidecar).once(name, keep, |_| async { Ok::<_, Error>(name.into()) }).await?;
    assert_eq!(once.result, name.as_bytes());
    Ok(once.ran)
}

async fn finish(sidecar: &Sidecar, grant: &Grant) -> Result<(), String> {
    let request = FinishRequest { handle: grant.handle.clone(), keep: span(HOUR), result: vec![] };
    OnceServiceClient::new(sidecar.channel()).finish(request).await.map(drop).map_err(verdict)
}

fn guarded(request: LockRequest) -> LockRequest {
    LockRequest { guard: true, ..request }
}

#[tokio::test]
async fn records_share_a_lease_are_no_locks_and_outlast_their_sidecar_and_a_restart_of_etcd() {
    let mut etcd = Etcd::start().await;
    let mut sidecar = Sidecar::start(&etcd).await;
    for number in 0..20 {
        assert_eq!(run(&sidecar, &format!("job/{number}"), HOUR).await, Ok(true));
    }
    let listed = sidecar.inspect().list_locks(ListLocksRequest::default()).await.unwrap();
    assert_eq!(listed.into_inner().locks, []);

    sidecar.terminate();
    sidecar.wait_for_exit().await;
    etcd.restart_all().await;

    let other = Sidecar::start(&etcd).await;
    let before = etcd.revision().await;
    assert_eq!(run(&other, "job/7", HOUR).await, Ok(false));
    assert_eq!(etcd.revision().await, before, "to find work done takes no write");
    let records = etcd.records(RECORDS).await;
    assert!(records.len() == 20 && records.iter().all(|it| it.lease() == records[0].lease()));
    let lease = etcd.client().await.lease_time_to_live(records[0].lease(), None).await.unwrap();
    assert!((3600..=4050).contains(&lease.granted_ttl()), "{lease:?}");
}

#[tokio::test]
async fn an_election_neither_ends_nor_prolongs_a_record_and_etcd_drops_it_unaided() {
    let (etcd, keep) = (Etcd::cluster().await, secs(4));
    let mut sidecar = Sidecar::start(&etcd).await;
    assert_eq!(run(&sidecar, "long", HOUR).await, Ok(true));
    assert_eq!(run(&sidecar, "short", keep).await, Ok(true));
    let recorded = now();

    pause(keep / 2).await;
    etcd.move_leader(etcd.follower().await).await;
    pause_until(recorded + keep).await;

    assert_eq!(run(&sidecar, "long", HOUR).await, Ok(false));
    assert_eq!(run(&sidecar, "short", millis(100)).await, Ok(true));
    sidecar.kill();
    eventually("one record is left", async || etcd.records(RECORDS).await.len() == 1).await;
}

#[tokio::test]
async fn after_a_crash_the_next_caller_runs_and_the_first_can_record_nothing() {
    let etcd = Etcd::start().await;
    let ((mut one, app), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let crashed = app.lock(guarded(brief("job"))).await;
    one.kill();

    let successor = rival.lock(guarded(lasting("job", HOUR))).await;
    one.restart().await;

    assert_eq!(finish(&one, &crashed).await, Err("LOCK_LOST: ended".into()));
    rival.unlock(&successor).await;
    assert_eq!(run(&one, "job", HOUR).await, Ok(true));
}

#[tokio::test]
async fn a_finish_whose_answer_was_lost_can_be_repeated_after_the_hold_has_ended() {
    let etcd = Etcd::start().await;
    let (sidecar, app) = pod(&etcd).await;
    let grant = app.lock(guarded(named("job"))).await;
    assert_eq!(finish(&sidecar, &grant).await, Ok(()));

    app.unlock(&grant).await;

    assert_eq!(finish(&sidecar, &grant).await, Ok(()));
}

#[tokio::test]
async fn a_record_whose_lease_was_lost_gets_a_new_one() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::start(&etcd).await;
    assert_eq!(run(&sidecar, "job", HOUR).await, Ok(true));

    etcd.client().await.lease_revoke(etcd.records(RECORDS).await[0].lease()).await.unwrap();

    assert_eq!(run(&sidecar, "job", HOUR).await, Ok(true));
    assert_eq!(run(&sidecar, "job", HOUR).await, Ok(false));
}

#[tokio::test]
async fn with_a_full_quota_the_caller_is_told_the_lock_is_freed_and_done_work_stays_done() {
    let etcd = Etcd::builder().flags(["--quota-backend-bytes=1000000"]).start().await;
    let (sidecar, mut filler) = (Sidecar::start(&etcd).await, etcd.client().await);
    assert_eq!(run(&sidecar, "earlier", HOUR).await, Ok(true));
    let fill = async |_| {
        let bytes = vec![0; 100_000];
        eventually("etcd is full", async || filler.put("x", &*bytes, None).await.is_err()).await;
        Ok::<_, Error>(Vec::new())
    };

    let outcome = client(&sidecar).once("job", HOUR, fill).await;

    assert!(matches!(&outcome, Err(Error::Refused(why)) if why.contains("quota")), "{outcome:?}");
    assert_eq!(etcd.keys("sidelock/job/").await, [""; 0]);
    assert_eq!(run(&sidecar, "earlier", HOUR).await, Ok(false));
}

#[tokio::test]
async fn the_limit_counts_all_sidecars_records_and_refuses_work_before_it_starts() {
    let etcd = Etcd::start().await;
    let start = async || pod_on(etcd.endpoints(), &["--max-records=2"]).await;
    let ((one, app), (two, _)) = (start().await, start().await);
    assert_eq!(run(&one, "a", HOUR).await, Ok(true));
    // As if elections had kept its lease alive.
    let overdue = format!("{RECORDS}{}", "0".repeat(32));
    etcd.client().await.put(overdue, "{\"until\":1}\n", None).await.unwrap();
    assert_eq!(run(&two, "b", HOUR).await, Ok(true));

    let work = async |_| -> Result<_, Error> { panic!("it must not start") };
    let refused = client(&one).once("c", HOUR, work).await;

    assert!(matches!(&refused, Err(Error::Refused(why)) if why.contains("--max-records")));
    assert_eq!(run(&one, "b", HOUR).await, Ok(false));
    app.cycle(named("c")).await;
}

#[tokio::test]
async fn a_record_as_first_released_is_read() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::start(&etcd).await;
    let line = r#"{"name":"job","id":"web-0","owner":"me","token":7000,"proof":"x","created":7,"at":1,"until":4000000000000,"dropped":false,"later":1}"#;
    let key = format!("{RECORDS}e34c76f41aec74a3ff420d47ac4da678");
    etcd.client().await.put(key, format!("{line}\ntwo\nlines"), None).await.unwrap();

    let request = GetRecordRequest { name: "job".into(), keep: None };
    let found = OnceServiceClient::new(sidecar.channel()).get_record(request).await.unwrap();

    let record = found.into_inner().record.unwrap();
    assert_eq!((&record.result[..], record.fencing_token), (&b"two\nlines"[..], 7000));
    assert_eq!((&*record.sidecar, &*record.owner), ("web-0", "me"));
}

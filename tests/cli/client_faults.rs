//! The Rust client when the sidecar, the connection or the app itself fails.

use std::{
    future::pending,
    pin::pin,
    thread,
    time::{Duration, Instant},
};

use sidelock::{
    client::{Candidate, Client, Error, Lock},
    internals::proto::RecallRequest,
};
use tokio::time::sleep;

use crate::{
    harness::*,
    support::{Etcd, Process, Proxy, Sidecar, eventually, in_time},
};

#[tokio::test]
async fn a_frozen_sidecar_means_loss_before_the_successor() {
    let etcd = Etcd::start().await;
    let (sidecar, other) = tokio::join!(Sidecar::start(&etcd), Sidecar::start(&etcd));
    let guard = client(&sidecar).lock(Lock::new("job").ttl(2 * SECOND)).await.unwrap();
    let rival = client(&other);

    sidecar.freeze();

    tokio::select! {
        biased;
        granted = in_time("a successor", rival.lock("job")) => panic!("first came {granted:?}"),
        work = guard.protect(pending::<()>()) => assert!(matches!(work, Err(Error::Lost { .. }))),
    }
    assert!(matches!(guard.unlock().await, Err(Error::Lost { .. })));
}

#[tokio::test]
async fn a_paused_app_sees_its_loss_at_once_and_for_good() {
    let sidecar = Sidecar::dev().await;
    let guard = client(&sidecar).lock(Lock::new("job").ttl(SECOND)).await.unwrap();

    sidecar.freeze();
    // This blocks the runtime, so no timer runs.
    thread::sleep(SECOND);

    assert!(guard.valid_for().is_err());
    sidecar.thaw();
    assert!(guard.protect(async { panic!("worked without the lock") }).await.is_err());
    wait_for_queue(&sidecar, "job", 0).await;
    assert!(guard.valid_for().is_err());
}

#[tokio::test]
async fn a_grant_that_went_stale_in_a_buffer_is_unlocked_and_not_handed_out() {
    let sidecar = Sidecar::dev().await;
    let client = client(&sidecar);
    let holder = client.lock("job").await.unwrap();
    let mut call = pin!(client.lock(Lock::new("job").max_hold(SECOND)));
    tokio::select! {
        granted = &mut call => panic!("{granted:?}"),
        () = wait_for_queue(&sidecar, "job", 2) => {}
    }

    holder.unlock().await.unwrap();
    wait_for_queue(&sidecar, "job", 0).await;

    assert!(matches!(call.await, Err(Error::Lost { cause, .. }) if cause == "max_hold"));
    let unlocks =
        async || sidecar.metrics().await.sum("sidelock_requests_total", &[("method", "Unlock")]);
    eventually("both are unlocked", async || unlocks().await == 2.0).await;
}

#[tokio::test]
async fn a_recalled_guard_keeps_its_name_until_it_is_unlocked_or_dropped() {
    let sidecar = Sidecar::builder().args(["--dev", "--allow-release"]).start().await;
    let recalled = async |name: &str| {
        let guard = client(&sidecar).lock(Lock::new(name).ttl(3600 * SECOND)).await.unwrap();
        let recall = RecallRequest { name: name.into(), fencing_token: guard.token() };
        sidecar.inspect().recall(recall).await.unwrap();
        let loss = in_time("the loss", guard.lost()).await;
        assert!(matches!(loss, Error::Lost { cause, .. } if cause == "recalled"));
        assert_eq!(queue(&sidecar, name).await.len(), 1);
        guard
    };

    assert!(matches!(recalled("unlocked").await.unlock().await, Err(Error::Lost { .. })));
    drop(recalled("dropped").await);

    wait_for_queue(&sidecar, "unlocked", 0).await;
    wait_for_queue(&sidecar, "dropped", 0).await;
}

#[tokio::test]
async fn even_a_single_try_waits_for_a_sidecar_that_is_starting() {
    let mut sidecar = Sidecar::dev().await;
    sidecar.kill();
    let mut run = Process::spawn(cli(&sidecar, "run --wait 0 --connect-timeout 1m job true"));
    run.wait_for_log("cannot reach the sidecar").await;

    sidecar.restart().await;

    assert_eq!(exit_code(&mut run).await, 0);
}

#[tokio::test]
async fn a_restart_keeps_a_hold_a_lead_and_a_place_in_the_queue() {
    let etcd = Etcd::start().await;
    let mut sidecar = Sidecar::start(&etcd).await;
    let client = client(&sidecar);
    let lead = client.campaign(Candidate::new("boss", "old")).await.unwrap();
    let guard = client.lock("job").await.unwrap();
    let waiter = tokio::spawn(async move { client.lock("job").await });
    wait_for_queue(&sidecar, "job", 2).await;
    let place = queue(&sidecar, "job").await[1].fencing_token;

    sidecar.restart().await;

    let adoptions = async || sidecar.metrics().await.value("sidelock_adoptions_total");
    eventually("the holds are taken over", async || adoptions().await >= 2.0).await;
    lead.proclaim("new").await.unwrap();
    guard.unlock().await.unwrap();
    assert_eq!(in_time("the grant", waiter).await.unwrap().unwrap().token(), place);
}

#[tokio::test]
async fn an_unlock_is_retried_through_a_restart_and_the_hold_is_not_renewed_meanwhile() {
    let etcd = Etcd::start().await;
    let mut sidecar = Sidecar::start(&etcd).await;
    let client = client(&sidecar).connect_timeout(60 * SECOND);
    let guard = client.lock(Lock::new("job").ttl(600 * SECOND)).await.unwrap();
    sidecar.kill();

    let unlock = tokio::spawn(guard.unlock());
    sleep(SECOND / 5).await;
    sidecar.restart().await;

    assert_eq!(unlock.await.unwrap(), Ok(()));
    assert_eq!(queue(&sidecar, "job").await, []);
    let metrics = sidecar.metrics().await;
    let calls = |method| metrics.sum("sidelock_requests_total", &[("method", method)]);
    assert_eq!((calls("Unlock"), calls("Hold")), (1.0, 0.0));
}

#[tokio::test]
async fn broken_connections_neither_cut_a_wait_short_nor_extend_it() {
    let sidecar = Sidecar::dev().await;
    let _held = client(&sidecar).lock("job").await.unwrap();
    let proxy = Proxy::to(sidecar.address()).await;
    let client = Client::new(&proxy.address()).unwrap().connect_timeout(Duration::ZERO);
    let started = Instant::now();

    // A wait that began anew with each retry would never end.
    let outcome = tokio::select! {
        outcome = in_time("the wait ends", client.lock(Lock::new("job").wait(2 * SECOND))) => outcome,
        _ = async { loop { sleep(SECOND * 3 / 4).await; proxy.cut(); } } => unreachable!(),
    };

    assert!(started.elapsed() >= 2 * SECOND);
    assert!(matches!(outcome, Err(Error::Busy(_) | Error::Unavailable(_))), "{outcome:?}");
}

#[tokio::test]
async fn a_frozen_sidecar_is_unavailable_rather_than_busy() {
    let sidecar = Sidecar::dev().await;
    let client = client(&sidecar);
    client.leader("any").await.unwrap();
    sidecar.freeze();

    let outcome = in_time("the call ends", client.lock(Lock::new("job").wait(SECOND))).await;

    assert!(matches!(outcome, Err(Error::Unavailable(_))), "{outcome:?}");
}

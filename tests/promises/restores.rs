//! Whatever is done to etcd, tokens rise, and a running sidecar clears up after it.

use std::path::Path;

use crate::{
    kit::*,
    support::{BUMP, OUTAGE, retry},
};

/// The integers that JavaScript and JSON keep exactly.
const TOKEN_LIMIT: i64 = 1 << 53;

/// Takes a snapshot, and then brings on `disaster` `times` times, with grants before and after each.
///
/// A running sidecar and a restarted one each have an etcd, or one could mend it for the other.
async fn assert_tokens_rise(times: usize, disaster: impl AsyncFn(&mut Etcd, &Path)) {
    let play = async |restarts: bool| {
        let mut etcd = Etcd::start().await;
        let (mut sidecar, mut app) = pod(&etcd).await;
        let mut tokens = vec![app.cycle(named("x")).await.token];
        let snapshot = etcd.snapshot().await;
        for round in 0..=times {
            if round > 0 {
                if restarts {
                    sidecar.kill();
                }
                etcd.kill_all();
                pause(OUTAGE).await;
                disaster(&mut etcd, &snapshot).await;
                if restarts {
                    app = restart(&mut sidecar).await;
                }
            }
            for request in [named("x"), named("x"), unfair("x")] {
                let grant = lock_after_a_restore(&app, request).await;
                app.try_unlock(&grant).await.unwrap();
                tokens.push(grant.token);
            }
        }
        let is_right = tokens.is_sorted_by(|a, b| a < b) && tokens.last() < Some(&TOKEN_LIMIT);
        assert!(is_right, "{tokens:?}, with a restart: {restarts}");
    };
    tokio::join!(play(false), play(true));
}

/// A call that makes its sidecar notice the restore may end with all the others.
async fn lock_after_a_restore(app: &App, request: LockRequest) -> Grant {
    retry("etcd serves locks", || async {
        let outcome = app.try_lock(request.clone()).await.map_err(verdict);
        let is_passing = |it: &str| it == "STORE_UNAVAILABLE" || it == "LOCK_LOST: restored";
        outcome.map_err(|verdict| assert!(is_passing(&verdict), "{verdict}")).ok()
    })
    .await
}

#[tokio::test]
async fn tokens_rise_across_a_restore_and_a_second_from_the_same_snapshot() {
    assert_tokens_rise(2, async |etcd, snapshot| etcd.restore(snapshot).await).await;
}

#[tokio::test]
async fn tokens_rise_when_one_snapshot_is_restored_twice_with_a_bump() {
    assert_tokens_rise(2, async |etcd, snapshot| etcd.restore_with(snapshot, BUMP).await).await;
}

#[tokio::test]
async fn tokens_rise_across_a_wipe() {
    assert_tokens_rise(1, async |etcd, _| etcd.wipe().await).await;
}

#[tokio::test]
async fn tokens_rise_on_a_new_cluster() {
    assert_tokens_rise(1, async |etcd, _| etcd.replace().await).await;
}

/// The bump hides the restore, and the key comes back older than the sidecar has seen it.
#[tokio::test]
async fn a_hold_that_was_stamped_after_the_snapshot_is_freed_without_spinning() {
    let mut etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;
    etcd.client().await.put("sidelock/x/1", "", None).await.unwrap();
    let hold = app.queue(lasting("x", secs(30))).await;
    let snapshot = etcd.snapshot().await;
    etcd.delete("x", 0).await;
    let grant = hold.granted().await;
    etcd.grant_is_stamped("x").await;

    etcd.restore_with(&snapshot, BUMP).await;

    etcd.delete("x", 0).await;
    let (before, restored) = (etcd.commits().await, now());
    let unlock = async || app.try_unlock(&grant).await.is_ok();
    eventually("Unlock is answered", unlock).await;
    etcd.queue_reaches("x", 0).await;
    // Well before the lease could have run out.
    assert_within(secs(15), restored, now());
    pause(secs(1)).await;
    let commits = etcd.commits().await - before;
    assert!(commits < 20, "it took {commits} commits");
    lock_after_a_restore(&app, once(named("x"))).await;
}

/// A lone member has the same term after a restore, so the sidecar has no cause to move its keys.
#[tokio::test]
async fn an_unlocked_key_that_comes_back_on_a_live_lease_goes() {
    let play = async |flags: &[&str]| {
        let mut etcd = Etcd::start().await;
        let ((_one, app), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
        let (_on_the_same_lease, grant) = (app.hold(named("y")).await, app.lock(named("x")).await);
        let snapshot = etcd.snapshot().await;
        app.unlock(&grant).await;

        etcd.restore_with(&snapshot, flags).await;

        let restored = now();
        // As if its sidecar had died, with the time to notice on top.
        assert_within(secs(20), restored, lock_after_a_restore(&rival, named("x")).await.heard);
    };
    tokio::join!(play(&[]), play(BUMP));
}

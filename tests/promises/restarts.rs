//! A restart of the sidecar changes no outcome.

use std::fs;

use sidelock::internals::proto::RecallRequest;

use crate::{kit::*, support::Process};

/// Far longer than a test's patience, so nothing ends by running out.
const HOUR: Duration = secs(3600);

fn unfair_for_an_hour(name: &str) -> LockRequest {
    LockRequest { ttl: span(HOUR), ..unfair(name) }
}

#[tokio::test]
async fn the_end_of_a_command_under_run_frees_its_name() {
    let (etcd, folder) = (Etcd::start().await, tempfile::tempdir().unwrap());
    let (mut sidecar, _) = pod(&etcd).await;
    let mut run = sidecar.cli();
    let script = "echo ready; until [ -e done ]; do sleep 0.1; done";
    run.current_dir(&folder).args(["run", "--ttl=1h", "x", "--", "sh", "-c", script]);
    let mut run = Process::spawn(run);
    run.wait_for_log("ready").await;

    let app = restart(&mut sidecar).await;
    fs::write(folder.path().join("done"), "").unwrap();

    assert!(run.wait_for_exit().await.success());
    assert!(!app.finds_busy("x").await);
}

#[tokio::test]
async fn unlock_frees_a_hold_that_was_never_reentered_and_an_unfair_one_that_has_lasted() {
    let etcd = Etcd::start().await;
    let (mut sidecar, app) = pod(&etcd).await;
    let mut holds = Vec::new();
    for (request, renews) in [
        (reentrant(lasting("reentrant", HOUR)), false),
        (reentrant(lasting("reentrant, renewed", HOUR)), true),
        (unfair_for_an_hour("unfair"), false),
        (unfair_for_an_hour("unfair, renewed"), true),
    ] {
        holds.push((app.lock(request.clone()).await, request.name, renews));
    }
    etcd.grant_is_stamped("unfair").await;
    etcd.grant_is_stamped("unfair, renewed").await;

    let app = restart(&mut sidecar).await;

    for (grant, name, renews) in holds {
        if renews {
            assert_eq!(app.keep_alive(&grant).await.unwrap().token, grant.token, "{name}");
        }
        app.unlock(&grant).await;
        etcd.queue_reaches(&name, 0).await;
    }
}

#[tokio::test]
async fn unlock_frees_a_hold_that_was_recalled_after_the_restart() {
    let etcd = Etcd::start().await;
    let (mut sidecar, app) = pod_on(etcd.endpoints(), &["--allow-release"]).await;
    let timed = LockRequest { min_hold: span(HOUR), ..named("min_hold") };
    let holds =
        [("ttl", app.lock(lasting("ttl", HOUR)).await), ("min_hold", app.lock(timed).await)];

    let app = restart(&mut sidecar).await;

    for (name, grant) in holds {
        let request = RecallRequest { name: name.into(), fencing_token: grant.token };
        assert!(sidecar.inspect().recall(request).await.unwrap().into_inner().recalled.is_some());
        assert!(app.finds_busy(name).await, "{name}");
        let unlocked = now();
        app.try_unlock(&grant).await.unwrap();
        assert_within(PROMPTLY, unlocked, app.lock(named(name)).await.heard);
    }
}

#[tokio::test]
async fn the_spent_handle_of_a_turn_is_neither_renewed_nor_extended() {
    let etcd = Etcd::start().await;
    let (mut sidecar, app) = pod(&etcd).await;
    let renewed = app.two_holds_of_a_turn(unfair_for_an_hour("renewed")).await;
    let extended = app.two_holds_of_a_turn(unfair_for_an_hour("extended")).await;
    etcd.grant_is_stamped("renewed").await;
    etcd.grant_is_stamped("extended").await;

    let app = restart(&mut sidecar).await;

    let renewal = app.keep_alive(&renewed.0).await;
    for outcome in [renewal, app.extend(&extended.0, Some(2 * HOUR), None).await] {
        let verdict = verdict(outcome.unwrap_err());
        assert!(verdict.starts_with("LOCK_LOST"), "{verdict}");
    }
    for live in [renewed.1, extended.1] {
        let grant = app.keep_alive(&live).await.unwrap();
        assert!(grant.token == live.token && grant.valid_for <= HOUR, "{grant:?}");
    }
}

#[tokio::test]
async fn an_unlock_after_a_hold_ran_out_during_the_restart_keeps_its_lock_delay() {
    let etcd = Etcd::start().await;
    let (mut sidecar, app) = pod(&etcd).await;
    let grant = app.lock(LockRequest { lock_delay: span(HOUR), ..lasting("x", secs(1)) }).await;
    sidecar.kill();
    pause_until(grant.expires).await;

    let app = restart(&mut sidecar).await;
    app.try_unlock(&grant).await.unwrap();

    app.queue(named("x")).await.assert_waiting().await;
}

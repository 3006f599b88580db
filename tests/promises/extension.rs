//! `Extend` gives a live hold a new `ttl` or `min_hold`.

use sidelock::internals::proto::{CampaignRequest, Candidate, campaign_request, campaign_response};

use crate::kit::*;

/// Much longer than the lease of a brief hold, so that the lease cannot pass for it.
const LONG: Duration = secs(8);
const HOUR: Duration = secs(3600);

#[tokio::test]
async fn a_longer_ttl_holds_at_once_and_for_every_later_renewal() {
    let etcd = Etcd::start().await;
    let ((_one, app), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let grant = app.lock(brief("x")).await;

    let extended = app.extend(&grant, Some(HOUR), None).await.unwrap();

    assert_eq!((&extended.handle, extended.token), (&grant.handle, grant.token));
    assert!(extended.valid_for > HOUR - PROMPTLY, "{extended:?}");
    pause(LONG).await;
    assert!(rival.finds_busy("x").await);
    assert!(app.keep_alive(&grant).await.unwrap().valid_for > HOUR - PROMPTLY);
    app.unlock(&grant).await;
    assert!(!rival.finds_busy("x").await);
}

#[tokio::test]
async fn a_longer_ttl_keeps_every_name_though_the_sidecar_dies_after_its_answer() {
    let etcd = Etcd::start().await;
    let ((mut sidecar, app), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let grant = app.lock(LockRequest { ttl: span(BRIEF), ..both("x", "y") }).await;
    let successors = [rival.queue(named("x")).await, rival.queue(named("y")).await];

    let extended = app.extend(&grant, Some(LONG), None).await.unwrap();
    sidecar.kill();

    assert!(extended.valid_for > LONG - PROMPTLY, "{extended:?}");
    for successor in successors {
        assert_within(secs(6), extended.expires, successor.granted().await.heard);
    }
}

#[tokio::test]
async fn a_restarted_sidecar_keeps_a_longer_ttl_and_can_extend_again() {
    let etcd = Etcd::start().await;
    let (mut sidecar, app) = pod(&etcd).await;
    let grant = app.lock(brief("x")).await;
    app.extend(&grant, Some(HOUR), None).await.unwrap();

    let app = restart(&mut sidecar).await;
    assert!(app.keep_alive(&grant).await.unwrap().valid_for > HOUR - PROMPTLY);

    let app = restart(&mut sidecar).await;
    let extended = app.extend(&grant, Some(2 * HOUR), None).await.unwrap();
    assert!(extended.valid_for > 2 * HOUR - PROMPTLY, "{extended:?}");
    assert_eq!(extended.token, grant.token);
}

#[tokio::test]
async fn a_shorter_ttl_withdraws_no_validity_and_applies_after_it() {
    let etcd = Etcd::start().await;
    let ((_one, app), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let grant = app.lock(lasting("x", LONG)).await;
    let successor = rival.queue(named("x")).await;

    app.extend(&grant, Some(millis(500)), None).await.unwrap();

    // Under the old ttl, this would keep the lock for much longer.
    pause_until(grant.expires - BRIEF).await;
    app.keep_alive(&grant).await.unwrap();
    assert_within(PROMPTLY, grant.expires, successor.granted().await.heard);
}

#[tokio::test]
async fn a_shorter_ttl_withdraws_no_validity_when_the_sidecar_dies() {
    let etcd = Etcd::start().await;
    let ((mut sidecar, app), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let grant = app.lock(lasting("x", LONG)).await;

    app.extend(&grant, Some(millis(500)), None).await.unwrap();
    sidecar.kill();

    assert_order(grant.expires, rival.lock(named("x")).await.heard);
}

#[tokio::test]
async fn a_shorter_ttl_withdraws_no_validity_when_a_restarted_sidecar_adopts_the_hold() {
    let etcd = Etcd::start().await;
    let (mut sidecar, app) = pod(&etcd).await;
    let grant = app.lock(lasting("x", LONG)).await;
    app.extend(&grant, Some(millis(500)), None).await.unwrap();

    let app = restart(&mut sidecar).await;
    app.keep_alive(&grant).await.unwrap();

    assert_order(grant.expires, app.lock(named("x")).await.heard);
}

#[tokio::test]
async fn an_open_stream_goes_on_with_the_new_ttl() {
    let etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;
    let hold = app.hold(brief("x")).await;

    let extended = app.extend(&hold.granted().await, Some(LONG), None).await.unwrap();

    assert!(hold.renewed_after(extended.heard + BRIEF).await.valid_for > LONG - PROMPTLY);
    hold.assert_unbroken();
}

#[tokio::test]
async fn min_hold_counts_from_the_extension_and_replaces_the_earlier_one() {
    let etcd = Etcd::start().await;
    let ((_sidecar, app), min_hold) = (pod(&etcd).await, secs(2));
    let grant = app.lock(LockRequest { min_hold: span(HOUR), ..named("x") }).await;
    pause(secs(1)).await;

    let asked = now();
    app.extend(&grant, None, Some(min_hold)).await.unwrap();
    app.unlock(&grant).await;

    assert_within(PROMPTLY, asked + min_hold, app.lock(named("x")).await.heard);
}

#[tokio::test]
async fn a_min_hold_of_zero_gives_up_the_rest_and_an_unset_one_does_not() {
    let etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;

    for (name, min_hold) in [("zero", Some(Duration::ZERO)), ("unset", None)] {
        let grant = app.lock(LockRequest { min_hold: span(HOUR), ..named(name) }).await;
        app.extend(&grant, Some(LONG), min_hold).await.unwrap();
        app.unlock(&grant).await;
    }

    assert!(!app.finds_busy("zero").await);
    assert!(app.finds_busy("unset").await);
}

#[tokio::test]
async fn a_new_min_hold_outlasts_a_dead_sidecar_and_a_restarted_ones_unlock() {
    let etcd = Etcd::start().await;
    let (mut sidecar, app) = pod(&etcd).await;
    let (abandoned, adopted) = (app.lock(brief("x")).await, app.lock(named("y")).await);
    let asked = now();
    for grant in [&abandoned, &adopted] {
        app.extend(grant, None, Some(LONG)).await.unwrap();
    }

    let app = restart(&mut sidecar).await;
    app.unlock(&adopted).await;

    for successor in [app.open(named("x")), app.open(named("y"))] {
        assert_order(asked + LONG, successor.granted().await.heard);
    }
}

#[tokio::test]
async fn max_hold_still_ends_an_extended_hold() {
    let etcd = Etcd::start().await;
    let ((_sidecar, app), max_hold) = (pod(&etcd).await, secs(3));
    let grant = app.lock(LockRequest { max_hold: span(max_hold), ..brief("x") }).await;

    let extended = app.extend(&grant, Some(HOUR), None).await.unwrap();

    assert_order(extended.expires, grant.heard + max_hold + millis(50));
    assert_within(PROMPTLY, extended.expires, app.lock(named("x")).await.heard);
}

#[tokio::test]
async fn one_handle_extends_the_whole_of_a_reentered_hold() {
    let etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;
    let request = LockRequest { reentry_key: "worker-1".into(), ..named("x") };
    let (outer, inner) = (app.lock(request.clone()).await, app.lock(request).await);

    app.extend(&inner, Some(HOUR), Some(HOUR)).await.unwrap();
    app.unlock(&inner).await;

    assert!(app.keep_alive(&outer).await.unwrap().valid_for > HOUR - PROMPTLY);
    app.unlock(&outer).await;
    assert!(app.finds_busy("x").await);
}

#[tokio::test]
async fn a_hold_that_has_ended_is_not_revived() {
    let etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;
    let unlocked = app.cycle(named("unlocked")).await;
    let expired = app.lock(lasting("expired", millis(500))).await;
    let removed = app.lock(named("removed")).await;
    pause_until(expired.expires + millis(50)).await;
    etcd.delete("removed", 0).await;

    for (name, grant) in [("removed", removed), ("expired", expired), ("unlocked", unlocked)] {
        let refusal = verdict(app.extend(&grant, Some(HOUR), Some(HOUR)).await.unwrap_err());

        assert!(refusal.starts_with("LOCK_LOST"), "{name}: {refusal}");
        etcd.queue_reaches(name, 0).await;
    }
}

#[tokio::test]
async fn nothing_longer_is_promised_while_etcd_is_out_of_reach() {
    let etcd = Etcd::start().await;
    let ((_one, app, network), (_two, rival)) = (pod_behind_proxy(&etcd).await, pod(&etcd).await);
    let grant = app.lock(brief("x")).await;

    network.blackhole();

    assert!(app.extend(&grant, Some(HOUR), None).await.is_err());
    assert_order(grant.expires, rival.lock(named("x")).await.heard);
}

#[tokio::test]
async fn a_candidates_handle_is_refused_and_goes_on_leading() {
    let etcd = Etcd::start().await;
    let (sidecar, app) = pod(&etcd).await;
    let candidate = Candidate { name: "x".into(), ..Candidate::default() };
    let request = CampaignRequest { target: Some(campaign_request::Target::Candidate(candidate)) };
    let mut stream = sidecar.elections().campaign(request).await.unwrap().into_inner();
    let event = in_time("the lead is won", stream.message()).await.unwrap().unwrap().event;
    let Some(campaign_response::Event::Granted(grant)) = event else { panic!("{event:?}") };
    let grant = Grant::from(grant);

    assert_eq!(verdict(app.extend(&grant, Some(HOUR), None).await.unwrap_err()), "HANDLE");

    assert!(app.keep_alive(&grant).await.unwrap().valid_for <= secs(10));
}

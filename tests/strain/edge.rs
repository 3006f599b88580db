//! The sidecar's own resources run out: its log, its descriptors, its memory for requests.

use std::{io, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, future::join_all, stream, stream::FuturesUnordered};
use serde_json::json;
use tokio::time::sleep;
use tonic::Code;

use crate::{
    calls::*,
    figures::limit,
    size::sized,
    stage::Scenario,
    support::{eventually, http_get},
    web::*,
    wire::{LOCK, RawGrpc, outcome, plain},
};

#[tokio::test]
async fn a_log_that_nobody_reads_loses_lines_and_no_lock() {
    let count = sized(2200, 20_000);
    let (_unread, log) = io::pipe().unwrap();
    let scenario = Scenario::within(100).sidecar(|it| it.arg("--log-format=json").stderr(log));
    let play = scenario.run(async |stage| {
        let (sidecar, locks) = (&stage.sidecar, stage.sidecar.locks());

        // Each loss is a line of over 2 KB, because every character of its name is escaped twice.
        let calls = stream::iter(0..count).for_each_concurrent(100, async |index| {
            let brief =
                LockRequest { max_hold: millis(100), ..request(&format!("{index:\"<512}")) };
            // On a slow machine it can be lost before its grant is sent.
            let _ = locks.clone().lock(LockRequest { ttl: None, ..brief }).await;
        });
        calls.await;

        let metric = async |name| sidecar.metrics().await.value(name);
        let all_lost = async || metric("sidelock_losses_total").await == f64::from(count);
        eventually("all have run out", all_lost).await;
        let dropped = metric("sidelock_log_lines_dropped_total").await;
        limit("lines dropped", dropped, count.into());
        assert!(dropped > 0.0);
        assert_eq!(http_get(&sidecar.admin_address(), "/healthz").await.0, 200);
        lock(sidecar, request("a")).await;
    });
    play.await;
}

#[tokio::test]
async fn with_more_waiters_than_descriptors_only_new_connections_suffer() {
    const CALLERS: usize = 400;
    // Of 256 descriptors, 160 are for connections, and a quarter of those are spare.
    const SEATS: usize = 120;
    let play = Scenario::within(100).sidecar(|it| it.descriptors(256)).run(async |stage| {
        let sidecar = &stage.sidecar;
        let handle = json!({"handle": lock(sidecar, request("a")).await.handle});
        let asked = raw_post("/v1/lock", r#"{"name": "a"}"#);
        let crowd = join_all((0..CALLERS).map(|_| RawConnection::sending(sidecar, &asked))).await;
        let mut answers: FuturesUnordered<_> =
            crowd.into_iter().map(|mut waiter| async move { waiter.answer().await }).collect();
        for _ in 0..CALLERS - SEATS {
            refusal(answers.next().await.unwrap(), 429, "MAX_CONNECTIONS");
        }

        stage.link.blackhole();
        stage.link.cut();
        sleep(Duration::from_secs(1)).await;
        stage.link.heal();

        let ready = async || http_get(&sidecar.admin_address(), "/readyz?etcd").await.0 == 200;
        eventually("it is back on etcd", ready).await;
        assert_eq!(post(sidecar, "/v1/keepalive", &handle).await.0, 200);
        assert_eq!(post(sidecar, "/v1/unlock", &handle).await, (200, json!({"wasHeld": true})));
        let mut refused = CALLERS - SEATS;
        loop {
            match answers.next().await.expect("a waiter is granted") {
                (200, _) => break,
                // The bystanders have a seat too.
                answer => _ = refusal(answer, 429, "MAX_CONNECTIONS"),
            }
            refused += 1;
        }
        limit(
            &format!("of {CALLERS} connections refused"),
            refused as f64,
            (CALLERS - SEATS + 10) as f64,
        );
        assert!(!sidecar.logs().contains("cannot accept"), "{}", sidecar.logs());
        answers
    });
    drop(play.await);
}

#[tokio::test]
async fn unfinished_requests_beyond_their_memory_are_refused_while_whole_ones_go_on() {
    // 16 MiB has room for this many.
    const KEPT: usize = 282;
    let count = sized(400, 15_000);
    let play = Scenario::within(100).sidecar(|it| it.arg("--app-timeout=1h")).run(async |stage| {
        let sidecar = &stage.sidecar;
        let grant = lock(sidecar, request("a")).await;
        let (grpc, beginning) = (RawGrpc::connect(sidecar).await, Bytes::from(vec![0; 60_000]));
        let (mut senders, mut answers) = (Vec::new(), FuturesUnordered::new());

        for _ in 0..count {
            let (answer, mut sender) = grpc.open(LOCK, &[]).await;
            sender.send_data(beginning.clone(), false).unwrap();
            senders.push(sender);
            answers.push(outcome(answer));
        }

        for _ in 0..count - KEPT {
            failure(answers.next().await.unwrap(), Code::ResourceExhausted, "UNFINISHED_REQUESTS");
        }
        let renewal = plain(KeepAliveRequest { handle: grant.handle.clone() });
        grpc.call("sidelock.v1.LockService/KeepAlive", &[], renewal).await.unwrap();
        assert!(unlock(sidecar, &grant).await);
        lock(sidecar, request("b")).await;
        (grpc, senders, answers)
    });
    drop(play.await);
}

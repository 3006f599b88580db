//! Too many connections or unfinished requests cost new calls, and never a holder.

use futures_util::future::join_all;
use serde_json::json;
use tokio::net::TcpStream;
use tonic::Code;

use crate::{
    calls::*,
    support::{Sidecar, eventually, http_get, in_time},
    web::*,
    wire::{LOCK, RawGrpc, outcome, plain},
};

/// Opens `count` HTTP/1 waiters for the held lock `a`, each once the last is in the queue.
async fn connect_waiters(sidecar: &Sidecar, count: u32) -> Vec<RawConnection> {
    let mut waiters = Vec::new();
    for _ in 0..count {
        let asked = raw_post("/v1/hold", r#"{"lock": {"name": "a"}}"#);
        let mut waiter = RawConnection::sending(sidecar, &asked).await;
        assert!(waiter.head().await.starts_with("HTTP/1.1 200"));
        waiters.push(waiter);
    }
    waiters
}

#[tokio::test]
async fn silent_connections_keep_neither_a_holder_nor_a_probe_out() {
    let sidecar = Sidecar::builder().args(["--dev", "--max-connections=32"]).start().await;
    let handle = json!({"handle": lock(&sidecar, request("a")).await.handle});
    let addresses = [sidecar.address(), sidecar.admin_address()];

    let _silent = join_all(addresses.iter().cycle().take(120).map(TcpStream::connect)).await;

    assert_eq!(http_get(&sidecar.admin_address(), "/healthz").await.0, 200);
    assert_eq!(post(&sidecar, "/v1/unlock", &handle).await, (200, json!({"wasHeld": true})));
}

#[tokio::test]
async fn a_spare_connection_resumes_a_hold_and_takes_new_calls_once_there_is_room() {
    let sidecar = Sidecar::builder().args(["--dev", "--max-connections=8"]).start().await;
    let mut first = sidecar.locks();
    let handle = first.lock(request("a")).await.unwrap().into_inner().grant.unwrap().handle;
    let waiters = connect_waiters(&sidecar, 5).await;
    let mut late = sidecar.locks();

    let resume = HoldRequest { target: Some(hold_request::Target::Handle(handle)) };
    let mut stream = late.hold(resume.clone()).await.unwrap().into_inner();
    granted(&mut stream).await;
    failure(late.lock(request("b")).await, Code::ResourceExhausted, "MAX_CONNECTIONS");
    // The last slot is for renewals and unlocks.
    failure(sidecar.locks().hold(resume).await, Code::ResourceExhausted, "MAX_CONNECTIONS");
    first.lock(request("c")).await.unwrap();

    drop(waiters);
    eventually("there is room", async || late.lock(request("b")).await.is_ok()).await;
}

#[tokio::test]
async fn of_too_many_empty_requests_the_oldest_is_refused_and_a_slow_holder_is_served() {
    let flags = ["--dev", "--app-timeout=1h", "--max-tickets=1"];
    let sidecar = Sidecar::builder().args(flags).start().await;
    let handle = lock(&sidecar, request("a")).await.handle;
    let grpc = RawGrpc::connect(&sidecar).await;
    let mut stalled = Vec::new();
    for _ in 0..1001 {
        stalled.push(grpc.open(LOCK, &[]).await);
    }

    let (answer, mut sender) = grpc.open("sidelock.v1.LockService/Unlock", &[]).await;
    let (oldest, _sender) = stalled.remove(0);

    failure(outcome(oldest).await, Code::ResourceExhausted, "UNFINISHED_REQUESTS");
    sender.send_data(plain(UnlockRequest { handle }), true).unwrap();
    let answer = outcome(answer).await.unwrap();
    assert_eq!(answer, plain(UnlockResponse { was_held: true }));
}

#[tokio::test]
async fn a_burst_of_many_turns_on_many_connections_is_granted_whole() {
    let sidecar = Sidecar::builder().args(["--dev", "--app-timeout=1h"]).start().await;
    let clients: Vec<_> = (0..20).map(|_| sidecar.locks()).collect();

    let calls = clients.iter().cycle().take(1000).enumerate().map(async |(index, client)| {
        client.clone().lock(request(&index.to_string())).await.unwrap();
    });

    in_time("all are granted", join_all(calls)).await;
    assert_eq!(sidecar.metrics().await.value("sidelock_holds"), 1000.0);
}

#[tokio::test]
async fn a_memory_limit_sets_the_limits_that_no_flag_does() {
    for (flags, expected) in [
        (&["--memory-limit=268435456"][..], "max_tickets=16384 max_connections=1024"),
        (&["--memory-limit=64Mi", "--max-tickets=7"], "max_tickets=7 max_connections=256"),
        (&["--memory-limit=1 TB", "--max-connections=9"], "max_tickets=250000 max_connections=9"),
    ] {
        let sidecar = Sidecar::builder().arg("--dev").args(flags).descriptors(2000).start().await;
        sidecar.wait_for_log(expected).await;
    }
}

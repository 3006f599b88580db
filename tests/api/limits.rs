//! Limits turn new calls away, and never a holder.

use futures_util::{StreamExt, future::join_all, stream};
use tonic::Code;

use crate::{
    calls::*,
    support::{Sidecar, eventually, in_time},
    web,
};

/// Far more than the 100 to 200 streams that an HTTP/2 server usually allows.
const WAITERS: usize = 2000;

#[tokio::test]
async fn a_holder_renews_and_unlocks_on_a_connection_full_of_waiters() {
    let limit = WAITERS.to_string();
    let sidecar = Sidecar::builder().args(["--dev", "--max-waiters", &limit]).start().await;
    let mut locks = sidecar.locks();
    let handle = locks.lock(request("a")).await.unwrap().into_inner().grant.unwrap().handle;
    let waiters = (0..WAITERS).map(|_| async {
        let mut stream = locks.clone().hold(hold_request(request("a"))).await.unwrap().into_inner();
        next(&mut stream).await;
        stream
    });
    let waiters = stream::iter(waiters).buffer_unordered(100).collect::<Vec<_>>();
    let waiters = in_time("all are queued", waiters).await;

    let (message, _) =
        failure(locks.lock(request("a")).await, Code::ResourceExhausted, "MAX_WAITERS");
    assert!(message.contains("--max-waiters"), "{message}");
    locks.keep_alive(KeepAliveRequest { handle: handle.clone() }).await.unwrap();
    assert!(locks.unlock(UnlockRequest { handle }).await.unwrap().into_inner().was_held);

    let first = queue(&sidecar, "a").await;
    let after_token = first.tickets.last().unwrap().fencing_token;
    let mut inspect = sidecar.inspect();
    let second = inspect.get_queue(GetQueueRequest { name: "a".into(), after_token });
    assert_eq!((first.length as usize, first.tickets.len()), (WAITERS, 1000));
    assert!(
        second.await.unwrap().into_inner().queue.unwrap().tickets[0].fencing_token > after_token
    );
    drop(waiters);
}

#[tokio::test]
async fn cancelling_many_calls_at_once_does_not_cost_the_connection() {
    let sidecar = Sidecar::dev().await;
    let mut locks = sidecar.locks();
    let mut holder = locks.hold(hold_request(request("a"))).await.unwrap().into_inner();
    let grant = granted(&mut holder).await;

    // Frozen, the sidecar finds each call and its cancellation in the same read.
    sidecar.freeze();
    let calls = join_all((0..300).map(|_| async { locks.clone().lock(request("a")).await }));
    tokio::time::timeout(std::time::Duration::from_millis(500), calls).await.unwrap_err();
    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    sidecar.thaw();

    locks.unlock(UnlockRequest { handle: grant.handle }).await.unwrap();
    ending(&mut holder).await.unwrap();
    until_queue_has(&sidecar, "a", 0).await;
}

#[tokio::test]
async fn the_ticket_limit_refuses_a_new_lock_until_one_is_freed() {
    let sidecar = Sidecar::builder().args(["--dev", "--max-tickets", "2"]).start().await;
    let first = lock(&sidecar, request("a")).await;
    lock(&sidecar, request("b")).await;

    failure(sidecar.locks().lock(request("c")).await, Code::ResourceExhausted, "MAX_TICKETS");
    web::refusal(web::post(&sidecar, "/v1/lock", r#"{"name":"c"}"#).await, 429, "MAX_TICKETS");

    assert!(unlock(&sidecar, &first).await);
    lock(&sidecar, request("c")).await;
}

#[tokio::test]
async fn followers_are_limited_and_a_closed_one_makes_room() {
    let sidecar = Sidecar::dev().await;
    let elections = sidecar.elections();
    let observe = async || elections.clone().observe(ObserveRequest { name: "a".into() }).await;
    let mut observers = join_all((0..1000).map(|_| observe())).await;
    assert!(observers.iter().all(Result::is_ok));

    failure(observe().await, Code::ResourceExhausted, "MAX_FOLLOWERS");

    observers.pop();
    eventually("there is room", async || observe().await.is_ok()).await;
}

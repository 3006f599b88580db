//! Streams over HTTP, with curl as the only client.

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::{
    calls::until_queue_has,
    support::{Etcd, Sidecar, in_time},
    web::*,
};

/// The next line that is no renewal.
async fn news(stream: &mut CurlStream) -> Option<Value> {
    loop {
        match stream.next().await {
            Some(line) if line.get("renewed").is_some() => {}
            other => return other,
        }
    }
}

#[tokio::test]
async fn curl_alone_holds_a_lock_hears_of_its_loss_and_wins_an_election() {
    let etcd = Etcd::start().await;
    let builder = Sidecar::builder().endpoints(etcd.endpoints());
    let sidecar = builder.arg("--allow-release").start().await;
    let open = |path, body| CurlStream::open(&sidecar, path, Some(body));

    let mut holder = open("/v1/hold", json!({"lock": {"name": "a", "ttl": "6s"}}));
    let token = holder.next().await.unwrap()["granted"]["fencingToken"].take();
    assert_eq!(holder.next().await.unwrap()["renewed"]["fencingToken"], token);
    let mut candidate = open("/v1/campaign", json!({"candidate": {"name": "a", "value": "d2Vi"}}));
    assert_eq!(candidate.next().await.unwrap()["queued"]["ahead"], 1);

    post(&sidecar, "/v1/release", json!({"name": "a", "fencingToken": token})).await;

    let error = news(&mut holder).await.unwrap()["error"].take();
    assert_eq!(
        (&error["reason"], &error["metadata"]["cause"]),
        (&json!("LOCK_LOST"), &json!("key_removed"))
    );
    assert_eq!(holder.next().await, None);
    let handle = candidate.next().await.unwrap()["granted"]["handle"].take();
    let mut observer = CurlStream::open(&sidecar, "/v1/observe?name=a", None);
    assert_eq!(observer.next().await.unwrap()["leader"]["value"], "d2Vi");
    post(&sidecar, "/v1/proclaim", json!({"handle": handle, "value": "bmV3"})).await;
    while observer.next().await.unwrap()["leader"]["value"] != "bmV3" {}
    let resigned = post(&sidecar, "/v1/resign", json!({"handle": handle})).await;
    assert_eq!(resigned, (200, json!({"wasHeld": true})));
    assert_eq!(news(&mut candidate).await, None);
}

#[tokio::test]
async fn a_quiet_stream_sends_spaces_which_leave_its_lines_valid() {
    let sidecar = Sidecar::builder().args(["--dev", "--app-timeout", "1s"]).start().await;
    let body = json!({"lock": {"name": "a", "ttl": "1h"}}).to_string();
    let mut socket = TcpStream::connect(sidecar.address()).await.unwrap();
    socket.write_all(raw_post("/v1/hold", &body).as_bytes()).await.unwrap();

    let mut lines = BufReader::new(socket).lines();
    let mut next = async || in_time("a line comes", lines.next_line()).await.unwrap().unwrap();
    while !next().await.contains("granted") {}
    // The end of that chunk, and a chunk of one byte.
    assert_eq!([next().await, next().await, next().await], ["", "1", " "]);
}

#[tokio::test]
async fn hanging_up_frees_the_lock_only_with_release_on_disconnect() {
    let sidecar = Sidecar::dev().await;
    let open = |body| CurlStream::open(&sidecar, "/v1/hold", Some(body));
    let mut kept = open(json!({"lock": {"name": "kept", "ttl": "1h"}}));
    let mut freed =
        open(json!({"lock": {"name": "freed", "ttl": "1h", "releaseOnDisconnect": true}}));
    let grant = kept.next().await.unwrap()["granted"].take();
    freed.next().await.unwrap();

    drop((kept, freed));

    until_queue_has(&sidecar, "freed", 0).await;
    let resumed = open(json!({"handle": grant["handle"]})).next().await.unwrap();
    assert_eq!(resumed["granted"]["fencingToken"], grant["fencingToken"]);
}

#[tokio::test]
async fn a_stream_that_fails_at_once_has_the_status_of_any_other_call() {
    let sidecar = Sidecar::dev().await;
    post(&sidecar, "/v1/lock", json!({"name": "a", "ttl": "1h"})).await;

    for (body, status, reason) in [
        (r#"{"lock": {"name": "a", "wait": "0s"}}"#, 409, "LOCK_BUSY"),
        (r#"{"lock": {"name": "b", "ttl": 30}}"#, 400, "TTL"),
        (r#"{"lock": {"name": "b", "ttl": {"seconds": 30}}}"#, 400, "TTL"),
        (r#"{"lock": {"name": "b", "name": "c"}}"#, 400, "NAME"),
        (r#"{"lock": {"name": {}}}"#, 400, "NAME"),
        (r#"{"lock": {"name": "b", "tll": "5s"}}"#, 400, "UNKNOWN_FIELD"),
        (r#"{"lock": "b"}"#, 400, "LOCK"),
        (r#"{"name": "b"}"#, 400, "UNKNOWN_FIELD"),
        (r#"{"lock": {"name": "b"}, "handle": "h"}"#, 400, "TARGET"),
        (r#"{"lock": null, "handle": "h"}"#, 400, "HANDLE"),
        ("{}", 400, "TARGET"),
    ] {
        refusal(post(&sidecar, "/v1/hold", body).await, status, reason);
    }
    let release = json!({"name": "a", "fencingToken": 1});
    refusal(post(&sidecar, "/v1/release", release).await, 403, "RELEASE_DISABLED");
    assert_eq!(get(&sidecar, "/v1/locks/").await.1["locks"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_shutdown_is_the_last_line() {
    let sidecar = Sidecar::dev().await;
    let mut watcher = CurlStream::open(&sidecar, "/v1/watch?name=a", None);
    assert_eq!(watcher.next().await.unwrap()["queue"]["length"], 0);

    sidecar.terminate();

    assert_eq!(watcher.next().await.unwrap()["error"]["reason"], "SHUTTING_DOWN");
    assert_eq!(watcher.next().await, None);
}

//! HTTP and JSON on the gRPC port.

use serde_json::json;

use crate::{
    calls::{lock, queue, request, unlock, until_queue_has},
    support::Sidecar,
    web::*,
};

#[tokio::test]
async fn curl_takes_renews_and_frees_the_lock_that_grpc_waits_for() {
    let sidecar = Sidecar::dev().await;

    let (status, locked) = post(&sidecar, "/v1/lock", json!({"name": "a/b c", "ttl": "5m"})).await;
    let handle = json!({"handle": locked["grant"]["handle"]});
    let token = locked["grant"]["fencingToken"].as_str().unwrap();
    let check = format!("/v1/check?name=a%2Fb+c&fencingToken={token}");

    assert_eq!(status, 200);
    assert_eq!(get(&sidecar, &check).await, (200, json!({"held": true})));
    let busy = post(&sidecar, "/v1/lock", json!({"name": "a/b c", "wait": "0s"})).await;
    refusal(busy, 409, "LOCK_BUSY");
    assert_eq!(post(&sidecar, "/v1/keepalive", &handle).await.1["grant"]["fencingToken"], token);
    let (successor, freed) = tokio::join!(lock(&sidecar, request("a/b c")), async {
        until_queue_has(&sidecar, "a/b c", 2).await;
        post(&sidecar, "/v1/unlock", &handle).await
    });
    assert_eq!(freed, (200, json!({"wasHeld": true})));
    assert!(successor.fencing_token > token.parse().unwrap());
    assert_eq!(post(&sidecar, "/v1/unlock", &handle).await, (200, json!({"wasHeld": false})));
    assert_eq!(get(&sidecar, &check).await, (200, json!({"held": false})));
    refusal(post(&sidecar, "/v1/keepalive", &handle).await, 410, "LOCK_LOST");
}

#[tokio::test]
async fn durations_modes_and_field_names_are_taken_as_people_type_them() {
    let sidecar = Sidecar::dev().await;
    let cases = [
        ("30s", "30s"),
        ("500ms", "0.500s"),
        ("5m", "300s"),
        ("1h 30m", "5400s"),
        ("1.5s", "1.500s"),
    ];

    for (typed, meant) in cases {
        let asked =
            json!({"name": meant, "ttl": "1h", "lock_delay": typed, "mode": "shared", "wait": 0});
        assert_eq!(post(&sidecar, "/v1/lock", asked).await.0, 200);

        let (_, answer) = get(&sidecar, &format!("/v1/queue?name={meant}")).await;
        let ticket = &answer["queue"]["tickets"][0];
        assert_eq!((&ticket["lockDelay"], &ticket["mode"]), (&json!(meant), &json!("MODE_SHARED")));
    }
}

#[tokio::test]
async fn an_unfair_lock_shows_as_such_in_its_queue() {
    let sidecar = Sidecar::dev().await;

    let (_, answer) = post(&sidecar, "/v1/lock", json!({"name": "a", "unfair": true})).await;

    let (_, queue) = get(&sidecar, "/v1/queue?name=a").await;
    assert_eq!(queue["queue"]["tickets"][0]["unfair"], true);
    let handle = json!({"handle": answer["grant"]["handle"]});
    assert_eq!(post(&sidecar, "/v1/unlock", handle).await.1["wasHeld"], true);
}

#[tokio::test]
async fn a_caller_that_hangs_up_leaves_the_queue() {
    let sidecar = Sidecar::dev().await;
    lock(&sidecar, request("a")).await;
    let waiter = RawConnection::sending(&sidecar, &raw_post("/v1/lock", r#"{"name":"a"}"#)).await;
    until_queue_has(&sidecar, "a", 2).await;

    drop(waiter);

    until_queue_has(&sidecar, "a", 1).await;
}

#[tokio::test]
async fn bad_requests_get_a_clear_refusal_and_lock_nothing() {
    let sidecar = Sidecar::dev().await;
    let nested = format!(r#"{{"name":"a","note":{}{}}}"#, "[".repeat(20_000), "]".repeat(20_000));
    let oversized = json!({"name": "a", "note": "n".repeat(70_000)}).to_string();
    let cases = [
        ("", 400, "MALFORMED_REQUEST", "JSON"),
        ("name=a", 400, "MALFORMED_REQUEST", "JSON"),
        (r#"["a"]"#, 400, "MALFORMED_REQUEST", "object"),
        (r#"{"name":"a"} {}"#, 400, "MALFORMED_REQUEST", "trailing"),
        (&nested, 400, "MALFORMED_REQUEST", "recursion"),
        (&oversized, 413, "MESSAGE_SIZE", "65536"),
        (r#"{"name":"a","tll":"5s"}"#, 400, "UNKNOWN_FIELD", "\"tll\""),
        (r#"{"name":"a","name":"b"}"#, 400, "NAME", "twice"),
        (r#"{"name":7}"#, 400, "NAME", "string"),
        (r#"{"name":"a","ttl":30}"#, 400, "TTL", "unit"),
        (r#"{"name":"a","ttl":"-5s"}"#, 400, "TTL", "sign"),
        (r#"{"name":"a","ttl":"1ms"}"#, 400, "TTL", "100ms"),
        (r#"{"name":"a","mode":"read"}"#, 400, "MODE", "MODE_SHARED"),
        (r#"{"name":"a","mode":9}"#, 400, "MODE", "9"),
        (r#"{"name":"a","releaseOnDisconnect":true}"#, 400, "RELEASE_ON_DISCONNECT", "Hold"),
    ];

    for (body, status, reason, hint) in cases {
        let message = refusal(post(&sidecar, "/v1/lock", body).await, status, reason);
        assert!(message.contains(hint), "{message}");
    }
    let chunked =
        ["-H", "Transfer-Encoding: chunked", "-d", &oversized, &url(&sidecar, "/v1/lock")];
    refusal(curl(&chunked).await, 413, "MESSAGE_SIZE");
    refusal(post(&sidecar, "/v1/lock?wait=0s", r#"{"name":"a"}"#).await, 400, "MALFORMED_REQUEST");
    refusal(get(&sidecar, "/v1/lock?name=a").await, 405, "WRONG_METHOD");
    refusal(get(&sidecar, "/v1/queue?nmae=a").await, 400, "UNKNOWN_FIELD");
    refusal(get(&sidecar, "/").await, 404, "UNKNOWN_PATH");
    assert_eq!(get(&sidecar, "/v1/locks").await.1["locks"], json!([]));
}

#[tokio::test]
async fn a_stalled_request_is_refused_but_a_waiter_and_an_idle_connection_are_not() {
    let sidecar = Sidecar::dev().await;
    let holder = lock(&sidecar, request("a")).await;
    let whole = raw_post("/v1/lock", r#"{"name":"a"}"#);
    let listing = "GET /v1/locks HTTP/1.1\r\nHost: localhost\r\n\r\n";
    let mut idle = RawConnection::sending(&sidecar, listing).await;
    idle.answer().await;
    let mut waiter = RawConnection::sending(&sidecar, &whole).await;
    until_queue_has(&sidecar, "a", 2).await;

    let mut in_headers = RawConnection::sending(&sidecar, &whole[..30]).await;
    let mut in_body = RawConnection::sending(&sidecar, &whole[..whole.len() - 1]).await;

    refusal(in_headers.answer().await, 408, "STALLED_REQUEST");
    refusal(in_body.answer().await, 408, "STALLED_REQUEST");
    idle.send(listing).await;
    assert_eq!(idle.answer().await.1["locks"][0]["waiters"], 1);
    unlock(&sidecar, &holder).await;
    assert_eq!(waiter.answer().await.0, 200);
}

#[tokio::test]
async fn a_web_page_can_neither_take_nor_read_a_lock() {
    let sidecar = Sidecar::dev().await;
    let (take, read) = (url(&sidecar, "/v1/lock"), url(&sidecar, "/v1/locks"));
    let as_a_page_sends = [
        "Origin: https://page.example",
        "Origin: null",
        "Origin: http://localhost:3000",
        "Sec-Fetch-Site: cross-site",
        "Host: rebound.example:7420",
        "Host: localhost.rebound.example",
        "Host: 127.0.0.1.rebound.example",
    ];

    for header in as_a_page_sends {
        refusal(
            curl(&["-H", header, "-d", r#"{"name":"a"}"#, &take]).await,
            403,
            "BROWSER_REQUEST",
        );
        refusal(curl(&["-H", header, &read]).await, 403, "BROWSER_REQUEST");
    }
    let grpc = url(&sidecar, "/sidelock.v1.LockService/Lock");
    let disguised = ["-H", "Content-Type: application/grpc", "-d", "", &grpc];
    refusal(curl(&disguised).await, 404, "UNKNOWN_PATH");
    assert_eq!(queue(&sidecar, "a").await.length, 0);

    // Node's fetch sends Sec-Fetch-Mode, and a typed address sends `Sec-Fetch-Site: none`.
    for header in
        ["Host: LOCALHOST:1", "Host: [::1]:1", "Sec-Fetch-Mode: cors", "Sec-Fetch-Site: none"]
    {
        assert_eq!(curl(&["-H", header, &read]).await.0, 200, "{header}");
    }
}

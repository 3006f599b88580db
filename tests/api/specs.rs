//! What the specifications of gRPC and HTTP/2 ask of a server.

use std::time::{Duration, Instant};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tonic::{Code, codec::CompressionEncoding::Gzip};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::{
    calls::*,
    support::{Sidecar, in_time},
    wire::*,
};

const HOLD: &str = "sidelock.v1.LockService/Hold";
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

#[tokio::test]
async fn a_waiter_who_never_cancels_leaves_the_queue_at_its_deadline_and_no_sooner() {
    let sidecar = Sidecar::dev().await;
    let grpc = RawGrpc::connect(&sidecar).await;
    lock(&sidecar, request("a")).await;

    for (method, body, timeout) in [
        (LOCK, plain(request("a")), "300m"),
        (LOCK, plain(request("a")), "300000u"),
        (HOLD, plain(hold_request(request("a"))), "300m"),
        ("grpc.health.v1.Health/Watch", plain(()), "300m"),
    ] {
        let asked = Instant::now();
        let result = grpc.call(method, &[("grpc-timeout", timeout)], body).await;

        failure(result, Code::DeadlineExceeded, "GRPC_TIMEOUT");
        assert!(asked.elapsed() >= Duration::from_millis(300));
        until_queue_has(&sidecar, "a", 1).await;
    }
}

#[tokio::test]
async fn a_deadline_ends_a_granted_stream_as_a_cancellation_does() {
    let sidecar = Sidecar::dev().await;
    let grpc = RawGrpc::connect(&sidecar).await;
    let hold = async |name, release_on_disconnect| {
        let body = plain(hold_request(LockRequest { release_on_disconnect, ..request(name) }));
        let result = grpc.call(HOLD, &[("grpc-timeout", "2S")], body).await;
        failure(result, Code::DeadlineExceeded, "GRPC_TIMEOUT");
    };

    tokio::join!(hold("kept", false), hold("freed", true));

    until_queue_has(&sidecar, "freed", 0).await;
    assert_eq!(queue(&sidecar, "kept").await.length, 1);
}

#[tokio::test]
async fn a_far_deadline_is_no_obstacle_and_a_past_or_unreadable_one_locks_nothing() {
    let sidecar = Sidecar::dev().await;
    let grpc = RawGrpc::connect(&sidecar).await;
    let call = async |name, timeout| {
        grpc.call(LOCK, &[("grpc-timeout", timeout)], plain(request(name))).await
    };

    for far in ["1M", "99999999H", "18446744073709551615H"] {
        call(far, far).await.unwrap();
    }
    failure(call("a", "0n").await, Code::DeadlineExceeded, "GRPC_TIMEOUT");
    for unreadable in ["", "5", "5s", "-5S", "1.5S"] {
        failure(call("a", unreadable).await, Code::InvalidArgument, "MALFORMED_REQUEST");
    }
    assert_eq!(queue(&sidecar, "a").await.length, 0);
}

#[tokio::test]
async fn a_gzip_request_is_read_and_limited_by_its_full_size() {
    let sidecar = Sidecar::dev().await;
    let mut locks = sidecar.locks().send_compressed(Gzip);

    locks.lock(request("a")).await.unwrap();
    let bomb = locks.lock(request(&"n".repeat(1 << 20))).await;

    failure(bomb, Code::ResourceExhausted, "MESSAGE_SIZE");
    assert_eq!(queue(&sidecar, "a").await.length, 1);
    let mut health = HealthClient::new(sidecar.channel()).send_compressed(Gzip);
    health.check(HealthCheckRequest::default()).await.unwrap();
}

#[tokio::test]
async fn each_fault_of_compression_has_the_code_that_grpc_gives_it() {
    let sidecar = Sidecar::dev().await;
    let grpc = RawGrpc::connect(&sidecar).await;
    let message = prost::Message::encode_to_vec(&request("a"));
    let call = async |encoding, flag| {
        grpc.call(LOCK, &[("grpc-encoding", encoding)], framed(flag, &message)).await
    };

    for flag in [0, 1] {
        let status = call("snappy", flag).await.unwrap_err();
        assert_eq!(status.metadata().get("grpc-accept-encoding").unwrap(), "gzip,identity");
        failure(Err::<(), _>(status), Code::Unimplemented, "UNKNOWN_ENCODING");
    }
    failure(call("identity", 1).await, Code::Internal, "MALFORMED_REQUEST");
    failure(call("gzip", 1).await, Code::Internal, "MALFORMED_REQUEST");
    assert_eq!(queue(&sidecar, "a").await.length, 0);
    // A client may leave a small message as it is.
    call("gzip", 0).await.unwrap();
}

#[tokio::test]
async fn only_a_methods_full_name_reaches_it() {
    let sidecar = Sidecar::dev().await;
    let grpc = RawGrpc::connect(&sidecar).await;

    for name in [
        "sidelock.v1.LaterService/ListLocks",
        "sidelock.v1.InspectService/Lock",
        "sidelock.v2.LockService/Lock",
        "v1/lock",
    ] {
        let result = grpc.call(name, &[], plain(request("a"))).await;
        let (message, _) = failure(result, Code::Unimplemented, "UNKNOWN_METHOD");
        assert!(message.contains(name), "{message}");
    }

    grpc.call(LOCK, &[], plain(try_once("a"))).await.unwrap();
    let metrics = sidecar.metrics().await;
    let labels = [("grpc_service", "sidelock.v1.LockService"), ("method", "Lock")];
    assert_eq!(metrics.sum("sidelock_requests_total", &labels), 1.0);
    assert_eq!(metrics.value("sidelock_requests_total"), 1.0);
}

#[tokio::test]
async fn either_protocol_may_open_byte_by_byte() {
    const SETTINGS: u8 = 4;
    let sidecar = Sidecar::dev().await;
    let first_bytes_after = async |opening: &[u8]| {
        let mut stream = TcpStream::connect(sidecar.address()).await.unwrap();
        stream.set_nodelay(true).unwrap();
        for &byte in opening {
            stream.write_u8(byte).await.unwrap();
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let mut answer = [0; 12];
        in_time("an answer comes", stream.read_exact(&mut answer)).await.unwrap();
        answer
    };

    assert_eq!(first_bytes_after(PREFACE).await[3], SETTINGS);
    assert_eq!(&first_bytes_after(b"PRIME /v1/lock HTTP/1.1\r\n\r\n").await, b"HTTP/1.1 405");
}

#[tokio::test]
async fn a_connection_that_falls_silent_in_or_after_the_preface_is_closed() {
    let sidecar = Sidecar::builder().args(["--dev", "--app-timeout", "2s"]).start().await;
    let closed_after = async |bytes: usize| {
        let mut stream = TcpStream::connect(sidecar.address()).await.unwrap();
        stream.write_all(&PREFACE[..bytes]).await.unwrap();
        in_time("it is closed", stream.read_to_end(&mut Vec::new())).await.unwrap();
    };

    tokio::join!(closed_after(1), closed_after(3), closed_after(23), closed_after(24));
}

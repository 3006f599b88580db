//! Health, metrics, logs and traces.

use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    trace::v1::ResourceSpans,
};
use serde_json::Value;
use tokio::sync::mpsc;
use tonic::{
    Code, Request, Response, Status,
    transport::{Channel, Server, server::TcpIncoming},
};

use crate::{
    calls::*,
    support::{Etcd, Sidecar, eventually, http_get, in_time},
    web,
};

struct Receiver(mpsc::UnboundedSender<ResourceSpans>);

#[tonic::async_trait]
impl TraceService for Receiver {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        request
            .into_inner()
            .resource_spans
            .into_iter()
            .for_each(|spans| self.0.send(spans).unwrap());
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

#[tokio::test]
async fn health_ignores_etcd_unless_asked() {
    let mut etcd = Etcd::start().await;
    let admin = Sidecar::start(&etcd).await;
    let status = async |path| http_get(&admin.admin_address(), path).await.0;
    eventually("etcd is reachable", async || status("/readyz?etcd").await == 200).await;

    etcd.kill(0);

    assert_eq!(status("/readyz?etcd").await, 503);
    assert_eq!((status("/healthz").await, status("/readyz").await), (200, 200));
}

#[tokio::test]
async fn the_admin_port_can_take_or_read_no_lock() {
    let sidecar = Sidecar::dev().await;
    let admin = Channel::from_shared(format!("http://{}", sidecar.admin_address())).unwrap();

    let locked =
        lock_service_client::LockServiceClient::new(admin.connect_lazy()).lock(request("a")).await;

    locked.unwrap_err();
    assert_eq!(http_get(&sidecar.admin_address(), "/v1/locks").await.0, 404);
    assert_eq!(queue(&sidecar, "a").await.length, 0);
}

#[tokio::test]
async fn calls_are_counted_by_how_they_ended_and_no_label_names_a_lock() {
    let sidecar = Sidecar::dev().await;
    lock(&sidecar, request("secret-name")).await;
    web::post(&sidecar, "/v1/lock", r#"{"name":"secret-name","wait":"0s"}"#).await;
    web::post(&sidecar, "/v1/lock", r#"{"secret-name":1}"#).await;
    ending(&mut hold(&sidecar, try_once("secret-name")).await).await.unwrap_err();
    drop(wait_in_line(&sidecar, request("secret-name")).await);
    until_queue_has(&sidecar, "secret-name", 1).await;

    let metrics = sidecar.metrics().await;

    for (method, reason) in [
        ("Lock", "OK"),
        ("Lock", "LOCK_BUSY"),
        ("Lock", "UNKNOWN_FIELD"),
        ("Hold", "LOCK_BUSY"),
        ("Hold", "CANCELLED"),
    ] {
        let count =
            metrics.sum("sidelock_requests_total", &[("method", method), ("reason", reason)]);
        assert_eq!(count, 1.0, "{method} {reason}\n{}", metrics.0);
    }
    assert_eq!(metrics.value("sidelock_holds"), 1.0);
    assert!(!metrics.0.to_lowercase().contains("secret"));
}

#[tokio::test]
async fn a_loss_is_one_line_in_which_text_stays_text_and_no_secret_is_logged() {
    let name = "a\" token=1 \u{202e}\u{2028}\\";
    for format in ["text", "json"] {
        let flags = ["--dev", "--log-level=trace", "--log-format", format];
        let sidecar = Sidecar::builder().args(flags).start().await;
        let asked = LockRequest {
            note: HOSTILE.into(),
            request_id: "private-request-id".into(),
            reentry_key: "private-key".into(),
            max_hold: millis(500),
            ..request(name)
        };
        let mut stream = hold(&sidecar, asked).await;
        let grant = granted(&mut stream).await;

        failure(ending(&mut stream).await, Code::FailedPrecondition, "LOCK_LOST");
        unlock(&sidecar, &grant).await;

        sidecar.wait_for_log("max_hold").await;
        let logs = sidecar.logs();
        let losses: Vec<&str> = logs.lines().filter(|line| line.contains("max_hold")).collect();
        assert_eq!(losses.len(), 1, "{logs}");
        if format == "json" {
            assert!(logs.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{logs}");
            assert_eq!(serde_json::from_str::<Value>(losses[0]).unwrap()["cause"], "max_hold");
        } else {
            assert!(losses[0].contains(&format!("name={name:?}")), "{logs}");
        }
        assert!(logs.chars().all(|c| c == '\n' || c.is_ascii() && !c.is_control()), "{logs}");
        assert!(!logs.contains(&grant.handle) && !logs.contains("private"), "{logs}");
    }
}

#[tokio::test]
async fn a_span_reaches_an_otlp_receiver_under_the_callers_trace_even_at_shutdown() {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let endpoint = format!("http://{}", incoming.local_addr().unwrap());
    let (sender, mut received) = mpsc::unbounded_channel();
    let receiver = TraceServiceServer::new(Receiver(sender));
    tokio::spawn(Server::builder().serve_with_incoming(receiver, incoming));
    let builder = Sidecar::builder().args(["--dev", "--drain-timeout=0s"]);
    let sidecar = builder.env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint).start().await;
    let mut traced = Request::new(request("traced-lock"));
    let parent = format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8));
    traced.metadata_mut().insert("traceparent", parent.parse().unwrap());

    sidecar.locks().lock(traced).await.unwrap();
    sidecar.terminate();

    let batch = in_time("a span arrives", received.recv()).await.unwrap();
    let span = &batch.scope_spans[0].spans[0];
    assert_eq!(span.name, "sidelock.v1.LockService/Lock");
    assert_eq!((&span.trace_id, &span.parent_span_id), (&vec![0xab; 16], &vec![0xcd; 8]));
    assert!(format!("{:?}", span.attributes).contains("traced-lock"));
    assert!(format!("{:?}", batch.resource).contains("\"sidelock\""));
}

#[tokio::test]
async fn an_otlp_protocol_that_it_does_not_speak_costs_a_warning_and_no_lock() {
    let builder = Sidecar::builder().arg("--dev").env("OTEL_TRACES_EXPORTER", "otlp");
    let sidecar = builder.env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf").start().await;

    lock(&sidecar, request("a")).await;

    sidecar.wait_for_log("traces are off").await;
}

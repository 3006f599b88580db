//! Spans, as a real OTLP receiver gets them.

use std::collections::HashMap;

use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    common::v1::{KeyValue, any_value::Value},
    trace::v1::{ResourceSpans, Span},
};
use tokio::{net::TcpListener, sync::mpsc};
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};

use crate::{
    calls::*,
    support::{Sidecar, in_time},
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

/// Makes one call, stops the sidecar at once, and returns what it exported.
async fn exported(
    variables: &[(&str, &str)],
    call: impl AsyncFnOnce(&Sidecar),
) -> (HashMap<String, String>, Span) {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let endpoint = format!("http://{}", incoming.local_addr().unwrap());
    let (sender, mut received) = mpsc::unbounded_channel();
    let receiver = TraceServiceServer::new(Receiver(sender));
    tokio::spawn(Server::builder().serve_with_incoming(receiver, incoming));
    let builder = Sidecar::builder().args(["--dev", "--id=pod-1"]);
    let builder = variables.iter().fold(builder, |builder, (name, value)| builder.env(name, value));
    let sidecar = builder.env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint).start().await;

    call(&sidecar).await;
    sidecar.terminate();

    let mut batch = in_time("a span arrives", received.recv()).await.unwrap();
    (as_text(&batch.resource.unwrap().attributes), batch.scope_spans[0].spans.remove(0))
}

fn as_text(attributes: &[KeyValue]) -> HashMap<String, String> {
    let text = |attribute: &KeyValue| match attribute.value.clone().unwrap().value.unwrap() {
        Value::StringValue(text) => text,
        other => format!("{other:?}"),
    };
    attributes.iter().map(|attribute| (attribute.key.clone(), text(attribute))).collect()
}

#[tokio::test]
async fn a_span_reaches_an_otlp_receiver_under_the_callers_trace_even_at_shutdown() {
    let mut traced = Request::new(request("traced-lock"));
    let parent = format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8));
    traced.metadata_mut().insert("traceparent", parent.parse().unwrap());
    traced.metadata_mut().insert("sidelock-owner", "worker%207".parse().unwrap());

    let (resource, span) =
        exported(&[], async |sidecar| drop(sidecar.locks().lock(traced).await.unwrap())).await;

    assert_eq!(span.name, "sidelock.v1.LockService/Lock");
    assert_eq!((&span.trace_id, &span.parent_span_id), (&vec![0xab; 16], &vec![0xcd; 8]));
    let attributes = as_text(&span.attributes);
    for (name, value) in [
        ("sidelock.name", "traced-lock"),
        ("sidelock.owner", "worker 7"),
        ("rpc.system", "grpc"),
        ("rpc.service", "sidelock.v1.LockService"),
        ("rpc.method", "Lock"),
        ("rpc.grpc.status_code", "IntValue(0)"),
    ] {
        assert_eq!(attributes[name], value);
    }
    assert!(!attributes.contains_key("error.type"));
    assert_eq!(resource["service.name"], "sidelock");
    assert_eq!(resource["service.version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(resource["service.instance.id"], "pod-1");
}

#[tokio::test]
async fn a_loss_is_an_error_in_the_stable_conventions() {
    let (_, span) = exported(&[("OTEL_SEMCONV_STABILITY_OPT_IN", "http, rpc")], async |sidecar| {
        let mut stream = hold(sidecar, LockRequest { max_hold: millis(100), ..request("a") }).await;
        ending(&mut stream).await.unwrap_err();
    })
    .await;

    let attributes = as_text(&span.attributes);
    assert_eq!(attributes["rpc.system.name"], "grpc");
    assert_eq!(attributes["rpc.method"], "sidelock.v1.LockService/Hold");
    assert_eq!(attributes["rpc.response.status_code"], "FAILED_PRECONDITION");
    assert_eq!(attributes["error.type"], "FAILED_PRECONDITION");
    assert_eq!(span.status.unwrap().message, "LOCK_LOST");
    // So the wait can be told from the hold.
    assert_eq!(span.events[0].name, "granted");
    assert!(attributes.contains_key("sidelock.wait_seconds"));
}

#[tokio::test]
async fn the_service_is_named_by_its_variable_then_its_attribute_and_by_no_lookalike() {
    for (name, attributes, expected) in [
        ("", "k8s.service.name=web", "sidelock"),
        ("", "service.name = Shop%2C%20EU", "Shop, EU"),
        ("Named", "service.name=shop", "Named"),
    ] {
        let variables = [("OTEL_SERVICE_NAME", name), ("OTEL_RESOURCE_ATTRIBUTES", attributes)];
        let call = async |sidecar: &Sidecar| drop(lock(sidecar, request("a")).await);
        assert_eq!(exported(&variables, call).await.0["service.name"], expected);
    }
}

#[tokio::test]
async fn a_collector_that_never_answers_stops_neither_calls_nor_the_exit() {
    let deaf = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let builder = Sidecar::builder().arg("--dev").env("OTEL_BSP_MAX_QUEUE_SIZE", "4");
    let builder = builder.env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000");
    let endpoint = format!("http://{}", deaf.local_addr().unwrap());
    let mut sidecar = builder.env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint).start().await;

    for _ in 0..20 {
        let grant = lock(&sidecar, request("a")).await;
        assert!(unlock(&sidecar, &grant).await);
    }
    let _export = in_time("an export has begun", deaf.accept()).await.unwrap();
    sidecar.terminate();

    assert!(sidecar.wait_for_exit().await.success());
    assert!(sidecar.logs().contains("the last spans were not exported"), "{}", sidecar.logs());
}

#[tokio::test]
async fn an_otlp_protocol_that_it_does_not_speak_costs_a_warning_and_no_lock() {
    let builder = Sidecar::builder().arg("--dev").env("OTEL_TRACES_EXPORTER", "otlp");
    let sidecar = builder.env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf").start().await;

    lock(&sidecar, request("a")).await;

    sidecar.wait_for_log("traces are off").await;
}

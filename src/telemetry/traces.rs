//! Exports spans over OTLP/gRPC, as the standard `OTEL_*` variables say.
//!
//! The SDK queues them for a thread of its own, and drops those that do not fit.

use std::{env, time::Duration};

use opentelemetry::{KeyValue, trace::TracerProvider};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{
    Resource,
    resource::{EnvResourceDetector, ResourceDetector, TelemetryResourceDetector},
    trace::{SdkTracer, SdkTracerProvider},
};
use percent_encoding::percent_decode_str;

const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Traces(SdkTracerProvider);

impl Traces {
    /// `None` unless the environment asks for traces. Such variables are often injected into every
    /// container of a pod, so ones that cannot be honoured cost a warning, not the locks.
    pub fn from_environment(id: &str) -> Option<Self> {
        let wanted = match variable("OTEL_TRACES_EXPORTER") {
            Some(exporters) => exporters.split(',').any(|exporter| exporter.trim() == "otlp"),
            None => otlp_variable("ENDPOINT").is_some(),
        };
        if !wanted || variable("OTEL_SDK_DISABLED").is_some_and(|disabled| disabled == "true") {
            return None;
        }
        Self::start(id).inspect_err(|error| tracing::warn!(%error, "traces are off")).ok()
    }

    pub fn tracer(&self) -> SdkTracer {
        self.0.tracer("sidelock")
    }

    pub async fn flush(self) {
        // This blocks, and the exporter needs the runtime's only thread meanwhile.
        let flush =
            tokio::task::spawn_blocking(move || self.0.shutdown_with_timeout(FLUSH_TIMEOUT));
        if let Ok(Err(error)) = flush.await {
            tracing::warn!(%error, "the last spans were not exported");
        }
    }

    fn start(id: &str) -> anyhow::Result<Self> {
        if let Some(protocol) = otlp_variable("PROTOCOL").filter(|protocol| protocol != "grpc") {
            anyhow::bail!("OTEL_EXPORTER_OTLP_PROTOCOL is {protocol:?}, and sidelock speaks grpc");
        }
        let exporter = SpanExporter::builder().with_tonic().build()?;
        let provider = SdkTracerProvider::builder().with_resource(resource(id));
        Ok(Self(provider.with_batch_exporter(exporter).build()))
    }
}

/// Later entries replace earlier ones.
fn resource(id: &str) -> Resource {
    let given = EnvResourceDetector::new().detect();
    // The specification has these values percent-encoded, and the SDK leaves them so.
    let given = given.iter().filter(|(_, value)| !value.as_str().is_empty()).map(|(key, value)| {
        let value = percent_decode_str(&value.as_str()).decode_utf8_lossy().into_owned();
        KeyValue::new(key.clone(), value)
    });
    let name = env::var("OTEL_SERVICE_NAME").ok().filter(|name| !name.is_empty());
    Resource::builder_empty()
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_service_name("sidelock")
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_attribute(KeyValue::new("service.instance.id", id.to_owned()))
        .with_attributes(given)
        .with_attributes(name.map(|name| KeyValue::new("service.name", name)))
        .build()
}

fn otlp_variable(setting: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty()).map(|value| value.to_lowercase())
}

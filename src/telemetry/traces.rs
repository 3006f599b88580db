//! Exports spans over OTLP/gRPC, as the standard `OTEL_*` variables say.

use std::{env, time::Duration};

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{
    Resource,
    trace::{SdkTracer, SdkTracerProvider},
};

const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Traces(SdkTracerProvider);

impl Traces {
    /// `None` unless the environment asks for traces. Such variables are often injected into every
    /// container of a pod, so ones that cannot be honoured cost a warning, not the locks.
    pub fn from_environment() -> Option<Self> {
        let wanted = match variable("OTEL_TRACES_EXPORTER") {
            Some(exporters) => exporters.split(',').any(|exporter| exporter.trim() == "otlp"),
            None => otlp_variable("ENDPOINT").is_some(),
        };
        if !wanted || variable("OTEL_SDK_DISABLED").is_some_and(|disabled| disabled == "true") {
            return None;
        }
        Self::start().inspect_err(|error| tracing::warn!(%error, "traces are off")).ok()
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

    fn start() -> anyhow::Result<Self> {
        if let Some(protocol) = otlp_variable("PROTOCOL").filter(|protocol| protocol != "grpc") {
            anyhow::bail!("OTEL_EXPORTER_OTLP_PROTOCOL is {protocol:?}, and sidelock speaks grpc");
        }
        let exporter = SpanExporter::builder().with_tonic().build()?;
        let named = variable("OTEL_SERVICE_NAME").is_some()
            || variable("OTEL_RESOURCE_ATTRIBUTES")
                .is_some_and(|all| all.contains("service.name="));
        let resource = Resource::builder();
        let resource = if named { resource } else { resource.with_service_name("sidelock") };
        let provider = SdkTracerProvider::builder().with_resource(resource.build());
        Ok(Self(provider.with_batch_exporter(exporter).build()))
    }
}

fn otlp_variable(setting: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty()).map(|value| value.to_lowercase())
}

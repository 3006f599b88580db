//! Counts calls by how they ended.

use std::borrow::Cow;

use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};

use super::ending::CallEnd;
use crate::api::method::Method;

pub struct CallCounts(Family<CallLabels, Counter>);

/// All come from fixed sets, never from a request.
#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct CallLabels {
    /// Not `service`, which the Prometheus operator puts on every series.
    grpc_service: &'static str,
    method: &'static str,
    reason: Cow<'static, str>,
}

impl CallCounts {
    pub fn register(registry: &mut Registry) -> Self {
        let requests = Family::default();
        registry.register("sidelock_requests", "Calls that have ended", requests.clone());
        Self(requests)
    }

    pub fn count(&self, method: &'static Method, end: CallEnd) {
        let labels =
            CallLabels { grpc_service: &method.service, method: &method.name, reason: end.reason };
        self.0.get_or_create(&labels).inc();
    }
}

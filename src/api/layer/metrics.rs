//! Counts calls by how they ended.

use std::borrow::Cow;

use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};

use super::{Call, Concern, ConcernLayer, Next, Pending, ending::on_ending};

pub fn metrics(registry: &mut Registry) -> ConcernLayer<Metrics> {
    let requests = Family::default();
    registry.register("sidelock_requests", "Calls that have ended", requests.clone());
    ConcernLayer(Metrics { requests })
}

#[derive(Clone)]
pub struct Metrics {
    requests: Family<Labels, Counter>,
}

/// Both come from fixed sets, never from a request.
#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Labels {
    method: &'static str,
    reason: Cow<'static, str>,
}

impl<B> Concern<B> for Metrics {
    type Body = B;

    fn around(&self, call: Call<B>, next: impl Next<B>) -> Pending {
        let (method, requests) = (call.method, self.requests.clone());
        on_ending(method, next.run(call), move |ending| {
            requests.get_or_create(&Labels { method: &method.name, reason: ending.reason }).inc();
        })
    }
}

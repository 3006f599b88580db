//! The store that the flags choose, and what `sidelock doctor` hears about it.

use std::sync::Arc;

use futures_util::FutureExt;
use prometheus_client::registry::Registry;

use super::Args;
use crate::{
    api::Diagnose,
    engine::Config,
    store::{
        Finding, Store,
        etcd::{EtcdStore, ExpiryMetric},
        memory::MemoryStore,
    },
};

const DEV_WARNING: &str = "--dev keeps locks in this process's memory: they exclude no other \
                           sidecar's callers, and are forgotten when it stops";

#[derive(Clone)]
pub enum Backend {
    Etcd(Arc<EtcdStore>),
    Memory(Arc<MemoryStore>),
}

impl Backend {
    /// Connects to nothing yet, so the sidecar starts while etcd is down.
    pub fn open(args: &Args, registry: &mut Registry) -> anyhow::Result<Self> {
        if !args.dev {
            let store = Arc::new(EtcdStore::new(args.etcd.clone(), &args.prefix)?);
            registry.register_collector(Box::new(ExpiryMetric::new(store.clone())));
            return Ok(Self::Etcd(store));
        }
        tracing::warn!("{DEV_WARNING}; never use it in production");
        tracing::warn!(
            "--dev counts its fencing tokens from the clock, below those of any real sidecar: a \
             database that has stored a real token refuses them"
        );
        Ok(Self::Memory(Arc::new(MemoryStore::start())))
    }

    pub fn store(&self) -> Arc<dyn Store> {
        match self {
            Self::Etcd(store) => store.clone(),
            Self::Memory(store) => store.clone(),
        }
    }

    pub fn into_diagnose(self, config: &Config) -> Diagnose {
        let (version, id, prefix) = (env!("CARGO_PKG_VERSION"), &config.id, config.layout.prefix());
        let sidecar = Finding::ok(
            "sidecar",
            format!("sidelock {version} with id {id:?} and prefix {prefix:?}"),
        );
        Box::new(move || {
            let (backend, sidecar) = (self.clone(), sidecar.clone());
            async move { [vec![sidecar], backend.findings().await].concat() }.boxed()
        })
    }

    async fn findings(&self) -> Vec<Finding> {
        match self {
            Self::Etcd(store) => store.diagnose().await,
            Self::Memory(_) => vec![Finding::warning(
                "store",
                DEV_WARNING,
                "outside development, replace --dev with --endpoints",
            )],
        }
    }
}

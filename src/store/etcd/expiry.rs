//! Announces that a certificate is about to expire, in `doctor` and in a metric.
//!
//! Open connections outlive their certificates, so an expiry would show only at the next failover.

use std::{
    fmt,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use prometheus_client::{collector::Collector, encoding::DescriptorEncoder, metrics::MetricType};
use x509_parser::certificate::Validity;

use super::{EtcdStore, connection::Connection, tls::TlsFiles};
use crate::store::Finding;

/// The alert in deploy/monitoring gives as much.
const NOTICE: Duration = Duration::from_hours(30 * 24);
const TIME_BETWEEN_LOOKS: Duration = Duration::from_mins(10);

struct Certificate {
    label: &'static str,
    /// Of its finding.
    subject: &'static str,
    name: &'static str,
    validity: fn(&TlsFiles) -> Option<Validity>,
}

const CERTIFICATES: [Certificate; 3] = [
    Certificate {
        label: "client",
        subject: "certificate",
        name: "--cert",
        validity: TlsFiles::client_validity,
    },
    Certificate {
        label: "authority",
        subject: "authority",
        name: "--cacert",
        validity: TlsFiles::authority_validity,
    },
    Certificate {
        label: "etcd",
        subject: "etcd's certificate",
        name: "etcd's --cert-file",
        validity: TlsFiles::etcd_validity,
    },
];

pub fn findings(tls: &TlsFiles) -> impl Iterator<Item = Finding> {
    CERTIFICATES.iter().filter_map(|Certificate { subject, name, validity, .. }| {
        let validity = validity(tls)?;
        let detail =
            format!("{name} is valid from {} until {}", validity.not_before, validity.not_after);
        Some(if !validity.is_valid() {
            Finding::error(subject, detail, format!("renew {name}, or correct this host's clock"))
        } else if ends_soon(&validity) {
            Finding::warning(subject, detail, format!("renew {name}; the sidecar needs no restart"))
        } else {
            Finding::ok(subject, detail)
        })
    })
}

fn ends_soon(validity: &Validity) -> bool {
    validity.time_to_expiration().is_none_or(|left| left < NOTICE)
}

/// Reads the files at each scrape.
pub struct ExpiryMetric {
    store: Arc<EtcdStore>,
    last_look: Mutex<Option<Instant>>,
}

impl ExpiryMetric {
    pub fn new(store: Arc<EtcdStore>) -> Self {
        Self { store, last_look: Mutex::default() }
    }

    /// etcd shows a renewed certificate only to a new connection, and ours may last for years.
    fn look_at_etcd_again(&self) {
        let mut last_look = self.last_look.lock().expect("no panic while locked");
        if last_look.is_some_and(|at| at.elapsed() < TIME_BETWEEN_LOOKS) {
            return;
        }
        *last_look = Some(Instant::now());
        let store = self.store.clone();
        tokio::spawn(async move {
            let _turn = store.diagnosing.lock().await;
            let settings = &store.census.settings;
            for transport in settings.endpoints.iter().flat_map(|it| settings.transport(it)) {
                // The handshake is all that counts.
                let _ = Connection::open(settings, transport, None, Arc::default()).await;
            }
        });
    }
}

impl Collector for ExpiryMetric {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let tls = &self.store.census.settings.tls;
        if tls.etcd_validity().is_some_and(|validity| ends_soon(&validity)) {
            self.look_at_etcd_again();
        }
        let mut metric = encoder.encode_descriptor(
            "sidelock_certificate_expiry_timestamp_seconds",
            "When a certificate for the connections to etcd expires.",
            None,
            MetricType::Gauge,
        )?;
        for Certificate { label, validity, .. } in CERTIFICATES {
            if let Some(validity) = validity(tls) {
                let labels = [("certificate", label)];
                metric.encode_family(&labels)?.encode_gauge(&validity.not_after.timestamp())?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for ExpiryMetric {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("ExpiryMetric")
    }
}

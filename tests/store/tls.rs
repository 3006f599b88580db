//! TLS to etcd, through the real binary.

use sidelock::internals::proto::Severity;

use crate::{
    locks::*,
    pki::Pki,
    support::{Port, Sidecar},
};

#[tokio::test]
async fn etcd_is_trusted_only_with_the_right_ca() {
    let (pki, other) = (Pki::new(), Pki::new());
    let etcd = pki.etcd(false).await;

    expect_locks_to_work(&pki.trusting(&etcd).start().await).await;

    let by_system_roots = Sidecar::builder().env("SSL_CERT_FILE", pki.path("ca"));
    expect_locks_to_work(&by_system_roots.endpoints(etcd.endpoints()).start().await).await;

    let misled = other.trusting(&etcd).start().await;
    misled.wait_for_log("invalid peer certificate").await;
    expect_fix(&misled, &etcd.endpoint(0), Severity::Error, "--cacert").await;
}

#[tokio::test]
async fn a_client_certificate_comes_from_flags_or_from_etcdctl_variables() {
    let pki = Pki::new();
    let mut etcd = pki.etcd(true).await;
    crate::auth::add_user(&etcd).await;
    etcd.enable_auth().await;

    let by_flags = pki.identified(&etcd).start().await;
    let by_variables = Sidecar::builder()
        .env("ETCDCTL_ENDPOINTS", etcd.endpoints())
        .env("ETCDCTL_CACERT", pki.path("ca"))
        .env("ETCDCTL_CERT", pki.path("cert"))
        .env("ETCDCTL_KEY", pki.path("key"));
    expect_a_hand_off(&by_flags, &by_variables.start().await).await;
    expect_finding(&by_flags, "tls", Severity::Ok).await;

    let anonymous = pki.trusting(&etcd).start().await;
    expect_fix(&anonymous, &etcd.endpoint(0), Severity::Error, "--cert").await;
}

#[tokio::test]
async fn rotated_certificates_need_no_restart() {
    let pki = Pki::new();
    let mut etcd = pki.etcd(true).await;
    let sidecar = pki.identified(&etcd).start().await;
    expect_locks_to_work(&sidecar).await;

    // With a new CA, neither end accepts anything that the other had before.
    pki.replace_everything();
    etcd.restart(0);

    expect_locks_to_work(&sidecar).await;
}

#[tokio::test]
async fn a_key_that_does_not_fit_the_certificate_stops_the_start() {
    let (pki, other) = (Pki::new(), Pki::new());
    let files =
        ["--cacert", &pki.path("ca"), "--cert", &pki.path("cert"), "--key", &other.path("key")];

    let unused = Port::claim();
    let said = Sidecar::builder().endpoints(unused.address()).args(files).refusal().await;

    assert!(said.contains("--key"), "{said}");
}

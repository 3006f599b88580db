//! TLS to etcd, through the real binary.

use std::{fs, process::Command};

use etcd_client::{Certificate, Identity, TlsOptions};
use sidelock::internals::proto::Severity;
use tempfile::TempDir;

use crate::{
    locks::*,
    support::{Etcd, Port, Sidecar, SidecarBuilder},
};

/// A CA, and one certificate for loopback that serves both ends.
struct Pki(TempDir);

impl Pki {
    fn new() -> Self {
        let pki = Self(tempfile::tempdir().unwrap());
        pki.replace_everything();
        pki
    }

    fn replace_everything(&self) {
        let extensions = "subjectAltName=IP:127.0.0.1\nextendedKeyUsage=serverAuth,clientAuth";
        fs::write(self.path("extensions"), extensions).unwrap();
        for arguments in [
            "ecparam -genkey -name prime256v1 -noout -out ca-key",
            "req -x509 -key ca-key -subj /CN=ca -days 2 -out ca",
            "ecparam -genkey -name prime256v1 -noout -out key",
            "req -new -key key -subj /CN=sidelock -out request",
            "x509 -req -in request -CA ca -CAkey ca-key -set_serial 1 -extfile extensions -out cert",
        ] {
            let mut openssl = Command::new("openssl");
            let output = openssl.current_dir(&self.0).args(arguments.split(' ')).output().unwrap();
            assert!(output.status.success(), "{output:?}");
        }
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    async fn etcd(&self, wants_client_certificate: bool) -> Etcd {
        let read = |name| fs::read(self.path(name)).unwrap();
        let tls = TlsOptions::new()
            .ca_certificate(Certificate::from_pem(read("ca")))
            .identity(Identity::from_pem(read("cert"), read("key")));
        let mut flags = vec![
            format!("--cert-file={}", self.path("cert")),
            format!("--key-file={}", self.path("key")),
        ];
        if wants_client_certificate {
            flags.push(format!("--trusted-ca-file={}", self.path("ca")));
            flags.push("--client-cert-auth".into());
        }
        Etcd::builder().tls(tls).flags(flags).start().await
    }

    fn trusting(&self, etcd: &Etcd) -> SidecarBuilder {
        Sidecar::builder().endpoints(etcd.address(0)).args(["--cacert", &self.path("ca")])
    }

    fn identified(&self, etcd: &Etcd) -> SidecarBuilder {
        self.trusting(etcd).args(["--cert", &self.path("cert"), "--key", &self.path("key")])
    }
}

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

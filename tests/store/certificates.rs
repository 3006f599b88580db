//! Certificates that etcdctl takes and rustls would not: each works, or its cure is named. And
//! those that are about to expire.

use std::{env, fs, time::SystemTime};

use sidelock::internals::proto::Severity;
use tempfile::TempDir;

use crate::{
    locks::*,
    pki::Pki,
    support::{Etcd, Port, Process, Sidecar, clean_command, eventually},
};

/// An etcd that the harness's own client might not accept.
struct Server {
    port: Port,
    directory: TempDir,
    _rest: (Process, Port),
}

impl Server {
    fn start(flags: &[String]) -> Self {
        let (port, peer_port, directory) =
            (Port::claim(), Port::claim(), tempfile::tempdir().unwrap());
        let (url, peer_url) =
            (format!("https://{}", port.address()), format!("http://{}", peer_port.address()));
        let words = format!(
            "--data-dir=data --heartbeat-interval=10 --election-timeout=100 \
             --listen-client-urls={url} --advertise-client-urls={url} --listen-peer-urls={peer_url} \
             --initial-advertise-peer-urls={peer_url} --initial-cluster=default={peer_url}"
        );
        let mut command = clean_command(env::var_os("ETCD").unwrap_or_else(|| "etcd".into()));
        command.args(words.split_whitespace()).args(flags).current_dir(&directory);
        Self { port, directory, _rest: (Process::spawn(command), peer_port) }
    }

    fn showing(pki: &Pki, cert: &str) -> Self {
        Self::start(&[
            format!("--cert-file={}", pki.path(cert)),
            format!("--key-file={}", pki.path("key")),
        ])
    }

    fn endpoint(&self) -> String {
        format!("https://{}", self.port.address())
    }

    async fn sidecar(&self, cacert: &str) -> Sidecar {
        Sidecar::builder().endpoints(self.endpoint()).args(["--cacert", cacert]).start().await
    }
}

fn self_sign(pki: &Pki, out: &str, address: &str) {
    pki.openssl(&format!(
        "req -x509 -key key -subj /CN=etcd -addext subjectAltName=IP:{address} -days 2 -out {out}"
    ));
}

#[tokio::test]
async fn a_self_signed_certificate_is_trusted_when_it_is_the_cacert_and_no_lookalike_is() {
    let (pki, other) = (Pki::new(), Pki::new());
    self_sign(&pki, "self", "127.0.0.1");
    self_sign(&other, "self", "127.0.0.1");
    let server = Server::showing(&pki, "self");

    let (first, second) =
        (server.sidecar(&pki.path("self")).await, server.sidecar(&pki.path("self")).await);
    expect_everything_to_work(&first, &second).await;

    let misled = server.sidecar(&other.path("self")).await;
    expect_fix(&misled, &server.endpoint(), Severity::Error, "as --cacert").await;
}

#[tokio::test]
async fn a_certificate_that_is_the_cacert_must_still_be_current_and_name_the_host() {
    let pki = Pki::new();
    self_sign(&pki, "elsewhere", "127.0.0.9");
    pki.openssl("x509 -req -in request -signkey key -extfile extensions -days -1 -out expired");

    for (cert, cure) in [("elsewhere", "subject alternative names"), ("expired", "renew etcd's")] {
        let server = Server::showing(&pki, cert);
        let sidecar = server.sidecar(&pki.path(cert)).await;

        expect_fix(&sidecar, &server.endpoint(), Severity::Error, cure).await;
    }
}

#[tokio::test]
async fn auto_tls_is_named_as_the_cause() {
    let (server, pki) = (Server::start(&["--auto-tls".into()]), Pki::new());
    let cert = server.directory.path().join("data/fixtures/client/cert.pem");

    let other_ca = server.sidecar(&pki.path("ca")).await;
    expect_fix(&other_ca, &server.endpoint(), Severity::Error, "--auto-tls").await;

    let builder = Sidecar::builder().endpoints(server.endpoint());
    let said = builder.arg("--cacert").arg(&cert).refusal().await;
    assert!(said.contains(cert.to_str().unwrap()) && said.contains("P-256"), "{said}");
}

#[tokio::test]
async fn a_client_certificate_that_cannot_be_used_stops_the_start_with_its_file_and_cure() {
    let (pki, unused) = (Pki::new(), Port::claim());
    pki.openssl("ecparam -genkey -name secp521r1 -noout -out p521-key");
    pki.openssl("req -x509 -key p521-key -subj /CN=sidelock -out p521");
    pki.openssl("pkey -in key -aes128 -passout pass:hunter2 -out encrypted");
    fs::write(pki.path("v1"), include_str!("version_1.pem")).unwrap();

    for (cert, key, culprit, cure) in [
        ("v1", "key", "v1", "-extfile"),
        ("p521", "p521-key", "p521", "P-256"),
        ("cert", "encrypted", "encrypted", "openssl pkey"),
        ("cert", "ca", "ca", "holds no key"),
    ] {
        let files =
            ["--cert", &pki.path(cert), "--key", &pki.path(key), "--cacert", &pki.path("ca")];
        let said = Sidecar::builder().endpoints(unused.address()).args(files).refusal().await;

        assert!(said.contains(&pki.path(culprit)) && said.contains(cure), "{said}");
    }
}

#[tokio::test]
async fn files_may_come_from_windows_or_a_template_and_doctor_sees_one_that_has_expired() {
    let pki = Pki::new();
    let etcd = pki.etcd(true).await;
    for name in ["ca", "cert", "key"] {
        let text = fs::read_to_string(pki.path(name)).unwrap().replace('\n', "\r\n    ");
        fs::write(pki.path(&format!("messy-{name}")), format!("\u{feff}{text}")).unwrap();
    }
    let sidecar = Sidecar::builder()
        .endpoints(etcd.address(0))
        .env("SIDELOCK_CACERT", format!("\"{}\"", pki.path("messy-ca")))
        .env("SIDELOCK_CERT", format!("{}\r", pki.path("messy-cert")))
        .env("ETCDCTL_KEY", format!(" '{}'\n", pki.path("messy-key")));
    let sidecar = sidecar.start().await;
    expect_locks_to_work(&sidecar).await;
    expect_finding(&sidecar, "certificate", Severity::Ok).await;

    pki.openssl(
        "x509 -req -in request -CA ca -CAkey ca-key -set_serial 2 -extfile extensions -days -1 \
         -out messy-cert",
    );

    expect_fix(&sidecar, "certificate", Severity::Error, "renew --cert").await;
}

async fn days_left(sidecar: &Sidecar, certificate: &str) -> f64 {
    let name = "sidelock_certificate_expiry_timestamp_seconds";
    let expiry = sidecar.metrics().await.sum(name, &[("certificate", certificate)]);
    ((expiry - SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()) / 86_400.0).round()
}

#[tokio::test]
async fn each_certificate_is_announced_a_month_before_its_end_until_it_is_renewed() {
    let pki = Pki::new();
    let issue = |out: &str, days: u32| {
        pki.openssl(&format!(
            "x509 -req -in request -CA ca -CAkey ca-key -set_serial 2 -extfile extensions \
             -days {days} -out {out}"
        ));
    };
    // Beside etcd's authority, the bundle has one that ends sooner and one that ends later.
    let bundle = |days: u32| {
        let authorities = [("sooner", 1), ("ca", days), ("later", 900)].map(|(name, days)| {
            pki.openssl(&format!("req -x509 -key ca-key -subj /CN={name} -days {days} -out one"));
            fs::read_to_string(pki.path("one")).unwrap()
        });
        fs::write(pki.path("bundle"), authorities.concat()).unwrap();
    };
    issue("client", 29);
    bundle(28);
    issue("server", 27);
    let server = Server::showing(&pki, "server");
    let sidecar = Sidecar::builder()
        .endpoints(server.endpoint())
        .args(["--cacert", &pki.path("bundle")])
        .args(["--cert", &pki.path("client"), "--key", &pki.path("key")]);
    let sidecar = sidecar.start().await;

    expect_fix(&sidecar, "certificate", Severity::Warning, "renew --cert").await;
    expect_fix(&sidecar, "authority", Severity::Warning, "renew --cacert").await;
    expect_fix(&sidecar, "etcd's certificate", Severity::Warning, "renew etcd's").await;

    issue("client", 31);
    bundle(32);
    issue("server", 33);

    for (certificate, days) in [("etcd", 33.0), ("client", 31.0), ("authority", 32.0)] {
        eventually(certificate, async || days_left(&sidecar, certificate).await == days).await;
    }
    for subject in ["certificate", "authority", "etcd's certificate"] {
        expect_finding(&sidecar, subject, Severity::Ok).await;
    }
}

#[tokio::test]
async fn tls_to_an_etcd_without_it_is_an_error_that_the_log_has_advice_for() {
    let (pki, etcd) = (Pki::new(), Etcd::start().await);

    let sidecar = pki.trusting(&etcd).start().await;

    eventually("the log has advice", async || sidecar.logs().contains(" TLS ")).await;
    assert_eq!(doctor(&sidecar).await, 1);
}

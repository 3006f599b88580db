//! Certificates, as openssl makes them.

use std::{fs, process::Command};

use etcd_client::{Certificate, Identity, TlsOptions};
use tempfile::TempDir;

use crate::support::{Etcd, Sidecar, SidecarBuilder};

/// A CA, and one certificate for loopback that serves both ends.
pub struct Pki(TempDir);

impl Pki {
    pub fn new() -> Self {
        let pki = Self(tempfile::tempdir().unwrap());
        pki.replace_everything();
        pki
    }

    pub fn replace_everything(&self) {
        let extensions = "subjectAltName=IP:127.0.0.1\nextendedKeyUsage=serverAuth,clientAuth";
        fs::write(self.path("extensions"), extensions).unwrap();
        for arguments in [
            "ecparam -genkey -name prime256v1 -noout -out ca-key",
            "req -x509 -key ca-key -subj /CN=ca -days 90 -out ca",
            "ecparam -genkey -name prime256v1 -noout -out key",
            "req -new -key key -subj /CN=sidelock -out request",
            "x509 -req -in request -CA ca -CAkey ca-key -set_serial 1 -extfile extensions -days 60 \
             -out cert",
        ] {
            self.openssl(arguments);
        }
    }

    pub fn openssl(&self, arguments: &str) {
        let mut openssl = Command::new("openssl");
        let output = openssl.current_dir(&self.0).args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    pub async fn etcd(&self, wants_client_certificate: bool) -> Etcd {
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

    pub fn trusting(&self, etcd: &Etcd) -> SidecarBuilder {
        Sidecar::builder().endpoints(etcd.address(0)).args(["--cacert", &self.path("ca")])
    }

    pub fn identified(&self, etcd: &Etcd) -> SidecarBuilder {
        self.trusting(etcd).args(["--cert", &self.path("cert"), "--key", &self.path("key")])
    }
}

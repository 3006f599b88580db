//! The certificate files: what is wrong with them, and whom they let us trust.

use std::{
    collections::HashMap,
    iter,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, bail, ensure};
use http::Uri;
use rustls::{
    CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tonic::transport::{self, ClientTlsConfig, Identity};
use x509_parser::{
    certificate::{Validity, X509Certificate},
    oid_registry::{OID_EC_P256, OID_NIST_EC_P384, OID_SIG_ED25519},
    parse_x509_certificate,
    public_key::PublicKey,
    x509::X509Version,
};

use super::settings::read;
use crate::tidy::BYTE_ORDER_MARK;

pub const USABLE_KEYS: &str = "a key of P-256, P-384, Ed25519 or RSA from 2048 to 4096 bits";

pub struct TlsFiles {
    cacert: Option<PathBuf>,
    /// A certificate and its key.
    identity: Option<(PathBuf, PathBuf)>,
    shown: ShownChains,
}

/// What each endpoint showed at its latest handshake. Only [`Trust`] gets to see that.
type ShownChains = Arc<Mutex<HashMap<Uri, Vec<CertificateDer<'static>>>>>;

impl TlsFiles {
    pub fn new(
        cacert: Option<PathBuf>,
        cert: Option<PathBuf>,
        key: Option<PathBuf>,
    ) -> anyhow::Result<Self> {
        let identity = match (cert, key) {
            (Some(cert), Some(key)) => Some((cert, key)),
            (None, None) => None,
            (Some(_), None) => bail!("--cert needs --key"),
            (None, Some(_)) => bail!("--key needs --cert"),
        };
        Ok(Self { cacert, identity, shown: ShownChains::default() })
    }

    pub fn are_given(&self) -> bool {
        self.cacert.is_some() || self.identity.is_some()
    }

    /// Adds TLS to `host`, with the files as they are now.
    pub fn secure(
        &self,
        transport: transport::Endpoint,
        host: &str,
    ) -> anyhow::Result<transport::Endpoint> {
        let mut tls = ClientTlsConfig::new().domain_name(host);
        if let Some((cert, key)) = &self.identity {
            tls = tls.identity(identity(cert, key)?);
        }
        match &self.cacert {
            Some(path) => {
                let trust = Trust::read(path, transport.uri().clone(), self.shown.clone())?;
                transport.tls_config_with_verifier(tls, Arc::new(trust))
            }
            None => transport.tls_config(tls.with_native_roots()),
        }
        .context("cannot set up TLS; check --cacert, and that --key is the key of --cert")
    }

    /// Of `--cert` and its chain. A file that cannot be read has none: connecting reports that.
    pub fn client_validity(&self) -> Option<Validity> {
        let (path, _) = self.identity.as_ref()?;
        first_to_end(&certificates("--cert", path, &pem("--cert", path).ok()?).ok()?)
    }

    /// Of the one in `--cacert` that etcd depends on. A bundle may have expired ones beside it.
    pub fn authority_validity(&self) -> Option<Validity> {
        let path = self.cacert.as_ref()?;
        let listed = certificates("--cacert", path, &pem("--cacert", path).ok()?).ok()?;
        let shown = self.shown_certificates();
        let has_issued = |authority: &X509Certificate| {
            parsed(&shown).any(|it| it.issuer().as_raw() == authority.subject().as_raw())
        };
        let authority = parsed(&listed).max_by_key(|it| (has_issued(it), it.validity().not_after));
        authority.map(|it| it.validity().clone())
    }

    /// Of the members that have been reached.
    pub fn etcd_validity(&self) -> Option<Validity> {
        first_to_end(&self.shown_certificates())
    }

    fn shown_certificates(&self) -> Vec<CertificateDer<'static>> {
        self.shown.lock().expect("no panic while locked").values().flatten().cloned().collect()
    }
}

fn first_to_end(certificates: &[CertificateDer]) -> Option<Validity> {
    parsed(certificates).map(|it| it.validity().clone()).min_by_key(|it| it.not_after)
}

fn parsed<'a>(certificates: &'a [CertificateDer]) -> impl Iterator<Item = X509Certificate<'a>> {
    certificates.iter().filter_map(|der| Some(parse_x509_certificate(der).ok()?.1))
}

/// rustls takes less than etcdctl does, and would not say which file it minds, or why.
fn identity(cert: &Path, key: &Path) -> anyhow::Result<Identity> {
    let (cert_pem, key_pem) = (pem("--cert", cert)?, pem("--key", key)?);
    let chain = certificates("--cert", cert, &cert_pem)?;
    let own = parse("--cert", cert, &chain[0])?;
    let (cert, key) = (cert.display(), key.display());
    ensure!(
        own.version() == X509Version::V3,
        "--cert {cert} is not X.509 version 3; issue it again with an extension, as `openssl x509 \
         -req -extfile FILE` does with the line extendedKeyUsage=clientAuth in FILE"
    );
    ensure!(has_usable_key(&own), "--cert {cert} has an unusable key; issue it with {USABLE_KEYS}");
    ensure!(
        !key_pem.contains("ENCRYPTED"),
        "--key {key} is encrypted; decrypt it with `openssl pkey`"
    );
    ensure!(
        PrivateKeyDer::from_pem_slice(key_pem.as_bytes()).is_ok(),
        "--key {key} holds no key in PEM format"
    );
    Ok(Identity::from_pem(cert_pem, key_pem))
}

/// Trusts what etcdctl trusts: a certificate that one of `--cacert` signed, or that is itself
/// among them. `openssl req -x509` marks its certificates as CAs, which rustls takes from no server.
#[derive(Debug)]
struct Trust {
    listed: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
    endpoint: Uri,
    shown: ShownChains,
}

impl Trust {
    fn read(path: &Path, endpoint: Uri, shown: ShownChains) -> anyhow::Result<Self> {
        let listed = certificates("--cacert", path, &pem("--cacert", path)?)?;
        ensure!(
            parsed(&listed).any(|it| has_usable_key(&it)),
            "--cacert {} has no certificate with a usable key (etcd's --auto-tls makes P-521); \
             issue etcd's --cert-file and its CA with {USABLE_KEYS}",
            path.display()
        );
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(listed.iter().cloned());
        // The provider that tonic uses for the rest of the handshake.
        #[allow(deprecated)]
        let algorithms = crypto::ring::default_provider().signature_verification_algorithms;
        Ok(Self { listed, roots, algorithms, endpoint, shown })
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let chain = iter::once(shown).chain(intermediates).map(|it| it.clone().into_owned());
        (self.shown.lock().expect("no panic while locked"))
            .insert(self.endpoint.clone(), chain.collect());

        let parsed = ParsedCertificate::try_from(shown)?;
        if self.listed.contains(shown) {
            check_dates(shown, now)?;
        } else {
            let (roots, algorithms) = (&self.roots, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                algorithms,
            )?;
        }
        verify_server_name(&parsed, host)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, signer, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, signer, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn check_dates(certificate: &[u8], now: UnixTime) -> Result<(), CertificateError> {
    let (_, parsed) =
        parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?;
    match now.as_secs() as i64 {
        now if now < parsed.validity().not_before.timestamp() => Err(CertificateError::NotValidYet),
        now if now > parsed.validity().not_after.timestamp() => Err(CertificateError::Expired),
        _ => Ok(()),
    }
}

fn has_usable_key(certificate: &X509Certificate) -> bool {
    let key = certificate.public_key();
    match key.parsed() {
        Ok(PublicKey::RSA(rsa)) => rsa.key_size() >= 2048,
        Ok(PublicKey::EC(_)) => (key.algorithm.parameters.as_ref())
            .and_then(|curve| curve.as_oid().ok())
            .is_some_and(|curve| curve == OID_EC_P256 || curve == OID_NIST_EC_P384),
        _ => key.algorithm.algorithm == OID_SIG_ED25519,
    }
}

/// An editor may have added a byte order mark, and a template may have indented the lines.
fn pem(flag: &str, path: &Path) -> anyhow::Result<String> {
    let text = read(flag, path)?.replace(BYTE_ORDER_MARK, "");
    Ok(text.lines().flat_map(|line| [line.trim(), "\n"]).collect())
}

/// At least one.
fn certificates(
    flag: &str,
    path: &Path,
    pem: &str,
) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let found = found.with_context(|| format!("{flag} {} is damaged", path.display()))?;
    ensure!(!found.is_empty(), "{flag} {} holds no certificate in PEM format", path.display());
    Ok(found)
}

fn parse<'a>(flag: &str, path: &Path, der: &'a [u8]) -> anyhow::Result<X509Certificate<'a>> {
    Ok(parse_x509_certificate(der)
        .with_context(|| format!("{flag} {} is damaged", path.display()))?
        .1)
}

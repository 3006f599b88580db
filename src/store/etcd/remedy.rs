//! What to do about a member that cannot be used, for the log and for `sidelock doctor`.

use rustls::{AlertDescription, CertificateError, Error};

use super::{endpoint::Endpoint, errors::FaultKind, tls::USABLE_KEYS};

const CLIENT_CERTIFICATE: &str =
    "give --cert and --key, current and signed by etcd's --trusted-ca-file";

pub const MEND_STRAY: &str = "stop that etcd and join it to the cluster with `etcdctl member \
    add`, or take it out of --endpoints; if it is meant to replace the cluster, restart the sidecars";
pub const LIST_ONE_CLUSTER: &str = "bring up a majority of the listed endpoints, and list in \
    --endpoints only the members of one cluster, each once";

pub fn remedy(endpoint: &Endpoint, kind: &FaultKind) -> String {
    let advice = match kind {
        FaultKind::NoLeader | FaultKind::LeaderChanged => {
            "bring up a majority of the members, and check the network between them"
        }
        FaultKind::Learner => {
            "promote it with `etcdctl member promote`, or take it out of --endpoints"
        }
        FaultKind::GrpcProxy => {
            "list etcd's own members in --endpoints, or a TCP load balancer in front of them"
        }
        FaultKind::OtherCluster => MEND_STRAY,
        FaultKind::NoClusterChosen => LIST_ONE_CLUSTER,
        FaultKind::NoUser => {
            "etcd asks for a login: give --user and --password-file, or --cert and --key"
        }
        FaultKind::WrongPassword => {
            "correct --user or its password; one with quotes or spaces around it needs \
             --password-file"
        }
        FaultKind::OldToken => {
            "etcd refuses a token that it has just issued: give all members the same \
             --auth-token, and check their clocks"
        }
        FaultKind::BadFile => "correct that file; the sidecar reads it again without a restart",
        FaultKind::Tls(error) => return for_tls(error),
        _ if endpoint.tls => {
            "check that etcd runs there, serves TLS and accepts --cert, and that no firewall is \
             between"
        }
        _ => {
            "check that etcd runs there and that no firewall is between; if it serves TLS, give \
             --cacert"
        }
    };
    advice.to_owned()
}

fn for_tls(error: &Error) -> String {
    use CertificateError::*;

    let advice = match error {
        Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            "add this host to the subject alternative names in etcd's --cert-file, or use a name \
             that is there in --endpoints"
        }
        Error::InvalidCertificate(
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
        ) => "renew etcd's --cert-file, or correct this host's clock",
        Error::InvalidCertificate(InvalidPurpose | InvalidPurposeContext { .. }) => {
            "issue etcd's --cert-file with the extended key usage serverAuth"
        }
        Error::InvalidCertificate(
            UnsupportedSignatureAlgorithmContext { .. }
            | UnsupportedSignatureAlgorithmForPublicKeyContext { .. },
        ) => return format!("issue etcd's --cert-file and its CA with SHA-2, and {USABLE_KEYS}"),
        Error::InvalidCertificate(_) => {
            "give the CA of etcd's certificate as --cacert, or the certificate itself if it is \
             self-signed"
        }
        // Before TLS 1.3, a server may send this alert for a missing certificate too.
        Error::AlertReceived(AlertDescription::HandshakeFailure) | Error::PeerIncompatible(_) => {
            return format!(
                "give etcd a --cert-file with {USABLE_KEYS} (--auto-tls makes P-521), and an ECDHE \
                 suite among any --cipher-suites; if it asks for a client certificate, \
                 {CLIENT_CERTIFICATE}"
            );
        }
        Error::AlertReceived(_) => CLIENT_CERTIFICATE,
        _ => "if etcd serves no TLS there, use http:// and leave out --cacert, --cert and --key",
    };
    advice.to_owned()
}

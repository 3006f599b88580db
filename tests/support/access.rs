//! How sidecars get into etcd: freely, or as in production, with TLS and a login.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use etcd_client::{Certificate, Client, Identity, Permission, TlsOptions};

const PASSWORD: &str = "open sesame";

/// Made once for each build directory. They protect nothing but loopback ports.
static CERTIFICATES: LazyLock<PathBuf> = LazyLock::new(|| {
    let parent = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let home = parent.join("certificates");
    if !home.exists() {
        fs::create_dir_all(parent).unwrap();
        let draft = tempfile::tempdir_in(parent).unwrap();
        issue_certificates(draft.path());
        // If this fails, another test binary was first.
        let _ = fs::rename(draft.path(), &home);
    }
    home
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// No TLS and no users.
    Open,
    /// Mutual TLS, and root's password.
    Root,
    /// Mutual TLS, and the password of a user with the least role of docs/configuration.md.
    Role,
}

/// [`Self::Role`] with `SECURE_ETCD=1`, and otherwise [`Self::Open`].
impl Default for Access {
    fn default() -> Self {
        match env::var("SECURE_ETCD").unwrap_or_default().as_str() {
            "" | "0" => Self::Open,
            "1" => Self::Role,
            other => panic!("SECURE_ETCD is {other:?}, and must be 1 or 0"),
        }
    }
}

impl Access {
    /// The environment with which `sidelock serve` or `etcdctl` gets in.
    pub fn variables(self) -> Vec<(&'static str, String)> {
        let user = match self {
            Self::Open => return Vec::new(),
            Self::Root => "root",
            Self::Role => "sidelock",
        };
        vec![
            ("ETCDCTL_CACERT", path("ca.pem")),
            ("ETCDCTL_CERT", path("sidelock.pem")),
            ("ETCDCTL_KEY", path("key.pem")),
            ("ETCDCTL_USER", format!("{user}:{PASSWORD}")),
        ]
    }

    /// For a client of the harness. A certificate names its user, so it never has to log in.
    pub fn tls(self) -> Option<TlsOptions> {
        let certificate = match self {
            Self::Open => return None,
            Self::Root => "root.pem",
            Self::Role => "sidelock.pem",
        };
        let read = |name| fs::read(path(name)).unwrap();
        let tls = TlsOptions::new().ca_certificate(Certificate::from_pem(read("ca.pem")));
        Some(tls.identity(Identity::from_pem(read(certificate), read("key.pem"))))
    }
}

pub(super) fn server_flags() -> [String; 5] {
    [
        format!("--cert-file={}", path("root.pem")),
        format!("--key-file={}", path("key.pem")),
        format!("--trusted-ca-file={}", path("ca.pem")),
        "--client-cert-auth".into(),
        // At the default cost, each login takes etcd a tenth of a second of CPU.
        "--bcrypt-cost=4".into(),
    ]
}

pub(super) async fn require_login(mut client: Client) {
    for name in ["root", "sidelock"] {
        client.role_add(name).await.unwrap();
        client.user_add(name, PASSWORD, None).await.unwrap();
        client.user_grant_role(name, name).await.unwrap();
    }
    let prefix = Permission::read_write("sidelock/").with_prefix();
    client.role_grant_permission("sidelock", prefix).await.unwrap();
    client.auth_enable().await.unwrap();
}

fn path(name: &str) -> String {
    CERTIFICATES.join(name).display().to_string()
}

fn issue_certificates(directory: &Path) {
    let openssl = |arguments: &str| {
        let mut command = Command::new("openssl");
        let output = command.current_dir(directory).args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    let extensions = "subjectAltName=IP:127.0.0.1\nextendedKeyUsage=serverAuth,clientAuth";
    fs::write(directory.join("extensions"), extensions).unwrap();
    openssl("ecparam -genkey -name prime256v1 -noout -out ca-key.pem");
    openssl("ecparam -genkey -name prime256v1 -noout -out key.pem");
    openssl("req -x509 -key ca-key.pem -subj /CN=ca -days 3650 -out ca.pem");
    for (serial, user) in [(1, "root"), (2, "sidelock")] {
        openssl(&format!("req -new -key key.pem -subj /CN={user} -out request"));
        openssl(&format!(
            "x509 -req -in request -CA ca.pem -CAkey ca-key.pem -set_serial {serial} -days 3650 \
             -extfile extensions -out {user}.pem"
        ));
    }
}

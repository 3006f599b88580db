//! A pod whose sidecar is of either version, and can be replaced by the other.

use std::ops::Deref;

use crate::{
    kit::{App, Etcd, Sidecar, eventually, http_get},
    support::{SIDELOCK, released_sidelock},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    Released,
    Current,
}

/// Also its [`App`].
pub struct Pod {
    pub sidecar: Sidecar,
    pub id: String,
    app: App,
    version: Version,
}

/// Runs the test twice at once, each time on an etcd of its own and with the versions in one order.
pub async fn both_ways(test: impl AsyncFn(&Etcd, Pod, Pod)) {
    released_sidelock();
    let run = async |first: Version| {
        let etcd = Etcd::start().await;
        let pod = |version| Pod::start(&etcd, version, format!("started-as-{version:?}"));
        let (one, other) = tokio::join!(pod(first), pod(first.other()));
        test(&etcd, one, other).await;
    };
    tokio::join!(run(Version::Released), run(Version::Current));
}

impl Version {
    fn other(self) -> Self {
        match self {
            Self::Released => Self::Current,
            Self::Current => Self::Released,
        }
    }
}

impl Pod {
    pub fn is_released(&self) -> bool {
        self.version == Version::Released
    }

    /// Kills the sidecar, and starts the other version with the same id.
    pub async fn switch_version(&mut self, etcd: &Etcd) {
        self.sidecar.kill();
        *self = Self::start(etcd, self.version.other(), self.id.clone()).await;
    }

    pub async fn start(etcd: &Etcd, version: Version, id: String) -> Self {
        let program = match version {
            Version::Released => released_sidelock(),
            Version::Current => SIDELOCK,
        };
        let builder = Sidecar::builder().program(program).endpoints(etcd.endpoints());
        let sidecar = builder.args(["--id", &id, "--history", "--allow-release"]).start().await;
        let is_ready = async || http_get(&sidecar.admin_address(), "/readyz?etcd").await.0 == 200;
        eventually("the sidecar reaches etcd", is_ready).await;
        Self { app: App::at(sidecar.address()), sidecar, id, version }
    }
}

impl Deref for Pod {
    type Target = App;

    fn deref(&self) -> &App {
        &self.app
    }
}

//! Real parts for tests, fault runs and benchmarks: etcd, the sidecar, and a faulty network.
//!
//! ```ignore
//! let etcd = Etcd::cluster().await;
//! let proxy = Proxy::to(etcd.address(0)).await;
//! let sidecar = Sidecar::on(&proxy.address()).await;
//! sidecar.locks().lock(request).await?;
//! proxy.blackhole();
//! eventually("the key goes", async || etcd.tickets().await.is_empty()).await;
//! ```
//!
//! Everything listens on loopback and ends when its guard is dropped. A failed test prints the
//! end of each process's log.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `ETCD`, `ETCDCTL`, `ETCDUTL` | The programs to use. |
//! | `SECURE_ETCD=1` | Clusters require TLS and a login, and sidecars have the least role. |
//! | `SIDECAR` | Another `sidelock` to serve in place of this build, such as a release. |

// Each test binary uses a part of this.
#![allow(dead_code, unused_imports)]

mod access;
mod etcd;
mod port;
mod process;
mod proxy;
mod released;
mod sidecar;
mod wait;

pub use access::Access;
pub use etcd::{BUMP, Etcd, EtcdBuilder, OUTAGE};
pub use port::Port;
pub use process::{Process, clean_command, peak_megabytes};
pub use proxy::Proxy;
pub use released::released_sidelock;
pub use sidecar::{Metrics, SIDELOCK, Sidecar, SidecarBuilder, http_get};
pub use wait::{PATIENCE, eventually, eventually_some, in_time, retry};

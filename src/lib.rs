//! Fair, fenced distributed locks on etcd, served by a sidecar.
//!
//! The supported API of this crate is [`client`]. Depend on it with `default-features = false`
//! to leave the server out.

pub mod client;

#[cfg(feature = "server")]
#[doc(hidden)]
pub mod cli;

#[cfg(feature = "server")]
mod api;
#[cfg(feature = "server")]
mod driver;
#[cfg(feature = "server")]
mod engine;
#[cfg(feature = "server")]
mod hosts;
#[cfg(feature = "server")]
mod inspect;
#[cfg(feature = "server")]
mod layers;
mod proto;
#[cfg(feature = "server")]
mod queueing;
#[cfg(feature = "server")]
mod session;
#[cfg(feature = "server")]
mod store;
#[cfg(feature = "server")]
mod telemetry;
#[cfg(feature = "server")]
mod tidy;
#[cfg(feature = "server")]
mod time;
#[cfg(feature = "server")]
mod viewers;

/// For this repository's own tests.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::api::AnyAuthority;

    pub mod engine {
        pub use crate::engine::*;
    }
    pub mod proto {
        pub use crate::proto::*;
    }
    pub mod session {
        pub use crate::session::*;
    }
    pub mod store {
        pub use crate::store::*;
    }
}

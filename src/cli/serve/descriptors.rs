//! Shares out the file descriptors, so that apps cannot take those that the sidecar needs itself.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::api::ConnectionLimit;

pub const ADMIN_CONNECTIONS: usize = 32;
/// For connections to etcd and to the trace collector, name lookups, certificates and listeners.
const OWN_DESCRIPTORS: usize = 64;

/// Raises the limit on open files as far as it goes, and says how many connections apps may have.
pub fn connection_limit(asked: Option<usize>) -> usize {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::debug!(%error, "cannot raise the limit on open files");
    }
    let open_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let open_files = open_files.min(i32::MAX as u64) as usize;
    let room = open_files.saturating_sub(OWN_DESCRIPTORS + ADMIN_CONNECTIONS);
    if room < ConnectionLimit::MIN {
        tracing::warn!(open_files, "the limit on open files leaves too little room; raise it");
    }
    asked.map_or(room, |asked| asked.min(room)).max(ConnectionLimit::MIN)
}

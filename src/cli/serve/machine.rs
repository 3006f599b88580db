//! Tells this sidecar's machine from another whose sidecar has the same `--id`.

use std::{fs, os::unix::ffi::OsStrExt};

use crate::engine::format::Hasher;

/// Of the running kernel and the network namespace, which a pod keeps when a container restarts.
pub fn fingerprint() -> u32 {
    let boot = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let network = fs::read_link("/proc/self/ns/net").unwrap_or_default();
    Hasher::new("machine").field(boot).field(network.as_os_str().as_bytes()).finish().to_u64()
        as u32
}

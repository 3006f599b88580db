//! The generated `sidelock.v1` messages and gRPC stubs.

tonic::include_proto!("sidelock.v1");

/// The encoded descriptors of the protos and of everything they import.
#[cfg(feature = "server")]
pub(crate) const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

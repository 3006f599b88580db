//! The methods of `sidelock.v1`, as the protos describe them.

use std::sync::LazyLock;

use prost_reflect::{DescriptorPool, MessageDescriptor};

use crate::proto::DESCRIPTORS;

pub struct Method {
    /// Such as `Lock`.
    pub name: String,
    /// Such as `sidelock.v1.LockService`.
    pub service: String,
    /// Such as `/sidelock.v1.LockService/Lock`.
    pub path: String,
    pub input: MessageDescriptor,
    pub output: MessageDescriptor,
    pub streams: bool,
    pub is_session: bool,
}

static METHODS: LazyLock<Vec<Method>> = LazyLock::new(|| {
    let pool = DescriptorPool::decode(DESCRIPTORS).expect("protoc wrote the descriptors");
    let mut methods = Vec::new();
    for service in pool.services() {
        methods.extend(service.methods().map(|method| Method {
            name: method.name().to_owned(),
            service: service.full_name().to_owned(),
            path: format!("/{}/{}", service.full_name(), method.name()),
            input: method.input(),
            output: method.output(),
            streams: method.is_server_streaming(),
            is_session: method.is_client_streaming(),
        }));
    }
    methods
});

impl Method {
    pub fn all() -> &'static [Self] {
        &METHODS
    }

    /// Such as `sidelock.v1.LockService/Lock`.
    pub fn full_name(&self) -> &str {
        &self.path[1..]
    }

    pub fn named(full_name: &str) -> Option<&'static Self> {
        METHODS.iter().find(|method| method.full_name() == full_name)
    }
}

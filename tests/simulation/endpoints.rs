//! etcd's three endpoints, of which one may come back as an empty cluster of its own.

use sidelock::internals::store::{Cluster, ClusterChoice, memory::Model};

use crate::world::World;

const ENDPOINTS: usize = 3;

pub struct Stray {
    endpoint: usize,
    pub model: Model,
}

pub struct Connection {
    choice: ClusterChoice,
    leads_to: Option<Destination>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Destination {
    Etcd,
    Stray,
}

impl Default for Connection {
    fn default() -> Self {
        Self { choice: ClusterChoice::new(ENDPOINTS), leads_to: None }
    }
}

impl World {
    pub fn lose_member(&mut self) {
        self.count("fault: stray endpoint");
        let mut model = Model::default();
        model.header_mut().cluster = 0;
        self.etcd.stray = Some(Stray { endpoint: self.rng.usize(..ENDPOINTS), model });
        (0..self.sidecars.len()).for_each(|sidecar| self.reconnect(sidecar));
    }

    pub fn reconnect(&mut self, sidecar: usize) {
        self.sidecars[sidecar].connection.leads_to = None;
    }

    /// `None` if it has found no endpoint that it may use.
    pub fn destination(&mut self, sidecar: usize) -> Option<Destination> {
        if let Some(destination) = self.sidecars[sidecar].connection.leads_to {
            return Some(destination);
        }
        let real = Cluster { id: self.etcd.model.header().cluster, members: Some(ENDPOINTS) };
        let stray = self.etcd.stray.as_ref().map(|stray| stray.endpoint);
        let mut heard = Vec::new();
        for endpoint in 0..ENDPOINTS {
            if stray == Some(endpoint) {
                heard.push((endpoint, Cluster { id: 0, members: Some(1) }, Destination::Stray));
            } else if stray.is_none() || self.rng.bool() {
                heard.push((endpoint, real, Destination::Etcd));
            }
        }
        if heard.len() == 1 {
            self.count("schedule: only a stray endpoint answers");
        }
        let Connection { choice, leads_to } = &mut self.sidecars[sidecar].connection;
        heard.iter().for_each(|(endpoint, cluster, _)| choice.hear(*endpoint, *cluster));
        choice.choose();
        heard.retain(|(_, cluster, _)| choice.admits(*cluster));
        *leads_to = self.rng.choice(heard).map(|(_, _, destination)| destination);
        *leads_to
    }
}

//! What an operator sees and does in etcd.

use std::time::SystemTime;

use etcd_client::KeyValue;

use super::{Etcd, eventually, now};

pub trait Inside {
    /// The keys of a name, oldest first.
    async fn queue(&self, name: &str) -> Vec<KeyValue>;

    async fn queue_reaches(&self, name: &str, length: usize);

    /// Waits until the label of the name's first key says when it was granted.
    async fn grant_is_stamped(&self, name: &str);

    async fn assert_no_tickets(&self);

    /// How many entries have gone through Raft, including those that wrote nothing.
    async fn commits(&self) -> usize;

    /// Deletes the key at `index` in the queue, and returns the moment just before.
    async fn delete(&self, name: &str, index: usize) -> SystemTime;

    /// Revokes the lease of the key at `index` in the queue, and returns the moment just before.
    async fn revoke(&self, name: &str, index: usize) -> SystemTime;
}

impl Inside for Etcd {
    async fn queue(&self, name: &str) -> Vec<KeyValue> {
        let mut records = self.records(&format!("sidelock/{name}/")).await;
        records.sort_by_key(KeyValue::create_revision);
        records
    }

    async fn queue_reaches(&self, name: &str, length: usize) {
        let what = format!("{name} has {length} keys");
        eventually(&what, async || self.queue(name).await.len() == length).await;
    }

    async fn grant_is_stamped(&self, name: &str) {
        let has_stamp = |key: &KeyValue| key.value_str().unwrap().contains(r#""granted":"#);
        eventually("the grant is stamped", async || has_stamp(&self.queue(name).await[0])).await;
    }

    async fn assert_no_tickets(&self) {
        let tickets = self.tickets().await;
        assert_eq!(Vec::from_iter(tickets.iter().map(|it| it.key_str().unwrap())), [""; 0]);
    }

    async fn commits(&self) -> usize {
        self.metrics(0).await.value("etcd_server_proposals_committed_total") as usize
    }

    async fn delete(&self, name: &str, index: usize) -> SystemTime {
        let (queue, mut client) = (self.queue(name).await, self.client().await);
        let before = now();
        assert_eq!(client.delete(queue[index].key(), None).await.unwrap().deleted(), 1);
        before
    }

    async fn revoke(&self, name: &str, index: usize) -> SystemTime {
        let (queue, mut client) = (self.queue(name).await, self.client().await);
        let before = now();
        client.lease_revoke(queue[index].lease()).await.unwrap();
        before
    }
}

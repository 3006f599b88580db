//! Workers who share partitions, through the Rust client.

use std::{
    collections::BTreeSet,
    future::pending,
    sync::{Arc, Mutex},
};

use sidelock::client::{Client, Error, Group, Partition};
use tokio_util::task::AbortOnDropHandle;

use crate::kit::*;

const LONG: Duration = secs(60);

struct Worker {
    /// Each that it has started, until the test lets go of it or it is told to stop.
    owned: Arc<Mutex<Vec<Partition>>>,
    starts: Arc<Mutex<Vec<SystemTime>>>,
    task: AbortOnDropHandle<()>,
}

impl Worker {
    fn join(sidecar: &Sidecar, count: u32, ttl: Duration) -> Self {
        let client = Client::new(&sidecar.address()).unwrap();
        let (owned, starts) = <(Arc<Mutex<Vec<_>>>, Arc<Mutex<Vec<_>>>)>::default();
        let shared = (owned.clone(), starts.clone());
        let work = move |partition| {
            shared.0.lock().unwrap().push(partition);
            shared.1.lock().unwrap().push(now());
            pending()
        };
        let task = tokio::spawn(async move {
            client.partitions(Group::new("g").ttl(ttl), count, work).await.unwrap();
        });
        Self { owned, starts, task: AbortOnDropHandle::new(task) }
    }

    /// Also ends the work that was told to stop.
    fn share(&self) -> BTreeSet<u32> {
        let mut owned = self.owned.lock().unwrap();
        owned.retain(|it| futures_util::FutureExt::now_or_never(it.stopped()).is_none());
        owned.iter().map(Partition::number).collect()
    }

    fn starts(&self) -> Vec<SystemTime> {
        self.starts.lock().unwrap().clone()
    }
}

async fn settle(workers: &[&Worker], count: usize) -> Vec<BTreeSet<u32>> {
    let shares = || Vec::from_iter(workers.iter().map(|worker| worker.share()));
    eventually("the shares are even", async || {
        let shares = shares();
        BTreeSet::from_iter(shares.iter().flatten()).len() == count
            && shares.iter().all(|share| share.len() == count / workers.len())
    })
    .await;
    shares()
}

#[tokio::test]
async fn an_idle_group_writes_nothing_and_stays_put_through_an_election_and_a_restart() {
    let etcd = Etcd::cluster().await;
    let (mut one, two) = (Sidecar::start(&etcd).await, Sidecar::start(&etcd).await);
    let first = Worker::join(&one, 12, LONG);
    settle(&[&first], 12).await;
    let second = Worker::join(&two, 12, LONG);
    let before = settle(&[&first, &second], 12).await;
    // A hold that has waited is stamped once. This outlasts that, and a read of the whole group.
    eventually("etcd is left alone for 6 s", async || {
        let revision = etcd.revision().await;
        pause(secs(6)).await;
        etcd.revision().await == revision
    })
    .await;

    etcd.move_leader(etcd.follower().await).await;
    one.restart().await;
    let third = Worker::join(&two, 12, LONG);

    let after = settle(&[&first, &second, &third], 12).await;
    assert!(after[0].is_subset(&before[0]) && after[1].is_subset(&before[1]));
    assert_eq!([first, second, third].map(|worker| worker.starts().len()), [12, 6, 4]);
}

#[tokio::test]
async fn a_dead_pods_partitions_move_once_its_validity_has_passed_and_no_others_do() {
    let etcd = Etcd::start().await;
    let (one, mut two) = (Sidecar::start(&etcd).await, Sidecar::start(&etcd).await);
    let survivor = Worker::join(&one, 6, LONG);
    settle(&[&survivor], 6).await;
    let doomed = Worker::join(&two, 6, secs(5));
    settle(&[&survivor, &doomed], 6).await;

    two.kill();
    let valid_until = now() + doomed.owned.lock().unwrap()[0].valid_for().unwrap_or_default();

    settle(&[&survivor], 6).await;
    assert_eq!((survivor.starts().len(), doomed.share().len()), (9, 0));
    assert_order(valid_until, survivor.starts()[6]);
}

#[tokio::test]
async fn another_count_starts_only_when_the_work_of_the_old_one_has_ended() {
    let etcd = Etcd::start().await;
    let (sidecar, app) = pod(&etcd).await;
    let old = Worker::join(&sidecar, 1, LONG);
    settle(&[&old], 1).await;
    let new = Worker::join(&sidecar, 4, LONG);
    let workers = async || etcd.keys("sidelock/g/partitions/workers/").await.len();
    eventually("both have asked", async || workers().await == 2).await;

    old.task.abort();
    eventually("the old worker has left", async || workers().await == 1).await;
    pause(secs(1)).await;

    assert!(app.finds_busy("g/partitions/0").await);
    assert_eq!(new.starts().len(), 0);
    assert_eq!(old.share(), BTreeSet::new());
    settle(&[&new], 4).await;
}

#[tokio::test]
async fn with_a_full_quota_work_goes_on_and_a_newcomer_is_refused() {
    let etcd = Etcd::builder().flags(["--quota-backend-bytes=1000000"]).start().await;
    let (sidecar, mut filler) = (Sidecar::start(&etcd).await, etcd.client().await);
    let (worker, bytes) = (Worker::join(&sidecar, 3, secs(5)), vec![0; 100_000]);
    settle(&[&worker], 3).await;

    eventually("etcd is full", async || filler.put("x", &*bytes, None).await.is_err()).await;

    let newcomer = Client::new(&sidecar.address()).unwrap();
    let Err(refusal) = newcomer.partitions("g", 3, |_| pending()).await;
    assert!(matches!(&refusal, Error::Refused(why) if why.contains("quota")), "{refusal}");
    pause(secs(6)).await;
    assert_eq!((worker.share().len(), worker.starts().len()), (3, 3));
}

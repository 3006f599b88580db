//! A lock excludes `etcdctl lock` on the same etcd name, in one fair queue.

use crate::{kit::*, support::Process};

/// `etcdctl lock` prints its key once it holds the lock, and unlocks on SIGINT.
struct Etcdctl(Process);

impl Etcdctl {
    /// Returns once it has its place in the queue of `x`.
    async fn lock(etcd: &Etcd) -> Self {
        let ahead = etcd.queue("x").await.len();
        let mut command = etcd.etcdctl();
        command.args(["lock", "sidelock/x"]);
        let process = Process::spawn(command);
        etcd.queue_reaches("x", ahead + 1).await;
        Self(process)
    }

    fn holds(&self) -> bool {
        self.0.logs().contains("sidelock/x/")
    }

    async fn granted(&self) {
        eventually("etcdctl holds the lock", async || self.holds()).await;
    }

    fn unlock(&self) -> SystemTime {
        let before = now();
        self.0.signal(rustix::process::Signal::INT);
        before
    }
}

#[tokio::test]
async fn sidelock_and_etcdctl_take_turns_in_one_queue() {
    let etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;
    let first = Etcdctl::lock(&etcd).await;
    first.granted().await;
    let second = app.queue(named("x")).await;
    let third = Etcdctl::lock(&etcd).await;
    let fourth = app.queue(named("x")).await;
    assert_eq!(second.queued().await.holder, "");
    second.assert_waiting().await;

    assert_order(first.unlock(), second.granted().await.heard);
    fourth.assert_waiting().await;
    assert!(!third.holds());

    app.finish(&second).await;
    third.granted().await;
    fourth.assert_waiting().await;

    assert_order(third.unlock(), fourth.granted().await.heard);
}

#[tokio::test]
async fn etcdctl_waits_for_every_one_of_several_tied_keys() {
    let etcd = Etcd::start().await;
    let (sidecar, app, network) = pod_behind_proxy(&etcd).await;
    // Calls that wait for the same lease go out in one transaction.
    network.hold_replies();
    let readers = [app.open(shared("x")), app.open(shared("x")), app.open(shared("x"))];
    metric_reaches(&sidecar, "sidelock_waiters", readers.len()).await;
    network.heal();
    etcd.queue_reaches("x", readers.len()).await;
    let tied = etcd.queue("x").await;
    assert_eq!(tied[0].create_revision(), tied[2].create_revision());
    let etcdctl = Etcdctl::lock(&etcd).await;
    let behind = app.queue(shared("x")).await;

    for reader in [2, 0, 1] {
        behind.assert_waiting().await;
        assert!(!etcdctl.holds());
        app.finish(&readers[reader]).await;
    }

    etcdctl.granted().await;
    behind.assert_waiting().await;
    assert_order(etcdctl.unlock(), behind.granted().await.heard);
}

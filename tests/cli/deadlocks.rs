//! `deadlocks`, and what a sidecar says of one by itself.

use std::collections::BTreeSet;

use etcd_client::{Txn, TxnOp};
use serde_json::{Value, json};
use sidelock::client::{Guard, Lock};
use tokio::task::JoinHandle;

use crate::{
    harness::*,
    support::{Etcd, Process, Sidecar, eventually, in_time},
};

/// An owner, on its sidecar.
#[derive(Clone, Copy)]
struct Worker<'a>(&'a Sidecar, &'a str);

impl Worker<'_> {
    async fn holds(self, lock: Lock) -> Guard {
        in_time("the grant", client(self.0).lock(lock.owner(self.1))).await.unwrap()
    }

    /// Unlocks as soon as it is granted.
    async fn waits(self, lock: Lock) -> JoinHandle<()> {
        let (queued, mut is_queued) = tokio::sync::mpsc::unbounded_channel();
        let lock = lock.owner(self.1).on_queued(move |_| queued.send(()).unwrap());
        let client = client(self.0);
        let call =
            tokio::spawn(async move { client.lock(lock).await.unwrap().unlock().await.unwrap() });
        in_time("the call waits", is_queued.recv()).await.expect("it was not granted");
        call
    }
}

fn lock(name: &str) -> Lock {
    Lock::new(name)
}

async fn three_sidecars(etcd: &Etcd) -> [Sidecar; 3] {
    tokio::join!(Sidecar::start(etcd), Sidecar::start(etcd), Sidecar::start(etcd)).into()
}

/// Each as "OWNER NAME, OWNER NAME", the newest waiter first.
async fn cycles(sidecar: &Sidecar) -> BTreeSet<String> {
    let finished = finish(cli(sidecar, "deadlocks --json")).await;
    let reply: Value = serde_json::from_str(&finished.stdout).unwrap();
    let step =
        |wait: &Value| format!("{} {}", wait["waiter"]["owner"], wait["name"]).replace('"', "");
    let cycle =
        |it: &Value| Vec::from_iter(it["waits"].as_array().unwrap().iter().map(step)).join(", ");
    let cycles: BTreeSet<String> =
        reply["deadlocks"].as_array().unwrap().iter().map(cycle).collect();
    assert_eq!(finished.code, i32::from(!cycles.is_empty()), "{finished:#?}");
    cycles
}

#[tokio::test]
async fn two_services_that_lock_in_opposite_orders_are_named_logged_and_counted_once() {
    let etcd = Etcd::start().await;
    let [one, two, bystander] = &three_sidecars(&etcd).await;
    let (shop, depot) = (Worker(one, "shop"), Worker(two, "depot"));
    let (orders, stock) = (shop.holds(lock("orders")).await, depot.holds(lock("stock")).await);
    let _behind = Worker(bystander, "report").waits(lock("orders")).await;
    let shops_call = shop.waits(lock("stock")).await;
    assert_eq!(finish(cli(bystander, "deadlocks")).await.success(), "no deadlock\n");

    let _depots_call = depot.waits(lock("orders")).await;

    let report = finish(cli(bystander, "deadlocks")).await;
    assert_eq!(report.code, 1);
    let rows = rows(report.stdout.split_once(":\n").unwrap().1.split_once("\n\n").unwrap().0);
    let steps =
        rows.iter().map(|row| ["OWNER", "WANTS", "BEHIND TOKEN", "OF OWNER"].map(|it| &*row[it]));
    let holding = |guard: &Guard| format!("{} (holding)", guard.token());
    assert_eq!(
        Vec::from_iter(steps),
        [
            ["depot", "orders", &holding(&orders), "shop"],
            ["shop", "stock", &holding(&stock), "depot"]
        ]
    );
    for sidecar in [one, two] {
        sidecar.wait_for_log(&format!("behind token {}", stock.token())).await;
        assert_eq!(sidecar.metrics().await.value("sidelock_open_deadlocks"), 1.0);
    }

    stock.unlock().await.unwrap();
    in_time("the shop goes on", shops_call).await.unwrap();
    assert_eq!(cycles(bystander).await, [].into());
    for (sidecar, found) in [(one, 1.0), (two, 1.0), (bystander, 0.0)] {
        let is_over = async || sidecar.metrics().await.value("sidelock_open_deadlocks") == 0.0;
        eventually("the gauge falls", is_over).await;
        assert_eq!(sidecar.metrics().await.value("sidelock_deadlocks_total"), found);
    }
}

#[tokio::test]
async fn cycles_run_through_shared_locks_full_semaphores_and_calls_that_only_queue() {
    let etcd = Etcd::start().await;
    let [one, two, three] = &three_sidecars(&etcd).await;
    let (a, b, c) = (Worker(one, "a"), Worker(two, "b"), Worker(three, "c"));
    let _ring = [a.holds(lock("x")).await, b.holds(lock("y").shared()).await];
    let _permit = c.holds(lock("z").semaphore(1)).await;
    a.waits(lock("y")).await;
    b.waits(lock("z").semaphore(1)).await;
    c.waits(lock("x").shared()).await;

    // The second reader could join the first, were it not for the writer who is queued between.
    let (d, e, f) = (Worker(one, "d"), Worker(two, "e"), Worker(three, "f"));
    let _held = [d.holds(lock("book").shared()).await, f.holds(lock("pen")).await];
    e.waits(lock("book")).await;
    d.waits(lock("pen")).await;
    f.waits(lock("book").shared()).await;

    let alone = Worker(one, "alone");
    let _read = alone.holds(lock("upgrade").shared()).await;
    alone.waits(lock("upgrade")).await;

    let expected = ["c x, a y, b z", "f book, e book, d pen", "alone upgrade"];
    assert_eq!(cycles(two).await, expected.map(String::from).into());
}

#[tokio::test]
async fn a_semaphore_blocks_only_once_every_permit_is_stuck_and_namesakes_are_two_owners() {
    let etcd = Etcd::start().await;
    let [one, two, three] = &three_sidecars(&etcd).await;
    let (a, b, namesake) = (Worker(one, "a"), Worker(two, "b"), Worker(three, "a"));
    let permit = || lock("pool").semaphore(2);
    let _held = [a.holds(lock("x")).await, b.holds(permit()).await, namesake.holds(permit()).await];
    a.waits(permit()).await;
    b.waits(lock("x")).await;
    assert_eq!(cycles(one).await, [].into());

    namesake.waits(lock("x")).await;

    assert_eq!(cycles(one).await, ["b x, a pool".to_owned()].into());
}

#[tokio::test]
async fn a_cycle_of_thousands_is_found_and_shown_in_few_lines() {
    const OWNERS: usize = 2000;
    let etcd = Etcd::start().await;
    let (sidecar, mut writer) = tokio::join!(Sidecar::start(&etcd), etcd.client());
    // Each owner holds its own lock, and waits for the next. The live one closes the ring.
    let live = Worker(&sidecar, "live");
    let _held = live.holds(lock(&format!("n{OWNERS}"))).await;
    for (step, proof) in ["x3GNv1DtLYyPm0B0bC4V8Q", "GzWIr3PdYECIf9KToAdlPA"].iter().enumerate() {
        let put = |owner: usize| {
            let label = json!({
                "sidelock": 1, "id": "pod", "proof": proof, "at": 0, "ttl": 1000,
                "owner": owner.to_string(),
            });
            TxnOp::put(format!("sidelock/n{}/1-{step}", owner + step), label.to_string(), None)
        };
        for puts in Vec::from_iter((0..OWNERS).map(put)).chunks(128) {
            writer.txn(Txn::new().and_then(puts)).await.unwrap();
        }
    }
    live.waits(lock("n0")).await;

    let report = finish(cli(&sidecar, "deadlocks")).await.stdout;

    assert!(report.contains("and 1981 more") && report.lines().count() < 30, "{report}");
    sidecar.wait_for_log("calls=2001").await;
    assert!(sidecar.logs().lines().all(|line| line.len() < 2000));
}

#[tokio::test]
async fn a_run_waits_for_the_runs_inside_it_but_those_not_for_each_other() {
    let sidecar = Sidecar::dev().await;
    let gate = client(&sidecar).lock("gate").await.unwrap();
    let siblings = "sidelock run gate true & sidelock run gate true & wait";
    let _outer = Process::spawn(wrapping(&sidecar, "run outer", siblings));
    let _crossed = [("orders", "stock"), ("stock", "orders")].map(|(first, second)| {
        let inner = format!("sidelock run gate true; sidelock run {second} true");
        Process::spawn(wrapping(&sidecar, &format!("run {first}"), &inner))
    });
    wait_for_queue(&sidecar, "gate", 5).await;
    assert_eq!(cycles(&sidecar).await, [].into());

    gate.unlock().await.unwrap();

    sidecar.wait_for_log("deadlock").await;
    let found = Vec::from_iter(cycles(&sidecar).await);
    assert!(found.len() == 1 && found[0].matches("/sh > pid ").count() == 2, "{found:?}");
}

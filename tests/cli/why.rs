//! `why`, and what every other tool says of the same incident.

use serde_json::{Value, json};
use sidelock::client::{Candidate, Client, Guard, Lock};

use crate::{
    harness::*,
    support::{Etcd, Sidecar, eventually_some, in_time},
};

/// Returns once the call waits. It keeps the lock if it gets it.
async fn enqueue(client: &Client, lock: Lock) {
    let (queued, mut is_queued) = tokio::sync::mpsc::unbounded_channel();
    let (client, lock) = (client.clone(), lock.on_queued(move |_| _ = queued.send(())));
    tokio::spawn(async move { client.lock(lock).await.unwrap().lost().await });
    in_time("the call waits", is_queued.recv()).await.expect("it was not granted");
}

async fn hold(client: &Client, name: &str, owner: &str) -> Guard {
    client.lock(Lock::new(name).owner(owner)).await.unwrap()
}

async fn json(sidecar: &Sidecar, words: &str) -> Value {
    serde_json::from_str(&finish(cli(sidecar, words)).await.success()).unwrap()
}

/// Writes the keys of a call, which no sidecar will move, and returns its token.
async fn put_call(etcd: &Etcd, sidecar: &str, names: &[&str]) -> i64 {
    let label = json!({
        "sidelock": 1, "id": sidecar, "proof": "x3GNv1DtLYyPm0B0bC4V8Q", "at": 1_700_000_000_000_u64,
        "ttl": 10_000, "other_names": names.len() - 1,
    });
    let put = |name| {
        etcd_client::TxnOp::put(format!("sidelock/{name}/{sidecar}-0"), label.to_string(), None)
    };
    let txn = etcd_client::Txn::new().and_then(Vec::from_iter(names.iter().map(put)));
    etcd.client().await.txn(txn).await.unwrap().header().unwrap().revision() * 1000
}

#[tokio::test]
async fn a_call_that_waits_for_one_of_its_names_is_nowhere_shown_as_holding_another() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::start(&etcd).await;
    let culprit = put_call(&etcd, "culprit", &["x", "y"]).await;
    let innocent = put_call(&etcd, "innocent", &["a", "x"]).await;
    put_call(&etcd, "later", &["a", "b"]).await;
    let check = async |name, token| finish(cli(&sidecar, &format!("check {name} {token}"))).await;

    let all = table(cli(&sidecar, "locks")).await;
    let cells = all.iter().map(|row| ["NAME", "STATE", "HOLDER", "HOLDERS"].map(|it| &*row[it]));
    assert_eq!(
        Vec::from_iter(cells),
        [
            ["a", "waiting for \"x\"", "-", "0"],
            ["b", "waiting for \"a\"", "-", "0"],
            ["x", "holding", "culprit", "1"],
            ["y", "holding", "culprit", "1"],
        ]
    );
    for words in ["locks a", "inspect a"] {
        assert_eq!(table(cli(&sidecar, words)).await[0]["STATE"], "waiting for \"x\"");
    }
    assert_eq!((check("a", innocent).await.code, check("y", culprit).await.code), (1, 0));
    finish(cli(&sidecar, "run --wait 0 a true")).await.failure(75, "may wait for another name");

    let top = json(&sidecar, "top --count 1 --interval 100ms --json").await;
    let (first, second) = (&top["locks"][0], &top["locks"][1]);
    assert_eq!([&top["holders"], &top["waiters"], &first["blocks"]], [2, 2, 2]);
    assert_eq!(
        [&first["name"], &first["holder"]["sidecar"], &second["root"]],
        ["x", "culprit", "x"]
    );
    assert_eq!(second["holder"], Value::Null);
    let top = json(&sidecar, "top b --count 1 --interval 100ms --json").await;
    assert_eq!([&top["holders"], &top["waiters"]], [0, 1]);

    let why = json(&sidecar, "why b --json").await;
    let steps = why["chain"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(steps.map(|it| [&it["name"], &it["sidecar"], &it["state"]])),
        [["b", "later", "waiting"], ["a", "innocent", "waiting"], ["x", "culprit", "holding"]]
    );

    etcd.client().await.delete("sidelock/x/culprit-0", None).await.unwrap();
    assert_eq!(check("a", innocent).await.code, 0);
    assert_eq!(table(cli(&sidecar, "inspect y")).await[0]["STATE"], "unknown");
}

#[tokio::test]
async fn why_follows_owners_across_pods_and_its_command_frees_the_root() {
    const ROOT: &str = "-it's \u{200b}$HOME";
    let etcd = Etcd::start().await;
    let pod = |id| Sidecar::builder().endpoints(etcd.endpoints()).access(etcd.access()).arg(id);
    let (shop, depot) =
        tokio::join!(pod("--id=shop").start(), pod("--id=depot").arg("--allow-release").start());
    let (shops, depots) = (client(&shop), client(&depot));
    let stuck = hold(&depots, ROOT, "import").await;
    let _orders = hold(&shops, "orders", "checkout").await;
    enqueue(&shops, Lock::new(ROOT).owner("checkout > child")).await;
    for owner in ["report", "mail"] {
        enqueue(&depots, Lock::new("orders").owner(owner)).await;
    }

    let said = finish(cli(&depot, "why orders")).await.success();

    let lines = Vec::from_iter(said.lines());
    assert!(
        lines[0].starts_with(r#""orders" is held by shop, owner "checkout", since 20"#),
        "{said}"
    );
    assert!(lines[1].contains(r#"is held by depot, owner "import", since 20"#), "{said}");
    assert_eq!(lines[2], "3 calls wait behind it in all, for 2 locks.");
    let (release, _) = tokio::join!(finish(shell(&depot, lines[lines.len() - 1])), async {
        stuck.lost().await;
        stuck.unlock().await
    });
    assert!(release.success().contains("has stopped"));
    let after = json(&depot, "why orders --json").await;
    assert_eq!((after["chain"].as_array().unwrap().len(), &after["waiters"]), (1, &json!(2)));
}

#[tokio::test]
async fn why_tells_a_free_name_a_circle_and_an_election_and_unfair_calls_are_said_to_be_unseen() {
    let sidecar = Sidecar::dev().await;
    let client = client(&sidecar);
    let said = async |words| finish(cli(&sidecar, words)).await.stdout;
    let _held = [hold(&client, "a", "one").await, hold(&client, "b", "two").await];
    enqueue(&client, Lock::new("b").owner("one")).await;
    enqueue(&client, Lock::new("a").owner("two")).await;
    let _lead = client.campaign(Candidate::new("boss", "me")).await.unwrap();
    let standby = client.clone();
    tokio::spawn(async move { standby.campaign(Candidate::new("boss", "you")).await });
    wait_for_queue(&sidecar, "boss", 2).await;
    assert!(!said("deadlocks").await.contains("Unfair"));
    let _turn = client.lock(Lock::new("hot").unfair(true)).await.unwrap();

    assert_eq!(said("why nothing").await, "\"nothing\" is free.\n");
    let circle = json(&sidecar, "why b --json").await;
    assert_eq!((&circle["isCycle"], &circle["waiters"]), (&json!(true), &json!(2)));
    assert_eq!(circle["command"], json!(["sidelock", "deadlocks"]));
    assert!(said("why boss").await.contains("1 candidate stands by."));
    for words in ["why hot", "deadlocks", "top --count 1 --interval 100ms"] {
        assert!(said(words).await.contains("inside their sidecars"), "{words}");
    }
}

#[tokio::test]
async fn a_busy_call_learns_on_any_sidecar_that_a_lasting_call_with_several_names_holds_them() {
    let etcd = Etcd::start().await;
    let (one, two) = tokio::join!(Sidecar::start(&etcd), Sidecar::start(&etcd));
    let _held = client(&one).lock(Lock::new("a").extra_names(["b"])).await.unwrap();

    finish(cli(&one, "run --wait 0 b true")).await.failure(75, "\"b\" is held by");
    eventually_some("its grant is stamped", async || queue(&two, "b").await[0].grant_time).await;
    finish(cli(&two, "run --wait 0 b true")).await.failure(75, "\"b\" is held by");
}

//! `top`.

use std::time::Instant;

use serde_json::{Value, json};
use sidelock::client::Lock;
use tokio::task::JoinSet;

use crate::{
    harness::*,
    support::{Etcd, Process, Sidecar, eventually_some},
};

/// The newest picture, once it is as wanted.
async fn picture(top: &Process, what: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
    let newest = async || top.logs().lines().rev().find_map(|it| serde_json::from_str(it).ok());
    eventually_some(what, async || newest().await.filter(&is_wanted)).await
}

async fn start_top(sidecar: &Sidecar, words: &str) -> Process {
    let top = Process::spawn(cli(sidecar, &format!("top --json --interval 100ms {words}")));
    picture(&top, "top is current", |it| it["stale"].is_null()).await;
    top
}

#[tokio::test]
async fn a_burst_on_another_sidecar_that_no_picture_saw_comes_first() {
    let etcd = Etcd::start().await;
    let (busy, watched) = tokio::join!(Sidecar::start(&etcd), Sidecar::start(&etcd));
    let client = client(&busy);
    let calm = client.lock(Lock::new("app/calm").owner("keeper")).await.unwrap();
    let _elsewhere = client.lock("other").await.unwrap();
    let top = start_top(&watched, "app/ --window 1h").await;

    top.freeze();
    let (started, first) = (Instant::now(), client.lock("app/hot").await.unwrap());
    let mut burst = JoinSet::new();
    for client in vec![client; 20] {
        burst.spawn(async move { client.lock("app/hot").await.unwrap().unlock().await.unwrap() });
    }
    wait_for_queue(&watched, "app/hot", 21).await;
    first.unlock().await.unwrap();
    burst.join_all().await;
    top.thaw();

    let is_over = |it: &Value| it["locks"][0]["grants"] == 21 && it["holders"] == 1;
    let locks = &picture(&top, "the burst shows", is_over).await["locks"];
    assert_eq!(
        [&locks[0]["name"], &locks[1]["name"], &locks[2]],
        [&json!("app/hot"), &json!("app/calm"), &json!(null)]
    );
    let waited = locks[0]["waitedSeconds"].as_f64().unwrap();
    assert!(0.0 < waited && waited < 20.0 * started.elapsed().as_secs_f64(), "{locks}");
    assert_eq!((&locks[1]["grants"], &locks[1]["holder"]["owner"]), (&json!(0), &json!("keeper")));
    assert_eq!(locks[1]["holder"]["fencingToken"], calm.token().to_string());
}

#[tokio::test]
async fn queues_that_were_there_before_are_shown_as_the_sidecar_sees_them() {
    let sidecar = Sidecar::dev().await;
    let (client, mut calls) = (client(&sidecar), JoinSet::new());
    for (index, shared) in [true, true, false, true].into_iter().enumerate() {
        let (client, lock) = (client.clone(), Lock::new("book").owner(format!("w{index}")));
        calls.spawn(async move { client.lock(if shared { lock.shared() } else { lock }).await });
        wait_for_queue(&sidecar, "book", index + 1).await;
    }

    let top = Process::spawn(cli(&sidecar, "top --interval 100ms"));

    top.wait_for_log("w0\n").await;
    let shown = top.logs();
    let row = &rows(&shown[shown.rfind("NAME").unwrap()..])[0];
    assert_eq!(
        ["NAME", "HOLDERS", "WAITERS", "OWNER"].map(|it| &*row[it]),
        ["book", "2", "2", "w0"]
    );
    assert!(shown.contains("2 holding, 2 waiting, 0.0 grants a second"), "{shown}");
}

#[tokio::test]
async fn top_says_when_it_is_stale_and_catches_up() {
    let mut etcd = Etcd::start().await;
    let mut sidecar = Sidecar::start(&etcd).await;
    let mut foreigner = etcd.client().await;
    foreigner.put("sidelock/gone/1", "", None).await.unwrap();
    let top = start_top(&sidecar, "").await;
    let is_stale = |why| move |it: &Value| it["stale"].as_str().is_some_and(|it| it.contains(why));

    sidecar.kill();
    picture(&top, "it misses the sidecar", is_stale("cannot reach the sidecar")).await;
    finish(cli(&sidecar, "top --count 1")).await.failure(69, "sidecar");
    foreigner.delete("sidelock/gone/1", None).await.unwrap();
    foreigner.put("sidelock/new/1", "", None).await.unwrap();
    sidecar.restart().await;

    let caught_up = picture(&top, "it is current", |it| it["stale"].is_null()).await;
    assert_eq!((&caught_up["locks"][0]["name"], &caught_up["holders"]), (&json!("new"), &json!(1)));
    etcd.kill(0);
    picture(&top, "it misses etcd", is_stale("etcd")).await;
}

//! This build's tools read whatever the release writes.

use std::fs;

use serde_json::Value;
use sidelock::internals::proto::{CheckTokenRequest, GetQueueRequest, RecallRequest, Ticket};

use crate::{
    kit::*,
    pod::{Pod, Version},
};

async fn pods(etcd: &Etcd) -> (Pod, Pod) {
    let old = Pod::start(etcd, Version::Released, "old".into()).await;
    (old, Pod::start(etcd, Version::Current, "new".into()).await)
}

async fn tickets(pod: &Pod, name: &str) -> Vec<Ticket> {
    let request = GetQueueRequest { name: name.into(), ..<_>::default() };
    pod.sidecar.inspect().get_queue(request).await.unwrap().into_inner().queue.unwrap().tickets
}

#[tokio::test]
async fn both_versions_show_the_same_for_a_ticket_of_the_release() {
    let etcd = Etcd::start().await;
    let (old, new) = pods(&etcd).await;
    let (hour, note) = (span(secs(3600)), "nightly".into());
    old.cycle(LockRequest { min_hold: hour, ..named("lingering") }).await;
    let _holds = [
        old.hold(LockRequest { max_hold: hour, lock_delay: hour, note, ..named("timed") }).await,
        old.hold(LockRequest { guard: true, ..reentrant(both("several", "names")) }).await,
        old.hold(permit("semaphore", 1)).await,
        old.queue(shared("semaphore")).await,
        old.hold(unfair("unfair")).await,
    ];
    etcd.grant_is_stamped("unfair").await;

    for name in ["lingering", "timed", "several", "semaphore", "unfair"] {
        let expected = tickets(&old, name).await;
        assert!(!expected.is_empty(), "{name}");
        // The release lacks that field.
        let shown =
            tickets(&new, name).await.into_iter().map(|it| Ticket { create_revision: 0, ..it });
        assert_eq!(Vec::from_iter(shown), expected);
    }
}

#[tokio::test]
async fn a_hold_of_the_release_is_checked_and_recalled_by_its_token() {
    let etcd = Etcd::start().await;
    let (old, new) = pods(&etcd).await;
    // So that a key with a higher token is ahead of it.
    let _ahead = new.hold(shared("x")).await;
    let hold = old.hold(shared("x")).await;
    let (mut inspect, fencing_token) = (new.sidecar.inspect(), hold.granted().await.token);

    let check = inspect.check_token(CheckTokenRequest { name: "x".into(), fencing_token }).await;
    inspect.recall(RecallRequest { name: "x".into(), fencing_token }).await.unwrap();

    assert!(check.unwrap().into_inner().held);
    assert_eq!(hold.end().await.verdict, "LOCK_LOST: recalled");
}

#[tokio::test]
async fn history_joins_the_records_of_a_hold_that_this_build_adopted() {
    let etcd = Etcd::start().await;
    let mut pod = Pod::start(&etcd, Version::Released, "pod".into()).await;
    let (ended, adopted) = (pod.cycle(named("x")).await, pod.lock(named("x")).await);
    pod.sidecar.wait_for_log("a hold lasts").await;
    let old_log = pod.sidecar.logs();

    pod.switch_version(&etcd).await;
    pod.keep_alive(&adopted).await.unwrap();
    pod.unlock(&adopted).await;
    pod.sidecar.wait_for_log("a hold ended").await;

    let log = tempfile::NamedTempFile::new().unwrap();
    fs::write(&log, old_log + &pod.sidecar.logs()).unwrap();
    let output = pod.sidecar.cli().args(["history", "--json", "x"]).arg(log.path()).output();
    let lines = String::from_utf8(output.unwrap().stdout).unwrap();
    let entries = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let holds = entries.filter_map(|entry| entry.get("hold").cloned());
    let shown = Vec::from_iter(holds.map(|it| [it["fencingToken"].clone(), it["ended"].clone()]));
    assert_eq!(shown, [ended, adopted].map(|it| [it.token.to_string(), "unlocked".into()]));
}

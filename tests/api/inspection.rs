//! `InspectService`.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use etcd_client::{DeleteOptions, Txn, TxnOp};
use futures_util::{StreamExt, stream};
use tonic::Code;

use crate::{
    calls::{TicketState::*, *},
    support::{Etcd, Proxy, Sidecar, eventually, peak_megabytes},
    web,
};

/// How long `CheckToken` waits for the delete of a hand-off.
const HAND_OFF_PATIENCE: Duration = Duration::from_millis(500);

fn states(queue: &Queue) -> Vec<TicketState> {
    queue.tickets.iter().map(Ticket::state).collect()
}

async fn put_foreign(etcd: &Etcd, keys: impl IntoIterator<Item = String>) {
    let (client, keys) = (etcd.client().await, Vec::from_iter(keys));
    stream::iter(keys.chunks(128))
        .for_each_concurrent(8, async |keys| {
            let puts = keys.iter().map(|key| TxnOp::put(format!("sidelock/{key}"), "", None));
            client.kv_client().txn(Txn::new().and_then(Vec::from_iter(puts))).await.unwrap();
        })
        .await;
}

/// The name and the number of tickets of each lock, through all pages.
async fn list(sidecar: &Sidecar, prefix: &str, page_size: u32) -> Vec<(String, u32)> {
    let mut request = ListLocksRequest { prefix: prefix.into(), page_size, page_token: "".into() };
    let mut all = Vec::new();
    loop {
        let page = sidecar.inspect().list_locks(request.clone()).await.unwrap().into_inner();
        assert!(page.locks.len() <= page_size.min(1000) as usize);
        all.extend(page.locks.into_iter().map(|lock| (lock.name, lock.holders + lock.waiters)));
        if page.next_page_token.is_empty() {
            return all;
        }
        request.page_token = page.next_page_token;
    }
}

async fn holds(sidecar: &Sidecar, name: &str, fencing_token: i64) -> bool {
    let request = CheckTokenRequest { name: name.into(), fencing_token };
    sidecar.inspect().check_token(request).await.unwrap().into_inner().held
}

async fn release(sidecar: &Sidecar, name: &str, fencing_token: i64) -> Option<Ticket> {
    let request = ReleaseRequest { name: name.into(), fencing_token };
    sidecar.inspect().release(request).await.unwrap().into_inner().released
}

#[tokio::test]
async fn huge_foreign_values_are_read_in_bounded_memory() {
    const MEGABYTES: u32 = 60;
    let etcd = Etcd::start().await;
    let (sidecar, mut foreigner) = tokio::join!(Sidecar::start(&etcd), etcd.client());
    let feed = sidecar.inspect().watch_tickets(WatchTicketsRequest::default()).await;
    let mut feed = feed.unwrap().into_inner();
    while !next(&mut feed).await.current {}
    let before = peak_megabytes(sidecar.pid()).unwrap();
    for index in 0..MEGABYTES {
        foreigner.put(format!("sidelock/huge/{index}"), vec![b'x'; 1_000_000], None).await.unwrap();
    }

    let mut relayed = HashSet::new();
    while relayed.len() < MEGABYTES as usize {
        relayed.extend(next(&mut feed).await.changes.into_iter().map(|change| change.key));
    }
    let whole = queue(&sidecar, "huge").await;
    assert_eq!(whole.length, MEGABYTES);
    assert_eq!(list(&sidecar, "", 10).await, [("huge".to_owned(), MEGABYTES)]);
    assert!(holds(&sidecar, "huge", whole.tickets[0].fencing_token).await);

    let growth = peak_megabytes(sidecar.pid()).unwrap() - before;
    assert!(growth < f64::from(MEGABYTES / 2), "it grew by {growth} MB");
}

#[tokio::test]
async fn no_change_is_missed_when_etcd_has_megabytes_of_them_at_once() {
    const KEYS: usize = 1000;
    let etcd = Etcd::start().await;
    let (sidecar, mut foreigner) = tokio::join!(Sidecar::start(&etcd), etcd.client());
    let mut inspect = sidecar.inspect().max_decoding_message_size(usize::MAX);
    let feed = inspect.watch_tickets(WatchTicketsRequest::default()).await;
    let mut feed = feed.unwrap().into_inner();
    while !next(&mut feed).await.current {}
    // As when it catches up with a slow reader, etcd has more for one reply than a sidecar takes.
    let long = |number| format!("sidelock/b/{number}{}", "k".repeat(8000));
    for index in 0..KEYS / 100 {
        let puts = (0..100).map(|number| TxnOp::put(long(100 * index + number), "", None));
        foreigner.txn(Txn::new().and_then(Vec::from_iter(puts))).await.unwrap();
    }
    foreigner.delete("sidelock/b/", Some(DeleteOptions::new().with_prefix())).await.unwrap();

    let mut changes = 0;
    while changes < 2 * KEYS {
        let message = next(&mut feed).await;
        assert!(!message.restart, "it started again after {changes} changes");
        changes += message.changes.len();
    }
}

#[tokio::test]
async fn a_queue_shows_who_holds_who_waits_and_on_what_terms() {
    let sidecar = Sidecar::builder().args(["--dev", "--id=pod-1"]).start().await;
    let reader = LockRequest { mode: Mode::Shared.into(), ..request("a") };
    let first = LockRequest {
        note: "backup".into(),
        extra_names: vec!["b".into()],
        min_hold: millis(60_000),
        ..reader.clone()
    };
    let first = lock(&sidecar, first).await;
    lock(&sidecar, reader.clone()).await;
    let _writer = wait_in_line(&sidecar, request("a")).await;
    let _late_reader = wait_in_line(&sidecar, reader).await;

    let seen = queue(&sidecar, "a").await;

    assert_eq!(states(&seen), [Holding, Holding, Waiting, Waiting]);
    let ticket = &seen.tickets[0];
    assert_eq!((&*ticket.sidecar, &*ticket.note, ticket.mode()), ("pod-1", "backup", Mode::Shared));
    assert_eq!((ticket.fencing_token, ticket.other_names), (first.fencing_token, 1));
    assert_eq!((ticket.ttl, ticket.min_hold), (millis(300_000), millis(60_000)));
    assert!(holds(&sidecar, "a", seen.tickets[1].fencing_token).await);
    assert!(!holds(&sidecar, "a", seen.tickets[2].fencing_token).await);

    unlock(&sidecar, &first).await;
    assert_eq!(states(&queue(&sidecar, "b").await), [Lingering]);
    assert!(!holds(&sidecar, "b", first.fencing_token).await);
}

#[tokio::test]
async fn semaphore_callers_that_disagree_on_the_limit_are_shown() {
    let sidecar = Sidecar::dev().await;
    lock(&sidecar, semaphore("a", 3)).await;
    lock(&sidecar, semaphore("a", 3)).await;
    assert!(!queue(&sidecar, "a").await.limits_disagree);

    let _other = wait_in_line(&sidecar, semaphore("a", 5)).await;

    let seen = queue(&sidecar, "a").await;
    assert!(seen.limits_disagree);
    assert_eq!((states(&seen), seen.tickets[2].limit), (vec![Holding, Holding, Waiting], 5));
}

#[tokio::test]
async fn nested_names_are_each_listed_once_and_whole_at_every_page_size() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::start(&etcd).await;
    let keys = ["a/1", "a/b/1", "a/b/c/1", "a/b/d", "a/c", "a/d/1", "a/e", "ab/1", "loose", "/1"];
    put_foreign(&etcd, keys.map(String::from)).await;
    put_foreign(&etcd, (0..2500).map(|waiter| format!("a/b/c/w{waiter}"))).await;
    let all = [("a", 3), ("a/b", 2), ("a/b/c", 2501), ("a/d", 1), ("ab", 1)];
    let all = all.map(|(name, tickets)| (name.to_owned(), tickets));

    for page_size in [1, 2, 3, 500] {
        assert_eq!(list(&sidecar, "", page_size).await, all);
    }
    assert_eq!(list(&sidecar, "a/", 2).await, all[1..4]);
    assert_eq!(list(&sidecar, "z", 2).await, []);
}

#[tokio::test]
async fn a_hundred_thousand_locks_are_listed() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::start(&etcd).await;
    let names = || (0..100_000).map(|number| format!("order/{number:06}"));
    put_foreign(&etcd, names().map(|name| format!("{name}/1"))).await;

    let listed = list(&sidecar, "", 5000).await;

    assert!(listed.into_iter().eq(names().map(|name| (name, 1))));
}

#[tokio::test]
async fn a_foreign_clients_bytes_stay_text() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::start(&etcd).await;
    let value = [HOSTILE.as_bytes(), &[0xff; 100_000]].concat();
    for name in [HOSTILE, "plain"] {
        etcd.client().await.put(format!("sidelock/{name}/1"), value.clone(), None).await.unwrap();
    }

    let (_, listed) = web::get(&sidecar, "/v1/locks").await;
    let busy = sidecar.locks().lock(try_once("plain")).await;

    assert_eq!(listed["locks"][0]["name"], HOSTILE);
    let note = listed["locks"][0]["holder"]["note"].as_str().unwrap();
    assert!(note.starts_with(HOSTILE) && note.len() <= 1024);
    let (message, _) = failure(busy, Code::Aborted, "LOCK_BUSY");
    assert!(message.contains("another etcd client") && !message.contains(char::is_control));
}

#[tokio::test]
async fn a_release_needs_the_flag() {
    let sidecar = Sidecar::dev().await;
    let grant = lock(&sidecar, request("a")).await;

    let asked = ReleaseRequest { name: "a".into(), fencing_token: grant.fencing_token };
    failure(sidecar.inspect().release(asked).await, Code::PermissionDenied, "RELEASE_DISABLED");

    assert!(unlock(&sidecar, &grant).await);
}

#[tokio::test]
async fn a_release_frees_exactly_that_hold_on_any_sidecar_and_is_logged() {
    let etcd = Etcd::start().await;
    let apps = Sidecar::start(&etcd).await;
    let builder = Sidecar::builder().endpoints(etcd.endpoints());
    let operator = builder.arg("--allow-release").start().await;
    let mut holder = hold(&apps, request("a")).await;
    let token = granted(&mut holder).await.fencing_token;
    let mut successor = wait_in_line(&apps, request("a")).await;

    assert_eq!(release(&operator, "a", token).await.unwrap().fencing_token, token);

    let (_, info) = failure(ending(&mut holder).await, Code::FailedPrecondition, "LOCK_LOST");
    assert_eq!(info.metadata["cause"], "key_removed");
    let next = granted(&mut successor).await;
    assert_eq!(release(&operator, "a", token).await, None);
    assert!(holds(&operator, "a", next.fencing_token).await);
    assert!(operator.logs().contains(&format!("released by force name=\"a\" token={token}")));
    assert_eq!(operator.metrics().await.value("sidelock_forced_releases_total"), 1.0);
}

#[tokio::test]
async fn a_token_handed_off_locally_holds_although_the_old_key_is_still_there() {
    let etcd = Etcd::start().await;
    let proxy = Proxy::to(etcd.address(0)).await;
    let (apps, resource) = (Sidecar::on(proxy.address()).await, Sidecar::start(&etcd).await);
    let short = || LockRequest { ttl: millis(30_000), ..request("a") };

    // A loaded etcd can outlast the check's patience, and then the round shows nothing.
    eventually("a check sees the delete land", async || {
        let first = lock(&apps, short()).await;
        let mut successor = wait_in_line(&apps, short()).await;
        proxy.hold_requests();

        let (was_held, (second, held)) = tokio::join!(unlock(&apps, &first), async {
            let second = granted(&mut successor).await;
            assert_eq!(states(&queue(&resource, "a").await), [Holding, Waiting]);
            let asked = Instant::now();
            let (held, ()) = tokio::join!(holds(&resource, "a", second.fencing_token), async {
                tokio::time::sleep(Duration::from_millis(50)).await;
                proxy.heal();
            });
            assert!(held || asked.elapsed() >= HAND_OFF_PATIENCE, "the check did not wait");
            (second, held)
        });

        assert!(was_held && unlock(&apps, &second).await);
        held
    })
    .await;
}

#[tokio::test]
async fn a_watched_queue_is_sent_at_once_and_at_each_change() {
    let sidecar = Sidecar::dev().await;
    let watch = sidecar.inspect().watch_queue(WatchQueueRequest { name: "a".into() }).await;
    let mut watch = watch.unwrap().into_inner();
    assert_eq!(next(&mut watch).await.queue.unwrap().length, 0);

    lock(&sidecar, request("a/nested")).await;
    let grant = lock(&sidecar, request("a")).await;
    assert_eq!(next(&mut watch).await.queue.unwrap().tickets[0].fencing_token, grant.fencing_token);

    unlock(&sidecar, &grant).await;
    eventually("it is empty", async || next(&mut watch).await.queue.unwrap().length == 0).await;
}

#[tokio::test]
async fn a_diagnosis_covers_the_sidecar_and_its_store() {
    let etcd = Etcd::start().await;
    let findings = async |sidecar: Sidecar| {
        sidecar.inspect().diagnose(DiagnoseRequest {}).await.unwrap().into_inner().findings
    };

    let (real, dev) =
        (findings(Sidecar::start(&etcd).await).await, findings(Sidecar::dev().await).await);

    assert_eq!((&*real[0].subject, real[0].severity()), ("sidecar", Severity::Ok));
    assert!(real.iter().any(|finding| finding.subject.contains(&etcd.address(0))), "{real:?}");
    assert!(dev[1].severity() == Severity::Warning && dev[1].fix.contains("--endpoints"));
}

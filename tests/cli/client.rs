//! The Rust client while all is well.

use std::time::Duration;

use sidelock::client::{Candidate, Client, Election, Error, Lock};

use crate::{
    harness::*,
    support::{Sidecar, in_time},
};

const LONG: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn dropping_a_guard_releases_the_lock() {
    let sidecar = Sidecar::dev().await;
    let client = client(&sidecar);
    let first = client.lock(Lock::new("job").ttl(LONG)).await.unwrap();
    let token = first.token();
    assert!(matches!(
        client.lock(Lock::new("job").wait(Duration::ZERO)).await,
        Err(Error::Busy(_))
    ));

    drop(first);

    assert!(in_time("the next grant", client.lock("job")).await.unwrap().token() > token);
}

#[tokio::test]
async fn an_extended_guard_is_valid_for_its_new_ttl() {
    let sidecar = Sidecar::dev().await;
    let guard = client(&sidecar).lock("job").await.unwrap();
    assert!(matches!(guard.extend(25 * LONG).await, Err(Error::Invalid(_))));

    guard.extend(LONG).await.unwrap();

    assert!(guard.valid_for().unwrap() > LONG / 2);
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn a_guard_can_give_up_the_rest_of_its_min_hold() {
    let sidecar = Sidecar::dev().await;
    let guard = client(&sidecar).lock(Lock::new("job").min_hold(LONG)).await.unwrap();

    guard.set_min_hold(Duration::ZERO).await.unwrap();
    guard.unlock().await.unwrap();

    assert_eq!(queue(&sidecar, "job").await, []);
}

#[tokio::test]
async fn dropping_a_call_leaves_the_queue() {
    let sidecar = Sidecar::dev().await;
    let client = client(&sidecar);
    let _held = client.lock("job").await.unwrap();

    tokio::select! {
        granted = client.lock("job") => panic!("{granted:?}"),
        () = wait_for_queue(&sidecar, "job", 2) => {}
    }

    wait_for_queue(&sidecar, "job", 1).await;
}

#[tokio::test]
async fn an_unlock_is_not_taken_for_a_disconnect() {
    let sidecar = Sidecar::dev().await;
    let lock = Lock::new("job").release_on_disconnect(true).lock_delay(LONG);

    client(&sidecar).lock(lock).await.unwrap().unlock().await.unwrap();

    assert_eq!(queue(&sidecar, "job").await, []);
}

#[tokio::test]
async fn a_guard_has_its_etcd_keys_if_asked_and_never_shows_a_secret() {
    let sidecar = Sidecar::dev().await;
    let lock = Lock::new("a").extra_names(["b"]).etcd_guard(true).reentry_key("private");
    assert_eq!(format!("{lock:?}"), "Lock { name: \"a\", .. }");

    let guard = client(&sidecar).lock(lock).await.unwrap();

    let keys = [queue(&sidecar, "a").await.remove(0).key, queue(&sidecar, "b").await.remove(0).key];
    assert_eq!(guard.etcd_guard().unwrap().keys, keys);
    assert_eq!(format!("{guard:?}"), format!("Guard {{ token: {}, .. }}", guard.token()));
}

#[tokio::test]
async fn the_sidecar_is_found_by_url_and_by_unix_socket() {
    let directory = tempfile::tempdir().unwrap();
    let socket = format!("unix:{}/api.sock", directory.path().display());
    let sidecar = Sidecar::builder().args(["--dev", "--listen", &socket]).start().await;

    for address in [socket, format!("http://{}/", sidecar.address())] {
        Client::new(&address).unwrap().lock("job").await.unwrap().unlock().await.unwrap();
    }
}

#[tokio::test]
async fn an_observer_follows_a_leader_who_proclaims_and_resigns() {
    let sidecar = Sidecar::dev().await;
    let client = client(&sidecar);
    let mut observer = client.observe("boss");
    let mut seen = async || match in_time("a change", observer.next()).await.unwrap() {
        Election::Led(leader) => Some((leader.value, leader.token)),
        Election::Vacant => None,
        Election::Unsure => panic!("unsure"),
    };
    assert_eq!(seen().await, None);

    let lead = client.campaign(Candidate::new("boss", "old")).await.unwrap();
    assert_eq!(seen().await, Some((b"old".to_vec(), lead.token())));
    lead.proclaim(b"\xffnew").await.unwrap();
    assert_eq!(seen().await, Some((b"\xffnew".to_vec(), lead.token())));
    assert_eq!(client.leader("boss").await.unwrap().unwrap().value, b"\xffnew");
    lead.resign().await.unwrap();

    assert_eq!(seen().await, None);
    assert_eq!(client.leader("boss").await, Ok(None));
}

#[tokio::test]
async fn every_call_can_be_spawned() {
    let sidecar = Sidecar::dev().await;
    let client = client(&sidecar);

    let task = tokio::spawn(async move {
        let lead = client.campaign(Candidate::new("boss", "old")).await?;
        lead.proclaim("new").await?;
        lead.protect(client.observe("boss").next()).await??;
        lead.resign().await?;
        client.leader("boss").await
    });

    assert_eq!(task.await.unwrap(), Ok(None));
}

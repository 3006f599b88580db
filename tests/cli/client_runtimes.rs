//! What an application's futures and runtimes can do to the Rust client.

use std::{
    env, fs,
    future::{pending, poll_fn},
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
        mpsc,
    },
    task::Poll,
    thread,
    time::Duration,
};

use futures_util::{StreamExt as _, future::try_join_all, stream};
use sidelock::client::{Client, Error, Lock};
use tokio::{runtime::Runtime, task::spawn_blocking, time::sleep};

use crate::{
    harness::*,
    support::{Proxy, Sidecar, eventually, in_time},
};

/// A grant that is left behind outlasts the test.
fn long(name: &str) -> Lock {
    Lock::new(name).ttl(3600 * SECOND)
}

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// Runs an app that makes its own runtimes.
async fn app<T: Send + 'static>(
    sidecar: &Sidecar,
    main: impl FnOnce(Client) -> T + Send + 'static,
) -> T {
    let client = client(sidecar);
    let app = thread::spawn(|| main(client));
    in_time("the app ends", spawn_blocking(|| app.join())).await.unwrap().unwrap()
}

#[tokio::test]
async fn a_cycle_that_is_dropped_at_any_step_leaves_no_lock() {
    let sidecar = Sidecar::dev().await;
    let client = client(&sidecar);

    for steps in 1.. {
        let name = format!("job{steps}");
        let mut cycle = Box::pin(async { client.lock(long(&name)).await?.unlock().await });
        let mut polls = 0..steps;
        let ending = poll_fn(|context| match polls.next() {
            Some(_) => cycle.as_mut().poll(context).map(Some),
            None => Poll::Ready(None),
        });
        let ending = ending.await;
        drop(cycle);

        wait_for_queue(&sidecar, &name, 0).await;
        if let Some(outcome) = ending {
            return outcome.unwrap();
        }
    }
}

#[tokio::test]
async fn a_grant_that_crosses_a_cancellation_starts_no_min_hold() {
    let sidecar = Sidecar::dev().await;
    let client = client(&sidecar);
    let holder = client.lock("job").await.unwrap();
    let mut call = Box::pin(client.lock(long("job").min_hold(3600 * SECOND)));
    tokio::select! {
        granted = &mut call => panic!("{granted:?}"),
        () = wait_for_queue(&sidecar, "job", 2) => {}
    }

    holder.unlock().await.unwrap();
    drop(call);

    wait_for_queue(&sidecar, "job", 0).await;
}

#[tokio::test]
async fn a_callback_that_panics_leaves_the_queue() {
    let sidecar = Sidecar::dev().await;
    let client = client(&sidecar);
    let _held = client.lock("job").await.unwrap();

    let lock = long("job").on_queued(|_| panic!("on purpose"));
    let call = tokio::spawn(async move { client.lock(lock).await });

    assert!(call.await.unwrap_err().is_panic());
    wait_for_queue(&sidecar, "job", 1).await;
}

#[tokio::test]
async fn a_runtime_that_shuts_down_frees_what_main_and_its_tasks_held() {
    let sidecar = Sidecar::dev().await;

    app(&sidecar, |client| {
        runtime().block_on(async {
            let _of_main = client.lock(long("main")).await.unwrap();
            let of_task = client.lock(long("task")).await.unwrap();
            tokio::spawn(async move { of_task.protect(pending::<()>()).await });
        });
    })
    .await;

    wait_for_queue(&sidecar, "main", 0).await;
    wait_for_queue(&sidecar, "task", 0).await;
}

#[tokio::test]
async fn a_guard_that_outlives_its_runtime_says_so_and_keeps_the_name_until_it_is_dropped() {
    let sidecar = Sidecar::dev().await;

    let guard = app(&sidecar, |client| runtime().block_on(client.lock(long("job")))).await.unwrap();

    let loss = guard.valid_for().unwrap_err();
    assert_eq!(loss, Error::lost("closed", "the runtime that renewed it has shut down"));
    assert_eq!(queue(&sidecar, "job").await.len(), 1);
    thread::spawn(|| drop(guard));
    wait_for_queue(&sidecar, "job", 0).await;
}

#[tokio::test]
async fn one_client_serves_runtimes_that_are_idle_or_gone() {
    let sidecar = Sidecar::dev().await;

    app(&sidecar, |client| {
        let cycle = async || client.lock(long("a")).await?.unlock().await;
        runtime().block_on(cycle()).unwrap();
        let idle = runtime();
        let guard = idle.block_on(client.lock(long("b"))).unwrap();

        runtime().block_on(cycle()).unwrap();
        runtime().block_on(guard.unlock()).unwrap();
    })
    .await;

    assert_eq!(queue(&sidecar, "b").await, []);
}

#[tokio::test]
async fn a_guard_of_an_idle_runtime_is_checked_and_freed_from_anywhere() {
    let sidecar = Sidecar::dev().await;

    let idle = app(&sidecar, |client| {
        let idle = runtime();
        let take = |lock| idle.block_on(client.lock(lock)).unwrap();
        let (brief, moved) = (take(Lock::new("brief").ttl(SECOND)), take(long("moved")));
        drop(take(long("outside")));
        // Only renewals carry a hold through this.
        runtime().block_on(brief.protect(async { sleep(SECOND * 3 / 2).await })).unwrap();
        runtime().block_on(async { drop(moved) });
        idle
    })
    .await;

    wait_for_queue(&sidecar, "outside", 0).await;
    wait_for_queue(&sidecar, "moved", 0).await;
    idle.shutdown_background();
}

#[tokio::test]
async fn a_guard_of_an_idle_runtime_is_unlocked_over_a_new_connection() {
    let sidecar = Sidecar::dev().await;
    let proxy = Proxy::to(sidecar.address()).await;
    let client = Client::new(&proxy.address()).unwrap();
    let (idle, guard) = app(&sidecar, move |_| {
        let idle = runtime();
        let guard = idle.block_on(client.lock(long("job"))).unwrap();
        (idle, guard)
    })
    .await;

    proxy.cut();

    let outcome = guard.unlock().await;
    idle.shutdown_background();
    assert_eq!(outcome, Ok(()));
    assert_eq!(queue(&sidecar, "job").await, []);
}

#[tokio::test]
async fn a_wait_that_outlives_its_runtime_fails_and_frees_its_grant() {
    let sidecar = Sidecar::dev().await;

    let outcome = app(&sidecar, |client| {
        let (first, mut call) = (runtime(), Box::pin(client.lock(long("job"))));
        first.block_on(async {
            let holder = client.lock("job").await.unwrap();
            assert!(poll_fn(|context| Poll::Ready(call.as_mut().poll(context))).await.is_pending());
            // The stream is ordered, so the call is queued by the time that this is granted.
            drop(client.lock("other").await);
            holder.unlock().await.unwrap();
        });
        drop(first);
        runtime().block_on(call)
    })
    .await;

    assert!(matches!(outcome, Err(Error::Unavailable(_))), "{outcome:?}");
    wait_for_queue(&sidecar, "job", 0).await;
}

#[tokio::test]
async fn a_blocked_runtime_is_not_held_against_the_sidecar() {
    let sidecar = Sidecar::dev().await;
    let client = client(&sidecar).patience(2 * SECOND);

    let (guard, ()) = tokio::join!(biased; client.lock("job"), async { thread::sleep(3 * SECOND) });

    guard.unwrap().unlock().await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn tasks_on_several_threads_take_turns_on_one_session() {
    let sidecar = Sidecar::dev().await;
    let (client, last_token) = (client(&sidecar), Arc::new(AtomicI64::new(0)));

    let tasks = (0..8).map(|_| {
        let (client, last_token) = (client.clone(), last_token.clone());
        tokio::spawn(async move {
            for _ in 0..20 {
                let guard = client.lock("job").await.unwrap();
                assert!(last_token.swap(guard.token(), Ordering::SeqCst) < guard.token());
            }
        })
    });

    in_time("all turns", try_join_all(tasks)).await.unwrap();
    wait_for_queue(&sidecar, "job", 0).await;
}

#[tokio::test]
async fn renewals_that_arrive_while_the_runtime_is_blocked_count() {
    let sidecar = Sidecar::dev().await;
    let client = client(&sidecar);
    let guard = client.lock(Lock::new("job").ttl(2 * SECOND)).await.unwrap();
    let asked = client.lock(Lock::new("asked").ttl(SECOND)).await.unwrap();

    let work = async {
        thread::sleep(2 * SECOND);
        asked.valid_for().unwrap();
    };
    guard.protect(work).await.unwrap();

    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn blocking_work_that_outlasts_its_hold_was_not_protected() {
    let sidecar = Sidecar::dev().await;
    let guard = client(&sidecar).lock(Lock::new("job").max_hold(SECOND)).await.unwrap();

    let work = guard.protect(async { thread::sleep(SECOND) }).await;

    assert!(matches!(work, Err(Error::Lost { .. })), "{work:?}");
}

#[tokio::test]
async fn a_queued_call_gives_up_on_a_frozen_sidecar_after_its_patience() {
    let sidecar = Sidecar::dev().await;
    let _held = client(&sidecar).lock(long("job")).await.unwrap();
    let (client, (queued, is_queued)) = (client(&sidecar).patience(2 * SECOND), mpsc::channel());
    let lock = Lock::new("job").on_queued(move |it| queued.send(it.ahead).unwrap());
    let mut call = pin!(client.lock(lock));
    tokio::select! {
        outcome = &mut call => panic!("{outcome:?}"),
        () = eventually("the call is queued", async || is_queued.try_recv() == Ok(1)) => {}
    }

    sidecar.freeze();

    assert!(matches!(in_time("the call ends", call).await, Err(Error::Unavailable(_))));
}

/// `HOLDS=10000` is the full size.
#[tokio::test]
async fn threads_do_not_grow_with_holds() {
    let count = env::var("HOLDS").map_or(300, |count| count.parse().unwrap());
    let ttl = Duration::from_secs(if count > 1000 { 30 } else { 3 });
    let sidecar = Sidecar::dev().await;
    let client = &client(&sidecar);
    // Other tests run in this process too. A thread has its parent's name, or else one of ours.
    let own_name = fs::read_to_string("/proc/thread-self/comm").unwrap();
    let threads = || {
        let threads = fs::read_dir("/proc/self/task").unwrap().flatten();
        let names = threads.filter_map(|it| fs::read_to_string(it.path().join("comm")).ok());
        let is_ours = |name: &String| name.starts_with("tokio") || name.starts_with("sidelock");
        names.filter(|name| *name == own_name || is_ours(name)).count()
    };
    let before = threads();

    let take = |n| async move { client.lock(Lock::new(format!("job{n}")).ttl(ttl)).await.unwrap() };
    let guards: Vec<_> = stream::iter(0..count).map(take).buffered(50).collect().await;
    // Only renewals carry a hold through this.
    assert!(matches!(client.lock(Lock::new("job0").wait(ttl)).await, Err(Error::Busy(_))));
    let extra = threads().saturating_sub(before);
    let free = async |guard: sidelock::client::Guard| guard.unlock().await.unwrap();
    stream::iter(guards).for_each_concurrent(50, free).await;

    println!("{count} holds took {extra} more threads");
    assert!(extra <= 20);
    assert_eq!(finish(cli(&sidecar, "locks --json")).await.success(), "");
}

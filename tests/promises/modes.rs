//! Shared locks and semaphores stand in the same fair queue as exclusive locks.

use sidelock::internals::proto::GetQueueRequest;

use crate::kit::*;

#[tokio::test]
async fn a_waiting_writer_is_not_passed_by_later_readers() {
    let etcd = Etcd::start().await;
    let ((_one, readers), (_two, writers)) = (pod(&etcd).await, pod(&etcd).await);
    let early = [readers.hold(shared("x")).await, readers.hold(shared("x")).await];
    let writer = writers.queue(named("x")).await;
    let late = readers.queue(shared("x")).await;

    readers.finish(&early[1]).await;
    writer.assert_waiting().await;

    assert_order(readers.finish(&early[0]).await, writer.granted().await.heard);
    late.assert_waiting().await;
    assert_order(writers.finish(&writer).await, late.granted().await.heard);
}

#[tokio::test]
async fn readers_that_reach_the_front_together_are_granted_together() {
    let etcd = Etcd::start().await;
    let ((_one, first), (_two, second)) = (pod(&etcd).await, pod(&etcd).await);
    let writer = first.hold(named("x")).await;
    let mut readers = Vec::new();
    for app in [&first, &second, &second, &first] {
        readers.push(app.queue(shared("x")).await);
    }
    let next_writer = second.queue(named("x")).await;

    let released = first.finish(&writer).await;

    for reader in &readers {
        assert_within(PROMPTLY, released, reader.granted().await.heard);
    }
    next_writer.assert_waiting().await;
}

#[tokio::test]
async fn a_semaphore_grants_when_any_permit_is_returned() {
    let etcd = Etcd::start().await;
    let ((_one, holder), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    for returned in 0..3 {
        let request = permit(&format!("vendor-{returned}"), 3);
        let mut permits = Vec::new();
        for _ in 0..3 {
            permits.push(holder.hold(request.clone()).await);
        }
        let (fourth, fifth) = (rival.queue(request.clone()).await, holder.queue(request).await);

        let released = holder.finish(&permits[returned]).await;

        assert_within(PROMPTLY, released, fourth.granted().await.heard);
        fifth.assert_waiting().await;
    }
}

#[tokio::test]
async fn callers_that_disagree_on_the_limit_exceed_neither_and_inspection_shows_it() {
    let etcd = Etcd::start().await;
    let ((sidecar, strict), (_two, lax)) = (pod(&etcd).await, pod(&etcd).await);
    let one_of_two = strict.hold(permit("x", 2)).await;
    let one_of_five = lax.queue(permit("x", 5)).await;
    let two_of_two = strict.queue(permit("x", 2)).await;
    let request = GetQueueRequest { name: "x".into(), ..GetQueueRequest::default() };
    let queue = sidecar.inspect().get_queue(request).await.unwrap().into_inner().queue.unwrap();
    assert!(queue.limits_disagree);

    assert_order(strict.finish(&one_of_two).await, one_of_five.granted().await.heard);

    two_of_two.assert_waiting().await;
    assert_order(lax.finish(&one_of_five).await, two_of_two.granted().await.heard);
}

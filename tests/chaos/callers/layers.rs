//! Workers who share partitions and callers of `once`, through the Rust client.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use fastrand::Rng;
use sidelock::client::{Client, Error, Group, Lock, Partition};
use tokio::task::JoinSet;

use super::World;
use crate::{
    check::STARVATION,
    faults::Pod,
    history::{Event, Layer, MILLISECOND, Micros, SECOND, Stint, duration, millis, sleep},
};

const PARTITIONS: u32 = 10;
/// A rollout that never ends.
const OTHER_COUNT: u32 = 3;
const WORKERS: usize = 4;
/// Shorter than etcd is down for a restore, so that no hold outlasts one.
const TTL: Micros = 3 * SECOND;
const KEEP: Micros = 3600 * SECOND;

type Share = Arc<Mutex<BTreeSet<u32>>>;

/// Is recorded when the work is dropped.
struct Working(Arc<World>, Share, Stint);

/// Returns once all have left.
pub fn play(world: &Arc<World>, pods: &[Pod], mut rng: Rng) -> impl Future<Output = ()> + use<> {
    let clients = pods.iter().map(|pod| Client::new(&pod.sidecar.address()).unwrap());
    let (clients, world): (Vec<_>, _) = (clients.collect(), world.clone());
    async move {
        let (mut workers, mut callers) = (JoinSet::new(), JoinSet::new());
        let shares = Vec::from_iter((0..WORKERS).map(|_| Share::default()));
        for (client, share) in clients.iter().cycle().zip(&shares) {
            workers.spawn(work(
                world.clone(),
                client.clone(),
                PARTITIONS,
                share.clone(),
                rng.fork(),
            ));
            callers.spawn(call_once(world.clone(), client.clone(), rng.fork()));
        }
        callers.spawn(work(world.clone(), clients[1].clone(), OTHER_COUNT, Share::default(), rng));
        callers.join_all().await;

        let deadline = world.history.now() + STARVATION / 2;
        loop {
            let shares = Vec::from_iter(shares.iter().map(|it| it.lock().unwrap().clone()));
            let settled = Layer::Settled { count: PARTITIONS, shares };
            if !settled.is_uneven() || world.history.now() > deadline {
                break world.history.record(Event::Layer(settled));
            }
            sleep(SECOND / 10).await;
        }
        workers.shutdown().await;
    }
}

/// Comes and goes. After the faults, those with the usual count stay.
async fn work(world: Arc<World>, client: Client, count: u32, share: Share, mut rng: Rng) {
    let is_usual = count == PARTITIONS;
    while is_usual || !world.calm.is_cancelled() {
        let away = sleep(millis(&mut rng, if is_usual { 0..1000 } else { 3000..20_000 }));
        world.calm.run_until_cancelled(away).await;
        let (stay, shared) = (millis(&mut rng, 1000..8000), (world.clone(), share.clone()));
        let serve = move |partition| serve(shared.0.clone(), shared.1.clone(), count, partition);
        let leave = async {
            world.calm.run_until_cancelled(sleep(stay)).await;
            if is_usual && world.calm.is_cancelled() {
                std::future::pending().await
            }
        };
        tokio::select! {
            _ = client.partitions(Group::new("group").ttl(duration(TTL)), count, serve) => {}
            () = leave => {}
        }
    }
}

async fn serve(world: Arc<World>, share: Share, count: u32, partition: Partition) {
    let (number, token, from) = (partition.number(), partition.token(), world.history.now());
    share.lock().unwrap().insert(number);
    let mut working = Working(world.clone(), share, Stint { count, number, token, from, to: from });
    loop {
        // Read before the check, so that a pause can only shorten the stint.
        let now = world.history.now();
        if partition.valid_for().is_ok() {
            working.2.to = now;
        }
        sleep(50 * MILLISECOND).await;
    }
}

impl Drop for Working {
    fn drop(&mut self) {
        self.1.lock().unwrap().remove(&self.2.number);
        self.0.history.record(Event::Layer(Layer::Worked(self.2)));
    }
}

/// All callers want the job of the present second. Its result is the token under which it ran.
async fn call_once(world: Arc<World>, client: Client, mut rng: Rng) {
    while !world.calm.is_cancelled() {
        sleep(millis(&mut rng, 0..800)).await;
        let (job, note) =
            (world.history.now() / SECOND, |it| world.history.record(Event::Layer(it)));
        let (length, succeeds) = (millis(&mut rng, 0..400), rng.u8(..3) > 0);
        let work = |token: i64| async move {
            note(Layer::Ran { job, token, succeeds });
            sleep(length).await;
            if succeeds { Ok(token.to_be_bytes().into()) } else { Err(None::<Error>) }
        };
        let lock = Lock::new(format!("once/{job}")).ttl(duration(TTL));
        if let Ok(once) = client.once(lock, duration(KEEP), work).await {
            note(Layer::Done { job, by: i64::from_be_bytes(once.result.try_into().unwrap()) });
        }
    }
}

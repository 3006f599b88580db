//! The whole search, on a model of etcd whose owners lock and unlock between any two of its reads.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use fastrand::Rng;
use futures_util::future::{BoxFuture, join_all, ready};
use prometheus_client::registry::Registry;

use crate::{
    engine::format::{Digest, Label, Layout, Mode, Terms, queue_of},
    inspect::Inspector,
    store::{
        Key, Outcome, Record, Reply, Request, Store, StoreError, Watcher, Write, memory::Model,
    },
};

const SEEDS: u64 = 600;
const OWNERS: usize = 3;
const MODES: [Mode; 4] =
    [Mode::Exclusive, Mode::Exclusive, Mode::Shared, Mode::Semaphore { limit: 2 }];

/// Each owner takes a few locks one by one, frees them all, and starts again. None gives up, so a
/// deadlock lasts.
struct World {
    etcd: Model,
    random: Rng,
    tickets: [Vec<Key>; OWNERS],
    calls: u32,
    /// The chance that a holder asks for one more lock.
    nesting: f32,
    /// The lock that everyone asks for first.
    fashion: u8,
}

impl World {
    fn step(&mut self, may_ask: bool) {
        let owner = self.random.usize(..OWNERS);
        if self.waits(owner) {
            return;
        }
        if may_ask && (self.tickets[owner].is_empty() || self.random.f32() < self.nesting) {
            return self.ask(owner);
        }
        for key in std::mem::take(&mut self.tickets[owner]) {
            self.write(Write::Delete { if_modified: self.etcd.records()[&key].modified, key });
        }
    }

    fn ask(&mut self, owner: usize) {
        let name = if self.tickets[owner].is_empty() { self.fashion } else { self.random.u8(..2) };
        let queue = Key::from(format!("locks/{name}/"));
        if self.tickets[owner].iter().any(|key| queue_of(key) == queue) {
            return;
        }
        self.calls += 1;
        let mode = MODES[self.random.usize(..MODES.len())];
        let label = Label {
            machine: None,
            offset: None,
            handles: None,
            // Only the two together tell owners apart.
            sidecar: format!("pod {}", owner % 2).into(),
            owner: format!("task {}", owner / 2),
            place: 0,
            proof: Digest(u128::from(self.calls).to_be_bytes()),
            asked_at: 0,
            terms: Terms { mode, ..Terms::plain(Duration::from_secs(10)) },
            note: String::new(),
            other_names: 0,
            reentrant: false,
            ended: false,
            candidate: false,
            granted_at: None,
            until: None,
            recallable: true,
            recalled: false,
            stop_by: None,
            stopped: false,
        };
        let key = Layout::key(&queue, self.random.i64(1..), self.calls, None);
        self.write(Write::Put { key: key.clone(), value: label.to_value(), lease: 0 });
        self.tickets[owner].push(key);
    }

    /// The rule of the guarantees, spelled out afresh.
    fn waits(&self, owner: usize) -> bool {
        let Some(key) = self.tickets[owner].last() else { return false };
        let records = self.etcd.records();
        let mode = |record: &Record| Label::of(record).unwrap().terms.mode;
        let (own, queue) = (&records[key], queue_of(key));
        let ahead =
            records.values().filter(|it| it.key.starts_with(&queue) && it.created < own.created);
        let room = match mode(own) {
            Mode::Exclusive => 1,
            Mode::Shared => usize::MAX,
            Mode::Semaphore { limit } => limit as usize,
        };
        ahead.clone().count() >= room || ahead.into_iter().any(|other| mode(other) != mode(own))
    }

    /// Lets everyone finish who can, and returns the tokens that wait for ever.
    fn run_out(&mut self) -> Vec<i64> {
        while (0..OWNERS).any(|owner| !self.tickets[owner].is_empty() && !self.waits(owner)) {
            self.step(false);
        }
        let waiting = self.tickets.iter().filter_map(|keys| keys.last());
        waiting.map(|key| self.etcd.records()[key].created * 1000).collect()
    }

    fn write(&mut self, write: Write) {
        let commit = Request::Commit { writes: vec![write], reads: Vec::new() };
        self.etcd.apply(Instant::now(), &commit).unwrap();
    }
}

impl Store for Mutex<World> {
    fn call(&self, request: Request) -> BoxFuture<'_, Result<Reply, StoreError>> {
        let mut world = self.lock().unwrap();
        // The crowd follows the reader, who so meets the same owners in queue after queue.
        if let Request::List(range) = &request {
            // Past the start of one queue, the reader comes to the other.
            let next = u8::from(
                ("locks/0/\0"..="locks/1/").contains(&str::from_utf8(&range.start).unwrap()),
            );
            if next != std::mem::replace(&mut world.fashion, next) {
                (0..30).for_each(|_| world.step(true));
            }
        }
        let mut reply = world.etcd.apply(Instant::now(), &request);
        // A page ends with its first queue, so a search never sees two at one moment.
        if let Ok(Reply { outcome: Outcome::Page(page), .. }) = &mut reply {
            let (first, length) =
                (page.records.first().map(|it| queue_of(&it.key)), page.records.len());
            page.records.retain(|record| Some(queue_of(&record.key)) == first);
            page.more |= page.records.len() < length;
        }
        Box::pin(ready(reply))
    }

    fn watcher(&self) -> Watcher {
        unreachable!("a search only reads")
    }
}

/// Returns whether the world ended in a deadlock.
async fn play(seed: u64) -> bool {
    let (etcd, random) = (Model::starting_at(1), Rng::with_seed(seed));
    let nesting = [0.0, 0.05, 0.5][seed as usize % 3];
    let world = World { etcd, random, tickets: Default::default(), calls: 0, nesting, fashion: 1 };
    let world = Arc::new(Mutex::new(world));
    let inspector = Inspector::new(world.clone(), Layout::new("locks/"), &mut Registry::default());
    let search = async || {
        let deadlocks = inspector.find_deadlocks().await.unwrap().deadlocks;
        Vec::from_iter(deadlocks.iter().flat_map(|it| &it.0).map(|wait| wait.waiter.token()))
    };

    let mut reported = Vec::new();
    for _ in 0..4 {
        reported.extend(search().await);
    }

    let stuck = world.lock().unwrap().run_out();
    assert!(reported.iter().all(|token| stuck.contains(token)), "seed {seed}: a false cycle");
    assert!(stuck.is_empty() || !search().await.is_empty(), "seed {seed}: a missed cycle");
    !stuck.is_empty()
}

#[tokio::test]
async fn among_moving_queues_no_cycle_is_false_and_no_lasting_one_is_missed() {
    let deadlocked =
        join_all((0..SEEDS).map(play)).await.into_iter().filter(|it| *it).count() as u64;

    assert!(deadlocked >= SEEDS / 20, "only {deadlocked} seeds deadlocked");
}

//! Workers who see the group late and act on their shares one lock at a time, in any order.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::{Claim, share};

const SEEDS: u64 = 150;
const MOST_STEPS: usize = 20_000;

/// Workers are numbered as they join.
type Id = usize;

#[derive(Clone)]
struct Keys {
    workers: Vec<Id>,
    queues: Vec<Vec<Id>>,
}

#[derive(Default)]
struct Worker {
    /// How much of the past it has seen.
    seen: usize,
    told: Vec<u32>,
}

struct Group {
    rng: Rng,
    keys: Keys,
    past: Vec<Keys>,
    /// One that has left stays here, to free its locks.
    workers: Vec<Worker>,
}

#[test]
fn shares_settle_evenly_and_one_change_moves_only_what_it_has_to() {
    for seed in 0..SEEDS {
        let mut group = Group::new(seed);
        for _ in 0..group.rng.usize(1..8) {
            group.change();
            (0..group.rng.usize(..40)).for_each(|_| _ = group.step());
        }
        group.settle(seed, |_, _, _| {});
        for _ in 0..4 {
            let (owners, changed) = (group.owners(), group.change());
            let has_joined = group.keys.workers.contains(&changed);
            group.settle(seed, |worker, partition, takes| {
                let is_allowed = match has_joined {
                    true => takes == (worker == changed),
                    false => owners[&partition] == changed,
                };
                assert!(is_allowed, "seed {seed}: {worker} moved {partition} for {changed}");
            });
        }
    }
}

impl Group {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let keys = Keys { workers: Vec::new(), queues: vec![Vec::new(); rng.usize(1..24)] };
        Self { rng, keys, past: Vec::new(), workers: Vec::new() }
    }

    /// Has a worker join or leave, and returns it.
    fn change(&mut self) -> Id {
        let workers = &mut self.keys.workers;
        let changed = if workers.len() > 1 && self.rng.u8(..5) < 2 {
            let leaver = workers.remove(self.rng.usize(..workers.len()));
            self.workers[leaver].told.clear();
            leaver
        } else {
            workers.push(self.workers.len());
            self.workers.push(Worker { seen: self.past.len(), told: Vec::new() });
            self.workers.len() - 1
        };
        self.past.push(self.keys.clone());
        changed
    }

    /// Returns who has asked for a partition, or let go of one.
    fn step(&mut self) -> Option<(Id, u32, bool)> {
        let id = self.rng.usize(..self.workers.len());
        if self.rng.bool() {
            let seen = self.rng.usize(self.workers[id].seen..self.past.len());
            self.workers[id] = Worker { seen, told: self.share_of(id, &self.past[seen]) };
            return None;
        }
        let partition = self.rng.choice(self.errands(id))?;
        let queue = &mut self.keys.queues[partition as usize];
        let takes = !queue.contains(&id);
        if takes {
            queue.push(id)
        } else {
            queue.retain(|other| *other != id)
        }
        self.past.push(self.keys.clone());
        Some((id, partition, takes))
    }

    fn settle(&mut self, seed: u64, check: impl Fn(Id, u32, bool)) {
        let is_settled = (0..MOST_STEPS).step_by(50).any(|_| {
            (0..50).filter_map(|_| self.step()).for_each(|(id, it, takes)| check(id, it, takes));
            self.workers.iter().enumerate().all(|(id, worker)| {
                let is_current = worker.seen + 1 == self.past.len();
                is_current
                    && self.errands(id).is_empty()
                    && self.share_of(id, &self.keys) == worker.told
            })
        });
        assert!(is_settled, "seed {seed} never settles");
        assert!(self.keys.queues.iter().all(|queue| queue.len() == 1), "seed {seed}");
        let sizes =
            BTreeSet::from_iter(self.keys.workers.iter().map(|id| self.workers[*id].told.len()));
        assert!(sizes.last().unwrap() - sizes.first().unwrap() <= 1, "seed {seed}: {sizes:?}");
    }

    fn share_of(&self, id: Id, Keys { workers, queues }: &Keys) -> Vec<u32> {
        let rank = |id: &Id| workers.iter().position(|other| other == id);
        let numbered = || queues.iter().zip(0..);
        let holders = numbered().filter_map(|(queue, number)| Some((queue.first()?, number)));
        let waiters =
            numbered().flat_map(|(it, number)| it.iter().skip(1).map(move |id| (id, number)));
        let claim = |(id, partition)| Some(Claim { partition, rank: rank(id)? });
        let claims: Vec<Claim> = holders.chain(waiters).filter_map(claim).collect();
        match rank(&id).filter(|_| self.keys.workers.contains(&id)) {
            Some(rank) => {
                share(queues.len() as u32, workers.len(), &claims, rank, &self.workers[id].told)
            }
            None => Vec::new(),
        }
    }

    /// The partitions that it has yet to ask for, or to let go of.
    fn errands(&self, id: Id) -> Vec<u32> {
        let is_due = |(queue, number): &(&Vec<Id>, u32)| {
            queue.contains(&id) != self.workers[id].told.contains(number)
        };
        self.keys.queues.iter().zip(0..).filter(is_due).map(|(_, number)| number).collect()
    }

    fn owners(&self) -> BTreeMap<u32, Id> {
        (0..).zip(self.keys.queues.iter().map(|queue| queue[0])).collect()
    }
}

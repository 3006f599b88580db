//! From queues to cycles, with no I/O.
//!
//! An owner keeps all its tickets while one of them waits, and gives them all up once none does.
//! Playing that forward leaves exactly the owners who would wait for ever. Each of those waits for
//! another of them, so following the waits leads into a cycle.

use crate::engine::format::{Mode, Position, admits};

/// A ticket. Owners are numbered from zero.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub owner: usize,
    pub mode: Mode,
    pub position: Position,
}

/// The ticket at the index `waiter` of a queue waits for the one at `blocker`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub queue: usize,
    pub waiter: usize,
    pub blocker: usize,
}

/// What is left of the queues once everyone who can finish has finished.
pub struct Standstill<'a> {
    /// Each oldest first.
    queues: &'a [Vec<Claim>],
    fronts: Vec<QueueFront>,
    owners: Vec<Owner>,
}

#[derive(Clone, Copy, Default)]
struct QueueFront {
    /// The index of the first ticket that waits.
    admitted: usize,
    /// How many before that are left, and their mode.
    holders: usize,
    mode: Mode,
}

#[derive(Clone, Default)]
struct Owner {
    /// Queues, and indexes in them.
    tickets: Vec<(usize, usize)>,
    waiting: usize,
    gone: bool,
}

impl<'a> Standstill<'a> {
    pub fn of(queues: &'a [Vec<Claim>]) -> Self {
        let count = queues.iter().flatten().map(|claim| claim.owner + 1).max().unwrap_or(0);
        let mut owners = vec![Owner::default(); count];
        for (queue, claims) in queues.iter().enumerate() {
            for (index, claim) in claims.iter().enumerate() {
                owners[claim.owner].tickets.push((queue, index));
                owners[claim.owner].waiting += 1;
            }
        }
        let mut standstill =
            Self { queues, fronts: vec![QueueFront::default(); queues.len()], owners };
        let mut free = Vec::new();
        (0..queues.len()).for_each(|queue| standstill.admit(queue, &mut free));
        standstill.remove(free);
        standstill
    }

    /// Whether a ticket of the queue would wait for ever.
    pub fn is_stuck(&self, queue: usize) -> bool {
        self.fronts[queue].admitted < self.queues[queue].len()
    }

    /// Each cycle starts with its newest waiter, who closed it. If the owners of those gave up,
    /// everyone else could finish.
    pub fn cycles(mut self) -> impl Iterator<Item = Vec<Step>> {
        std::iter::from_fn(move || {
            let stuck = self.owners.iter().position(|owner| owner.waiting > 0 && !owner.gone)?;
            let mut cycle = self.cycle_behind(stuck);
            let waiter = |step: &Step| self.queues[step.queue][step.waiter];
            let newest = (0..cycle.len()).max_by_key(|index| waiter(&cycle[*index]).position)?;
            cycle.rotate_left(newest);
            self.remove(vec![waiter(&cycle[0]).owner]);
            Some(cycle)
        })
    }

    fn cycle_behind(&self, mut owner: usize) -> Vec<Step> {
        let mut path = Vec::new();
        let mut place_in_path = vec![None; self.owners.len()];
        loop {
            if let Some(start) = place_in_path[owner].replace(path.len()) {
                return path.split_off(start);
            }
            let step = self.wait_of(owner);
            owner = self.queues[step.queue][step.blocker].owner;
            path.push(step);
        }
    }

    /// Prefers a holder as the blocker, so that those who merely queue stay out of the cycle.
    fn wait_of(&self, owner: usize) -> Step {
        let mut tickets = self.owners[owner].tickets.iter();
        let waits = tickets.find(|(queue, index)| *index >= self.fronts[*queue].admitted);
        let &(queue, waiter) = waits.expect("an owner who waits for nothing has been removed");
        let (claims, front) = (&self.queues[queue], self.fronts[queue]);
        let blocker = if admits(front.mode, front.holders, claims[waiter].mode) {
            front.admitted
        } else {
            let holder = claims.iter().position(|claim| !self.owners[claim.owner].gone);
            holder.expect("the waiter itself is left")
        };
        Step { queue, waiter, blocker }
    }

    /// Takes these owners' tickets away, then those of everyone whom that lets finish.
    fn remove(&mut self, mut leaving: Vec<usize>) {
        while let Some(owner) = leaving.pop() {
            self.owners[owner].gone = true;
            let tickets = std::mem::take(&mut self.owners[owner].tickets);
            for &(queue, index) in &tickets {
                let front = &mut self.fronts[queue];
                front.holders -= usize::from(index < front.admitted);
            }
            tickets.iter().for_each(|(queue, _)| self.admit(*queue, &mut leaving));
        }
    }

    fn admit(&mut self, queue: usize, free: &mut Vec<usize>) {
        let front = &mut self.fronts[queue];
        while let Some(claim) = self.queues[queue].get(front.admitted) {
            let owner = &mut self.owners[claim.owner];
            if !owner.gone {
                if !admits(front.mode, front.holders, claim.mode) {
                    return;
                }
                (front.mode, front.holders) = (claim.mode, front.holders + 1);
                owner.waiting -= 1;
                free.extend((owner.waiting == 0).then_some(claim.owner));
            }
            front.admitted += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const OWNERS: usize = 6;
    const MODES: [Mode; 6] = [
        Mode::Exclusive,
        Mode::Exclusive,
        Mode::Shared,
        Mode::Shared,
        Mode::Semaphore { limit: 2 },
        Mode::Semaphore { limit: 3 },
    ];

    /// The rule of the guarantees, spelled out afresh.
    fn waits(ahead: &[Claim], claim: Claim) -> bool {
        ahead.iter().any(|other| other.mode != claim.mode)
            || match claim.mode {
                Mode::Exclusive => !ahead.is_empty(),
                Mode::Shared => false,
                Mode::Semaphore { limit } => ahead.len() >= limit as usize,
            }
    }

    /// The owners who never finish, when those who have given up are left out.
    fn stuck_owners(queues: &[Vec<Claim>], given_up: &[usize]) -> BTreeSet<usize> {
        let mut left: BTreeSet<usize> = (0..OWNERS).filter(|it| !given_up.contains(it)).collect();
        loop {
            let mut waiting = BTreeSet::new();
            for queue in queues {
                let queue: Vec<Claim> =
                    queue.iter().copied().filter(|claim| left.contains(&claim.owner)).collect();
                let blocked = (0..queue.len()).filter(|at| waits(&queue[..*at], queue[*at]));
                waiting.extend(blocked.map(|at| queue[at].owner));
            }
            if waiting == left {
                return left;
            }
            left = waiting;
        }
    }

    /// Calls of one or two names. Most use their lock's usual mode, so that semaphores fill up.
    fn random_queues(random: &mut fastrand::Rng) -> Vec<Vec<Claim>> {
        let usual: Vec<Mode> = (0..random.usize(1..5)).map(|_| MODES[random.usize(..6)]).collect();
        let mut queues = vec![Vec::new(); usual.len()];
        for created in 0..random.i64(1..12) {
            let count = if random.u8(..6) == 0 { 2 } else { 1 };
            let names = random.choose_multiple(0..queues.len(), count);
            let mode = if random.u8(..4) == 0 { MODES[random.usize(..6)] } else { usual[names[0]] };
            let claim = Claim {
                owner: random.usize(..OWNERS),
                mode,
                position: Position { created, place: 0 },
            };
            names.into_iter().for_each(|name| queues[name].push(claim));
        }
        queues
    }

    #[test]
    fn no_cycle_is_false_and_none_is_missed() {
        let mut lengths = BTreeSet::new();
        for seed in 0..20_000 {
            let queues = random_queues(&mut fastrand::Rng::with_seed(seed));
            let mut given_up = Vec::new();
            for cycle in Standstill::of(&queues).cycles() {
                let stuck = stuck_owners(&queues, &given_up);
                for (step, next) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
                    let queue = &queues[step.queue];
                    let (waiter, blocker) = (queue[step.waiter], queue[step.blocker]);
                    // Of a semaphore, the stuck tickets ahead must take every permit.
                    let in_the_way = queue[..step.waiter]
                        .iter()
                        .copied()
                        .filter(|claim| stuck.contains(&claim.owner) && claim.mode == blocker.mode);
                    assert!(waits(&in_the_way.collect::<Vec<_>>(), waiter), "seed {seed}");
                    assert!(step.blocker < step.waiter, "seed {seed}");
                    assert!(stuck.contains(&waiter.owner), "seed {seed}");
                    assert_eq!(blocker.owner, queues[next.queue][next.waiter].owner, "seed {seed}");
                }
                given_up.push(queues[cycle[0].queue][cycle[0].waiter].owner);
                lengths.insert(cycle.len());
            }
            assert_eq!(stuck_owners(&queues, &given_up), BTreeSet::new(), "seed {seed}");
        }
        assert!(lengths.is_superset(&[1, 2, 3].into()), "only cycles of {lengths:?} came up");
    }

    #[test]
    fn a_deep_queue_behind_a_cycle_is_no_part_of_it() {
        let claim = |owner| Claim {
            owner,
            mode: Mode::Exclusive,
            position: Position { created: owner as i64, place: 0 },
        };
        let deep = (2..100_000).chain([1]).map(claim);
        let queues = [[claim(0)].into_iter().chain(deep).collect(), vec![claim(1), claim(0)]];

        let cycles: Vec<Vec<Step>> = Standstill::of(&queues).cycles().collect();

        let step = |queue, waiter| Step { queue, waiter, blocker: 0 };
        assert_eq!(cycles, [[step(0, 99_999), step(1, 1)]]);
    }
}

//! Finds owners who wait for each other. It never breaks a cycle, because owners are only hints.

mod cycles;
mod lookout;
#[cfg(test)]
mod simulation;

use std::{
    collections::{HashMap, HashSet},
    fmt,
    sync::Arc,
    time::Duration,
};

use tokio::time::sleep;

pub use lookout::Lookout;

use super::{Error, Inspector, Queue, Ticket, other_keys::OtherKeys};
use crate::{
    engine::format::{Mode, Position},
    queueing::{State, ancestors_of},
    store::Key,
};
use cycles::{Claim, Standstill};

const MAX_DEADLOCKS: usize = 100;
/// Lets a delete that was on its way during the first read land before the second.
const SETTLING: Duration = Duration::from_millis(250);

/// Each blocker belongs to the owner of the next waiter or to a parent of that, round to the first.
pub struct Deadlock(pub Vec<Wait>);

pub struct Wait {
    pub name: String,
    pub waiter: Ticket,
    pub blocker: Ticket,
}

pub struct Search {
    pub deadlocks: Vec<Deadlock>,
    /// How many tickets were read.
    pub tickets: usize,
    /// How many locks have calls that no search can see.
    pub unfair_locks: usize,
    /// How many sidecars have an owner who waits.
    pub waiting_sidecars: usize,
}

/// Gives each owner a number.
#[derive(Default)]
struct Owners(HashMap<(Arc<str>, Identity), usize>);

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Named(String),
    /// A call without an owner is its own. Its token is the same in all its queues.
    Call(i64),
    Foreign(Key),
}

impl Inspector {
    /// Reads every ticket, and once more if someone seemed stuck.
    pub async fn find_deadlocks(&self) -> Result<Search, Error> {
        let _one_at_a_time = self.searching.lock().await;
        let mut owners = Owners::default();
        let (mut names, mut first_read) = (Vec::new(), Vec::new());
        let (mut tickets, mut unfair_locks, mut waiting_sidecars) = (0, 0, HashSet::new());
        let note = |queue: Queue| {
            tickets += queue.tickets.len();
            unfair_locks += usize::from(queue.tickets.iter().any(Ticket::is_unfair));
            let waiters = queue.tickets.iter().filter(|ticket| ticket.state == State::Waiting);
            if waiters.clone().next().is_some() {
                let owned = waiters.flat_map(|it| &it.label).filter(|it| !it.owner.is_empty());
                waiting_sidecars.extend(owned.map(|label| label.sidecar.clone()));
                first_read.push(owners.claims(&lasting(&queue)));
                names.push(queue.name);
            }
        };
        self.list("", usize::MAX, "", note).await?;

        first_read.extend(owners.family_ties());
        let standstill = Standstill::of(&first_read);
        let suspects = names.into_iter().zip(&first_read).enumerate();
        let suspects: HashMap<_, _> =
            suspects.filter_map(|(index, it)| standstill.is_stuck(index).then_some(it)).collect();
        let (deadlocks, tickets) = match suspects.is_empty() {
            true => (Vec::new(), tickets),
            false => (self.confirm(suspects).await?, 2 * tickets),
        };
        Ok(Search { deadlocks, tickets, unfair_locks, waiting_sidecars: waiting_sidecars.len() })
    }

    /// Queues are read at different moments. But tickets that both reads show all existed at once,
    /// between the two, and no further ticket can undo a deadlock among those.
    async fn confirm(
        &self,
        suspects: HashMap<String, &Vec<Claim>>,
    ) -> Result<Vec<Deadlock>, Error> {
        sleep(SETTLING).await;
        let (mut queues, mut other_keys) = (Vec::new(), OtherKeys::default());
        // One read for each suspect would take far longer when there are thousands.
        let keep = |mut queue: Queue| {
            other_keys.note(&queue);
            if let Some(earlier) = suspects.get(&queue.name) {
                queue.tickets.retain(|ticket| {
                    earlier.binary_search_by_key(&ticket.position(), |it| it.position).is_ok()
                });
                queues.push(queue);
            }
        };
        self.list("", usize::MAX, "", keep).await?;
        queues.iter_mut().for_each(|queue| other_keys.apply_to(queue));
        let mut owners = Owners::default();
        let tickets: Vec<Vec<&Ticket>> = queues.iter().map(lasting).collect();
        let mut claims: Vec<Vec<Claim>> =
            tickets.iter().map(|queue| owners.claims(queue)).collect();
        claims.extend(owners.family_ties());
        let wait = |step: cycles::Step| {
            Some(Wait {
                name: queues.get(step.queue)?.name.clone(),
                waiter: tickets[step.queue][step.waiter].clone(),
                blocker: tickets[step.queue][step.blocker].clone(),
            })
        };
        let cycles = Standstill::of(&claims).cycles().take(MAX_DEADLOCKS);
        Ok(cycles.map(|cycle| Deadlock(cycle.into_iter().filter_map(wait).collect())).collect())
    }
}

/// The tickets that stay until their owner acts.
fn lasting(queue: &Queue) -> Vec<&Ticket> {
    // A call that got no answer from etcd enqueues again, and its sidecar removes the earlier key.
    let mut calls = HashSet::new();
    let newest_first = queue.tickets.iter().rev().filter(|ticket| {
        ticket.label.as_ref().is_none_or(|label| {
            !(label.ended || label.recalled) && calls.insert((&label.sidecar, label.proof))
        })
    });
    let mut tickets: Vec<&Ticket> = newest_first.collect();
    tickets.reverse();
    tickets
}

impl Owners {
    fn claims(&mut self, tickets: &[&Ticket]) -> Vec<Claim> {
        let claim = |ticket: &&Ticket| {
            let identity = match &ticket.label {
                Some(it) if it.owner.is_empty() => {
                    (it.sidecar.clone(), Identity::Call(ticket.token()))
                }
                Some(it) => (it.sidecar.clone(), Identity::Named(it.owner.clone())),
                None => (Arc::default(), Identity::Foreign(ticket.record.key.clone())),
            };
            let next = self.0.len();
            let owner = *self.0.entry(identity).or_insert(next);
            Claim { owner, mode: ticket.mode(), position: ticket.position() }
        };
        tickets.iter().map(claim).collect()
    }

    /// A parent waits for its child, just as if the two stood in a queue. These are those queues.
    fn family_ties(&self) -> Vec<Vec<Claim>> {
        let claim = |owner| Claim { owner, mode: Mode::Exclusive, position: Position::default() };
        let mut ties = Vec::new();
        for ((sidecar, identity), &child) in &self.0 {
            let Identity::Named(name) = identity else { continue };
            let parent = ancestors_of(name).find_map(|ancestor| {
                self.0.get(&(sidecar.clone(), Identity::Named(ancestor.to_owned())))
            });
            ties.extend(parent.map(|&parent| vec![claim(child), claim(parent)]));
        }
        ties.sort_by_key(|tie| tie[0].owner);
        ties
    }
}

impl fmt::Display for Wait {
    /// Quotes every text, because another client may have written it.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.waiter.label {
            Some(label) => write!(formatter, "{:?} on {:?}", label.owner, label.sidecar)?,
            None => write!(formatter, "another etcd client")?,
        }
        let what = match self.waiter.mode() {
            Mode::Semaphore { .. } => "a permit of ",
            Mode::Exclusive | Mode::Shared => "",
        };
        let (name, waiter, blocker) = (&self.name, self.waiter.token(), self.blocker.token());
        write!(formatter, " waits for {what}{name:?} with token {waiter}, behind token {blocker}")
    }
}

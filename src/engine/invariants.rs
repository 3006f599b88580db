//! What holds after every flush. The simulation and the scripts check it after each step.

use std::collections::HashSet;

use super::{
    context::Context,
    directory::Alias,
    format::queue_of,
    queues::Entry,
    ticket::{Hold, Ticket, Waiter},
    tickets::{Counts, Tickets},
};

type Invariant = fn(&Tickets, &Context) -> bool;

const INVARIANTS: [(&str, Invariant); 10] = [
    ("no validity outlasts a lease that its keys may be on", promises_are_covered),
    ("no validity is longer than the ttl in etcd's label", promises_are_in_the_label),
    ("a hold that this process granted is admitted in each of its queues", holds_are_admitted),
    ("a lease that a live ticket's keys may be on is kept for it", leases_are_kept),
    ("no lease has more keys than its cap", leases_are_bounded),
    ("tickets and queues agree on whose each key is", keys_have_owners),
    ("a queue's first waiter will hear when its turn may have come", waiters_will_wake),
    ("a ticket that waits to write is in that lane", writes_are_queued),
    ("the counts and the directory agree with the tickets", indexes_agree),
    ("a call that waits locally leads to a ticket that waits or holds", local_calls_have_a_ticket),
];

pub fn check(tickets: &Tickets, cx: &Context) -> Result<(), String> {
    let broken = INVARIANTS.iter().find(|(_, holds)| !holds(tickets, cx));
    broken.map_or(Ok(()), |(invariant, _)| Err(format!("it is not so that {invariant}")))
}

fn promises_are_covered(tickets: &Tickets, cx: &Context) -> bool {
    tickets.iter().all(|ticket| {
        let Some(valid_until) = ticket.hold().and_then(Hold::valid_until) else { return true };
        // A key that has gone with its lease is about to be found gone.
        let mut leases = ticket.keys().possible_leases().filter_map(|id| cx.etcd.leases.get(id));
        let needed = valid_until + ticket.keys().terms().lock_delay;
        leases.all(|lease| lease.safe_until() >= Some(needed))
    })
}

fn promises_are_in_the_label(tickets: &Tickets, cx: &Context) -> bool {
    tickets.iter().all(|ticket| {
        ticket.hold().and_then(Hold::valid_until)
            <= Some(cx.sidecar.now + ticket.keys().contents().least_ttl())
    })
}

fn holds_are_admitted(tickets: &Tickets, cx: &Context) -> bool {
    let granted = tickets.iter().filter(|it| it.hold().is_some_and(|hold| !hold.is_inherited()));
    granted.map(Ticket::keys).all(|keys| {
        let is_admitted = |name| {
            keys.position().is_some_and(|it| cx.etcd.queues.get(name).view().is_admitted(it))
        };
        keys.iter().count() == keys.queues().len() && keys.queues().iter().all(is_admitted)
    })
}

fn leases_are_kept(tickets: &Tickets, cx: &Context) -> bool {
    tickets.iter().filter(|ticket| !ticket.has_ended()).all(|ticket| {
        let mut live =
            ticket.keys().possible_leases().filter_map(|id| Some((id, cx.etcd.leases.get(id)?)));
        live.all(|(id, lease)| {
            ticket.keys().has_joined(id) && lease.users().any(|it| it == ticket.id())
        })
    })
}

fn leases_are_bounded(tickets: &Tickets, cx: &Context) -> bool {
    cx.etcd.leases.iter().all(|(id, lease)| {
        let has_joined = |user| tickets.get(user).is_some_and(|it| it.keys().has_joined(id));
        lease.keys() <= cx.sidecar.config.sizes.lease && lease.dependants().all(has_joined)
    })
}

fn keys_have_owners(tickets: &Tickets, cx: &Context) -> bool {
    let is_its_own = |ticket: &Ticket| {
        ticket.keys().iter().all(|key| {
            cx.etcd.queues.owner_of(key) == Some(ticket.id())
                && cx.etcd.queues.find(&queue_of(key)).is_some()
        })
    };
    let has_ticket = |entry: &Entry| {
        let Some(own) = entry.own() else { return true };
        tickets.get(own.ticket).is_some_and(|ticket| {
            ticket.keys().position() == Some(entry.position)
                && ticket.waiter().is_some() == own.is_waiting
        })
    };
    let mut queues = cx.etcd.queues.iter();
    tickets.iter().all(is_its_own)
        && queues.all(|queue| queue.own_keys() > 0 && queue.view().entries().iter().all(has_ticket))
}

fn waiters_will_wake(_: &Tickets, cx: &Context) -> bool {
    cx.etcd.queues.iter().all(|queue| queue.will_wake_its_waiter())
}

fn writes_are_queued(tickets: &Tickets, cx: &Context) -> bool {
    let queued: HashSet<_> = cx.etcd.commits.queued().collect();
    tickets
        .iter()
        .all(|it| it.keys().queued_in().is_none_or(|lane| queued.contains(&(it.id(), lane))))
}

fn indexes_agree(tickets: &Tickets, cx: &Context) -> bool {
    let mut counts = Counts::default();
    tickets.iter().for_each(|ticket| counts.replace(Counts::default(), Counts::of(ticket)));
    let leads_to_its_ticket = |(alias, id)| match (alias, tickets.get(id)) {
        // It stays until the call hangs up.
        (Alias::Call(_), _) => true,
        (Alias::Reentry(_), ticket) => ticket.and_then(Ticket::hold).is_some(),
        (Alias::Claim(claim), ticket) => ticket.is_some_and(|ticket| {
            ticket.waiter().is_some_and(|waiter| waiter.call().caller.claim == claim)
                || ticket.hold().is_some_and(|hold| hold.claims().any(|open| open == claim))
        }),
    };
    counts == tickets.counts() && cx.sidecar.directory.aliases().all(leads_to_its_ticket)
}

fn local_calls_have_a_ticket(tickets: &Tickets, cx: &Context) -> bool {
    tickets.iter().filter(|ticket| ticket.local_calls() > 0).all(|ticket| {
        let leads_here = |waiter: &Waiter| {
            cx.sidecar.directory.find(Alias::Call(waiter.call().caller.call)) == Some(ticket.id())
        };
        (ticket.waiter().is_some() || ticket.hold().is_some()) && ticket.waiters().all(leads_here)
    })
}

//! Why a lock is not free: the chain of waits to its root, as data and in plain sentences.

use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::{
    Stay,
    waits::{Behind, Link, Waits},
};
use crate::{
    cli::{output, ticket},
    proto::Ticket,
    queueing::State,
    time::UnixMillis,
};

/// Of a longer chain, the middle is left out.
const MAX_STEPS: usize = 8;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Why {
    pub name: String,
    /// From the lock that was asked about to the root. Empty if it is free.
    pub chain: Vec<Step>,
    pub omitted_steps: usize,
    /// The last step leads back to an earlier one.
    pub is_cycle: bool,
    /// How many calls wait behind the root in all, and for how many locks.
    pub waiters: usize,
    pub locks: usize,
    /// The whole answer but the command. It has others' text in it.
    pub sentences: Vec<String>,
    /// The words of a command that frees the root, which the last sentence announces.
    pub command: Option<Vec<String>>,
}

/// A lock, and the ticket that is in the way there.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub name: String,
    pub state: &'static str,
    pub fencing_token: String,
    pub sidecar: String,
    pub owner: String,
    pub note: String,
    /// When it was granted, or began to wait if it waits.
    pub since: Option<String>,
    /// The lock that it, or its owner, waits for.
    pub waits_for: Option<String>,
}

impl Waits<'_> {
    pub fn why(&self, name: &str) -> Why {
        let now = self.board.now();
        let mut chain: Vec<Link> = self.chain(name).collect();
        let omitted_steps = chain.len().saturating_sub(MAX_STEPS);
        if omitted_steps > 0 {
            chain.drain(MAX_STEPS / 2..MAX_STEPS / 2 + omitted_steps);
        }
        let mut sentences: Vec<String> = chain.iter().map(|link| describe(link, now)).collect();
        if omitted_steps > 0 {
            let rest = count(omitted_steps, "more lock");
            sentences.insert(MAX_STEPS / 2, format!("The waits go on through {rest}."));
        }
        let (mut behind, mut command) = (Behind::default(), None);
        let is_cycle = chain.last().is_some_and(|last| last.leads_to.is_some());
        if let Some(last) = chain.last() {
            // All the locks of a circle have one root.
            let root = self.root_of(last.name).and_then(|root| self.link(root)).unwrap_or(*last);
            behind = self.behind_ticket(root.front);
            sentences.push(describe_waiters(behind, &root));
            let (remedy, words) = if is_cycle { break_cycle() } else { free(&root, now) };
            sentences.extend(remedy);
            command = words;
        } else {
            sentences.push(format!("{name:?} is free."));
        }
        Why {
            name: name.to_owned(),
            chain: chain.iter().map(Step::of).collect(),
            omitted_steps,
            is_cycle,
            waiters: behind.calls,
            locks: behind.locks,
            sentences,
            command,
        }
    }
}

impl Step {
    fn of(Link { name, front, leads_to, .. }: &Link) -> Self {
        let ticket = &front.ticket;
        Self {
            name: (*name).to_owned(),
            state: ticket::state_word(ticket),
            fencing_token: ticket.fencing_token.to_string(),
            sidecar: ticket.sidecar.clone(),
            owner: ticket.owner.clone(),
            note: ticket.note.clone(),
            since: since(front).map(|time| UnixMillis::from(time).to_string()),
            waits_for: leads_to.map(str::to_owned),
        }
    }
}

fn since(stay: &Stay) -> Option<SystemTime> {
    if stay.waits() { stay.asked } else { stay.granted }
}

fn describe(Link { name, line, front, leads_to }: &Link, now: SystemTime) -> String {
    let who = ticket::whose(&front.ticket);
    let since = since(front).map_or_else(String::new, |time| {
        let age = output::elapsed(now.duration_since(time).unwrap_or_default());
        format!(", since {} ({age} ago)", humantime::format_rfc3339_seconds(time))
    });
    let others = match line.holders().saturating_sub(usize::from(!front.waits())) {
        0 => String::new(),
        others => format!(" It has {}.", count(others, "other holder")),
    };
    let next = leads_to.map_or_else(|| "another name".to_owned(), |name| format!("{name:?}"));
    let first = match front.state() {
        State::Waiting => format!("is reserved by {who}{since}. That call waits for {next}"),
        State::Lingering => format!("is still taken after a hold of {who}"),
        State::Unknown => format!("is taken by {who}, whose call has lost one of its other names"),
        _ if front.ticket.candidate => format!("is led by {who}{since}"),
        _ if front.ticket.unfair => format!("is kept for the unfair calls of {who}{since}"),
        _ if leads_to.is_some() => format!("is held by {who}{since}. That owner waits for {next}"),
        _ => format!("is held by {who}{since}"),
    };
    format!("{name:?} {first}.{others}")
}

fn describe_waiters(Behind { calls, locks, .. }: Behind, root: &Link) -> String {
    let counted = match (calls, root.line.blocked().count()) {
        (0, 0) if root.line.has_had_unfair() => "No call waits behind it in etcd.".to_owned(),
        (0, 0) => "No call waits behind it.".to_owned(),
        (0, 1) => "1 candidate stands by.".to_owned(),
        (0, candidates) => format!("{candidates} candidates stand by."),
        (1, _) => "1 call waits behind it.".to_owned(),
        _ => format!("{calls} calls wait behind it in all, for {}.", count(locks, "lock")),
    };
    let unseen = " Unfair calls that wait inside their sidecars are not counted.";
    counted + if root.line.has_had_unfair() { unseen } else { "" }
}

type Remedy = (Vec<String>, Option<Vec<String>>);

fn break_cycle() -> Remedy {
    let sentence = "These waits go round in a circle. To see whether that is a deadlock, and how \
                    to end it:";
    (vec![sentence.to_owned()], Some(["sidelock", "deadlocks"].map(str::to_owned).into()))
}

fn free(Link { name, front, .. }: &Link, now: SystemTime) -> Remedy {
    let ticket = &front.ticket;
    let left = |end: SystemTime| output::elapsed(end.duration_since(now).unwrap_or_default());
    let by_itself = match (front.state(), ticket::time(ticket.stop_time)) {
        (State::Waiting | State::Unknown, _) => return (Vec::new(), None),
        (State::Lingering, _) => match ticket::time(ticket.linger_end_time) {
            Some(end) => format!("Its min_hold or lock_delay ends in {}.", left(end)),
            None => return (vec!["Its holder has stopped, and it is being freed.".into()], None),
        },
        (State::Stopping, Some(end)) => format!(
            "Its holder was told to stop, and has not. It is freed when that unlocks, or runs out \
             in {}.",
            left(end)
        ),
        (State::Stopping, None) => {
            "Its holder has to stop, and may still be working. It is freed when that runs out."
                .to_owned()
        }
        (State::Holding, _) => while_held(front, left),
    };
    let is_forced = ticket.recalled || !ticket.recallable;
    let offer = match front.state() {
        _ if is_forced => "To free it at once, even if its holder is still working:",
        State::Lingering => "To give up its min_hold:",
        _ => "To ask its holder to stop:",
    };
    (vec![by_itself, offer.to_owned()], Some(ticket::release_command(name, ticket, is_forced)))
}

fn while_held(stay: &Stay, left: impl Fn(SystemTime) -> String) -> String {
    let Ticket { ttl, max_hold, lock_delay, min_hold, .. } = stay.ticket;
    let length = |it: Option<prost_types::Duration>| Duration::try_from(it?).ok();
    let Some(ttl) = length(ttl) else {
        return "It is freed when that client deletes its key, or its lease ends.".to_owned();
    };
    let limit = length(max_hold).zip(stay.granted).filter(|_| !stay.ticket.unfair);
    let limit = limit.map(|(max_hold, granted)| left(granted + max_hold));
    format!(
        "It is freed when its holder unlocks, {}or about {} after that pod is gone{}.",
        limit.map_or_else(String::new, |left| format!("by its max_hold in {left}, ")),
        output::exact(ttl + length(lock_delay).unwrap_or_default()),
        if min_hold.is_some() { ", but not within its min_hold" } else { "" },
    )
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

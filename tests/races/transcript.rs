//! Effects in words. Leases are numbered as they appear, so that nothing random is printed.

use std::{
    mem,
    time::{Duration, Instant},
};

use sidelock::internals::{
    engine::{Answer, Error, Grant, Report, format::queue_of},
    store::{
        Key, LeaseId, Order, Outcome, Page, Range, Record, Reply, Request, StoreError,
        WatchCommand, WatchEvent, WatchTarget, Write, Written,
    },
};

use crate::{
    etcd::{owner, position},
    world::PREFIX,
};

pub struct Transcript {
    pub shows_renewals: bool,
    epoch: Instant,
    now: Instant,
    /// The time as last printed.
    stamp: String,
    leases: Vec<LeaseId>,
    lines: Vec<String>,
    previous: Vec<String>,
}

impl Transcript {
    pub fn new(epoch: Instant) -> Self {
        Self {
            shows_renewals: false,
            epoch,
            now: epoch,
            stamp: seconds(Duration::ZERO),
            leases: Vec::new(),
            lines: Vec::new(),
            previous: Vec::new(),
        }
    }

    pub fn set_time(&mut self, now: Instant) {
        self.now = now;
    }

    pub fn say(&mut self, line: String) {
        let stamp = seconds(self.now - self.epoch);
        if stamp != self.stamp {
            self.lines.push(format!("at {stamp}:"));
            self.stamp = stamp;
        }
        self.lines.push(line);
    }

    /// What was said since the last call.
    pub fn take(&mut self) -> Vec<String> {
        if !self.lines.is_empty() {
            self.previous = self.lines.clone();
        }
        mem::take(&mut self.lines)
    }

    /// Whether the last command that printed anything printed `text`.
    pub fn has_just_said(&self, text: &str) -> bool {
        self.previous.iter().any(|line| line.contains(text))
    }

    /// Leaves out the reports that only repeat an answer.
    pub fn report(&mut self, sidecar: &str, report: &Report) {
        self.say(match report {
            Report::HandedOff => format!("{sidecar} hands off"),
            Report::Adopted { name, token } => format!("{sidecar} adopts {name}, token {token}"),
            Report::Lost { name, loss, .. } => format!("{sidecar} loses {name}: {}", loss.cause()),
            Report::SteppedAside { name, .. } => format!("{sidecar} steps aside, and keeps {name}"),
            Report::Restored => format!("{sidecar} finds etcd restored"),
            Report::ClockIgnored => format!("{sidecar} ignores its wall clock"),
            Report::Swept { name } => format!("{sidecar} sweeps a key of {name}"),
            Report::LimitsDisagree { name, .. } => format!("{sidecar} finds two limits for {name}"),
            _ => return,
        });
    }

    pub fn answer(&self, answer: &Answer) -> String {
        let grant = |verb, grant: &Grant| {
            format!(
                "{verb} token {} until {}",
                grant.token,
                seconds(grant.valid_until - self.epoch)
            )
        };
        match answer {
            Answer::Queued(blocker) => format!("queued behind {}", blocker.ahead),
            Answer::Granted(granted) => grant("granted", granted),
            Answer::Renewed(renewed) => grant("renewed", renewed),
            Answer::Unlocked { was_held: true } => "unlocked".into(),
            Answer::Unlocked { was_held: false } => "not held".into(),
            Answer::IsCurrent(Some(true)) => "current".into(),
            Answer::IsCurrent(Some(false)) => "spent".into(),
            Answer::IsCurrent(None) => "cannot tell".into(),
            Answer::Done => "done".into(),
            Answer::Failed(Error::Busy(_)) => "busy".into(),
            Answer::Failed(Error::Lost(loss)) => format!("lost {}", loss.cause()),
            Answer::Failed(Error::StoreUnavailable(_)) => "unavailable".into(),
            Answer::Failed(Error::NoToken(_)) => "no token".into(),
            Answer::Failed(Error::ShuttingDown) => "shutting down".into(),
            Answer::Failed(Error::Invalid { field, .. }) => format!("invalid {field}"),
            Answer::Failed(Error::Exhausted(limit)) => format!("exhausted {}", limit.reason()),
        }
    }

    pub fn request(&mut self, request: &Request) -> String {
        match request {
            Request::Confirm { .. } => "confirm the term".into(),
            Request::GrantLease { id, .. } => format!("grant {}", self.lease(*id)),
            Request::RenewLease { id } => format!("renew {}", self.lease(*id)),
            Request::RevokeLease { id } => format!("revoke {}", self.lease(*id)),
            Request::ListLease { id } => format!("audit {}", self.lease(*id)),
            Request::Commit { writes, reads } => {
                let mut parts: Vec<String> = writes.iter().map(|it| self.write(it)).collect();
                parts.extend(reads.iter().map(|range| self.range(range)));
                parts.join(", ")
            }
            Request::Get { keys } => format!("get {}", self.keys(keys)),
            Request::Recheck { keys, since } => {
                format!("recheck {} since rev {since}", self.keys(keys))
            }
            Request::List(range) => self.range(range),
            Request::ListEach(ranges) => {
                let queues: Vec<Key> = ranges.iter().map(|range| range.start.clone()).collect();
                format!("look for rivals in {}", self.keys(&queues))
            }
        }
    }

    pub fn result(&mut self, result: &Result<Reply, StoreError>) -> String {
        let Reply { header, outcome } = match result {
            Ok(reply) => reply,
            Err(error) => return error.to_string(),
        };
        let mut parts = vec![format!("rev {}", header.revision)];
        match outcome {
            Outcome::Lease { ttl } => return format!("{}s", ttl.as_secs()),
            Outcome::Revoked => return "revoked".into(),
            Outcome::Keys(keys) => return format!("[{}]", self.keys(keys)),
            Outcome::Committed { writes, pages } => {
                let skipped = writes.iter().filter(|write| **write != Written::Applied);
                parts.extend(skipped.map(|_| "skipped".into()));
                parts.extend(pages.iter().map(page));
            }
            Outcome::Records(records) => {
                parts.extend(records.iter().map(|it| it.as_ref().map_or("absent".into(), owner)));
            }
            Outcome::Page(found) => parts.push(page(found)),
            Outcome::Pages(pages) => parts.extend(pages.iter().map(|it| it.total.to_string())),
        }
        parts.join(", ")
    }

    pub fn command(&mut self, command: &WatchCommand) -> String {
        match command {
            WatchCommand::Start(target) => format!("watch {}", self.target(target)),
            WatchCommand::Stop(target) => format!("unwatch {}", self.target(target)),
        }
    }

    pub fn event(&mut self, event: &WatchEvent) -> String {
        let (key, change, revision) = match event {
            WatchEvent::Started { target, revision } => (self.target(target), "watched", revision),
            WatchEvent::Deleted { key, revision } => (self.key(key), "deleted", revision),
            WatchEvent::Written { key, revision, .. } => (self.key(key), "written", revision),
            WatchEvent::DeletedUnder(it) => (self.keys(&it.keys), "alone deleted", &it.revision),
        };
        format!("event: {key} {change} at rev {revision}")
    }

    pub fn record(&mut self, record: &Record) -> String {
        format!("{} of {}", self.key(&record.key), owner(record))
    }

    fn write(&mut self, write: &Write) -> String {
        let key = self.key(write.key());
        match write {
            Write::Put { .. } => format!("put {key}"),
            Write::Replace { lease, .. } => format!("rewrite {key} on {}", self.lease(*lease)),
            Write::Delete { .. } => format!("delete {key}"),
            Write::Gate { new_value: Some(_), .. } => format!("raise {key}"),
            Write::Gate { new_value: None, .. } => format!("compare {key}"),
        }
    }

    fn range(&mut self, range: &Range) -> String {
        let queue = queue_of(&range.start);
        let part = match range.order {
            Order::OldestFirst => " from the front",
            Order::NewestFirst => " from the back",
            Order::ByKey if *range.created.start() > 0 => " without the old keys",
            Order::ByKey if queue != range.start => " further",
            Order::ByKey => "",
        };
        format!("list {}{part}", self.key(&queue))
    }

    fn target(&mut self, target: &WatchTarget) -> String {
        match target {
            WatchTarget::Prefix(key) if key == PREFIX => "everything".into(),
            WatchTarget::DeletesUnder(queue) => format!("deletes in {}", self.key(queue)),
            WatchTarget::Deletes(key) | WatchTarget::Changes(key) | WatchTarget::Prefix(key) => {
                self.key(key)
            }
        }
    }

    fn keys(&mut self, keys: &[Key]) -> String {
        keys.iter().map(|key| self.key(key)).collect::<Vec<_>>().join(" ")
    }

    /// As `x/L1-0`: the name, the lease and the slot, without a candidate's label.
    fn key(&mut self, key: &Key) -> String {
        let text = String::from_utf8_lossy(&key[PREFIX.len()..]);
        let mut shorten = || {
            let (name, rest) = text.rsplit_once('/')?;
            let (lease, slot) = rest.split('.').next()?.split_once('-')?;
            Some(format!("{name}/{}-{slot}", self.lease(LeaseId::from_str_radix(lease, 16).ok()?)))
        };
        shorten().unwrap_or_else(|| text.to_string())
    }

    fn lease(&mut self, id: LeaseId) -> String {
        if !self.leases.contains(&id) {
            self.leases.push(id);
        }
        format!("L{}", self.leases.iter().take_while(|known| **known != id).count() + 1)
    }
}

/// The owners of its keys, oldest first.
fn page(page: &Page) -> String {
    let mut records: Vec<&Record> = page.records.iter().collect();
    records.sort_by_key(|record| position(record));
    let owners = records.into_iter().map(owner).chain(page.more.then(|| "...".into()));
    format!("[{}]", owners.collect::<Vec<_>>().join(" "))
}

fn seconds(time: Duration) -> String {
    format!("{:.1}s", time.as_secs_f64())
}

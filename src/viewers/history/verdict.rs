//! Says who held a lock at a moment, for the command and the page alike.

use super::{
    Moment,
    call::{Call, Outcome, Role},
};
use crate::cli::ticket;

const MOST_NAMED: usize = 3;

pub struct Verdict {
    moment: Moment,
    /// Those who held, may have held, and lingered.
    groups: [Group; 3],
}

#[derive(Default)]
struct Group {
    calls: usize,
    /// The lowest tokens and their callers. Tokens give the true order, whatever the clocks say.
    first: Vec<(i64, String)>,
    name: String,
    has_other_names: bool,
    has_sharers: bool,
}

impl Verdict {
    pub fn new(moment: Moment) -> Self {
        Self { moment, groups: Default::default() }
    }

    pub fn add(&mut self, call: &Call) -> Option<Role> {
        let role = call.role(self.moment)?;
        self.groups.get_mut(role as usize).into_iter().for_each(|group| group.add(call));
        Some(role)
    }

    /// The first is the answer. `subject` is what was asked about, for when no call says so.
    pub fn sentences(&self, subject: &str, has_gaps: bool) -> Vec<String> {
        let words = [
            ("was held by", "holds were live"),
            ("may still have been held by", "holds may still have been live"),
            ("was kept taken by min_hold or lock_delay after", "locks lingered"),
        ];
        let mut sentences: Vec<String> =
            self.groups.iter().zip(words).filter_map(|(it, words)| it.sentence(words)).collect();
        if sentences.is_empty() {
            sentences.push(match has_gaps {
                true => format!("it is unknown who held {subject}"),
                false => format!("no hold of {subject} is on record"),
            });
        }
        sentences
    }
}

impl Group {
    fn add(&mut self, call: &Call) {
        if self.calls == 0 {
            self.name = call.name.to_owned();
        }
        self.calls += 1;
        self.has_other_names |= self.name != call.name;
        self.has_sharers |= !call.is_alone();
        let place = self.first.partition_point(|(token, _)| *token <= call.token);
        if place < MOST_NAMED {
            self.first.insert(place, (call.token, caller(call)));
            self.first.truncate(MOST_NAMED);
        }
    }

    fn sentence(&self, (verb, of_many_locks): (&str, &str)) -> Option<String> {
        if self.has_other_names {
            return Some(format!("{} {of_many_locks}", self.calls));
        }
        let more = (self.calls > MOST_NAMED).then(|| format!("{} more", self.calls - MOST_NAMED));
        let callers: Vec<_> = self.first.iter().map(|(_, it)| it.clone()).chain(more).collect();
        let callers = callers.join(if self.has_sharers { " and " } else { ", then " });
        (self.calls > 0).then(|| format!("{} {verb} {callers}", self.name))
    }
}

fn caller(call: &Call) -> String {
    let sidecar = ticket::sidecar(call.sidecar);
    match call.owner {
        _ if call.outcome == Outcome::Summed => {
            format!("one of {} short holds on {sidecar}", call.count)
        }
        "" => sidecar,
        owner => format!("{owner} on {sidecar}"),
    }
}

//! A history sorted by call, and the spans of time that the promises speak of.

use std::collections::BTreeMap;

use crate::history::{Ask, CallId, Event, MILLISECOND, Micros, Outage, Record, Step};

/// A sidecar keeps the time of a grant in milliseconds, and converts between two clocks. Exclusion,
/// fencing and order get no slack.
pub const CLOCK_SLACK: Micros = 20 * MILLISECOND;

pub struct Run<'a> {
    pub records: &'a [Record],
    pub calls: BTreeMap<CallId, Call<'a>>,
    /// The calls that were granted, in that order.
    pub holds: Vec<Hold<'a>>,
    pub outages: Vec<Outage>,
    pub end: Micros,
}

#[derive(Clone)]
pub struct Call<'a> {
    pub id: CallId,
    pub ask: &'a Ask,
    pub asked: Micros,
    pub steps: Vec<(Micros, &'a Step)>,
}

pub struct Hold<'a> {
    pub call: Call<'a>,
    pub token: i64,
    /// When the grant arrived.
    pub start: Micros,
    /// The latest validity that it was told.
    pub until: Micros,
    /// When it stopped being live: before `start`, if the grant came too late.
    pub end: Micros,
    /// How many restores came before its grant.
    pub era: usize,
    /// It is a retry, and may have found its earlier key in a snapshot.
    pub may_have_come_back: bool,
    first_until: Micros,
}

impl<'a> Run<'a> {
    pub fn new(records: &'a [Record]) -> Self {
        let (mut calls, mut outages) = (BTreeMap::new(), Vec::new());
        for Record { at, event } in records {
            match event {
                Event::Call { call, step: Step::Asked(ask) } => {
                    calls.insert(*call, Call { id: *call, ask, asked: *at, steps: Vec::new() });
                }
                Event::Call { call, step } => {
                    calls.get_mut(call).expect("a call starts by asking").steps.push((*at, step));
                }
                Event::Restored(outage) => outages.push(*outage),
                _ => {}
            }
        }
        let mut holds: Vec<_> = calls.values().filter_map(|it| Hold::of(it, &outages)).collect();
        holds.sort_by_key(|hold| hold.start);
        Self { records, calls, holds, outages, end: records.last().map_or(0, |record| record.at) }
    }

    pub fn had_fault_between(&self, from: Micros, to: Micros) -> bool {
        let mut under_way = 0;
        for Record { at, event } in self.records.iter().take_while(|record| record.at <= to) {
            match event {
                Event::FaultBegan { .. } => under_way += 1,
                Event::FaultEnded { .. } if *at < from => under_way -= 1,
                _ => {}
            }
        }
        under_way > 0
    }

    /// The holds of each name, in the order of their grants.
    pub fn names(&self) -> BTreeMap<&'a str, Vec<&Hold<'a>>> {
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for hold in &self.holds {
            for name in &hold.call.ask.names {
                names.entry(name.as_str()).or_default().push(hold);
            }
        }
        names
    }
}

impl Call<'_> {
    pub fn first(&self, is_wanted: impl Fn(&Step) -> bool) -> Option<Micros> {
        self.steps.iter().find(|(_, step)| is_wanted(step)).map(|(at, _)| *at)
    }

    pub fn was_retried(&self) -> bool {
        self.first(|step| matches!(step, Step::Retried)).is_some()
    }

    /// When each validity arrived, its token, and its end.
    pub fn validities(&self) -> impl Iterator<Item = (Micros, i64, Micros)> {
        self.steps.iter().filter_map(|(at, step)| match step {
            Step::Told { token, until } => Some((*at, *token, *until)),
            _ => None,
        })
    }

    /// When it heard that its ticket was gone, and why.
    pub fn loss(&self) -> Option<(Micros, &str)> {
        self.steps.iter().find_map(|(at, step)| match step {
            Step::Lost { cause } if cause != "detached" => Some((*at, cause.as_str())),
            _ => None,
        })
    }

    pub fn unlocked(&self) -> Option<Micros> {
        self.first(|step| matches!(step, Step::Unlocking))
    }

    pub fn abandoned(&self) -> Option<Micros> {
        self.first(|step| matches!(step, Step::Abandoned))
    }

    fn disconnected(&self) -> Option<Micros> {
        self.abandoned().filter(|_| self.ask.release_on_disconnect)
    }
}

impl<'a> Hold<'a> {
    pub fn was_live(&self) -> bool {
        self.start < self.end
    }

    /// Whether the two are one hold, entered twice.
    pub fn is_one_with(&self, other: &Self) -> bool {
        let family = self.call.ask.family;
        family.is_some() && family == other.call.ask.family && self.token == other.token
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.call.id != other.call.id
            && self.call.ask.mode.conflicts_with(other.call.ask.mode)
            && !self.is_one_with(other)
    }

    /// When etcd had surely recorded it. A retry may have left its first place for a new one, as may
    /// a call with several names that had time to step aside. An unfair call may wait without one.
    pub fn queued_by(&self) -> Micros {
        let queued = self.call.first(|step| matches!(step, Step::Queued));
        let may_step_aside =
            self.call.ask.names.len() > 1 && self.start - self.call.asked >= 500 * MILLISECOND;
        let has_moved = self.call.was_retried() || self.call.ask.unfair || may_step_aside;
        queued.filter(|_| !has_moved).unwrap_or(self.start)
    }

    /// Whether their tokens say which of the two etcd recorded first.
    pub fn compares_with(&self, other: &Self) -> bool {
        self.call.ask.has_low_token == other.call.ask.has_low_token && self.era == other.era
    }

    /// Until when `min_hold` is sure to keep the name taken.
    pub fn min_hold_end(&self) -> Option<Micros> {
        let Call { ask, asked, .. } = self.call;
        // The earliest that the sidecar can have granted it. A retry may get an earlier grant.
        let granted =
            if self.call.was_retried() { asked } else { asked.max(self.first_until - ask.ttl) };
        Some(granted + ask.min_hold? - CLOCK_SLACK)
    }

    /// Until when `lock_delay` is sure to keep the name taken.
    pub fn lock_delay_end(&self) -> Option<Micros> {
        let ended = earliest(self.until, [self.call.disconnected()]);
        // A late Unlock may still be in time, if a renewal was sent that never arrived.
        let was_lost = |sent| self.call.loss().is_some_and(|(heard, _)| heard <= sent);
        let unlocked = self.call.unlocked().filter(|sent| !was_lost(*sent));
        let delayed = ended + self.call.ask.lock_delay? - CLOCK_SLACK;
        Some(earliest(delayed, [unlocked]))
    }

    fn of(call: &Call<'a>, outages: &[Outage]) -> Option<Self> {
        let (start, token, first_until) = call.validities().next()?;
        let (before, after) = outages.split_at(outages.partition_point(|it| it.up <= start));
        let mut until = first_until;
        for (at, _, told) in call.validities() {
            // It had run out, and others may have held the name until its key came back.
            if !after.iter().any(|it| it.may_keep(call) && until < it.down && it.up <= at) {
                until = until.max(told);
            }
        }
        let may_have_come_back = call.was_retried() && before.iter().any(|it| it.may_keep(call));
        let end = earliest(until, [call.unlocked(), call.disconnected()]);
        let (call, era) = (call.clone(), before.len());
        Some(Self { call, token, start, until, end, era, may_have_come_back, first_until })
    }
}

fn earliest<const N: usize>(time: Micros, others: [Option<Micros>; N]) -> Micros {
    others.into_iter().flatten().fold(time, Micros::min)
}

//! The times of which logs say nothing. Each process numbers its records, which shows them.

use std::{collections::BTreeMap, fmt, sync::Arc};

use super::{
    Moment,
    call::OPEN,
    record::{Kind, Record},
};

/// How much later than its hold a record can be written: summaries come every 5 s or so.
const RECORD_DELAY: u64 = 8000;
const NO_RECORD: Reason = Reason::Unseen("the logs have no record of that time");

/// A time of which calls, for any lock, are or may be missing. Times are Unix milliseconds.
#[derive(Clone)]
pub struct Gap {
    /// `None` if it concerns them all.
    pub sidecar: Option<Arc<str>>,
    pub from: Option<u64>,
    pub to: Option<u64>,
    pub reason: Reason,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    /// This many were written, and are not in the logs.
    Missing(u64),
    /// This many were not written, because too many locks were busy.
    Omitted(u64),
    /// A process has no last record, and a later one has its id.
    Killed,
    /// Nothing says whether an earlier process had this id.
    LogBegins,
    /// A process has no last record.
    LogEnds,
    Unseen(&'static str),
}

/// Which records have been read, in a size that follows the gaps and not the records.
#[derive(Default)]
pub struct Numbering {
    /// By sidecar and boot.
    processes: BTreeMap<(Arc<str>, u64), Process>,
    gaps: Vec<Gap>,
}

#[derive(Default)]
struct Process {
    /// By their first numbers.
    stretches: BTreeMap<u64, Stretch>,
    has_stopped: bool,
}

/// Records with no number missing between them.
struct Stretch {
    last: u64,
    from: u64,
    to: u64,
}

impl Gap {
    pub fn unseen(from: Option<u64>, to: Option<u64>, why: &'static str) -> Self {
        Self { sidecar: None, from, to, reason: Reason::Unseen(why) }
    }

    /// Whether it may hide a hold of that moment.
    pub fn bears_on(&self, moment: Moment) -> bool {
        let delay = if self.sidecar.is_some() { RECORD_DELAY } else { 0 };
        let from = self.from.map_or(0, |from| from.saturating_sub(delay));
        from < moment.end() && moment.start < self.to.unwrap_or(OPEN)
    }

    pub fn is_edge(&self) -> bool {
        self.from.is_none() || self.to.is_none()
    }

    /// Each sidecar's log begins and ends somewhere, which matters only at a moment beyond that.
    pub fn is_usual(&self) -> bool {
        self.is_edge() && self.sidecar.is_some()
    }

    pub fn most_telling_first(gaps: &[Self]) -> impl Iterator<Item = &Self> {
        gaps.iter().filter(|gap| !gap.is_usual()).chain(gaps.iter().filter(|gap| gap.is_usual()))
    }
}

impl Numbering {
    /// False for a record that has been seen: logs that were fetched at different times overlap.
    pub fn add(&mut self, record: &Record) -> bool {
        let &Record { sidecar, boot, seq, written, .. } = record;
        let process = self.processes.entry((sidecar.into(), boot)).or_default();
        if !process.add(seq, written) {
            return false;
        }
        process.has_stopped |= matches!(record.kind, Kind::Stopped);
        if let Kind::Omitted { records, start, end } = record.kind {
            let (sidecar, reason) = (Some(sidecar.into()), Reason::Omitted(records));
            self.gaps.push(Gap { sidecar, from: Some(start), to: Some(end), reason });
        }
        true
    }

    /// The gaps, oldest first, and the number of sidecars.
    pub fn finish(self) -> (Vec<Gap>, usize) {
        let Self { processes, mut gaps } = self;
        let first = processes.keys().map(|(_, boot)| *boot).min();
        let (mut last, mut sidecars, mut is_earliest) = (0, 0, true);
        let mut processes = processes.into_iter().peekable();
        while let Some(((sidecar, boot), process)) = processes.next() {
            let mut gap = |from, to, reason| {
                gaps.push(Gap { sidecar: Some(sidecar.clone()), from, to, reason });
            };
            if is_earliest && Some(boot) != first {
                gap(None, Some(boot), Reason::LogBegins);
            }
            let (mut next, mut known) = (1, boot);
            for (number, stretch) in process.stretches {
                if number > next {
                    gap(Some(known), Some(stretch.from.max(known)), Reason::Missing(number - next));
                }
                (next, known) = (stretch.last + 1, stretch.to.max(known));
            }
            let successor = processes.peek().filter(|((id, _), _)| *id == sidecar);
            match successor {
                _ if process.has_stopped => {}
                Some(((_, boot), _)) => gap(Some(known), Some(*boot), Reason::Killed),
                None => gap(Some(known), None, Reason::LogEnds),
            }
            is_earliest = successor.is_none();
            (last, sidecars) = (last.max(known), sidecars + usize::from(is_earliest));
        }
        let outside = [(None, first), (Some(last + 1), None)];
        gaps.extend(outside.map(|(from, to)| Gap { sidecar: None, from, to, reason: NO_RECORD }));
        gaps.sort_unstable_by(|a, b| (a.from, a.to, &a.sidecar).cmp(&(b.from, b.to, &b.sidecar)));
        (gaps, sidecars)
    }
}

impl Process {
    fn add(&mut self, number: u64, written: u64) -> bool {
        let stretches = &mut self.stretches;
        if stretches.range(..=number).next_back().is_some_and(|(_, it)| number <= it.last) {
            return false;
        }
        let after = stretches.remove(&(number + 1));
        let (last, to) = after.map_or((number, written), |it| (it.last, it.to));
        match stretches.range_mut(..number).next_back() {
            Some((_, before)) if before.last + 1 == number => {
                (before.last, before.to) = (last, to.max(before.to));
            }
            _ => _ = stretches.insert(number, Stretch { last, from: written, to }),
        }
        true
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(1) => write!(formatter, "1 record is missing from the logs"),
            Self::Missing(count) => write!(formatter, "{count} records are missing from the logs"),
            Self::Omitted(count) => {
                write!(formatter, "too many locks were busy, so {count} records were left out")
            }
            Self::Killed => write!(formatter, "it was killed, or the end of its log is missing"),
            Self::LogBegins => write!(formatter, "its log has not begun"),
            Self::LogEnds => write!(formatter, "its log ends: it was running, or was killed"),
            Self::Unseen(why) => write!(formatter, "{why}"),
        }
    }
}
